//! The coordinators of groups, on the partitions of `__consumer_offsets`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_channel::oneshot::Receiver;
use uuid::Uuid;

use super::Error;
use super::coordinated::{Coordinated, StateMachine};
use super::runtime::now;
use crate::batch::{self, Marker};
use crate::config::BrokerConfig;
use crate::group::{self, Now};
use crate::host;
use crate::ids::Offset;
use crate::metadata::{self, Image, OFFSETS_TOPIC};
use crate::partition::{MarkerOrigin, Partition};
use crate::protocol::ErrorCode;
use crate::storage::{Appended, PartitionId};

/// What a request does to a group, on the core that has it.
pub trait GroupStep<R>: FnOnce(&mut group::Coordinator, &Image, Now) -> R + Send + 'static {}

impl<R, F: FnOnce(&mut group::Coordinator, &Image, Now) -> R + Send + 'static> GroupStep<R> for F {}

impl StateMachine for group::Coordinator {
    const TOPIC: &str = OFFSETS_TOPIC;
    const SUBJECT: &str = "groups";
    type Shared = Rc<group::Budget>;
    type Replay = group::Replay;

    fn start_replay(budget: &Self::Shared, image: &Image, batch_bytes_max: usize) -> group::Replay {
        let settings = settings(image.config(), batch_bytes_max);
        let configs = image.groups.clone();
        group::Replay::new(
            settings,
            configs,
            budget.clone(),
            host::random::u64(),
            now(),
        )
    }

    fn replay(replay: &mut group::Replay, batch: &[u8]) -> Result<Vec<Offset>, batch::Error> {
        replay.batch(batch)
    }

    fn finish_replay(replay: group::Replay, image: &Image) -> Self {
        let mut coordinator = replay.finish(image, now());
        coordinator.follow(image.config());
        coordinator.configs = image.groups.clone();
        coordinator
    }

    fn follow(&mut self, config: &BrokerConfig) {
        self.settings = settings(config, self.settings.batch_bytes_max);
    }

    fn set_batch_bytes_max(&mut self, bytes: usize) {
        self.settings.batch_bytes_max = bytes;
    }

    fn take_batches(&mut self) -> Vec<Bytes> {
        self.take_batches()
    }

    fn next_deadline(&self, _: Now) -> Option<Instant> {
        self.next_deadline()
    }

    fn tick(&mut self, now: Now) {
        if crate::host::clock::is_doubted() {
            self.postpone_expiry(now);
        }
        self.tick(now);
    }
}

impl Coordinated<group::Coordinator> {
    pub(super) fn remove_deleted_topics(&self, names: &[&str]) {
        let image = self.image();
        self.decide_in_all(|coordinator, now| {
            for name in names {
                coordinator.remove_deleted_topic(name, &*image, now);
            }
            coordinator.forget_deleted_share_topics(&*image, now);
        });
    }

    pub(super) fn follow_group_settings(&self, previous: &Image) {
        let configs = &self.image().groups;
        if !Arc::ptr_eq(configs, &previous.groups) {
            self.decide_in_all(|coordinator, _| coordinator.configs = configs.clone());
        }
    }

    /// As [`Self::step`], for a step whose answer may come from a later one.
    pub async fn wait<R>(&self, index: i32, step: impl GroupStep<Receiver<R>>) -> Result<R, Error> {
        let runtime = self.runtime(index)?;
        let answer = runtime
            .decide(|coordinator, now| step(coordinator, &self.image(), now))?
            .await;
        runtime.durable().await?;
        answer.map_err(|_| Error::Unloaded)
    }

    /// Appends a marker to any partition. If that holds groups, they see it at once.
    pub fn append_marker(
        &self,
        id: PartitionId,
        partition: &Rc<Partition>,
        marker: Marker,
        origin: MarkerOrigin,
    ) -> Result<Appended, ErrorCode> {
        let holds_groups =
            (self.image().topic(OFFSETS_TOPIC)).is_some_and(|topic| topic.id == id.topic);
        // Groups that are loading might miss it.
        let runtime = holds_groups.then(|| self.runtime(id.index)).transpose()?;
        let (appended, is_new) = partition.append_marker(marker, origin, host::now_ms())?;
        if let Some(runtime) = runtime.filter(|_| is_new) {
            runtime.depend_on(appended);
            let _ = runtime.decide(|coordinator, _| coordinator.end_transaction(marker));
        }
        Ok(appended)
    }

    pub async fn census(&self) -> group::Census {
        let mut census = group::Census::default();
        self.inspect(|it| it.count_into(&mut census)).await;
        census
    }

    /// Up to `limit` of this core's committed offsets, and whether those are all.
    pub async fn positions(&self, limit: usize) -> (Vec<group::Positions>, bool) {
        let (mut all, mut count) = (Vec::new(), 0);
        let gather = |coordinator: &group::Coordinator| {
            all.extend(coordinator.positions().take_while(|positions| {
                count += positions.offsets.len();
                count <= limit
            }));
        };
        let is_complete = self.inspect(gather).await;
        (all, is_complete && count <= limit)
    }
}

fn settings(config: &BrokerConfig, batch_bytes_max: usize) -> group::Settings {
    let milliseconds = |count: i64| Duration::from_millis(count as u64);
    group::Settings {
        session_timeout_min: milliseconds(config.group_min_session_timeout_ms.into()),
        session_timeout_max: milliseconds(config.group_max_session_timeout_ms.into()),
        initial_rebalance_delay: milliseconds(config.group_initial_rebalance_delay_ms.into()),
        group_size_max: config.group_max_size,
        offset_metadata_bytes_max: config.offset_metadata_max_bytes,
        offsets_retention: milliseconds(config.offsets_retention_minutes * 60_000),
        expiry_check_interval: milliseconds(config.offsets_retention_check_interval_ms),
        batch_bytes_max,
        consumer: consumer_settings(config),
        share_group_size_max: config.group_share_max_size,
        streams_group_size_max: config.group_streams_max_size,
    }
}

fn consumer_settings(config: &BrokerConfig) -> group::ConsumerSettings {
    let policy = config.group_consumer_migration_policy.as_str();
    let mut assignors = config.group_consumer_assignors.split(',');
    group::ConsumerSettings {
        group_size_max: config.group_consumer_max_size,
        pattern_refresh_interval: Duration::from_millis(
            config.group_consumer_regex_refresh_interval_ms,
        ),
        default_assignor: (assignors.find_map(group::Assignor::named))
            .unwrap_or(group::Assignor::Uniform),
        may_upgrade: matches!(policy, "bidirectional" | "upgrade"),
        may_downgrade: matches!(policy, "bidirectional" | "downgrade"),
    }
}

impl group::Topics for Image {
    fn by_name(&self, name: &str) -> Option<group::Topic<'_>> {
        self.topic(name).map(|topic| outline(topic))
    }

    fn by_id(&self, id: Uuid) -> Option<group::Topic<'_>> {
        self.topic_by_id(id).map(|topic| outline(topic))
    }

    fn version(&self) -> group::TopicsVersion {
        self.partition_totals()
    }
}

fn outline(topic: &metadata::Topic) -> group::Topic<'_> {
    group::Topic {
        name: &topic.name,
        id: topic.id,
        partition_count: topic.partitions.len(),
    }
}

//! A core's offsets shard: the groups of the partitions of `__consumer_offsets` that it owns.

mod partition;
mod routing;
mod term;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::Shard;
use crate::config::BrokerConfig;
use crate::group::{self, Now};
use crate::log::PartitionId;
use crate::metadata::{self, Image, OFFSETS_TOPIC};
use crate::protocol::ErrorCode;
use crate::runtime;
use partition::OffsetsPartition;
use term::Term;

pub(super) struct Groups {
    budget: Rc<group::Budget>,
    /// By partition index.
    partitions: RefCell<BTreeMap<i32, Rc<OffsetsPartition>>>,
}

impl Groups {
    pub fn new(max_groups: usize, max_bytes: usize) -> Self {
        Self {
            budget: group::Budget::new(max_groups, max_bytes),
            partitions: RefCell::default(),
        }
    }

    fn term(&self, index: i32) -> Result<Rc<Term>, ErrorCode> {
        let partitions = self.partitions.borrow();
        let partition = partitions.get(&index);
        partition.ok_or(ErrorCode::NOT_COORDINATOR)?.term()
    }

    fn indexes(&self) -> Vec<i32> {
        self.partitions.borrow().keys().copied().collect()
    }
}

impl Shard {
    /// Starts to coordinate the groups of one of this core's offsets partitions, unless it does
    /// already. They are served once the log has been replayed.
    pub(super) fn load_groups(self: &Rc<Self>, id: PartitionId) {
        let mut partitions = self.groups.partitions.borrow_mut();
        partitions
            .entry(id.index)
            .or_insert_with(|| OffsetsPartition::load(self, id));
    }

    /// Forgets a partition's groups. Nothing more is appended for them, and the requests that
    /// still wait get `NOT_COORDINATOR`.
    pub(super) fn unload_groups(&self, index: i32) {
        if let Some(partition) = self.groups.partitions.borrow_mut().remove(&index) {
            partition.unload();
        }
    }

    /// Loading may append, so every core must have started.
    pub fn load_own_groups(self: &Rc<Self>) {
        if let Some(topic) = self.applied().topic(OFFSETS_TOPIC) {
            let leads = |index| {
                (topic.partition(index)).is_some_and(|state| state.leader == self.config.node_id)
            };
            self.own(topic)
                .filter(|partition| leads(partition.id.index))
                .for_each(|partition| self.load_groups(partition.id));
        }
    }

    pub(super) fn unload_all_groups(&self) {
        for index in self.groups.indexes() {
            self.unload_groups(index);
        }
    }

    /// A partition that is still loading does the same when it has finished.
    pub(super) fn remove_offsets_of_deleted_topics(&self) {
        let image = self.applied();
        for index in self.groups.indexes() {
            if let Ok(term) = self.groups.term(index) {
                term.decide(|coordinator, now| coordinator.remove_deleted_topics(&*image, now));
            }
        }
    }

    /// Up to `limit` of this core's committed offsets, and whether those are all.
    pub async fn group_positions(&self, limit: usize) -> (Vec<group::Positions>, bool) {
        let (mut all, mut count, mut is_complete) = (Vec::new(), 0, true);
        for index in self.groups.indexes() {
            let term = self.groups.term(index).ok();
            let gather = |coordinator: &mut group::Coordinator, _: Now| {
                all.extend(coordinator.positions().take_while(|positions| {
                    count += positions.offsets.len();
                    count <= limit
                }));
            };
            is_complete &= term.and_then(|term| term.decide(gather)).is_some();
            runtime::yield_if_needed().await;
        }
        (all, is_complete && count <= limit)
    }

    /// Groups go by this image, since no core has announced a newer one.
    fn applied(&self) -> Arc<Image> {
        self.applied.borrow().clone()
    }
}

fn now() -> Now {
    Now {
        instant: Instant::now(),
        timestamp: runtime::now_ms(),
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
    }
}

fn consumer_settings(config: &BrokerConfig) -> group::ConsumerSettings {
    let policy = config.group_consumer_migration_policy.as_str();
    let mut assignors = config.group_consumer_assignors.split(',');
    group::ConsumerSettings {
        session_timeout: Duration::from_millis(config.group_consumer_session_timeout_ms),
        heartbeat_interval_ms: config.group_consumer_heartbeat_interval_ms,
        group_size_max: config.group_consumer_max_size,
        assignment_interval: Duration::from_millis(config.group_consumer_assignment_interval_ms),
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

//! Three to five real nodes, or one alone, each on a machine that starts it again whenever it has ended.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future;

use super::checks::MetadataHistory;
use super::layout::Layout;
use super::{any, between, one_in, rest, until};
use crate::config::{BrokerConfig, Settings};
use crate::host::disk::simulated::SimulatedFs;
use crate::host::simulated::{self, Machine};
use crate::ids::{LeaderEpoch, NodeId};
use crate::metadata::Image;
use crate::metadata::balance::State;
use crate::node::{Opened, Resources};

pub const PORT: u16 = 9092;
pub const DATA_DIR: &str = "/data";

/// The defaults, but for what makes files and waits large.
const SETTINGS: &str = "
    skidway.memory.bytes=256MiB skidway.journal.bytes=1MiB skidway.disk.reserve.bytes=1MiB
    log.segment.bytes=1048576 log.index.size.max.bytes=4096 log.index.interval.bytes=512
    log.retention.check.interval.ms=500 log.cleaner.backoff.ms=500 log.cleaner.dedupe.buffer.size=65536
    offsets.topic.num.partitions=2 offsets.topic.segment.bytes=1048576
    transaction.state.log.num.partitions=2 transaction.state.log.segment.bytes=1048576
    share.coordinator.state.topic.num.partitions=2 share.coordinator.state.topic.segment.bytes=1048576
    share.coordinator.state.topic.prune.interval.ms=1500 share.coordinator.snapshot.update.records.per.snapshot=20
    group.share.min.record.lock.duration.ms=1000 group.share.record.lock.duration.ms=2000
    group.share.partition.max.record.locks=100 group.share.delivery.count.limit=4
    group.initial.rebalance.delay.ms=100 group.min.session.timeout.ms=1000
    group.consumer.session.timeout.ms=4000 group.consumer.heartbeat.interval.ms=300
    group.streams.session.timeout.ms=4000 group.streams.heartbeat.interval.ms=300
    group.streams.initial.rebalance.delay.ms=100
    offsets.retention.check.interval.ms=1000 auto.create.topics.enable=false";

pub struct Cluster {
    pub layout: Layout,
    pub members: Vec<Member>,
    settings: Settings,
    metadata: RefCell<MetadataHistory>,
    is_stopping: Cell<bool>,
}

pub struct Member {
    pub id: NodeId,
    pub machine: Machine,
    /// How many faults keep it from being started.
    pub holds: Cell<u32>,
    /// As after SIGTERM.
    pub must_stop: Cell<bool>,
    /// Its disk has been full during this run, so it may fail to start or to stop cleanly.
    pub is_short_of_space: Cell<bool>,
    /// A bit has flipped on its disk, so it may refuse the disk, and hold damage that nobody has read.
    pub has_flipped: Cell<bool>,
    pub leads_quorum: Cell<bool>,
    pub balancer: Cell<Option<State>>,
    /// Rises with each power loss before the node runs again, and also where there may have been one.
    pub power_losses: Cell<u64>,
    crash_takes_power: Cell<bool>,
    must_be_wiped: Cell<bool>,
    /// The broker epoch of its last run.
    epoch: Cell<i64>,
    /// With its version, while the node runs.
    image: RefCell<Option<(u64, Arc<Image>)>>,
}

impl Member {
    pub fn lose_power(&self) {
        self.power_losses.update(|count| count + 1);
        self.machine.lose_power();
    }

    /// The process dies inside a disk operation, after that many more.
    pub fn crash_after(&self, operations: u64, takes_power: bool) {
        self.count_unseen_power_loss();
        self.crash_takes_power.set(takes_power);
        self.machine.crash_after(operations, takes_power);
    }

    /// Nothing tells whether the crash that the disk was last set for has come.
    fn count_unseen_power_loss(&self) {
        (self.power_losses).update(|count| count + u64::from(self.crash_takes_power.get()));
    }

    pub fn wipe(&self) {
        tracing::debug!("fault: node {} gets an empty disk", self.id);
        self.machine
            .replace_disk(SimulatedFs::new(between(0..=u64::MAX)));
        self.has_flipped.set(false);
    }

    pub fn image(&self) -> Option<(u64, Arc<Image>)> {
        self.image
            .borrow()
            .clone()
            .filter(|_| self.machine.is_running())
    }
}

fn cluster_settings(members: &[Member]) -> String {
    let voters = &members[..if one_in(2) { 3 } else { members.len() }];
    let voter = |member: &Member| format!("{}@{}:9093", member.id, member.machine.address());
    format!(
        "controller.quorum.voters={} skidway.quorum.snapshot.entries={} replica.lag.time.max.ms={}",
        Vec::from_iter(voters.iter().map(voter)).join(","),
        any(&[4, 20, 1000]),
        any(&[1500, 4000, 10_000]),
    )
}

/// Each node has a rack of its own.
pub fn rack_of(node: NodeId) -> String {
    format!("rack-{node}")
}

fn balancing_settings(layout: Layout) -> String {
    match layout.balances {
        true => format!(
            " skidway.balance.delay.ms={} skidway.heal.after.ms={} skidway.balance.throttle.bytes={}",
            super::checks::balance::DELAY_MS,
            any(&[0, 1500]),
            any(&["100K", "32M"]),
        ),
        false => " skidway.balance.enable=false".into(),
    }
}

impl Cluster {
    /// The node that holds the one replica of the `acks=1` producer's unreplicated topic.
    pub fn first(&self) -> &Member {
        &self.members[0]
    }

    pub fn start(layout: Layout) -> Rc<Self> {
        let count = if layout.is_alone {
            1
        } else if layout.balances {
            any(&[4, 4, 5])
        } else {
            any(&[3, 3, 4, 5])
        };
        let members = Vec::from_iter((0..count).map(|id| Member {
            id: NodeId(id),
            machine: Machine::new(),
            holds: Cell::default(),
            must_stop: Cell::default(),
            is_short_of_space: Cell::default(),
            has_flipped: Cell::default(),
            leads_quorum: Cell::default(),
            balancer: Cell::default(),
            power_losses: Cell::default(),
            crash_takes_power: Cell::default(),
            must_be_wiped: Cell::default(),
            epoch: Cell::default(),
            image: RefCell::default(),
        }));
        let mut chosen = format!("{SETTINGS} log.dirs={DATA_DIR} ");
        if !layout.is_alone {
            chosen += &cluster_settings(&members);
            chosen += &balancing_settings(layout);
        }
        if layout.scrubs {
            chosen += " skidway.scrub.period.ms=6000";
        }
        let pairs = chosen
            .split_whitespace()
            .map(|pair| pair.split_once('=').unwrap());
        let cluster = Rc::new(Self {
            layout,
            settings: pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            members,
            metadata: RefCell::default(),
            is_stopping: Cell::new(false),
        });
        for index in 0..cluster.members.len() {
            simulated::spawn(cluster.clone().keep_running(index));
        }
        cluster
    }

    async fn keep_running(self: Rc<Self>, index: usize) {
        let member = &self.members[index];
        loop {
            until(|| !member.machine.is_running() && member.holds.get() == 0).await;
            if self.is_stopping.get() {
                return;
            } else if member.must_be_wiped.take() {
                member.wipe();
            }
            member.must_stop.set(false);
            member.image.take();
            member.count_unseen_power_loss();
            let cluster = self.clone();
            member.machine.start(async move {
                let member = &cluster.members[index];
                let Err(error) = cluster.run_node(member).await else {
                    return;
                };
                tracing::debug!("the node has failed: {error:#}");
                match (member.has_flipped.get(), member.is_short_of_space.get()) {
                    _ if member.machine.fs().has_crashed() => {}
                    _ if error.to_string().ends_with("it joins the new") => {}
                    (_, true) => {}
                    (true, _) => member.must_be_wiped.set(true),
                    _ => panic!("node {} has failed: {error:#}", member.id),
                }
            });
            rest(1..=100).await;
        }
    }

    pub fn config_of(&self, member: &Member) -> anyhow::Result<BrokerConfig> {
        let mut settings = self.settings.clone();
        let listener = format!("PLAINTEXT://{}:{PORT}", member.machine.address());
        settings.insert("listeners".into(), listener);
        settings.insert("node.id".into(), member.id.to_string());
        settings.insert("broker.rack".into(), rack_of(member.id));
        Ok(BrokerConfig::new(&settings)?.0)
    }

    async fn run_node(&self, member: &Member) -> anyhow::Result<()> {
        let mut config = self.config_of(member)?;
        let resources = Resources {
            cpus: (0..between(1..=3) as usize).collect(),
            segments: any(&[24, 1000]),
            connections: 1000,
            memory: 1 << 30,
            socket_bytes: None,
        };
        tracing::debug!("starting on {} cores", resources.cpus.len());
        let opened = Opened::new(&mut config, resources)?;
        let config = Arc::new(config);
        let node = opened.metadata(&config).await?;
        let node = opened.start(&config, node).await?;
        let controller = node.server().controller.clone();
        let epoch = controller.lease().broker_epoch();
        assert!(
            self.layout.is_alone || member.epoch.replace(epoch) < epoch,
            "two runs of node {} share an epoch",
            member.id
        );
        let watch = async {
            loop {
                let gauges = controller.quorum().map(|quorum| quorum.gauges());
                let leader = gauges.as_ref().and_then(|it| it.leader);
                member.balancer.set(gauges.and_then(|it| it.balancer.state));
                member.leads_quorum.set(leader == Some(member.id));
                let (version, image) = controller.applied();
                if member.image().is_none_or(|(known, _)| known != version) {
                    if !self.layout.is_alone {
                        self.metadata.borrow_mut().check(member.id, version, &image);
                    }
                    member.image.replace(Some((version, image)));
                }
                rest(10..=40).await;
            }
        };
        future::or(node.serve(until(|| member.must_stop.get()), |_| {}), watch).await
    }

    /// The newest metadata that any node has had.
    pub fn image(&self) -> Option<Arc<Image>> {
        let images = self
            .members
            .iter()
            .filter_map(|member| member.image.borrow().clone());
        images
            .max_by_key(|(version, _)| *version)
            .map(|(_, image)| image)
    }

    /// What keeps the cluster from being whole.
    pub fn obstacles(&self) -> Vec<String> {
        let Some(image) = self.image() else {
            return vec!["no node has started".into()];
        };
        let mut obstacles = Vec::new();
        let versions = self
            .members
            .iter()
            .map(|member| (member.id, member.image().map(|it| it.0)));
        let versions = BTreeMap::from_iter(versions);
        if versions.values().min() != versions.values().max() {
            obstacles.push(format!("the nodes' metadata has the versions {versions:?}"));
        }
        let down = self
            .members
            .iter()
            .filter(|member| !image.is_active(member.id));
        obstacles.extend(down.map(|member| format!("node {} is fenced", member.id)));
        for topic in image.topics() {
            for (index, state) in topic.partitions.iter().enumerate() {
                // Its first leader has lost its disk before any other replica was in sync.
                let was_never_whole = topic.name.starts_with("passing-")
                    && state.awaits_operator()
                    && state.leader_epoch <= LeaderEpoch(1);
                let is_whole = state.isr.len() == state.replicas.len() && state.removing.is_empty();
                if !is_whole && !was_never_whole {
                    obstacles.push(format!("{}-{index} is {state:?}", topic.name));
                }
            }
        }
        obstacles
    }

    pub async fn become_whole(&self) {
        until(|| self.obstacles().is_empty()).await;
    }

    /// The nodes stop together, so that none is left to move partitions.
    pub async fn stop(&self) {
        self.is_stopping.set(true);
        self.members
            .iter()
            .for_each(|member| member.must_stop.set(true));
        until(|| {
            !self
                .members
                .iter()
                .any(|member| member.machine.is_running())
        })
        .await;
    }
}

//! A group of Kafka Streams' own protocol (KIP-1071). The members send their topology, and the
//! broker works out its internal topics and its tasks, and assigns those.

mod assignor;
mod endpoints;
mod heartbeat;
mod layout;
mod reports;
mod request;
mod target;
pub mod task;
mod topology;
mod view;

use std::collections::BTreeSet;
use std::time::Instant;

pub use request::check_streams_heartbeat;

use super::modern::{CurrentAssignment, Member, Modern, ModernGroup, Protocol, Stored};
use super::record::{StoredStreamsMember, StoredTasks, StreamsProtocol};
use super::{Settings, Topic, TopicsVersion};
use crate::config::{GroupConfig, Timing};
use crate::protocol::messages::{StreamsStatus, TaskAssignment, Topology};
use task::{ROLES, Role, Task};
use topology::IndexedTopology;

/// Estimates of the memory behind an entry and its indexes. Its text comes on top.
const MEMBER_BYTES: usize = 1536;
const TAG_BYTES: usize = 96;

pub type Streams = Modern<StreamsProtocol>;

/// What a heartbeat that succeeds may have to tell. The numbers are those of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    StaleTopology = 0,
    MissingSourceTopics = 1,
    WronglyPartitionedTopics = 2,
    MissingInternalTopics = 3,
    ShutDown = 4,
    AssignmentDelayed = 5,
    MissingClientTags = 6,
}

impl Status {
    fn with(self, detail: impl Into<String>) -> StreamsStatus {
        let mut status_detail = detail.into();
        status_detail.truncate(status_detail.floor_char_boundary(1000));
        StreamsStatus {
            status_code: self as i8,
            status_detail,
        }
    }
}

#[derive(Default)]
pub struct Live {
    survey: Option<layout::Survey>,
    /// Until then, a group that was empty waits for more members.
    delayed_until: Option<Instant>,
    /// Why every member is told to shut down, until none is left.
    shutdown: Option<StreamsStatus>,
    reports: reports::Reports,
    /// The endpoints' epoch, after the group's revision and the topics that it was worked out for.
    endpoints: Option<((u64, TopicsVersion), i32)>,
}

impl Protocol for StreamsProtocol {
    const TYPE: &str = "streams";
    const COMMITS_OFFSETS: bool = true;
    type Item = Task;
    type Extra = Option<IndexedTopology>;
    type Live = Live;

    fn timing(config: &GroupConfig) -> &Timing {
        &config.streams
    }

    fn size_max(settings: &Settings) -> usize {
        settings.streams_group_size_max
    }

    fn read_target(value: &TaskAssignment) -> BTreeSet<Task> {
        task::flatten([
            &value.active_tasks,
            &value.standby_tasks,
            &value.warmup_tasks,
        ])
    }

    fn write_target(sorted: &[Task]) -> TaskAssignment {
        task::by_role(sorted)
    }

    fn read_current(value: &StoredTasks) -> CurrentAssignment<Task> {
        task::read_current(value)
    }

    fn write_current(current: &CurrentAssignment<Task>) -> StoredTasks {
        task::write_current(current)
    }

    fn apply_own(extra: &mut Self::Extra, record: Option<Topology>) {
        *extra = record.map(IndexedTopology::new);
    }

    fn own_tombstones(_: &Self::Extra) -> Vec<Self::Own> {
        vec![None]
    }

    fn own_bytes(group: &Streams) -> usize {
        group.topology().map_or(0, |it| it.bytes) + group.live.reports.bytes()
    }

    fn tidy(group: &mut Streams, gone: Option<(&str, &StoredStreamsMember)>) {
        if let Some((id, _)) = gone {
            group.live.reports.forget(id);
        }
        if group.is_empty() {
            group.live.shutdown = None;
        }
    }

    fn subscribed_topics(stored: &Stored<Self>) -> BTreeSet<&str> {
        let inputs = stored.extra().iter().flat_map(|it| it.readers.keys());
        inputs.map(String::as_str).collect()
    }

    fn item_for(stored: &Stored<Self>, topic: Topic, partition: i32) -> Option<Task> {
        Some(Task {
            role: Role::Active,
            subtopology: stored.extra().as_ref()?.readers.get(topic.name)?.clone(),
            partition,
        })
    }

    /// The answer that it missed may have made its copy of a task the active one.
    fn covers(current: &CurrentAssignment<Task>, task: &Task) -> bool {
        let roles = match task.role {
            Role::Active => &ROLES[..1],
            _ => &ROLES,
        };
        (roles.iter()).any(|&role| current.assigned_at(&task.in_role(role)).is_some())
    }

    fn state(group: &Streams) -> &'static str {
        let ready_epoch = group.stored.epoch_value().ready_topology_epoch;
        let is_ready = (group.topology()).is_some_and(|it| it.sorted.epoch == ready_epoch);
        match is_ready || group.is_empty() {
            true => group.progress(),
            false => "NotReady",
        }
    }
}

impl Streams {
    /// `None` only if a crash has cut the group's deletion short.
    fn topology(&self) -> Option<&IndexedTopology> {
        self.stored.extra().as_ref()
    }
}

impl Member for StoredStreamsMember {
    fn bytes(&self, id: &str) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        let tags = self.client_tags.iter();
        MEMBER_BYTES
            + 3 * id.len()
            + 2 * length(&self.instance_id)
            + length(&self.rack_id)
            + self.client_id.len()
            + self.client_host.len()
            + self.process_id.len()
            + self.user_endpoint.as_ref().map_or(0, |it| it.host.len())
            + (tags.map(|it| TAG_BYTES + it.key.len() + it.value.len())).sum::<usize>()
    }

    fn instance_id(&self) -> Option<&String> {
        self.instance_id.as_ref()
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        self.rebalance_timeout_ms
    }

    fn sort(&mut self) {
        self.client_tags.sort_by(|a, b| a.key.cmp(&b.key));
    }
}

impl StoredStreamsMember {
    fn tag(&self, key: &str) -> Option<&str> {
        let place = self.client_tags.binary_search_by(|it| (*it.key).cmp(key));
        Some(&self.client_tags[place.ok()?].value)
    }
}

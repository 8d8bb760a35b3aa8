//! Streams groups.

mod histories;
mod membership;
mod topologies;

use std::collections::BTreeSet;

use super::*;
use crate::group::streams::task::{Role, Task, by_role, flatten};

const A: Uuid = Uuid::from_u128(1);
const B: Uuid = Uuid::from_u128(2);

/// Topic `a` has four partitions and `b` has two.
fn world_with(own: &[(&str, &str)]) -> World {
    let mut world = World::new();
    world.topics.1.extend([(A, 4), (B, 2)]);
    world.coordinator.configs = configs(0, own);
    world
}

fn internal(name: &str, partitions: i32) -> InternalTopic {
    InternalTopic {
        name: name.into(),
        partitions,
        ..Default::default()
    }
}

/// The topics that it reads and writes. Those in `a` and `b` are sources, and the others internal.
fn part(id: usize, reads: &[&str], writes: &[&str]) -> Subtopology {
    let named = |names: &[&str], is_it: fn(&str) -> bool| {
        Vec::from_iter(names.iter().filter(|it| is_it(it)).map(|it| it.to_string()))
    };
    let topics = |names: Vec<String>| names.iter().map(|it| internal(it, 0)).collect();
    Subtopology {
        subtopology_id: id.to_string(),
        source_topics: named(reads, |it| it.starts_with(['a', 'b'])),
        repartition_source_topics: topics(named(reads, |it| !it.starts_with(['a', 'b']))),
        repartition_sink_topics: named(writes, |it| it != "log"),
        state_changelog_topics: topics(named(writes, |it| it == "log")),
        ..Default::default()
    }
}

/// One thread of an application. It takes tasks at once, and lets go when told to.
#[derive(Clone, Default)]
struct Thread {
    id: String,
    process: String,
    instance_id: Option<String>,
    topology: Topology,
    epoch: i32,
    assigned: BTreeSet<Task>,
    owned: BTreeSet<Task>,
    has_reported: bool,
    endpoints: (i32, Vec<EndpointToPartitions>),
    statuses: Vec<i8>,
}

impl Thread {
    /// It counts what it has repartitioned from `a`.
    fn new(id: &str, process: &str) -> Self {
        Self::running(
            id,
            process,
            vec![part(0, &["a"], &["r"]), part(1, &["r"], &["log"])],
        )
    }

    fn running(id: &str, process: &str, subtopologies: Vec<Subtopology>) -> Self {
        Self {
            id: id.into(),
            process: process.into(),
            topology: Topology {
                epoch: 0,
                subtopologies,
            },
            ..Self::default()
        }
    }

    fn request(&self) -> StreamsGroupHeartbeatRequest {
        let (owned, reports) = (by_role(&self.owned), !self.has_reported);
        StreamsGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: self.id.clone(),
            member_epoch: self.epoch,
            endpoint_information_epoch: self.endpoints.0,
            instance_id: self.instance_id.clone(),
            rebalance_timeout_ms: REBALANCE as i32,
            topology: (self.epoch == 0).then(|| self.topology.clone()),
            active_tasks: reports.then_some(owned.active_tasks),
            standby_tasks: reports.then_some(owned.standby_tasks),
            warmup_tasks: reports.then_some(owned.warmup_tasks),
            process_id: Some(self.process.clone()),
            user_endpoint: Some(UserEndpoint {
                host: self.id.clone(),
                port: 1,
            }),
            ..Default::default()
        }
    }

    fn beat(&mut self, world: &mut World) -> Result<(), ErrorCode> {
        let answer = world.streams_beat(self.request())?;
        (self.epoch, self.has_reported) = (answer.member_epoch, true);
        self.statuses = answer
            .status
            .iter()
            .flatten()
            .map(|it| it.status_code)
            .collect();
        if let Some(endpoints) = answer.partitions_by_user_endpoint {
            self.endpoints = (answer.endpoint_information_epoch, endpoints);
        }
        if let Some(active) = &answer.active_tasks {
            self.assigned = flatten([active, &answer.standby_tasks.unwrap(), &Vec::new()]);
            let promoted = |it: &Task| {
                it.role == Role::Standby && self.assigned.contains(&it.in_role(Role::Active))
            };
            self.owned.retain(|it| !promoted(it));
            self.owned.extend(self.assigned.clone());
            self.has_reported = false;
        }
        Ok(())
    }

    fn let_go(&mut self) {
        self.has_reported &= self.owned == self.assigned;
        self.owned.clone_from(&self.assigned);
    }

    fn start_over(&mut self) {
        (self.epoch, self.has_reported) = (0, false);
        self.assigned.clear();
        self.owned.clear();
    }

    fn leave(&mut self, world: &mut World, member_epoch: i32) -> Result<(), ErrorCode> {
        self.start_over();
        let request = StreamsGroupHeartbeatRequest {
            member_epoch,
            topology: None,
            ..self.request()
        };
        world.streams_beat(request).map(drop)
    }

    fn count(&self, role: Role) -> usize {
        self.assigned.iter().filter(|it| it.role == role).count()
    }
}

impl World {
    /// Creates the missing topics, as the broker does.
    fn streams_beat(
        &mut self,
        mut request: StreamsGroupHeartbeatRequest,
    ) -> Result<StreamsGroupHeartbeatResponse, ErrorCode> {
        check_streams_heartbeat(&mut request).map_err(|it| it.code)?;
        let outcome =
            (self.coordinator).streams_heartbeat(&request, &sender(1), &self.topics, self.now);
        let (answer, missing) = outcome.map_err(|it| it.code)?;
        for topic in missing {
            let id = Uuid::from_u128(100 + self.topics.1.len() as u128);
            self.topics.1.insert(id, topic.partitions as usize);
            self.topics.0.insert(topic.name.leak(), id);
        }
        Ok(answer)
    }

    /// Enough rounds for the members to join and for every task to change hands.
    fn settle_threads<'a>(&mut self, threads: impl IntoIterator<Item = &'a mut Thread>) {
        let mut threads = Vec::from_iter(threads);
        for _ in 0..5 {
            for thread in &mut threads {
                thread.beat(self).unwrap();
                thread.let_go();
            }
        }
        assert_eq!(self.listed(), "streams Stable");
    }
}

//! Groups of the consumer protocol.

mod classic_client;
mod histories;
mod membership;
mod migration;

use std::collections::BTreeSet;

use super::*;
use crate::group::modern::Stored;
use crate::group::modern::partitions::Partition;
use crate::group::record::ConsumerProtocol;

const A: Uuid = Uuid::from_u128(1);
const B: Uuid = Uuid::from_u128(2);

/// Topic `a` has six partitions and `b` has two.
fn world_with(change: impl FnOnce(&mut Settings)) -> World {
    let mut world = World::changing(change);
    world.topics.1.extend([(A, 6), (B, 2)]);
    world
}

/// A client of the consumer protocol. It takes partitions at once, and lets go when told to.
#[derive(Clone, Default)]
struct Native {
    id: String,
    instance_id: Option<String>,
    topics: Vec<String>,
    pattern: String,
    assignor: Option<String>,
    epoch: i32,
    assigned: BTreeSet<Partition>,
    owned: BTreeSet<Partition>,
}

impl Native {
    fn new(id: &str) -> Self {
        Self {
            id: id.into(),
            topics: vec!["a".into()],
            ..Self::default()
        }
    }

    fn fixed(id: &str, instance_id: &str) -> Self {
        Self {
            instance_id: Some(instance_id.into()),
            ..Self::new(id)
        }
    }

    fn request(&self) -> ConsumerGroupHeartbeatRequest {
        let owned = self
            .owned
            .iter()
            .map(|&(topic_id, index)| PartitionsOfTopic {
                topic_id,
                partitions: vec![index],
            });
        ConsumerGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: self.id.clone(),
            member_epoch: self.epoch,
            instance_id: self.instance_id.clone(),
            rack_id: None,
            rebalance_timeout_ms: REBALANCE as i32,
            subscribed_topic_names: Some(self.topics.clone()),
            subscribed_topic_regex: Some(self.pattern.clone()),
            server_assignor: self.assignor.clone(),
            topic_partitions: Some(owned.collect()),
        }
    }

    fn beat(&mut self, world: &mut World) -> Result<(), ErrorCode> {
        let response = world.beat(self.request())?;
        self.epoch = response.member_epoch;
        let topics = response.assignment.expect("an assignment").topic_partitions;
        self.assigned = (topics.iter())
            .flat_map(|topic| topic.partitions.iter().map(|&it| (topic.topic_id, it)))
            .collect();
        self.owned.extend(&self.assigned);
        Ok(())
    }

    fn let_go(&mut self) {
        self.owned.clone_from(&self.assigned);
    }

    fn start_over(&mut self) {
        self.epoch = 0;
        self.assigned.clear();
        self.owned.clear();
    }

    fn leave(&mut self, world: &mut World, epoch: i32) -> Result<(), ErrorCode> {
        self.start_over();
        let request = ConsumerGroupHeartbeatRequest {
            member_epoch: epoch,
            ..self.request()
        };
        world.beat(request).map(drop)
    }

    fn commit(&self, world: &mut World, epoch: i32, (_, index): Partition) -> ErrorCode {
        let request = OffsetCommitRequest {
            generation_id_or_member_epoch: epoch,
            member_id: self.id.clone(),
            ..commit_request(GROUP, "a", index..index + 1, 7)
        };
        (world.coordinator).commit(&request, 9, &world.topics, world.now)[0]
    }
}

impl World {
    /// Matches the sender's pattern first when asked to, as the broker does.
    fn beat(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
        check_heartbeat(&request, 1, &["uniform", "range"]).map_err(|it| it.code)?;
        let due = (self.coordinator).pattern_due(&request, &self.topics, self.now);
        let matches = due.map(|pattern| {
            let compiled = Pattern::compile(&pattern).unwrap();
            let names = self.topics.0.keys().filter(|name| compiled.matches(name));
            Matches {
                topics: names.map(|&name| name.into()).collect(),
                pattern,
                version: self.topics.version(),
            }
        });
        let beat = ConsumerHeartbeat {
            request,
            sender: sender(1),
            matches,
        };
        let answer = (self.coordinator).consumer_heartbeat(beat, &self.topics, self.now);
        answer.map_err(|refusal| refusal.code)
    }

    /// Enough rounds for the members to join and for every partition to change hands.
    fn converge<'a>(&mut self, members: impl IntoIterator<Item = &'a mut Native>) {
        let mut members = Vec::from_iter(members);
        for _ in 0..4 {
            for member in &mut members {
                member.beat(self).unwrap();
                member.let_go();
            }
        }
        assert_eq!(self.listed(), "consumer Stable");
    }

    fn stored(&self) -> Option<&Stored<ConsumerProtocol>> {
        self.coordinator.consumer(GROUP).map(|it| &it.stored)
    }
}

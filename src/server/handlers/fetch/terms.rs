//! What holds for every partition of a fetch: who asks, and what it may see.

use super::locality::Locality;
use crate::ids::{LeaderEpoch, NodeId};
use crate::metadata::{Image, Topic};
use crate::partition::{FollowerState, Source, Wanted};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FetchPartition, FetchRequest, FetchTopic};
use crate::server::Context;
use crate::server::access::{Access, Operation, Target};
use crate::server::pipeline::TopicKey;
use crate::shard::fetch::Outcome;

const FIRST_WITH_TOPIC_IDS: i16 = 13;
pub const READ_COMMITTED: i8 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Terms {
    pub is_by_id: bool,
    pub reads_committed: bool,
    claims_to_be_a_replica: bool,
    /// With its broker epoch.
    follower: Option<(NodeId, i64)>,
    locality: Option<Locality>,
}

impl Terms {
    pub fn of(context: &Context, request: &FetchRequest) -> Self {
        let replica = Some(&request.replica_state).filter(|replica| replica.replica_id.is_some());
        let claims_to_be_a_replica = replica.is_some() || !request.replica_id.is_none();
        Self {
            is_by_id: context.version >= FIRST_WITH_TOPIC_IDS,
            reads_committed: request.isolation_level == READ_COMMITTED,
            claims_to_be_a_replica,
            locality: Locality::of(context, &request.rack_id).filter(|_| !claims_to_be_a_replica),
            follower: (replica.filter(|_| context.may_be_a_node()))
                .map(|replica| (replica.replica_id, replica.replica_epoch)),
        }
    }

    /// The node that sent the request, if it is a follower's.
    pub fn follower(self) -> Option<NodeId> {
        self.follower.map(|(node, _)| node)
    }

    pub fn key_of(self, named: &FetchTopic) -> TopicKey<'_> {
        TopicKey::new(self.is_by_id, &named.topic, named.topic_id)
    }

    #[inline]
    pub fn wanted(
        self,
        context: &Context,
        image: &Image,
        topic: Result<&Topic, ErrorCode>,
        asked: &FetchPartition,
    ) -> Wanted {
        Wanted {
            source: match (self.locality, topic) {
                (Some(locality), Ok(topic)) => locality.source(context, image, topic, asked),
                _ => Source::Leader,
            },
            known_watermark: asked.high_watermark,
            offset: asked.fetch_offset,
            max_bytes: asked.partition_max_bytes.max(0) as usize,
            current_leader_epoch: asked.current_leader_epoch.max(LeaderEpoch::NONE),
            last_fetched_epoch: asked.last_fetched_epoch,
            reads_committed: self.reads_committed,
            is_held_back: false,
            follower: self.follower.map(|(node, broker_epoch)| FollowerState {
                node,
                broker_epoch,
                start: asked.log_start_offset,
                safe_end: asked.safe_offset.min(asked.fetch_offset),
                end: asked.fetch_offset,
            }),
        }
    }

    #[inline]
    pub fn authorize<'a>(
        self,
        context: &Context,
        access: &Access,
        image: &'a Image,
        key: TopicKey,
    ) -> Result<&'a Topic, ErrorCode> {
        if !self.claims_to_be_a_replica {
            return key.authorize(access, Operation::Read, image);
        }
        let permit = || access.permit(Operation::ClusterAction, Target::Cluster);
        match context.may_be_a_node() && permit().is_ok() {
            true => key.find(image),
            false => Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        }
    }

    /// A fetch may wait for days, and must not then bring what was written after its right had
    /// ended. Each topic comes with the number of outcomes that are its own.
    #[cold]
    pub fn withhold_forbidden<'a>(
        self,
        context: &Context,
        topics: impl Iterator<Item = (TopicKey<'a>, usize)>,
        outcomes: &mut [Outcome],
    ) {
        let (access, image, mut outcomes) =
            (context.access(), context.image(), outcomes.iter_mut());
        for (key, count) in topics {
            let permitted = self.authorize(context, &access, &image, key);
            for outcome in outcomes.by_ref().take(count) {
                if let Err(code) = permitted {
                    *outcome = Err(code);
                }
            }
        }
    }
}

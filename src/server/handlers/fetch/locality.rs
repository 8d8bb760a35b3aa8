//! Chooses the replica for a consumer that names its rack, as Kafka's `RackAwareReplicaSelector` does.

use crate::host;
use crate::ids::NodeId;
use crate::metadata::{Image, PartitionState, Topic};
use crate::partition::Source;
use crate::protocol::messages::FetchPartition;
use crate::server::Context;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Locality {
    /// Some node in the consumer's rack, if consumers are sent there.
    neighbour: Option<NodeId>,
    /// Otherwise this node may have missed any change of the in-sync sets, or of rights.
    has_lease: bool,
}

impl Locality {
    /// `None` if only leaders serve this client.
    #[inline]
    pub fn of(context: &Context, rack: &str) -> Option<Self> {
        (!rack.is_empty() && context.config().is_clustered()).then(|| {
            let image = context.image();
            let brokers = image.brokers().iter();
            let mut neighbours = brokers.filter(|broker| broker.rack.as_deref() == Some(rack));
            let selects = !image.config().replica_selector.is_empty();
            Self {
                neighbour: neighbours.next().map(|it| it.id).filter(|_| selects),
                has_lease: context.controller().lease().is_good(host::now()),
            }
        })
    }

    /// A leader refers no consumer that the follower would send back.
    pub fn source(
        self,
        context: &Context,
        image: &Image,
        topic: &Topic,
        asked: &FetchPartition,
    ) -> Source {
        let state = topic.partition(asked.partition);
        let Some(state) = state.filter(|state| state.leader.is_some()) else {
            return Source::Leader;
        };
        // Followers hear of DeleteRecords only with their next fetch.
        let is_deleted = (state.deleted_before).is_some_and(|it| asked.fetch_offset < it.offset);
        let (own, may_follow) = (context.config().node_id, self.has_lease && !is_deleted);
        if state.leader == own {
            let nearer = may_follow.then(|| self.nearer(context, image, state, asked.partition));
            nearer.flatten().map_or(Source::Leader, Source::Nearer)
        } else if may_follow && state.isr.contains(&own) {
            Source::Follower(state.leader)
        } else {
            Source::Elsewhere(state.leader)
        }
    }

    /// An in-sync follower in the consumer's rack, unless the leader is there too. Several such
    /// followers share a topic's partitions.
    fn nearer(
        self,
        context: &Context,
        image: &Image,
        state: &PartitionState,
        index: i32,
    ) -> Option<NodeId> {
        let rack = &image.broker(self.neighbour?)?.rack;
        let is_near = |node: &NodeId| {
            image.broker(*node).is_some_and(|broker| {
                broker.rack == *rack && broker.endpoints.contains_key(context.listener_name())
            })
        };
        let mut near = state.isr.iter().copied().filter(is_near);
        let turn = (index as usize).checked_rem(near.clone().count())?;
        near.nth(turn).filter(|_| !is_near(&state.leader))
    }
}

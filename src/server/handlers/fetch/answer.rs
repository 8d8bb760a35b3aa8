//! Puts what a fetch has found into the protocol's terms.

use super::Terms;
use crate::ids::{NodeId, Offset};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AbortedTransaction, DivergingEpoch, FetchResponse, FetchableTopicResponse, NodeEndpoint,
    PartitionData,
};
use crate::server::Context;
use crate::server::handlers::leader_hint::leader_hint;
use crate::server::pipeline::TopicKey;
use crate::shard::fetch::Outcome;

pub struct Answers<'a> {
    context: &'a Context,
    reads_committed: bool,
    /// Of the leaders that the answers name.
    node_endpoints: Vec<NodeEndpoint>,
}

impl<'a> Answers<'a> {
    pub fn new(context: &'a Context, terms: Terms) -> Self {
        Self {
            context,
            reads_committed: terms.reads_committed,
            node_endpoints: Vec::new(),
        }
    }

    pub fn partition(&mut self, topic: TopicKey, index: i32, outcome: Outcome) -> PartitionData {
        let code = outcome.as_ref().err().copied().unwrap_or_default();
        if let Ok(fetched) = &outcome {
            self.context.shard().follower_reads.count(fetched);
        }
        PartitionData {
            partition_index: index,
            current_leader: leader_hint(self.context, code, topic, index, &mut self.node_endpoints),
            ..answer(outcome, self.reads_committed)
        }
    }

    pub fn finish(self, responses: Vec<FetchableTopicResponse>) -> FetchResponse {
        FetchResponse {
            responses,
            node_endpoints: self.node_endpoints,
            ..Default::default()
        }
    }
}

fn answer(outcome: Outcome, reads_committed: bool) -> PartitionData {
    match outcome {
        Ok(fetched) => PartitionData {
            error_code: match fetched.is_out_of_range {
                true => ErrorCode::OFFSET_OUT_OF_RANGE,
                false => ErrorCode::NONE,
            },
            high_watermark: fetched.high_watermark,
            last_stable_offset: fetched.stable_offset,
            aborted_transactions: reads_committed.then(|| {
                Vec::from_iter(fetched.aborted.iter().map(|aborted| AbortedTransaction {
                    producer_id: aborted.producer_id,
                    first_offset: aborted.first_offset,
                }))
            }),
            log_start_offset: fetched.log_start_offset,
            diverging_epoch: (fetched.diverging)
                .map(|(epoch, end_offset)| DivergingEpoch { epoch, end_offset })
                .unwrap_or_default(),
            preferred_read_replica: fetched.referral.unwrap_or(NodeId::NONE),
            records: fetched.records,
            ..Default::default()
        },
        Err(error_code) => PartitionData {
            error_code,
            high_watermark: Offset::NONE,
            aborted_transactions: reads_committed.then(Vec::new),
            ..Default::default()
        },
    }
}

//! RemoveRaftVoter (key 81). The node goes on following the quorum, without a vote.

use std::ops::RangeInclusive;

use super::add_raft_voter::set_voter;
use super::admin;
use crate::protocol::messages::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};
use crate::server::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(context: &Context, request: RemoveRaftVoterRequest) -> RemoveRaftVoterResponse {
    let outcome = set_voter(context, request.cluster_id, request.voter_id, false).await;
    let (error_code, error_message) = admin::code_and_message(outcome);
    RemoveRaftVoterResponse {
        error_code,
        error_message,
        ..Default::default()
    }
}

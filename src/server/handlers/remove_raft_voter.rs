//! RemoveRaftVoter (key 81). The node goes on following the quorum, without a vote.

use super::add_raft_voter::set_voter;
use crate::protocol::Refusal;
use crate::protocol::messages::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};
use crate::server::Context;

pub async fn handle(
    context: &Context,
    request: RemoveRaftVoterRequest,
) -> Result<RemoveRaftVoterResponse, Refusal> {
    set_voter(context, request.cluster_id, request.voter_id, false).await?;
    Ok(Default::default())
}

//! AddRaftVoter (key 80). The node has registered its directory and its address already, so the
//! request's are not used. The answer always waits for the change to be committed.

use super::admin;
use crate::ids::NodeId;
use crate::metadata::Refusal;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{AddRaftVoterRequest, AddRaftVoterResponse};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(
    context: &Context,
    request: AddRaftVoterRequest,
) -> Result<AddRaftVoterResponse, Refusal> {
    set_voter(context, request.cluster_id, request.voter_id, true).await?;
    Ok(Default::default())
}

pub(super) async fn set_voter(
    context: &Context,
    cluster_id: Option<String>,
    node: NodeId,
    is_voter: bool,
) -> Result<(), Refusal> {
    admin::require(context, Operation::Alter)?;
    let ours = context.image().cluster_id.clone();
    if cluster_id.is_some_and(|theirs| theirs != *ours) {
        let reason = format!("The request is for another cluster than {ours}.");
        return Err(Refusal::new(ErrorCode::INCONSISTENT_CLUSTER_ID, reason));
    }
    context.controller().set_voter(node, is_voter).await
}

//! UnregisterBroker (key 64), for a node that has stopped, holds no replica and has no vote.

use super::admin;
use crate::metadata::Refusal;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(
    context: &Context,
    request: UnregisterBrokerRequest,
) -> Result<UnregisterBrokerResponse, Refusal> {
    admin::require(context, Operation::Alter)?;
    let id = request.broker_id;
    let members = context.controller().describe_quorum().await?.members;
    if members.iter().any(|it| it.node == id && it.is_voter) {
        let reason = format!("node {id} is a voter; replace it first");
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
    }
    admin::change(context, false, move |change| change.unregister(id)).await??;
    Ok(Default::default())
}

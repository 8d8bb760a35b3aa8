//! UnregisterBroker (key 64), for a node that has stopped, holds no replica and has no vote.

use std::ops::RangeInclusive;

use super::admin;
use crate::ids::NodeId;
use crate::metadata::{Change, Image, Refusal};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(
    context: &Context,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    let (error_code, error_message) =
        admin::code_and_message(unregister(context, request.broker_id).await);
    UnregisterBrokerResponse {
        error_code,
        error_message,
        ..Default::default()
    }
}

async fn unregister(context: &Context, id: NodeId) -> Result<(), Refusal> {
    context
        .access()
        .require(Operation::Alter, Target::Cluster)?;
    let members = context.controller().describe_quorum().await?.members;
    if members
        .iter()
        .any(|member| member.node == id && member.is_voter)
    {
        let reason = format!("node {id} is a voter; replace it first");
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
    }
    let decide = move |image: &Image| Change::on(image, |change| change.unregister(id));
    context
        .controller()
        .change(decide)
        .await
        .map_err(admin::not_stored)?
}

//! IncrementalAlterConfigs (key 44).

use super::admin;
use crate::metadata::{Change, Edit, Operation, Refusal, Resource};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AlterConfigsResourceResponse, AlterConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResource, IncrementalAlterableConfig,
};
use crate::server::Context;
use crate::server::access::{self, Target};

pub const SET: i8 = 0;

pub async fn handle(
    context: &Context,
    request: IncrementalAlterConfigsRequest,
) -> AlterConfigsResponse {
    let (resources, validate_only) = (request.resources, request.validate_only);
    alter(context, resources, validate_only, Change::edit_settings).await
}

pub async fn alter(
    context: &Context,
    resources: Vec<IncrementalAlterConfigsResource>,
    validate_only: bool,
    apply: fn(&mut Change, Resource, &[Edit]) -> Result<(), Refusal>,
) -> AlterConfigsResponse {
    let (access, node_id) = (context.access(), context.config().node_id);
    let alter = move |change: &mut Change, resource: &IncrementalAlterConfigsResource| {
        let owner = Target::owning_settings(resource.resource_type, &resource.resource_name);
        access.require(access::Operation::AlterConfigs, owner)?;
        let target = Resource::parse(resource.resource_type, &resource.resource_name, node_id)?;
        let edits: Result<Vec<_>, _> = resource.configs.iter().map(edit).collect();
        apply(change, target, &edits?)
    };
    let answer = |resource: &IncrementalAlterConfigsResource, outcome| {
        let (error_code, error_message) = admin::code_and_message(outcome);
        AlterConfigsResourceResponse {
            error_code,
            error_message,
            resource_type: resource.resource_type,
            resource_name: resource.resource_name.clone(),
        }
    };
    let mentions = admin::distinct(resources, |it| (it.resource_type, it.resource_name.clone()));
    AlterConfigsResponse {
        responses: admin::change_each(context, mentions, validate_only, alter, answer).await,
        ..Default::default()
    }
}

fn edit(given: &IncrementalAlterableConfig) -> Result<Edit<'_>, Refusal> {
    let operation = match given.config_operation {
        SET => Operation::Set,
        1 => Operation::Delete,
        2 => Operation::Append,
        3 => Operation::Subtract,
        other => {
            let reason = format!("Unknown operation type {other}");
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        }
    };
    Ok(Edit {
        name: &given.name,
        operation,
        value: given.value.as_deref(),
    })
}

//! IncrementalAlterConfigs (key 44).

use std::ops::RangeInclusive;

use super::admin;
use crate::metadata::{Change, Edit, Operation, Refusal, Resource};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResource,
    IncrementalAlterConfigsResponse, IncrementalAlterableConfig,
};
use crate::server::Context;
use crate::server::access::{self, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

pub async fn handle(
    context: &Context,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let access = context.access();
    let node_id = context.config().node_id;
    let alter = move |change: &mut Change, resource: &IncrementalAlterConfigsResource| {
        let owner = Target::owning_settings(resource.resource_type, &resource.resource_name);
        access.require(access::Operation::AlterConfigs, owner)?;
        let target = Resource::parse(resource.resource_type, &resource.resource_name, node_id)?;
        let edits: Result<Vec<_>, _> = resource.configs.iter().map(edit).collect();
        change.edit_settings(target, &edits?)
    };
    let mentions = admin::distinct(request.resources, |resource| {
        (resource.resource_type, resource.resource_name.clone())
    });
    let responses = admin::change_each(
        context,
        mentions,
        request.validate_only,
        alter,
        |resource, outcome| {
            admin::altered(resource.resource_type, &resource.resource_name, outcome)
        },
    );
    IncrementalAlterConfigsResponse {
        responses: responses.await,
        ..Default::default()
    }
}

fn edit(given: &IncrementalAlterableConfig) -> Result<Edit<'_>, Refusal> {
    let operation = match given.config_operation {
        0 => Operation::Set,
        1 => Operation::Delete,
        2 => Operation::Append,
        3 => Operation::Subtract,
        other => {
            return Err(Refusal::new(
                ErrorCode::INVALID_REQUEST,
                format!("Unknown operation type {other}"),
            ));
        }
    };
    Ok(Edit {
        name: &given.name,
        operation,
        value: given.value.as_deref(),
    })
}

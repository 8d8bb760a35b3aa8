//! AlterConfigs (key 33). A setting that the request leaves out goes back to its default.

use std::ops::RangeInclusive;

use super::admin;
use crate::metadata::{Change, Edit, Operation, Resource};
use crate::protocol::messages::{AlterConfigsRequest, AlterConfigsResource, AlterConfigsResponse};
use crate::server::Context;
use crate::server::access::{self, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

pub async fn handle(context: &Context, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let access = context.access();
    let node_id = context.config().node_id;
    let replace = move |change: &mut Change, resource: &AlterConfigsResource| {
        let owner = Target::owning_settings(resource.resource_type, &resource.resource_name);
        access.require(access::Operation::AlterConfigs, owner)?;
        let edits = resource.configs.iter().map(|given| Edit {
            name: &given.name,
            operation: Operation::Set,
            value: given.value.as_deref(),
        });
        let target = Resource::parse(resource.resource_type, &resource.resource_name, node_id)?;
        change.replace_settings(target, &edits.collect::<Vec<_>>())
    };
    let mentions = admin::distinct(request.resources, |resource| {
        (resource.resource_type, resource.resource_name.clone())
    });
    let responses = admin::change_each(
        context,
        mentions,
        request.validate_only,
        replace,
        |resource, outcome| {
            admin::altered(resource.resource_type, &resource.resource_name, outcome)
        },
    );
    AlterConfigsResponse {
        responses: responses.await,
        ..Default::default()
    }
}

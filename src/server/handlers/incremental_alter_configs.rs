//! IncrementalAlterConfigs (key 44).

use super::admin::{self, Mention};
use super::loggers;
use crate::config::store_setting;
use crate::metadata::{Change, Edit, Operation, Refusal, Resource};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AlterConfigsResourceResponse, AlterConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResource, IncrementalAlterableConfig,
};
use crate::server::Context;
use crate::server::access::{self, Target};

pub const SET: i8 = 0;

type Apply = fn(&mut Change, Resource, &[Edit]) -> Result<(), Refusal>;

pub async fn handle(
    context: &Context,
    request: IncrementalAlterConfigsRequest,
) -> AlterConfigsResponse {
    let (resources, validate_only) = (request.resources.into_iter(), request.validate_only);
    let (of_loggers, stored): (Vec<_>, Vec<_>) =
        resources.partition(|it| it.resource_type == loggers::RESOURCE_TYPE);
    let mut response = match stored.is_empty() {
        true => AlterConfigsResponse::default(),
        false => alter(context, stored, validate_only, Change::edit_settings).await,
    };
    let mentions = admin::distinct(of_loggers, |it| it.resource_name.clone());
    for (count, Mention { item, is_repeated }) in mentions.into_iter().enumerate() {
        let outcome = admin::require(context, access::Operation::AlterConfigs).and_then(|()| {
            if is_repeated {
                return Err(invalid("Duplicate name in the request."));
            }
            loggers::alter(context, &item.resource_name, &edits(&item)?, validate_only)
        });
        let mut answer = answer(&item, outcome);
        // A message can be many times the size of what was asked.
        (answer.error_message).take_if(|_| count >= admin::ITEMS_PER_CHANGE_MAX);
        response.responses.push(answer);
    }
    response
}

pub async fn alter(
    context: &Context,
    resources: Vec<IncrementalAlterConfigsResource>,
    validate_only: bool,
    apply: Apply,
) -> AlterConfigsResponse {
    let (access, node_id) = (context.access(), context.config().node_id);
    let listeners = context.channel.server.reconfiguration.clone();
    let alter = move |change: &mut Change, resource: &IncrementalAlterConfigsResource| {
        let owner = Target::owning_settings(resource.resource_type, &resource.resource_name);
        access.require(access::Operation::AlterConfigs, owner)?;
        let target = Resource::parse(resource.resource_type, &resource.resource_name, node_id)?;
        let edits = edits(resource)?;
        if let Resource::Broker(_) = target {
            let mut trial = Change::new(change.image());
            apply(&mut trial, target, &edits)?;
            let stores = edits.iter().filter_map(|it| store_setting(it.name));
            let named = Vec::from_iter(stores.map(|(listener, _)| listener));
            let (before, after) = (change.image().config(), trial.image().config());
            let checked = listeners.check(before, after, &named);
            checked.map_err(|error| invalid(format!("{error:#}")))?;
            if !validate_only {
                listeners.reload(before, after, &named);
            }
        }
        apply(change, target, &edits)
    };
    let mentions = admin::distinct(resources, |it| (it.resource_type, it.resource_name.clone()));
    AlterConfigsResponse {
        responses: admin::change_each(context, mentions, validate_only, alter, answer).await,
        ..Default::default()
    }
}

fn answer(
    resource: &IncrementalAlterConfigsResource,
    outcome: Result<(), Refusal>,
) -> AlterConfigsResourceResponse {
    let (error_code, error_message) = admin::code_and_message(outcome);
    AlterConfigsResourceResponse {
        error_code,
        error_message,
        resource_type: resource.resource_type,
        resource_name: resource.resource_name.clone(),
    }
}

fn invalid(reason: impl ToString) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, reason)
}

fn edits(resource: &IncrementalAlterConfigsResource) -> Result<Vec<Edit<'_>>, Refusal> {
    resource.configs.iter().map(edit).collect()
}

fn edit(given: &IncrementalAlterableConfig) -> Result<Edit<'_>, Refusal> {
    let operation = match given.config_operation {
        SET => Operation::Set,
        1 => Operation::Delete,
        2 => Operation::Append,
        3 => Operation::Subtract,
        other => return Err(invalid(format!("Unknown operation type {other}"))),
    };
    Ok(Edit {
        name: &given.name,
        operation,
        value: given.value.as_deref(),
    })
}

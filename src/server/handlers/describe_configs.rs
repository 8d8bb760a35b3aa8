//! DescribeConfigs (key 32), for topics, groups, brokers and loggers.

use super::admin::{self, ITEMS_PER_CHANGE_MAX};
use super::loggers;
use crate::config::{BrokerConfig, Description, Kind, Source};
use crate::metadata::{Image, Refusal, Resource};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult,
    DescribeConfigsResponse, DescribeConfigsResult, DescribeConfigsSynonym,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

/// Every name has a group's defaults, so nothing else keeps the answer in bounds.
const GROUPS_MAX: usize = 2000;

pub async fn handle(
    context: &Context,
    mut request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let (image, access) = (context.image(), context.access());
    let resources = std::mem::take(&mut request.resources);
    let mentions = admin::distinct(resources, |it| (it.resource_type, it.resource_name.clone()));
    let (mut results, mut groups) = (Vec::new(), 0);
    for resource in mentions.into_iter().map(|mention| mention.item) {
        let mut result = DescribeConfigsResult::default();
        let owner = Target::owning_settings(resource.resource_type, &resource.resource_name);
        let permitted = access.require(Operation::DescribeConfigs, owner);
        let permitted = permitted.and_then(|()| count_group(owner, &mut groups));
        let keys = resource.configuration_keys.as_deref().unwrap_or_default();
        let entries = permitted.and_then(|()| match resource.resource_type {
            loggers::RESOURCE_TYPE => loggers::describe(context, &resource.resource_name),
            _ => describe(&image, &resource, context.config())
                .map(|all| all.into_iter().map(|it| entry(it, &request)).collect()),
        });
        match entries {
            Ok(mut all) => {
                all.retain(|it| keys.is_empty() || keys.contains(&it.name));
                result.configs = all;
            }
            Err(refusal) => {
                result.error_code = refusal.code;
                // A message can be many times the size of what was asked.
                result.error_message =
                    (results.len() < ITEMS_PER_CHANGE_MAX).then_some(refusal.message);
            }
        }
        results.push(DescribeConfigsResult {
            resource_type: resource.resource_type,
            resource_name: resource.resource_name,
            ..result
        });
    }
    DescribeConfigsResponse {
        results,
        ..Default::default()
    }
}

fn count_group(owner: Target, groups: &mut usize) -> Result<(), Refusal> {
    if matches!(owner, Target::Group(_)) {
        *groups += 1;
        if *groups > GROUPS_MAX {
            let reason = format!("More than {GROUPS_MAX} groups in one request; send several.");
            return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, reason));
        }
    }
    Ok(())
}

fn describe(
    image: &Image,
    resource: &DescribeConfigsResource,
    config: &BrokerConfig,
) -> Result<Vec<Description>, Refusal> {
    let layers = image.broker_layers();
    match Resource::parse(
        resource.resource_type,
        &resource.resource_name,
        config.node_id,
    )? {
        Resource::Broker(Some(_)) => {
            let mut all = layers.describe_broker();
            all.iter_mut().for_each(|it| it.fit_to(config));
            all.push(Description::of_the_release());
            Ok(all)
        }
        Resource::Broker(None) => Ok(layers.describe_cluster()),
        Resource::Group(id) => Ok(image.describe_group(id)),
        Resource::Topic(name) => {
            crate::metadata::check_topic_name(name)?;
            Ok(image.describe_topic(image.existing_topic(name)?))
        }
    }
}

fn entry(found: Description, request: &DescribeConfigsRequest) -> DescribeConfigsResourceResult {
    let (name, source) = (found.name(), found.source());
    let is_sensitive = matches!(found.setting.kind, Kind::Secret);
    let synonyms = found
        .synonyms
        .into_iter()
        .filter(|_| request.include_synonyms);
    let synonyms = synonyms.map(|synonym| DescribeConfigsSynonym {
        name: format!("{}{}", found.prefix, synonym.name),
        value: Some(synonym.value).filter(|_| !is_sensitive),
        source: synonym.source as i8,
    });
    DescribeConfigsResourceResult {
        name,
        value: found.value.filter(|_| !is_sensitive),
        read_only: found.read_only,
        is_default: source == Source::Default,
        config_source: source as i8,
        is_sensitive,
        synonyms: synonyms.collect(),
        config_type: type_code(found.setting.kind),
        documentation: request
            .include_documentation
            .then(|| found.setting.documentation.into()),
    }
}

fn type_code(kind: Kind) -> i8 {
    match kind {
        Kind::Boolean => 1,
        Kind::Text | Kind::Choice(_) | Kind::Word(_) => 2,
        Kind::Int(..) => 3,
        Kind::Short(..) => 4,
        Kind::Long(..) | Kind::Size(_) => 5,
        Kind::Ratio | Kind::Double => 6,
        Kind::List(_) => 7,
        Kind::Secret => 9,
    }
}

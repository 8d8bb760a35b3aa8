//! DescribeConfigs (key 32), for topics and brokers.

use std::ops::RangeInclusive;

use super::admin::{self, ITEMS_PER_CHANGE_MAX};
use crate::config::{Description, Kind, Source};
use crate::ids::NodeId;
use crate::metadata::{Image, Refusal, Resource};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult,
    DescribeConfigsResponse, DescribeConfigsResult, DescribeConfigsSynonym,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=4;

pub async fn handle(
    context: &Context,
    mut request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let (image, access) = (context.image(), context.access());
    let resources = std::mem::take(&mut request.resources);
    let mut results = Vec::new();
    for mention in admin::distinct(resources, |resource| {
        (resource.resource_type, resource.resource_name.clone())
    }) {
        let resource = mention.item;
        let mut result = DescribeConfigsResult::default();
        let owner = Target::owning_settings(resource.resource_type, &resource.resource_name);
        let permitted = access.require(Operation::DescribeConfigs, owner);
        match permitted.and_then(|()| describe(&image, &resource, context.config().node_id)) {
            Ok(all) => {
                let keys = resource.configuration_keys.unwrap_or_default();
                let wanted = |found: &Description| {
                    keys.is_empty() || keys.iter().any(|key| key == found.setting.name)
                };
                result.configs = all
                    .into_iter()
                    .filter(wanted)
                    .map(|found| entry(found, &request))
                    .collect();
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

fn describe(
    image: &Image,
    resource: &DescribeConfigsResource,
    node_id: NodeId,
) -> Result<Vec<Description>, Refusal> {
    let layers = image.broker_layers();
    match Resource::parse(resource.resource_type, &resource.resource_name, node_id)? {
        Resource::Broker(Some(_)) => Ok(layers.describe_broker()),
        Resource::Broker(None) => Ok(layers.describe_cluster()),
        Resource::Topic(name) => {
            crate::metadata::check_topic_name(name)?;
            let unknown = || {
                Refusal::new(
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                    format!("The topic '{name}' does not exist."),
                )
            };
            Ok(image.describe_topic(image.topic(name).ok_or_else(unknown)?))
        }
    }
}

fn entry(found: Description, request: &DescribeConfigsRequest) -> DescribeConfigsResourceResult {
    let source = found.source();
    let is_sensitive = matches!(found.setting.kind, Kind::Secret);
    let synonyms = found
        .synonyms
        .into_iter()
        .filter(|_| request.include_synonyms);
    let synonyms = synonyms.map(|synonym| DescribeConfigsSynonym {
        name: synonym.name.into(),
        value: Some(synonym.value).filter(|_| !is_sensitive),
        source: synonym.source as i8,
    });
    DescribeConfigsResourceResult {
        name: found.setting.name.into(),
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

//! CreateTopics (key 19). The answer comes once the partitions exist.

use std::sync::Arc;

use super::admin;
use super::mutations::{self, Excess};
use crate::metadata::{Change, Image, NewTopic, Refusal, Topic};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    CreatableTopic, CreatableTopicConfigs, CreatableTopicResult, CreateTopicsRequest,
    CreateTopicsResponse,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

const FIRST_WITH_THROTTLING: i16 = 6;

pub async fn handle(context: &Context, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let access = context.access();
    let create = move |change: &mut Change, topic: &CreatableTopic| {
        access.require_on_cluster_or_topic(Operation::Create, &topic.name)?;
        let created = create(change, topic)?;
        if access.may(Operation::DescribeConfigs, Target::Topic(&topic.name)) {
            return Ok(created);
        }
        Ok(CreatableTopicResult {
            name: created.name,
            topic_id: created.topic_id,
            topic_config_error_code: ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            configs: Some(Vec::new()),
            ..Default::default()
        })
    };
    let mentions = admin::distinct(request.topics, |topic| topic.name.clone());
    let excess = Excess::of(context, FIRST_WITH_THROTTLING, request.validate_only);
    let topics = mutations::change_each(context, mentions, excess, create, answer).await;
    CreateTopicsResponse {
        topics,
        ..Default::default()
    }
}

fn create(change: &mut Change, topic: &CreatableTopic) -> Result<CreatableTopicResult, Refusal> {
    let assignments = topic.assignments.iter();
    let settings = topic.configs.iter();
    let created = change.create_topic(NewTopic {
        partition_count: topic.num_partitions,
        replication_factor: topic.replication_factor,
        assignments: assignments
            .map(|given| (given.partition_index, given.broker_ids.clone()))
            .collect(),
        settings: settings
            .map(|given| (given.name.clone(), given.value.clone()))
            .collect(),
        ..NewTopic::with_defaults(&topic.name)
    })?;
    Ok(describe(change.image(), created))
}

fn describe(image: &Image, topic: Arc<Topic>) -> CreatableTopicResult {
    let settings = image.describe_topic(&topic).into_iter();
    let configs = settings.map(|described| CreatableTopicConfigs {
        name: described.setting.name.into(),
        config_source: described.source() as i8,
        value: described.value,
        read_only: described.read_only,
        is_sensitive: false,
    });
    CreatableTopicResult {
        name: topic.name.to_string(),
        topic_id: topic.id,
        num_partitions: topic.partitions.len() as i32,
        replication_factor: (topic.partitions.first()).map_or(0, |it| it.replicas.len() as i16),
        configs: Some(configs.collect()),
        ..Default::default()
    }
}

fn answer(
    topic: &CreatableTopic,
    outcome: Result<CreatableTopicResult, Refusal>,
) -> CreatableTopicResult {
    outcome.unwrap_or_else(|refusal| CreatableTopicResult {
        name: topic.name.clone(),
        error_code: refusal.code,
        error_message: Some(refusal.message),
        configs: Some(Vec::new()),
        ..Default::default()
    })
}

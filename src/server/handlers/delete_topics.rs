//! DeleteTopics (key 20).

use std::sync::Arc;

use super::admin;
use super::mutations::{self, Excess};
use crate::metadata::{Change, Image, Refusal, Topic};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DeletableTopicResult, DeleteTopicState, DeleteTopicsRequest, DeleteTopicsResponse,
};
use crate::server::Context;
use crate::server::access::{Access, Operation, Target};

const FIRST_WITH_THROTTLING: i16 = 5;

pub async fn handle(context: &Context, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let mut topics = request.topics;
    let by_name = |name| DeleteTopicState {
        name: Some(name),
        ..Default::default()
    };
    topics.extend(request.topic_names.into_iter().map(by_name));
    let mentions = admin::distinct(topics, |topic| (topic.name.clone(), topic.topic_id));
    let responses = if context.image().config().delete_topic_enable {
        let access = context.access();
        let delete = move |change: &mut Change, wanted: &DeleteTopicState| {
            authorize(&access, change.image(), wanted)?;
            delete(change, wanted)
        };
        let (image, access) = (context.image(), context.access());
        let answer = |wanted: &DeleteTopicState, outcome| {
            let mut result = answer(wanted, outcome);
            if result.error_code == ErrorCode::TOPIC_AUTHORIZATION_FAILED
                && let Some(topic) = image.topic_by_id(wanted.topic_id)
                && access.may(Operation::Describe, Target::Topic(&topic.name))
            {
                result.name = Some(topic.name.to_string());
            }
            result
        };
        let excess = Excess::of(context, FIRST_WITH_THROTTLING, false);
        mutations::change_each(context, mentions, excess, delete, answer).await
    } else {
        let code = match context.version {
            ..3 => ErrorCode::INVALID_REQUEST,
            _ => ErrorCode::TOPIC_DELETION_DISABLED,
        };
        let disabled = || Err(Refusal::new(code, "Topic deletion is disabled."));
        Vec::from_iter(mentions.iter().map(|it| answer(&it.item, disabled())))
    };
    DeleteTopicsResponse {
        responses,
        ..Default::default()
    }
}

/// Someone who may see a topic, but not delete it, still learns that it does not exist.
fn authorize(access: &Access, image: &Image, wanted: &DeleteTopicState) -> Result<(), Refusal> {
    let by_id = || Some(&*image.topic_by_id(wanted.topic_id)?.name);
    let Some(name) = wanted.name.as_deref().or_else(by_id) else {
        return Ok(());
    };
    if image.topic(name).is_none() && access.may(Operation::Describe, Target::Topic(name)) {
        return Ok(());
    }
    access.require_on_cluster_or_topic(Operation::Delete, name)?;
    // Delete implies Describe, unless that is denied.
    match access.may(Operation::Delete, Target::Cluster) {
        true => Ok(()),
        false => access.require(Operation::Describe, Target::Topic(name)),
    }
}

fn delete(change: &mut Change, wanted: &DeleteTopicState) -> Result<Arc<Topic>, Refusal> {
    let id = match (&wanted.name, wanted.topic_id.is_nil()) {
        (Some(name), true) => change.existing_topic(name)?.id,
        (None, false) => wanted.topic_id,
        _ => {
            let reason = "Give either the topic's name or its id.";
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        }
    };
    change.delete_topic(id)
}

fn answer(wanted: &DeleteTopicState, outcome: Result<Arc<Topic>, Refusal>) -> DeletableTopicResult {
    match outcome {
        Ok(topic) => DeletableTopicResult {
            name: Some(topic.name.to_string()),
            topic_id: topic.id,
            ..Default::default()
        },
        Err(refusal) => DeletableTopicResult {
            name: wanted.name.clone(),
            topic_id: wanted.topic_id,
            error_code: refusal.code,
            error_message: Some(refusal.message),
        },
    }
}

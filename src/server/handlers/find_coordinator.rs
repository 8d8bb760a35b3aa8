//! FindCoordinator (key 10). The first one of each kind creates its coordinators' topic.

use super::admin;
use crate::group;
use crate::ids::NodeId;
use crate::metadata::{Image, OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC};
use crate::protocol::messages::{Coordinator, FindCoordinatorRequest, FindCoordinatorResponse};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::share;

const FIRST_WITH_MANY_KEYS: i16 = 4;
const FIRST_WITH_SHARE_KEYS: i16 = 6;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub async fn handle(context: &Context, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let access = context.access();
    let operation = match request.key_type {
        SHARE => Operation::ClusterAction,
        _ => Operation::Describe,
    };
    let is_open = |key: &String| {
        access.may(operation, target(request.key_type, key))
            && (request.key_type != SHARE || share::Key::parse(key).is_some())
    };
    let is_any_open = match context.version {
        FIRST_WITH_MANY_KEYS.. => request.coordinator_keys.iter().any(is_open),
        _ => is_open(&request.key),
    };
    let topic = match topic_of(context, request.key_type) {
        Ok(name) if is_any_open => ensure_topic(context, name).await.map(|()| name),
        other => other,
    };
    let permit = |key: &str| {
        let permitted = access.permit(operation, target(request.key_type, key));
        permitted.map_err(|code| match request.key_type {
            TRANSACTION => Refusal::new(code, "Transactional Id authorization failed."),
            SHARE => Refusal::new(code, "Cluster authorization failed."),
            _ => Refusal::new(code, "Group authorization failed."),
        })
    };
    let image = context.image();
    let look_up = |key: &str| {
        let topic = topic.clone()?;
        permit(key).and_then(|()| find(context, &image, topic, key))
    };
    let answer = |key: String| match look_up(&key) {
        Ok(found) => Coordinator { key, ..found },
        Err(refusal) => Coordinator {
            key,
            node_id: NodeId::NONE,
            port: -1,
            error_code: refusal.code,
            error_message: Some(refusal.message),
            ..Default::default()
        },
    };
    if context.version >= FIRST_WITH_MANY_KEYS {
        let keys = admin::distinct(request.coordinator_keys, String::clone);
        return FindCoordinatorResponse {
            coordinators: keys.into_iter().map(|key| answer(key.item)).collect(),
            ..Default::default()
        };
    }
    let found = answer(request.key);
    FindCoordinatorResponse {
        error_code: found.error_code,
        error_message: found.error_message,
        node_id: found.node_id,
        host: found.host,
        port: found.port,
        ..Default::default()
    }
}

fn target(key_type: i8, key: &str) -> Target<'_> {
    match key_type {
        TRANSACTION => Target::TransactionalId(key),
        SHARE => Target::Cluster,
        _ => Target::Group(key),
    }
}

/// The other kinds get an error that clients do not retry.
fn topic_of(context: &Context, key_type: i8) -> Result<&'static str, Refusal> {
    match key_type {
        GROUP => Ok(OFFSETS_TOPIC),
        TRANSACTION => Ok(TRANSACTIONS_TOPIC),
        SHARE if context.version >= FIRST_WITH_SHARE_KEYS => {
            super::share::check_served(context).map(|()| SHARE_STATE_TOPIC)
        }
        _ => Err(Refusal::new(
            ErrorCode::INVALID_REQUEST,
            "This broker coordinates groups, transactions and, from version 6 on, share partitions",
        )),
    }
}

pub async fn ensure_topic(context: &Context, name: &'static str) -> Result<(), Refusal> {
    if context.image().topic(name).is_some() {
        return Ok(());
    }
    (context.controller().ensure_topic(name).await).map_err(|Refusal { code, message }| {
        let reason = format!("cannot create {name} ({code}): {message}");
        tracing::error!("{reason}");
        Refusal::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, reason)
    })
}

/// The leader of the key's partition.
fn find(context: &Context, image: &Image, topic: &str, key: &str) -> Result<Coordinator, Refusal> {
    if topic == SHARE_STATE_TOPIC && share::Key::parse(key).is_none() {
        let reason = "A share partition's key has the form GROUP:TOPIC_ID:PARTITION";
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
    }
    let leader = image.topic(topic).and_then(|topic| {
        let index = group::partition_for(key, topic.partitions.len() as i32);
        Some(topic.partitions.get(index as usize)?.leader)
    });
    let no_leader = "The coordinator's partition has no leader on this listener";
    let (broker, address) = image
        .endpoints(context.listener_name())
        .find(|(broker, _)| Some(broker.id) == leader)
        .ok_or_else(|| Refusal::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, no_leader))?;
    Ok(Coordinator {
        node_id: broker.id,
        host: address.host.clone(),
        port: address.port.into(),
        ..Default::default()
    })
}

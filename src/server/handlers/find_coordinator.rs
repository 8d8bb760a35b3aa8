//! FindCoordinator (key 10). The first one of each kind creates its coordinators' topic.

use std::ops::RangeInclusive;

use super::admin;
use crate::group;
use crate::ids::NodeId;
use crate::metadata::{Image, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{Coordinator, FindCoordinatorRequest, FindCoordinatorResponse};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=6;
const FIRST_WITH_MANY_KEYS: i16 = 4;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

type Failure = (ErrorCode, &'static str);

pub async fn handle(context: &Context, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let access = context.access();
    let is_open = |key: &String| access.may(Operation::Describe, target(request.key_type, key));
    let is_any_open = match context.version {
        FIRST_WITH_MANY_KEYS.. => request.coordinator_keys.iter().any(is_open),
        _ => is_open(&request.key),
    };
    let topic = topic_of(request.key_type);
    let prepared = match topic {
        Ok(name) if is_any_open => ensure_topic(context, name).await.map_err(|code| {
            (
                code,
                "The coordinators' topic could not be created; see the broker's log",
            )
        }),
        _ => topic.map(drop),
    };
    let permit = |key: &str| {
        let permitted = access.permit(Operation::Describe, target(request.key_type, key));
        permitted.map_err(|code| match request.key_type {
            TRANSACTION => (code, "Transactional Id authorization failed."),
            _ => (code, "Group authorization failed."),
        })
    };
    let image = context.image();
    let answer = |key: String| match prepared
        .and_then(|()| permit(&key))
        .and_then(|()| find(context, &image, topic?, &key))
    {
        Ok(found) => Coordinator { key, ..found },
        Err((error_code, message)) => Coordinator {
            key,
            node_id: NodeId::NONE,
            port: -1,
            error_code,
            error_message: Some(message.into()),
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
        _ => Target::Group(key),
    }
}

/// The other kinds get an error that clients do not retry.
fn topic_of(key_type: i8) -> Result<&'static str, Failure> {
    match key_type {
        GROUP => Ok(OFFSETS_TOPIC),
        TRANSACTION => Ok(TRANSACTIONS_TOPIC),
        _ => Err((
            ErrorCode::INVALID_REQUEST,
            "This broker coordinates only consumer groups and transactions",
        )),
    }
}

pub async fn ensure_topic(context: &Context, name: &'static str) -> Result<(), ErrorCode> {
    if context.image().topic(name).is_some() {
        return Ok(());
    }
    (context.controller().ensure_topic(name).await).map_err(|code| {
        tracing::error!("cannot create {name}: {code}");
        ErrorCode::COORDINATOR_NOT_AVAILABLE
    })
}

/// The leader of the key's partition.
fn find(context: &Context, image: &Image, topic: &str, key: &str) -> Result<Coordinator, Failure> {
    let leader = image.topic(topic).and_then(|topic| {
        let index = group::partition_for(key, topic.partitions.len() as i32);
        Some(topic.partitions.get(index as usize)?.leader)
    });
    let (broker, address) = image
        .endpoints(context.listener_name())
        .find(|(broker, _)| Some(broker.id) == leader)
        .ok_or((
            ErrorCode::COORDINATOR_NOT_AVAILABLE,
            "The coordinator's partition has no leader on this listener",
        ))?;
    Ok(Coordinator {
        node_id: broker.id,
        host: address.host.clone(),
        port: address.port.into(),
        ..Default::default()
    })
}

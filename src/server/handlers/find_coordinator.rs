//! FindCoordinator (key 10). The first one creates `__consumer_offsets`.

use std::ops::RangeInclusive;

use super::admin;
use crate::group;
use crate::metadata::{Image, OFFSETS_TOPIC};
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
    let is_open = |key: &String| {
        request.key_type != GROUP || access.may(Operation::Describe, Target::Group(key))
    };
    let is_any_open = match context.version {
        FIRST_WITH_MANY_KEYS.. => request.coordinator_keys.iter().any(is_open),
        _ => is_open(&request.key),
    };
    let prepared = if is_any_open {
        prepare(context, request.key_type).await
    } else {
        Ok(())
    };
    let permit = |key: &str| {
        let permitted = access.permit(Operation::Describe, Target::Group(key));
        permitted.map_err(|code| (code, "Group authorization failed."))
    };
    let image = context.image();
    let answer = |key: String| match prepared
        .and_then(|()| permit(&key))
        .and_then(|()| find(context, &image, &key))
    {
        Ok(found) => Coordinator { key, ..found },
        Err((error_code, message)) => Coordinator {
            key,
            node_id: -1,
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

/// The other kinds get errors that clients do not retry.
async fn prepare(context: &Context, key_type: i8) -> Result<(), Failure> {
    match key_type {
        GROUP if context.image().topic(OFFSETS_TOPIC).is_some() => Ok(()),
        GROUP => {
            let created = context.controller().ensure_topic(OFFSETS_TOPIC).await;
            created.map_err(|code| {
                tracing::error!("cannot create {OFFSETS_TOPIC}: {code}");
                (
                    ErrorCode::COORDINATOR_NOT_AVAILABLE,
                    "The offsets topic could not be created; see the broker's log",
                )
            })
        }
        TRANSACTION => Err((
            ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            "This broker does not serve transactions",
        )),
        _ => Err((
            ErrorCode::INVALID_REQUEST,
            "This broker coordinates only consumer groups",
        )),
    }
}

/// The leader of the group's partition.
fn find(context: &Context, image: &Image, group_id: &str) -> Result<Coordinator, Failure> {
    let leader = image.topic(OFFSETS_TOPIC).and_then(|topic| {
        let index = group::partition_for(group_id, topic.partitions.len() as i32);
        Some(topic.partitions.get(index as usize)?.leader)
    });
    let (broker, address) = image
        .endpoints(context.listener_name())
        .find(|(broker, _)| Some(broker.id) == leader)
        .ok_or((
            ErrorCode::COORDINATOR_NOT_AVAILABLE,
            "The group's offsets partition has no leader on this listener",
        ))?;
    Ok(Coordinator {
        node_id: broker.id,
        host: address.host.clone(),
        port: address.port.into(),
        ..Default::default()
    })
}

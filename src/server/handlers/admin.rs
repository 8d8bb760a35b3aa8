//! What the handlers of topics and settings share.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use crate::ids::NodeId;
use crate::metadata::{Change, Image, Record, Refusal};
use crate::protocol::ErrorCode;
use crate::protocol::messages::AlterConfigsResourceResponse;
use crate::server::Context;
use crate::server::access::{Operation, Target};

/// Bounds the work that one request gives the controller, and the size of its answer.
pub const ITEMS_PER_CHANGE_MAX: usize = 10_000;

/// The first mention of something in a request.
pub struct Mention<T> {
    pub item: T,
    pub is_repeated: bool,
}

/// For items that may well come twice.
pub fn each<T>(items: impl IntoIterator<Item = T>) -> Vec<Mention<T>> {
    let mention = |item| Mention {
        item,
        is_repeated: false,
    };
    items.into_iter().map(mention).collect()
}

/// Drops later mentions, so that repeating a name cannot multiply an answer.
pub fn distinct<T, K: Hash + Eq>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<Mention<T>> {
    let mut positions = HashMap::<K, usize>::new();
    let mut mentions = Vec::<Mention<T>>::new();
    for item in items {
        match positions.entry(key(&item)) {
            Entry::Occupied(first) => mentions[*first.get()].is_repeated = true,
            Entry::Vacant(vacant) => {
                vacant.insert(mentions.len());
                mentions.push(Mention {
                    item,
                    is_repeated: false,
                });
            }
        }
    }
    mentions
}

/// Decides on each item in turn, commits the accepted ones as one change, and answers each.
pub async fn change_each<T: Send + Sync + 'static, R: Send + 'static, A>(
    context: &Context,
    mentions: Vec<Mention<T>>,
    validate_only: bool,
    decide: impl Fn(&mut Change, &T) -> Result<R, Refusal> + Send + 'static,
    answer: impl Fn(&T, Result<R, Refusal>) -> A,
) -> Vec<A> {
    let mentions = Arc::new(mentions);
    let refuse_all = |code, message: &str| {
        let refuse = |mention: &Mention<T>| answer(&mention.item, Err(Refusal::new(code, message)));
        mentions.iter().map(refuse).collect()
    };
    if mentions.len() > ITEMS_PER_CHANGE_MAX {
        let message = format!(
            "More than {ITEMS_PER_CHANGE_MAX} items in one request. This limit is fixed; send several requests."
        );
        log_limit(&Refusal::new(ErrorCode::POLICY_VIOLATION, &message));
        return refuse_all(ErrorCode::POLICY_VIOLATION, &message);
    }
    let shared = mentions.clone();
    let decide_all = move |image: &Image| {
        let mut change = Change::new(image);
        let decide_one = |mention: &Mention<T>| {
            if mention.is_repeated {
                return Err(Refusal::new(
                    ErrorCode::INVALID_REQUEST,
                    "Duplicate name in the request.",
                ));
            }
            decide(&mut change, &mention.item).inspect_err(log_limit)
        };
        let outcomes: Vec<_> = shared.iter().map(decide_one).collect();
        (
            if validate_only {
                Vec::new()
            } else {
                change.into_records()
            },
            outcomes,
        )
    };
    match context.controller().change(decide_all).await {
        Ok(outcomes) => {
            let pairs = mentions.iter().zip(outcomes);
            pairs
                .map(|(mention, outcome)| answer(&mention.item, outcome))
                .collect()
        }
        Err(code) => refuse_all(code, &not_stored(code).message),
    }
}

/// For a request about `count` partitions, each of which gets an answer of its own.
pub async fn change_partitions<R: Send + 'static>(
    context: &Context,
    count: usize,
    decide: impl Fn(&Image) -> (Vec<Record>, R) + Send + 'static,
) -> Result<R, Refusal> {
    context
        .access()
        .require(Operation::Alter, Target::Cluster)?;
    let most = context.config().max_partitions;
    if count > most {
        let reason =
            format!("More than {most} partitions in one request; see skidway.max.partitions.");
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, reason)).inspect_err(log_limit);
    }
    context
        .controller()
        .change(decide)
        .await
        .map_err(not_stored)
}

fn log_limit(refusal: &Refusal) {
    if refusal.code == ErrorCode::POLICY_VIOLATION {
        tracing::warn!("refused a change: {}", refusal.message.escape_debug());
    }
}

pub fn not_stored(code: ErrorCode) -> Refusal {
    let message = match code {
        ErrorCode::REQUEST_TIMED_OUT => {
            "The cluster's quorum did not confirm the change in time; most of its voters must be running."
        }
        _ => "The change could not be stored; see the broker's log.",
    };
    Refusal::new(code, message)
}

/// Any node takes any change, so it names itself, unless clients are not told of it.
pub fn controller_id(context: &Context, image: &Image) -> NodeId {
    let ids = image
        .endpoints(context.listener_name())
        .map(|(broker, _)| broker.id);
    ids.min_by_key(|id| *id != context.config().node_id)
        .unwrap_or(NodeId::NONE)
}

pub fn code_and_message(outcome: Result<(), Refusal>) -> (ErrorCode, Option<String>) {
    match outcome {
        Ok(()) => (ErrorCode::NONE, None),
        Err(refusal) => (refusal.code, Some(refusal.message)),
    }
}

pub fn altered(
    resource_type: i8,
    name: &str,
    outcome: Result<(), Refusal>,
) -> AlterConfigsResourceResponse {
    let (error_code, error_message) = code_and_message(outcome);
    AlterConfigsResourceResponse {
        error_code,
        error_message,
        resource_type,
        resource_name: name.into(),
    }
}

/// The error for a topic that was not found under this name.
pub fn absence_of(name: &str) -> ErrorCode {
    let invalid = crate::metadata::check_topic_name(name).err();
    invalid.map_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, |refusal| {
        refusal.code
    })
}

//! What the handlers of administration share.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use crate::ids::NodeId;
use crate::metadata::{Change, Image, Refusal};
use crate::protocol::ErrorCode;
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

/// Gives what `decide` returns, once its records have taken effect.
pub async fn change<R: Send + 'static>(
    context: &Context,
    validate_only: bool,
    decide: impl Fn(&mut Change) -> R + Send + 'static,
) -> Result<R, Refusal> {
    let decide = move |image: &Image| {
        let (records, outcome) = Change::on(image, &decide);
        (if validate_only { Vec::new() } else { records }, outcome)
    };
    context.controller().change(decide).await
}

/// Decides on each item in turn, commits the accepted ones as one change, and answers each.
pub async fn change_each<T: Send + Sync + 'static, R: Send + 'static, A>(
    context: &Context,
    mentions: Vec<Mention<T>>,
    validate_only: bool,
    decide: impl Fn(&mut Change, &T) -> Result<R, Refusal> + Send + 'static,
    answer: impl Fn(&T, Result<R, Refusal>) -> A,
) -> Vec<A> {
    const REPEATED: &str = "Duplicate name in the request.";
    let mentions = Arc::new(mentions);
    let shared = mentions.clone();
    let decide_all = move |change: &mut Change| {
        Vec::from_iter(shared.iter().map(|mention| match mention.is_repeated {
            true => Err(Refusal::new(ErrorCode::INVALID_REQUEST, REPEATED)),
            false => decide(change, &mention.item).inspect_err(log_limit),
        }))
    };
    let outcomes = match mentions.len() {
        ..=ITEMS_PER_CHANGE_MAX => change(context, validate_only, decide_all).await,
        _ => over_limit(format!(
            "More than {ITEMS_PER_CHANGE_MAX} items in one request. This limit is fixed; send several requests."
        )),
    };
    let items = mentions.iter().map(|mention| &mention.item);
    match outcomes {
        Ok(outcomes) => Vec::from_iter(items.zip(outcomes).map(|(it, one)| answer(it, one))),
        Err(refusal) => Vec::from_iter(items.map(|it| answer(it, Err(refusal.clone())))),
    }
}

/// For a request about `count` partitions, each of which gets an answer of its own.
pub async fn change_partitions<R: Send + 'static>(
    context: &Context,
    count: usize,
    decide: impl Fn(&mut Change) -> R + Send + 'static,
) -> Result<R, Refusal> {
    require(context, Operation::Alter)?;
    let most = context.config().max_partitions;
    if count > most {
        return over_limit(format!(
            "More than {most} partitions in one request; see skidway.max.partitions."
        ));
    }
    change(context, false, decide).await
}

/// Asks for a right on the cluster.
pub fn require(context: &Context, operation: Operation) -> Result<(), Refusal> {
    context.access().require(operation, Target::Cluster)
}

fn over_limit<T>(reason: String) -> Result<T, Refusal> {
    Err(Refusal::new(ErrorCode::POLICY_VIOLATION, reason)).inspect_err(log_limit)
}

fn log_limit(refusal: &Refusal) {
    if refusal.code == ErrorCode::POLICY_VIOLATION {
        tracing::warn!("refused a change: {}", refusal.message.escape_debug());
    }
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
    outcome.map_or_else(Refusal::into_parts, |()| (ErrorCode::NONE, None))
}

/// The error for a topic that was not found under this name.
pub fn absence_of(name: &str) -> ErrorCode {
    let invalid = crate::metadata::check_topic_name(name).err();
    invalid.map_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, |refusal| {
        refusal.code
    })
}

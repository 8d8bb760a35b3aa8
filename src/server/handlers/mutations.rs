//! Holds the creation and deletion of partitions to `controller_mutation_rate`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::admin::{self, Mention};
use crate::host;
use crate::metadata::{Change, Refusal};
use crate::protocol::ErrorCode;
use crate::quota::Kind::ControllerMutationRate;
use crate::server::Context;

/// What becomes of topics that find the quota spent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Excess {
    Refused,
    /// The request's version has no code for it, so the connection is held afterwards.
    Delayed,
    /// The request only validates.
    NotApplied,
}

impl Excess {
    pub fn of(context: &Context, first_with_code: i16, validate_only: bool) -> Self {
        match (validate_only, context.version >= first_with_code) {
            (true, _) => Self::NotApplied,
            (false, true) => Self::Refused,
            (false, false) => Self::Delayed,
        }
    }
}

/// As [`admin::change_each`]. A topic that finds anything left may overdraw it, as in Kafka, or a
/// large one could never be created.
pub async fn change_each<T: Send + Sync + 'static, R: Send + 'static, A>(
    context: &Context,
    mentions: Vec<Mention<T>>,
    excess: Excess,
    decide: impl Fn(&mut Change, &T) -> Result<R, Refusal> + Send + 'static,
    answer: impl Fn(&T, Result<R, Refusal>) -> A,
) -> Vec<A> {
    let validate_only = excess == Excess::NotApplied;
    let Some(bucket) = (context.bucket(ControllerMutationRate)).filter(|_| !validate_only) else {
        return admin::change_each(context, mentions, validate_only, decide, answer).await;
    };
    let balance = bucket.balance(host::now());
    // A decision may be made again, so it is charged only afterwards.
    let outcome = Arc::new((AtomicUsize::new(0), AtomicBool::new(false)));
    let shared = outcome.clone();
    let within_quota = move |change: &mut Change, item: &T| {
        let is_refused = excess == Excess::Refused && change.mutations() as f64 > balance;
        let decided = match is_refused {
            true => Err(Refusal::new(
                ErrorCode::THROTTLING_QUOTA_EXCEEDED,
                "This client has used up its controller_mutation_rate.",
            )),
            false => decide(change, item),
        };
        shared.0.store(change.mutations(), Relaxed);
        shared.1.store(is_refused, Relaxed);
        decided
    };
    let answers = admin::change_each(context, mentions, false, within_quota, answer).await;
    let (mutations, now) = (outcome.0.load(Relaxed), host::now());
    let wait = bucket.charge(mutations as f64, now);
    if outcome.1.load(Relaxed) || excess == Excess::Delayed && mutations > 0 {
        context.hold(ControllerMutationRate, wait, now);
    }
    answers
}

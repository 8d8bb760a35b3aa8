//! `skidway verify` on a running node: scrubs now, mends what it can, and repairs on request.

use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::examination::check;
use super::{FIRST_CORE, FollowVerifying, StartVerifying, Verified, in_background, list_replicas};
use crate::host;
use crate::host::side::lock;
use crate::protocol::{ErrorCode, Refusal};
use crate::shard::Shard;
use crate::storage::verify::{Finding, Remedy, Totals};

/// After this long without a question, its command is taken to have gone.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Verification {
    id: Uuid,
    pub remedy: Remedy,
    /// With when it was last asked for. `None` once another has taken its place.
    report: Mutex<(Verified, Option<Instant>)>,
}

impl Verification {
    pub fn is_wanted(&self) -> bool {
        lock(&self.report)
            .1
            .is_some_and(|asked| host::since(asked) < PATIENCE)
    }

    pub fn add(&self, findings: impl IntoIterator<Item = Finding>) {
        lock(&self.report)
            .0
            .findings
            .extend(findings.into_iter().map(Into::into));
    }

    pub fn count(&self, change: impl FnOnce(&mut Totals)) {
        change(&mut lock(&self.report).0.totals);
    }
}

pub async fn start_verifying(
    shard: &Rc<Shard>,
    request: StartVerifying,
) -> Result<FollowVerifying, Refusal> {
    let image = shard.image();
    let find = |name: &String| {
        let reason = format!("the topic {name:?} does not exist");
        let topic = image.topic(name).map(|topic| topic.id);
        topic.ok_or_else(|| Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, reason))
    };
    let topic = request.topic.as_ref().map(find).transpose()?;
    if request.remedy == Remedy::Refill {
        return Err(Refusal::new(
            ErrorCode::INVALID_REQUEST,
            "a running node refills by itself",
        ));
    }
    let verification = Arc::new(Verification {
        id: host::random::uuid(),
        remedy: request.remedy,
        report: Mutex::new((Verified::default(), Some(host::now()))),
    });
    let id = verification.id;
    let start = move |first: Rc<Shard>| async move {
        if let Some(earlier) = first.scrub.verification.replace(Some(verification.clone())) {
            lock(&earlier.report).1 = None;
        }
        host::spawn_background(run(first, verification, topic));
    };
    shard.call(FIRST_CORE, start).await;
    Ok(FollowVerifying { id })
}

pub async fn follow_verifying(
    shard: &Rc<Shard>,
    request: FollowVerifying,
) -> Result<Verified, Refusal> {
    let find = |first: Rc<Shard>| async move { first.scrub.verification.borrow().clone() };
    let found = shard.call(FIRST_CORE, find).await;
    let Some(verification) = found.filter(|it| it.id == request.id && it.is_wanted()) else {
        let reason =
            "it has ended early, because another has begun or the node has restarted; run it again";
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
    };
    let (report, asked) = &mut *lock(&verification.report);
    *asked = Some(host::now());
    let findings = std::mem::take(&mut report.findings);
    Ok(Verified {
        findings,
        ..report.clone()
    })
}

async fn run(shard: Rc<Shard>, verification: Arc<Verification>, topic: Option<Uuid>) {
    let mut replicas = list_replicas(&shard).await;
    replicas.retain(|(at, _)| topic.is_none_or(|topic| topic == at.id.topic));
    lock(&verification.report).0.expected_bytes = replicas.iter().map(|(_, cost)| cost).sum();
    for (at, _) in replicas
        .into_iter()
        .take_while(|_| verification.is_wanted())
    {
        let own = verification.clone();
        let check = move |owner: Rc<Shard>| async move { check(&owner, at.id, &own).await };
        in_background(&shard, at.core, check).await;
    }
    lock(&verification.report).0.is_over = true;
}

//! A core's task that mends its damaged copies from the other replicas. It sleeps while there is none.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures_lite::{FutureExt, future};
use futures_util::future::join_all;

use super::case::{Case, Next, Witness};
use super::compare::settle_disputes;
use super::{CopiedBatches, CopyBatches, ask, in_background};
use crate::host;
use crate::ids::{NodeId, Offset};
use crate::protocol::ErrorCode;
use crate::shard::Shard;
use crate::storage::{Donor, PartitionId, Unmended};

pub async fn run(shard: Rc<Shard>) {
    let (alarms, mut cases) = (&shard.replicas.store.alarms, BTreeMap::<_, Case>::new());
    while !shard.replicas.is_stopping() {
        for id in alarms.take() {
            cases.entry(id).or_default().hear_alarm();
        }
        for (id, mut case) in std::mem::take(&mut cases) {
            if case.due() > Some(host::now()) || attend(&shard, id, &mut case).await {
                cases.insert(id, case);
            }
        }
        let due = async {
            match cases.values().map(Case::due).min() {
                Some(due) => host::sleep_until(due.unwrap_or_else(host::now)).await,
                None => future::pending().await,
            }
        };
        alarms.wait().or(due).await;
    }
}

/// Says whether the case stays open.
async fn attend(shard: &Shard, id: PartitionId, case: &mut Case) -> bool {
    let (_turn, replicas) = (shard.scrub.mending.lock().await, &shard.replicas);
    if let Ok(partition) = replicas.replica(id) {
        let was_given_up = partition.log.needs_refill();
        partition.log.confirm_damage().await;
        if was_given_up && !partition.log.needs_refill() {
            replicas.note_mended();
        }
    }
    if !is_in_trouble(shard, id) {
        return false;
    }
    let witnesses = witnesses(shard, id).await;
    if case.wants_attempt(&witnesses, host::now()) {
        match attempt(shard, id, &witnesses).await {
            // The log may have opened, and shown more.
            Ok(()) => *case = Case::default(),
            Err(why) => {
                // The attempt may have met its own damage again, as on a disk that keeps no write.
                // That is no news, and would end the rest at once, every time.
                replicas.store.alarms.dismiss(id);
                let next = case.fail(why, host::now());
                if next == Next::Refill
                    || !witnesses.is_empty() && !replicas.applied().allows_mending()
                {
                    replicas.give_up_mending(id);
                }
            }
        }
    }
    true
}

/// Whether this core's copy has something that mending could put right.
pub fn is_in_trouble(shard: &Shard, id: PartitionId) -> bool {
    match shard.replicas.replica(id) {
        Ok(it) => it.log.check_readable().is_ok() && (it.log.is_damaged() || it.log.has_disputes()),
        Err(_) => !shard.replicas.is_stopping() && shard.replicas.store.closed(id).is_some(),
    }
}

/// Those in sync come first.
pub async fn witnesses(shard: &Shard, id: PartitionId) -> Vec<Witness> {
    let state = shard.replicas.state_of(id).unwrap_or_default();
    let question = async |&node: &NodeId| {
        let answer = Peer { shard, id, node }
            .ask(Offset::ZERO..Offset::ZERO)
            .await;
        Witness {
            node,
            is_in_sync: state.isr.contains(&node),
            is_sound: answer.map(|it| it.is_sound),
        }
    };
    let others = (state.replicas.iter()).filter(|&&node| node != shard.config.node_id);
    let mut witnesses = join_all(others.map(question)).await;
    witnesses.sort_by_key(|it| !it.is_in_sync);
    witnesses
}

/// The caller holds the core's turn at mending.
pub async fn attempt(
    shard: &Shard,
    id: PartitionId,
    witnesses: &[Witness],
) -> Result<(), Unmended> {
    let replicas = &shard.replicas;
    let answering = witnesses.iter().filter(|it| it.is_sound.is_some());
    let donors = Vec::from_iter(answering.map(|&Witness { node, .. }| Peer { shard, id, node }));
    if let Ok(partition) = replicas.replica(id) {
        let (log, was_given_up) = (&partition.log, partition.log.needs_refill());
        settle_disputes(shard, &partition).await;
        if log.is_damaged() && !donors.is_empty() {
            log.mend(&donors, host::now_ms()).await?;
            if was_given_up {
                replicas.note_mended();
            }
        }
        return (!log.is_damaged() && !log.has_disputes())
            .then_some(())
            .ok_or(Unmended::Unfit);
    }
    let closed = replicas.store.closed(id).ok_or(Unmended::Unfit)?;
    let mut mended = Err(Unmended::Unfit);
    if !closed.may_open.get() && !donors.is_empty() {
        mended = closed.mend(&donors).await;
    }
    if closed.may_open.get() && replicas.reopen(id, &closed).await {
        shard.load_coordinators();
        return match replicas.replica(id) {
            Ok(_) => Ok(()),
            Err(_) => mended,
        };
    }
    mended.and(Err(Unmended::Unanswered))
}

struct Peer<'a> {
    shard: &'a Shard,
    id: PartitionId,
    node: NodeId,
}

impl Peer<'_> {
    async fn ask(&self, offsets: Range<Offset>) -> Option<CopiedBatches> {
        let request = CopyBatches {
            topic: self.id.topic,
            partition: self.id.index,
            offsets,
        };
        ask(self.shard, self.node, &request).await
    }
}

impl fmt::Display for Peer<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "node {}", self.node)
    }
}

impl Donor for Peer<'_> {
    async fn batches(&self, offsets: Range<Offset>) -> Option<Bytes> {
        let batches = self.ask(offsets).await?.batches;
        STANDARD.decode(batches).ok().map(Bytes::from)
    }
}

pub async fn answer_copy(
    shard: &Rc<Shard>,
    request: CopyBatches,
) -> Result<CopiedBatches, ErrorCode> {
    let image = shard.image();
    let topic = (image.topic_by_id(request.topic)).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
    let at = shard.locate(topic, request.partition)?;
    let answer = move |owner: Rc<Shard>| async move {
        let replicas = &owner.replicas;
        let partition = replicas
            .description(at.id)
            .filter(|_| !replicas.is_stopping());
        let partition = partition.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let log = replicas.replica(at.id).ok().map(|it| it.log.clone());
        let log = log.filter(|log| log.check_readable().is_ok());
        let batches = match request.offsets.is_empty() {
            true => Bytes::new(),
            false => {
                (replicas
                    .store
                    .donate(&partition, log.as_ref(), request.offsets))
                .await
            }
        };
        Ok(CopiedBatches {
            is_sound: log.is_some_and(|log| !log.is_damaged()),
            batches: STANDARD.encode(batches),
        })
    };
    in_background(shard, at.core, answer).await
}

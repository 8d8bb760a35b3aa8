//! One partition's turn in `skidway verify` on a running node.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::case::may_accept_loss;
use super::mender::{attempt, is_in_trouble, witnesses};
use super::scrubber::read_segment;
use super::verification::Verification;
use crate::host;
use crate::ids::Offset;
use crate::partition::Partition;
use crate::shard::Shard;
use crate::storage::verify::{Finding, Remedy};
use crate::storage::{Description, Pace, PartitionId, Scrub, Unmended};

/// A donor may not have stored the batches yet, and another replica may be settling a difference.
const ATTEMPTS: u32 = 4;
const REST: Duration = Duration::from_millis(300);

enum Outcome {
    Sound,
    Repaired,
    Damaged,
}

pub async fn check(shard: &Shard, id: PartitionId, verification: &Verification) {
    let Some(partition) = shard.replicas.description(id) else {
        return;
    };
    let directory = shard.config.data_dir.join(partition.name());
    let outcome = examine(shard, &partition, &directory, verification).await;
    // One that has been deleted or moved away meanwhile is no failure.
    if !shard.replicas.holds(id) {
        return;
    }
    verification.count(|totals| totals.partitions += 1);
    match outcome {
        Ok(Outcome::Sound) => {}
        Ok(Outcome::Repaired) => verification.count(|totals| totals.repaired += 1),
        Ok(Outcome::Damaged) => verification.count(|totals| totals.damaged += 1),
        Err(error) => {
            verification.add([Finding::Failure(directory, error.into())]);
            verification.count(|totals| totals.damaged += 1);
        }
    }
}

async fn examine(
    shard: &Shard,
    partition: &Description,
    directory: &Path,
    verification: &Verification,
) -> io::Result<Outcome> {
    let (replicas, id) = (&shard.replicas, partition.id);
    replicas.close_if_failed(id).await.map_err(|error| {
        io::Error::other(format!(
            "it has failed, and cannot be checked: {error}; run this again, or restart the node"
        ))
    })?;
    let (mut was_in_trouble, mut met) = (is_in_trouble(shard, id), Vec::new());
    if let Ok(replica) = replicas.replica(id) {
        met = scrub(shard, &replica, verification).await?;
        was_in_trouble |= !met.is_empty() || replica.log.has_disputes();
        replica.log.confirm_damage().await;
    }
    let (mut asked, mut why) = (Vec::new(), Unmended::Unfit);
    for round in 1..=ATTEMPTS {
        let turn = shard.scrub.mending.lock().await;
        if !is_in_trouble(shard, id) {
            break;
        }
        was_in_trouble = true;
        asked = witnesses(shard, id).await;
        why = attempt(shard, id, &asked).await.err().unwrap_or(why);
        drop(turn);
        if !asked.is_empty() && round < ATTEMPTS && is_in_trouble(shard, id) {
            host::sleep(REST).await;
        }
    }
    let _turn = shard.scrub.mending.lock().await;
    let replica = replicas.replica(id).ok();
    if replicas.is_stopping() {
        return Err(io::Error::other("the node is stopping"));
    } else if !is_in_trouble(shard, id) {
        check_online(replica.as_deref())?;
        if was_in_trouble && !(met.is_empty() && asked.is_empty()) {
            verification.add(met.into_iter().chain([Finding::Mended(directory.into())]));
            return Ok(Outcome::Repaired);
        }
        return Ok(Outcome::Sound);
    }
    if let Some(log) = replica.as_ref().map(|it| &it.log) {
        let disputes = log.disputes().into_iter();
        verification.add(disputes.map(|offsets| Finding::Difference(directory.into(), offsets)));
        if !log.is_damaged() {
            return Ok(Outcome::Damaged);
        }
    }

    let state = replicas.state_of(id).unwrap_or_default();
    let is_last = (state.isr.iter().chain(&state.elr)).all(|&node| node == shard.config.node_id);
    let may_repair = may_accept_loss(is_last, &asked, why)
        && (asked.is_empty() || replicas.applied().allows_mending());
    let remedy = if may_repair {
        verification.remedy
    } else {
        Remedy::None
    };
    let outcome = match replica.filter(|_| remedy == Remedy::None) {
        Some(replica) => {
            let places = replica.log.list_damage().await?;
            let vague = Finding::Note(
                directory.into(),
                "cannot serve all its records; see the node's log",
            );
            met.extend(met.is_empty().then_some(vague));
            verification.add(if places.is_empty() { met } else { places });
            Outcome::Damaged
        }
        None => repair(shard, partition, remedy, verification).await?,
    };
    if !may_repair {
        let text =
            "is left to be mended or refilled from another replica, which may hold what it lacks";
        verification.add([Finding::Note(directory.into(), text)]);
    }
    Ok(outcome)
}

fn check_online(replica: Option<&Partition>) -> io::Result<()> {
    let advice = "restart the node, and run this again";
    match replica.map(|it| it.log.check_readable()) {
        Some(Ok(())) => Ok(()),
        Some(Err(error)) => Err(io::Error::other(format!("{error}; {advice}"))),
        None => Err(io::Error::other(format!(
            "the partition is offline; {advice}"
        ))),
    }
}

/// Gives the first damage of each segment that has any.
async fn scrub(
    shard: &Shard,
    replica: &Partition,
    verification: &Verification,
) -> io::Result<Vec<Finding>> {
    let (log, mut offset, mut met) = (&replica.log, Offset::ZERO, Vec::new());
    let end = log.store_all().await;
    while offset < end
        && verification.is_wanted()
        && let Some(mut scrub) = log.scrub_from(offset)
    {
        let mut counted = 0;
        let goes_on = |scrub: &Scrub| {
            let before = std::mem::replace(&mut counted, scrub.bytes_read());
            verification.count(|totals| totals.bytes += scrub.bytes_read() - before);
            verification.is_wanted()
        };
        read_segment(shard, replica, &mut scrub, &mut Pace::default(), goes_on).await?;
        verification.count(|totals| totals.segments += 1);
        offset = scrub.end_offset();
        met.extend(scrub.damage.map(Finding::Met));
    }
    Ok(met)
}

/// Runs the offline check on the partition, which is closed meanwhile.
async fn repair(
    shard: &Shard,
    partition: &Description,
    remedy: Remedy,
    verification: &Verification,
) -> io::Result<Outcome> {
    let (replicas, id) = (&shard.replicas, partition.id);
    let closed = match replicas.store.closed(id) {
        Some(closed) => closed,
        None => {
            tracing::warn!("{} is offline while it is repaired", partition.name());
            let closed = replicas.close_for_repair(id).await;
            shard.load_coordinators();
            closed?
        }
    };
    let checked = closed.verify(partition.clone(), remedy).await;
    if remedy != Remedy::None {
        closed.may_open.set(true);
        // The mender goes on trying if the metadata is slow.
        replicas.store.alarms.raise(id);
        for _ in 0..10 * ATTEMPTS {
            if replicas.reopen(id, &closed).await {
                break;
            }
            host::sleep(REST).await;
        }
        shard.load_coordinators();
    }
    let (totals, findings) = checked?;
    for finding in findings.iter().filter(|_| remedy != Remedy::None) {
        tracing::warn!("{finding}");
    }
    verification.add(findings);
    if totals.damaged > 0 {
        return Ok(Outcome::Damaged);
    } else if let Some(closed) = replicas.store.closed(id) {
        let cause = (closed.cause.as_deref()).unwrap_or("it waits for the quorum");
        return Err(io::Error::other(format!(
            "the partition is offline: {cause}"
        )));
    }
    check_online(replicas.replica(id).ok().as_deref()).map(|()| Outcome::Repaired)
}

//! The metrics of share groups.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::catalogue::*;
use super::cores::Cores;
use super::exposition::Exposition;
use crate::group::Positions;
use crate::metadata::Image;
use crate::shard::share::ShareCounts;

/// For each partition, how many records after a share group's start offset are done with.
pub type Done = BTreeMap<i32, i64>;

pub fn write(out: &mut Exposition, cores: &Cores) -> Result<(), String> {
    let counts = cores.ask(|shard| async move { shard.shares.counts() })?;
    let sum = |part: fn(&ShareCounts) -> u64| counts.iter().map(part).sum::<u64>();
    out.add(SHARE_SESSIONS, &[], sum(|it| it.sessions as u64));
    out.add(SHARE_PARTITIONS, &[], sum(|it| it.partitions as u64));
    out.add(SHARE_ACQUIRED, &[], sum(|it| it.acquired));
    out.add(SHARE_DEAD_LETTERS, &[], sum(|it| it.awaiting_dead_letters));
    for (event, count) in [
        ("delivered", sum(|it| it.tally.delivered)),
        ("accepted", sum(|it| it.tally.accepted)),
        ("released", sum(|it| it.tally.released)),
        ("rejected", sum(|it| it.tally.rejected)),
        ("expired", sum(|it| it.tally.expired)),
        ("exhausted", sum(|it| it.tally.exhausted)),
        ("dead_lettered", sum(|it| it.tally.dead_lettered)),
    ] {
        out.add(SHARE_RECORDS, &[&event], count);
    }
    Ok(())
}

/// The start offsets that this node coordinates, up to `limit` from each core, and whether those
/// are all.
pub fn positions(
    cores: &Cores,
    image: &Image,
    limit: usize,
) -> Result<(Vec<(Positions, Done)>, bool), String> {
    let answers = cores.ask(move |shard| async move {
        let mut found = Vec::new();
        let gather = |coordinator: &crate::share::Coordinator| {
            let room = (limit + 1) - found.len();
            let some = coordinator.positions().take(room);
            found.extend(some.map(|(key, start, done)| (key.clone(), start, done)));
        };
        let is_complete = shard.coordinators.shares.inspect(gather).await;
        (is_complete && found.len() <= limit, found)
    })?;
    let is_complete = answers.iter().all(|(is_complete, _)| *is_complete);
    let mut topics = BTreeMap::<(Arc<str>, _), (Vec<_>, Done)>::new();
    for (key, start, done) in answers.into_iter().flat_map(|(_, found)| found) {
        let (offsets, all_done) = topics.entry((key.group, key.topic)).or_default();
        offsets.push((key.index, start));
        all_done.insert(key.index, done.into());
    }
    let named = topics
        .into_iter()
        .filter_map(|((group, id), (offsets, done))| {
            let topic = image.topic_by_id(id)?.name.to_string();
            Some((
                Positions {
                    group,
                    topic,
                    offsets,
                },
                done,
            ))
        });
    Ok((named.collect(), is_complete))
}

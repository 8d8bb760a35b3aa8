//! How far each group is behind in each topic.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;

use super::by_partition::is_chosen;
use super::catalogue::{
    GROUP_LAG_COMPLETE, GROUP_LAG_RECORDS, GROUP_LAG_SECONDS, PARTITION_GROUP_LAG,
};
use super::cores::Cores;
use super::exposition::Exposition;
use super::shares::Done;
use crate::controller::Controller;
use crate::group::Positions;
use crate::host;
use crate::host::hash::{HashMap, HashSet};
use crate::ids::{NodeId, Offset, Timestamp};
use crate::metadata::Image;
use crate::protocol::messages::{LagAnswer, LagQuestion};
use crate::server::lag::{self, NO_RECORD, NOT_READ};
use crate::storage::PartitionId;

/// The committed offsets that one scrape takes from each core.
const MAX_OFFSETS: usize = 100_000;

/// A partition, and the first offset in it that a group has yet to read.
type Place = (PartitionId, Offset);

/// Of a group in a topic whose leaders have all answered.
struct Lag {
    group: Arc<str>,
    topic: String,
    records: i64,
    /// The worst first.
    behind: Vec<Place>,
}

/// Remembers the timestamps of the last scrape, so that a group that stands still costs no reads.
#[derive(Default)]
pub struct LagMeter(HashMap<Place, Timestamp>);

struct Leaders<'a> {
    cores: &'a Cores,
    controller: &'a Controller,
    image: &'a Image,
}

impl LagMeter {
    pub fn write(
        &mut self,
        out: &mut Exposition,
        cores: &Cores,
        controller: &Controller,
        image: &Image,
    ) -> Result<(), String> {
        let leaders = Leaders {
            cores,
            controller,
            image,
        };
        // Offsets come first, so that no group seems to be ahead of its log.
        let committed = cores
            .ask(|shard| async move { shard.coordinators.groups.positions(MAX_OFFSETS).await })?;
        let mut is_complete = committed.iter().all(|&(_, is_complete)| is_complete);
        let (mut positions, has_all_shares) = super::shares::positions(cores, image, MAX_OFFSETS)?;
        is_complete &= has_all_shares;
        positions.extend(
            committed
                .into_iter()
                .flat_map(|core| core.0)
                .map(|one| (one, Done::new())),
        );
        positions.retain(|(one, _)| image.topic(&one.topic).is_some());
        let read = positions.iter().flat_map(|(one, _)| places(image, one));
        let partitions = HashSet::from_iter(read.map(|(id, _)| (id, Offset::NONE)));
        let ends = leaders.ask(partitions)?;

        for (one, done) in
            (positions.iter()).filter(|(one, _)| is_chosen(image.config(), &one.topic))
        {
            for (id, committed) in places(image, one) {
                if let Some(ends) = ends.get(&(id, Offset::NONE)) {
                    let records = (ends.high_watermark).since(committed.max(ends.log_start_offset));
                    out.add(
                        PARTITION_GROUP_LAG,
                        &[&one.group, &one.topic, &id.index],
                        (records - done.get(&id.index).unwrap_or(&0)).max(0),
                    );
                }
            }
        }
        let count = positions.len();
        let measure = |(positions, done): (_, Done)| {
            let lag = count_records(image, positions, &ends)?;
            let records = (lag.records - done.values().sum::<i64>()).max(0);
            Some(Lag { records, ..lag })
        };
        let mut lags = Vec::from_iter(positions.into_iter().filter_map(measure));
        lags.sort_by(|a, b| (&a.group, &a.topic).cmp(&(&b.group, &b.topic)));
        is_complete &= lags.len() == count;
        self.look_up_timestamps(&leaders, &lags)?;

        let now_ms = host::now_ms();
        for lag in &lags {
            out.add(GROUP_LAG_RECORDS, &[&lag.group, &lag.topic], lag.records);
            let known = || lag.behind.iter().filter_map(|place| self.0.get(place));
            is_complete &= known().count() == lag.behind.len();
            // Producers may leave the timestamp out.
            let timed = || known().copied().filter(|timestamp| timestamp.is_some());
            let age_ms = now_ms.since(timed().min().unwrap_or(now_ms)).max(0);
            if age_ms > 0 || timed().count() == lag.behind.len() {
                let seconds = age_ms as f64 / 1e3;
                out.add(GROUP_LAG_SECONDS, &[&lag.group, &lag.topic], seconds);
            }
        }
        out.add(GROUP_LAG_COMPLETE, &[], is_complete);
        Ok(())
    }

    fn look_up_timestamps(&mut self, leaders: &Leaders, lags: &[Lag]) -> Result<(), String> {
        let known = std::mem::take(&mut self.0);
        let mut unknown = Vec::new();
        for (rank, place) in lags.iter().flat_map(|lag| lag.behind.iter().enumerate()) {
            match known.get(place) {
                // Records may have followed the markers since.
                None | Some(&NO_RECORD) => unknown.push((rank, *place)),
                Some(&timestamp) => self.0.extend([(*place, timestamp)]),
            }
        }
        // Each group's worst partition of each topic comes before anyone's second worst.
        unknown.sort_unstable();
        unknown.dedup();
        let answers = leaders.ask(unknown.into_iter().map(|(_, place)| place))?;
        let found = (answers.into_iter()).map(|(place, answer)| (place, answer.timestamp));
        self.0.extend(found.filter(|found| found.1 != NOT_READ));
        Ok(())
    }
}

impl Leaders<'_> {
    /// All leaders at once, each in the order given. What none has answered is left out.
    fn ask(
        &self,
        places: impl IntoIterator<Item = Place>,
    ) -> Result<HashMap<Place, LagAnswer>, String> {
        let mut by_leader = BTreeMap::<NodeId, Vec<LagQuestion>>::new();
        for (id, offset) in places {
            let topic = self.image.topic_by_id(id.topic);
            let state = topic.and_then(|topic| topic.partition(id.index));
            let leader = state.map_or(NodeId::NONE, |state| state.leader);
            by_leader.entry(leader).or_default().push(LagQuestion {
                topic_id: id.topic,
                partition_index: id.index,
                offset,
            });
        }
        by_leader.remove(&NodeId::NONE);
        let by_leader = Arc::new(by_leader);
        let (asked, controller) = (by_leader.clone(), self.controller.clone());
        let answers = self.cores.ask(move |shard| async move {
            let own =
                (asked.iter()).filter(|asked| asked.0.0 as usize % shard.cores() == shard.core);
            let (shard, controller) = (&shard, &controller);
            join_all(own.map(|(&leader, questions)| async move {
                (leader, lag::ask(shard, controller, leader, questions).await)
            }))
            .await
        })?;
        let place = |question: &LagQuestion| {
            let (topic, index) = (question.topic_id, question.partition_index);
            (PartitionId { topic, index }, question.offset)
        };
        let answers = (answers.into_iter().flatten())
            .flat_map(|(leader, answers)| by_leader[&leader].iter().map(place).zip(answers));
        Ok((answers.filter(|(_, answer)| answer.high_watermark.is_some())).collect())
    }
}

/// The group's committed offsets, in the partitions that exist.
fn places(image: &Image, positions: &Positions) -> impl Iterator<Item = Place> {
    let topic = image.topic(&positions.topic);
    (positions.offsets.iter()).filter_map(move |&(index, offset)| {
        let topic = topic.filter(|topic| topic.partition(index).is_some())?.id;
        // A negative offset is how a client commits none.
        (offset.is_some()).then_some((PartitionId { topic, index }, offset))
    })
}

/// `None` if a leader has not answered, since a part of the sum would pass for the whole.
fn count_records(
    image: &Image,
    positions: Positions,
    ends: &HashMap<Place, LagAnswer>,
) -> Option<Lag> {
    let mut behind = Vec::new();
    for (id, committed) in places(image, &positions) {
        let ends = ends.get(&(id, Offset::NONE))?;
        let next = committed.max(ends.log_start_offset);
        let records = ends.high_watermark.since(next);
        behind.extend((records > 0).then_some((records, (id, next))));
    }
    behind.sort_unstable_by_key(|&(records, _)| Reverse(records));
    Some(Lag {
        group: positions.group,
        topic: positions.topic,
        records: (behind.iter()).fold(0, |sum, (records, _)| records.saturating_add(sum)),
        behind: behind.into_iter().map(|(_, place)| place).collect(),
    })
}

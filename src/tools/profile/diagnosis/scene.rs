//! What else went on during one symptom.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Histories, Symptom, Usual};
use crate::host::kernel::Measure;
use crate::ids::{NodeId, Timestamp};
use crate::metrics::flight::{Breakdown, CoreActivity, Event, Frame, Stall};
use crate::metrics::{SlowRequest, Stage};
use crate::tools::profile::node::touching;

/// A core hands over its part of a frame a little after that has ended.
const SLACK_MS: i64 = 50;
/// The page cache writes back a little after it is written to.
const WRITE_BACK_MS: i64 = 1000;
/// An event is in the frame in which it ended.
const LONG_EVENT_MS: i64 = 120_000;

pub struct Scene<'a> {
    pub request: Option<&'a SlowRequest>,
    pub length_us: f64,
    pub usual: &'a Usual,
    core: usize,
    time: Range<Timestamp>,
    /// All of the node's, and those that overlap the symptom.
    history: &'a [Frame],
    frames: &'a [Frame],
    histories: &'a Histories<'a>,
}

/// The stalls of one core, as far as they overlap the symptom.
#[derive(Clone, Copy, Default)]
pub struct Stalled {
    pub core: usize,
    pub length_us: f64,
    pub ran_us: f64,
    pub waited_us: Option<f64>,
}

/// Bytes a second, on the data directory's disk.
pub struct Traffic {
    pub own: f64,
    pub written_by_others: f64,
    pub read_by_others: f64,
}

fn widened(time: &Range<Timestamp>, before_ms: i64, after_ms: i64) -> Range<Timestamp> {
    time.start.saturating_sub(before_ms)..time.end.saturating_add(after_ms)
}

fn seconds(frames: &[Frame]) -> f64 {
    frames
        .iter()
        .map(|it| it.covered_ms as f64 / 1e3)
        .sum::<f64>()
        .max(1e-3)
}

fn measured(frames: &[Frame], measure: Measure) -> Option<f64> {
    let values = frames.iter().filter_map(|frame| frame.kernel.get(&measure));
    values
        .map(|&value| value as f64)
        .reduce(|sum, value| sum + value)
}

impl<'a> Scene<'a> {
    pub(super) fn of(
        symptom: &Symptom<'a>,
        history: &'a [Frame],
        histories: &'a Histories<'a>,
        usual: &'a Usual,
    ) -> Self {
        let time = symptom.start_ms..symptom.end_ms;
        Self {
            request: symptom.request,
            length_us: symptom.length_us,
            usual,
            core: symptom.core,
            frames: touching(history, &widened(&time, SLACK_MS, SLACK_MS)),
            time,
            history,
            histories,
        }
    }

    /// The same time on another node, if its history has it.
    pub fn on(&self, node: NodeId) -> Option<Self> {
        let history = *self.histories.get(&node)?;
        let frames = touching(history, &widened(&self.time, SLACK_MS, SLACK_MS));
        (!frames.is_empty()).then(|| Self {
            request: None,
            time: self.time.clone(),
            history,
            frames,
            ..*self
        })
    }

    pub fn seconds(&self) -> f64 {
        seconds(self.frames)
    }

    pub fn measured(&self, measure: Measure) -> Option<f64> {
        measured(self.frames, measure)
    }

    /// Whether this core can have had a part in the symptom.
    fn involves(&self, core: usize) -> bool {
        core == self.core
            || self
                .request
                .is_none_or(|slow| slow.spent_us(Stage::Hop) > 0.0)
    }

    /// Of every core that stalled.
    pub fn stalls(&self) -> Vec<Stalled> {
        let mut cores = BTreeMap::<usize, Stalled>::new();
        let frames = touching(self.history, &widened(&self.time, SLACK_MS, WRITE_BACK_MS));
        for stall in frames.iter().flat_map(|frame| &frame.stalls) {
            let overlap_ms =
                (stall.end_ms.min(self.time.end)).since(stall.start_ms().max(self.time.start));
            if overlap_ms > 0 {
                cores
                    .entry(stall.core)
                    .or_default()
                    .add(stall, overlap_ms as f64 * 1e3);
            }
        }
        cores.into_values().collect()
    }

    /// The longest, among the cores that had a part.
    pub fn stall(&self) -> Option<Stalled> {
        let stalls = self
            .stalls()
            .into_iter()
            .filter(|it| self.involves(it.core));
        stalls.max_by(|one, other| one.length_us.total_cmp(&other.length_us))
    }

    pub fn cores(&self) -> BTreeMap<usize, CoreActivity> {
        let mut cores = BTreeMap::<usize, CoreActivity>::new();
        for (&core, activity) in self.frames.iter().flat_map(|frame| &frame.cores) {
            cores.entry(core).or_default().add(activity);
        }
        cores
    }

    /// The core with the most of something, among those that had a part.
    pub fn core_with_most(&self, amount: fn(&CoreActivity) -> u64) -> (usize, CoreActivity) {
        let cores = self
            .cores()
            .into_iter()
            .filter(|(core, _)| self.involves(*core));
        cores
            .max_by_key(|(_, activity)| amount(activity))
            .unwrap_or_default()
    }

    pub fn clients(&self) -> Breakdown {
        let mut clients = Breakdown::default();
        self.frames
            .iter()
            .for_each(|frame| clients.add(&frame.clients));
        clients
    }

    pub fn longest_disk_operation_us(&self) -> f64 {
        self.frames
            .iter()
            .map(|frame| frame.disk.max())
            .max()
            .unwrap_or(0) as f64
            / 1e3
    }

    /// The longest that a request of the symptom's kind spent in a stage.
    pub fn longest_us(&self, stage: Stage) -> f64 {
        let of = |frame: &Frame| {
            Some(
                frame
                    .requests
                    .get(&self.request?.request)?
                    .stages
                    .get(&stage)?
                    .max(),
            )
        };
        self.frames.iter().filter_map(of).max().unwrap_or(0) as f64 / 1e3
    }

    /// The follower that was waited for longest, and how long.
    pub fn last_follower(&self) -> Option<(NodeId, f64)> {
        let rows = self.frames.iter().flat_map(|frame| &frame.followers.rows);
        let (node, usage) = rows.max_by_key(|(_, usage)| usage.slowest)?;
        Some((node.parse().ok()?, usage.slowest as f64 / 1e3))
    }

    pub fn traffic(&self) -> Option<Traffic> {
        let frames = touching(self.history, &widened(&self.time, WRITE_BACK_MS, SLACK_MS));
        let rate = |measure| Some(measured(frames, measure)? / seconds(frames));
        let (written, read) = (
            rate(Measure::OwnWrittenBytes)?,
            rate(Measure::OwnReadBytes)?,
        );
        Some(Traffic {
            own: written + read,
            written_by_others: (rate(Measure::DiskWrittenBytes)? - written).max(0.0),
            read_by_others: (rate(Measure::DiskReadBytes)? - read).max(0.0),
        })
    }

    /// Each with the microseconds for which it overlaps the symptom.
    pub fn events(&self) -> impl Iterator<Item = (&'a Event, f64)> {
        let frames = touching(self.history, &widened(&self.time, SLACK_MS, LONG_EVENT_MS));
        let overlap = |event: &'a Event| {
            let overlap_ms =
                (event.end_ms.min(self.time.end)).since(event.start_ms.max(self.time.start));
            (overlap_ms >= 0).then_some((event, overlap_ms as f64 * 1e3))
        };
        frames
            .iter()
            .flat_map(|frame| &frame.events)
            .filter_map(overlap)
    }
}

impl Stalled {
    fn add(&mut self, stall: &Stall, overlap_us: f64) {
        let part = |spent: u64| spent as f64 * overlap_us / stall.length_us.max(1) as f64;
        self.core = stall.core;
        self.length_us += overlap_us;
        self.ran_us += part(stall.ran_us);
        self.waited_us = stall
            .waited_us
            .map(|it| self.waited_us.unwrap_or(0.0) + part(it));
    }
}

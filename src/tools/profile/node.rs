//! One node that is being watched, and what has been seen of it.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::ids::{NodeId, Timestamp};
use crate::metrics::flight::Frame;
use crate::metrics::{Snapshot, Totals};
use crate::tools::client::SnapshotClient;

/// What is read from around a window, to tell what is usual and to find what outlasted it.
const LEAD_MS: i64 = 120_000;
/// A frame ends a moment after its second does.
const OVERHANG_MS: i64 = 100;
/// A frame is ready a little after its second has ended.
const FRAME_PATIENCE: Duration = Duration::from_secs(3);
const FRAME_CHECK: Duration = Duration::from_millis(100);
pub(super) const ROWS: usize = 256;

pub struct Node {
    /// Not known of an admin listener before it answers.
    pub id: Option<NodeId>,
    client: SnapshotClient,
    earlier: Option<Snapshot>,
    /// Oldest first.
    frames: Vec<Frame>,
}

pub struct Seen {
    pub node_id: NodeId,
    pub totals: Totals,
    /// Oldest first, and from around the window too. `None` if the flight recorder is off.
    pub frames: Option<Vec<Frame>>,
    /// By the node's clock.
    pub window: Range<Timestamp>,
}

impl Seen {
    /// The frames that touch the window.
    pub fn within(&self) -> &[Frame] {
        within(self.frames.as_deref().unwrap_or_default(), &self.window)
    }
}

/// A window that begins on a whole second leaves out the second or the minute before it.
fn within<'a>(frames: &'a [Frame], window: &Range<Timestamp>) -> &'a [Frame] {
    let is_whole = window.start.0 % 1000 == 0 && window.end.since(window.start) > OVERHANG_MS;
    let overhang_ms = if is_whole { OVERHANG_MS } else { 0 };
    touching(
        frames,
        &(window.start.saturating_add(overhang_ms)..window.end),
    )
}

/// `frames` are in order.
pub(super) fn touching<'a>(frames: &'a [Frame], time: &Range<Timestamp>) -> &'a [Frame] {
    let later = &frames[frames.partition_point(|frame| frame.end_ms <= time.start)..];
    &later[..later.partition_point(|frame| frame.start_ms < time.end)]
}

/// Asks all at once, so that one which hangs delays no other's answer.
pub fn on_each<T: Send>(
    nodes: &mut [Node],
    ask: impl Fn(&mut Node) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(nodes.iter_mut().map(|node| scope.spawn(|| node.ask(&ask))));
        let answers = threads.into_iter().map(|thread| thread.join());
        (answers.map(|answer| answer.expect("asking a node does not panic"))).collect()
    })
}

impl Node {
    pub fn new(id: Option<NodeId>, client: SnapshotClient) -> Self {
        Self {
            id,
            client,
            earlier: None,
            frames: Vec::new(),
        }
    }

    /// Its error names the node.
    pub fn ask<T>(&mut self, question: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        question(self).map_err(|error| match self.id {
            Some(id) => error.context(format!("cannot profile node {id}")),
            None => error,
        })
    }

    /// Begins the window that [`Self::watch`] or [`Self::glance`] ends.
    pub fn begin(&mut self) -> Result<()> {
        self.earlier = Some(self.client.snapshot()?);
        Ok(())
    }

    fn end(&mut self) -> Result<(NodeId, Totals, Range<Timestamp>)> {
        let later = self.client.snapshot()?;
        let earlier = self.earlier.replace(later.clone());
        let earlier = earlier.context("it has only just answered")?;
        let totals = Totals::between(&earlier, &later)?;
        Ok((later.node_id, totals, earlier.taken_ms..later.taken_ms))
    }

    /// The coming `duration`, with the frames of all of it.
    pub fn watch(&mut self, duration: Duration) -> Result<Seen> {
        self.begin()?;
        std::thread::sleep(duration);
        let (node_id, totals, window) = self.end()?;
        let (began, wanted) = (
            Instant::now(),
            window.start.saturating_sub(LEAD_MS)..window.end,
        );
        // An empty range costs no frames.
        while let Some(page) = self.client.history(Timestamp(0)..Timestamp(0))?
            && page.recorded_until_ms < window.end
            && began.elapsed() < FRAME_PATIENCE
        {
            std::thread::sleep(FRAME_CHECK);
        }
        let frames = self.client.history(wanted)?.map(|page| page.frames);
        Ok(Seen {
            node_id,
            totals,
            frames,
            window,
        })
    }

    /// The time since the last call. Its window is as long, but ends with the newest frame.
    pub fn glance(&mut self) -> Result<Seen> {
        let (node_id, totals, window) = self.end()?;
        let oldest = window.start.saturating_sub(LEAD_MS);
        self.frames
            .retain(|it| oldest < it.end_ms && it.start_ms < window.end);
        let known = self.frames.last().map_or(oldest, |last| last.end_ms);
        let page = self.client.history(known..window.end)?;
        let frames = page.map(|page| {
            (self.frames).extend(page.frames.into_iter().filter(|it| it.end_ms > known));
            self.frames.clone()
        });
        let end = self.frames.last().map_or(window.end, |last| last.end_ms);
        // Half a second less, so that it does not touch one frame more.
        let length = (window.end.since(window.start) - 500).max(1);
        Ok(Seen {
            node_id,
            totals,
            frames,
            window: end.saturating_sub(length)..end,
        })
    }

    pub fn look_back(&mut self, window: Range<Timestamp>) -> Result<Seen> {
        // A stall and its requests are filed under their end.
        let around = window.start.saturating_sub(LEAD_MS)..window.end.saturating_add(LEAD_MS);
        let page = self.client.history(around)?;
        let page = page.context("it keeps no history, since skidway.flight.recorder is false")?;
        let frames = within(&page.frames, &window);
        Ok(Seen {
            node_id: page.node_id,
            totals: Totals::recorded(page.node_id, frames, &Frame::sum(frames, 0)),
            frames: Some(page.frames),
            window,
        })
    }
}

#[test]
fn a_window_of_whole_minutes_has_only_those() {
    let frames = [0, 60_000, 120_000].map(|start| Frame {
        start_ms: Timestamp(start + 2),
        end_ms: Timestamp(start + 60_002),
        ..Frame::default()
    });
    let of = |start, end| within(&frames, &(Timestamp(start)..Timestamp(end)));
    assert_eq!(of(60_000, 120_000), &frames[1..2]);
    assert_eq!(of(59_000, 121_000), frames);
    assert_eq!(of(60_000, 60_001), &frames[..1]);
}

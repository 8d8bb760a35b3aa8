//! Makes a frame of each second, on threads beside the cores.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use super::history::Writer;
use super::usage::ROWS;
use super::{EventKind, Frame, History, event, events};
use crate::host::clock::system_ms;
use crate::host::kernel::{Kernel, Totals};
use crate::ids::{NodeId, Timestamp};
use crate::metrics::Stage;

/// A core that is later than this has its part counted in a later frame.
const PATIENCE: Duration = Duration::from_millis(300);
/// How many seconds may wait for a disk that hangs. Later ones are then only in memory.
const UNWRITTEN_SECONDS: usize = 30;

#[derive(Clone)]
pub struct Settings {
    pub data_dir: PathBuf,
    pub cluster_id: String,
    pub node_id: NodeId,
    pub cores: usize,
    pub reserve_bytes: u64,
    /// A request or a stall that is longer gets a line in the log.
    pub slow: Option<Duration>,
}

impl Settings {
    pub(super) fn owner(&self) -> String {
        format!("node {} in cluster {}", self.node_id, self.cluster_id)
    }
}

/// Frames end on the clock's seconds, so those of different nodes line up.
pub fn until_next_second() -> Duration {
    Duration::from_millis(1000 - system_ms().0.rem_euclid(1000) as u64)
}

pub struct Collector {
    settings: Settings,
    parts: Receiver<Frame>,
    kernel: Kernel,
    /// As of the end of the last frame.
    last: (Instant, Totals),
}

impl Collector {
    /// Runs for as long as the process does. The cores send it their parts.
    pub fn start(settings: Settings) -> io::Result<(Arc<History>, SyncSender<Frame>)> {
        events::begin();
        event(
            EventKind::Start,
            concat!("Skidway ", env!("CARGO_PKG_VERSION")),
        );
        let history = History::new(settings.node_id, settings.cores);
        let (send_part, parts) = sync_channel(8 * settings.cores);
        let (send_second, seconds) = sync_channel::<(Frame, Arc<[u8]>)>(UNWRITTEN_SECONDS);

        let (kept, writer_settings) = (history.clone(), settings.clone());
        let write = move || {
            let mut writer = Writer::new(kept, writer_settings);
            (seconds.iter()).for_each(|(frame, packed)| writer.write(&frame, &packed));
        };
        let kept = history.clone();
        let collect = move || {
            let mut kernel = Kernel::new(&settings.data_dir);
            let mut collector = Self {
                last: (Instant::now(), kernel.read()),
                settings,
                parts,
                kernel,
            };
            loop {
                std::thread::sleep(until_next_second());
                let frame = collector.next_frame();
                (collector.settings.slow).inspect(|&limit| log_what_was_slow(&frame, limit));
                if let Some(packed) = kept.remember(&frame) {
                    let _ = send_second.try_send((frame, packed));
                }
            }
        };
        let thread = |name: &str| std::thread::Builder::new().name(name.into());
        thread("history").spawn(write)?;
        thread("recorder").spawn(collect)?;
        Ok((history, send_part))
    }

    fn next_frame(&mut self) -> Frame {
        let (now, end_ms, totals) = (Instant::now(), system_ms(), self.kernel.read());
        let (began, before) = std::mem::replace(&mut self.last, (now, totals));
        let mut frame = self.gather(end_ms, now + PATIENCE);
        frame.covered_ms = (now - began).as_millis().max(1) as u64;
        frame.start_ms = end_ms.saturating_sub(frame.covered_ms as i64);
        frame.end_ms = end_ms;
        frame.events = events::take();
        (frame.slowest.iter_mut()).for_each(|slow| slow.node_id = self.settings.node_id);

        let after = &self.last.1;
        for (measure, total) in &after.measures {
            let increase = before
                .measures
                .get(measure)
                .map(|it| total.saturating_sub(*it));
            frame.kernel.extend(increase.map(|it| (*measure, it)));
        }
        for activity in frame.cores.values_mut() {
            let stolen = |totals: &Totals| totals.stolen_us.get(&activity.cpu).copied();
            let both = stolen(after).zip(stolen(&before));
            activity.stolen_us = both.map_or(0, |(after, before)| after.saturating_sub(before));
        }
        frame
    }

    fn gather(&self, end_ms: Timestamp, deadline: Instant) -> Frame {
        let (mut frame, mut awaited) = (Frame::default(), self.settings.cores);
        while awaited > 0
            && let Ok(part) =
                (self.parts).recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            awaited -= usize::from(part.end_ms.0 / 1000 >= end_ms.0 / 1000);
            frame.add(&part);
        }
        frame.trim(ROWS);
        frame
    }
}

/// At most one line a second of each kind, however much was slow.
fn log_what_was_slow(frame: &Frame, limit: Duration) {
    let limit_us = limit.as_micros() as u64;
    if let Some(slow) = (frame.slowest.first()).filter(|it| it.total_us >= limit_us as f64) {
        let totals = frame.requests.values().map(|request| &request.total);
        let count: u64 = totals
            .map(|it| it.count_from(limit_us.saturating_mul(1000)))
            .sum();
        tracing::warn!(
            request = %slow.request,
            ms = (slow.total_us / 1e3) as u64,
            mostly = %slow.largest_stage().map_or("", Stage::name),
            partition = slow.partition.as_deref(),
            follower = slow.follower.map(|node| node.0),
            client = slow.client_id,
            address = %slow.client_address,
            user = slow.user.as_deref(),
            others = count.saturating_sub(1),
            "a request was slow; `skidway profile --since 10m` looks for the cause"
        );
    }
    if let Some(stall) = frame.stalls.first().filter(|it| it.length_us >= limit_us) {
        tracing::warn!(
            core = stall.core,
            ms = stall.length_us / 1000,
            ran_ms = stall.ran_us / 1000,
            waited_for_cpu_ms = stall.waited_us.map(|waited| waited / 1000),
            "a core stalled; `skidway profile --since 10m` looks for the cause"
        );
    }
}

//! Keeps the frames: the latest in memory, so that a hung or full disk hides nothing recent, and all of
//! them in a file.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::file::{self, HistoryFile, MINUTES_KEPT, Period};
use super::{Frame, Settings};
use crate::host;
use crate::host::side::lock;
use crate::ids::{NodeId, Timestamp};

const SECONDS_IN_MEMORY: usize = 300;
/// A page ends with the frame that takes its JSON past this.
const PAGE_BYTES: usize = 256 << 10;
/// A minute keeps more rows than it stores, so that those that stand out in the end are whole.
const ROWS_OF_A_MINUTE: usize = 2 * super::usage::ROWS;
/// How often a minute is stored while it lasts, so that a crash leaves most of its own.
const STORE_MINUTE_EVERY_SECONDS: i64 = 5;
/// The file grows only while this much is free beyond the reserve.
const SPARE_BYTES: u64 = 1 << 20;

/// A part of the answer to a question about the past.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    pub node_id: NodeId,
    /// The end of the newest frame that there is.
    pub recorded_until_ms: Timestamp,
    pub frames: Vec<Frame>,
    /// Where to go on from, if there is more.
    pub next_ms: Option<Timestamp>,
}

pub struct History {
    node_id: NodeId,
    /// Oldest first, each with its second.
    latest: Mutex<VecDeque<(i64, Arc<[u8]>)>>,
    file: Mutex<Option<Arc<HistoryFile>>>,
    slot_bytes: AtomicUsize,
}

/// The second that a frame is filed under: the last whole one before its end.
fn second_of(frame: &Frame) -> i64 {
    frame.end_ms.0.div_euclid(1000) - 1
}

impl History {
    pub(super) fn new(node_id: NodeId, cores: usize) -> Arc<Self> {
        Arc::new(Self {
            node_id,
            latest: Mutex::default(),
            file: Mutex::default(),
            slot_bytes: file::slot_bytes(0, cores).into(),
        })
    }

    /// Keeps a second in memory, and gives it as it is to be stored.
    pub(super) fn remember(&self, frame: &Frame) -> Option<Arc<[u8]>> {
        let (second, room) = (
            second_of(frame),
            file::room_in(self.slot_bytes.load(Relaxed)),
        );
        let packed = Arc::<[u8]>::from(frame.clone().encode(room)?);
        let mut latest = lock(&self.latest);
        // The clock may have been put back.
        latest.retain(|(known, _)| *known < second);
        if latest.len() == SECONDS_IN_MEMORY {
            latest.pop_front();
        }
        latest.push_back((second, packed.clone()));
        Some(packed)
    }

    /// The frames that touch `range`: seconds within an hour of `now_ms`, and minutes before that.
    pub fn page(&self, range: Range<Timestamp>, now_ms: Timestamp) -> Page {
        let (latest, file) = (lock(&self.latest).clone(), lock(&self.file).clone());
        let read = |period| match period {
            Period::Second(second) if latest.front().is_some_and(|it| it.0 <= second) => {
                let found = latest.binary_search_by_key(&second, |it| it.0).ok()?;
                Frame::decode(&latest[found].1)
            }
            _ => Frame::decode(&file.as_ref()?.read(period)?),
        };
        let now = now_ms.0.div_euclid(1000);
        let first_second = (now - 3600).div_euclid(60) * 60;
        let oldest = (now.div_euclid(60) - MINUTES_KEPT) * 60;
        let mut second = range.start.0.div_euclid(1000).max(oldest);
        let end = range.end.0.saturating_add(999).div_euclid(1000).min(now);
        let (mut frames, mut bytes) = (Vec::new(), 0);
        while second < end && bytes < PAGE_BYTES {
            let (period, next) = match second.div_euclid(60) {
                minute if second < first_second => (Period::Minute(minute), (minute + 1) * 60),
                _ => (Period::Second(second), second + 1),
            };
            if let Some((frame, size)) = read(period) {
                frames.push(frame);
                bytes += size;
            }
            second = next;
        }
        Page {
            node_id: self.node_id,
            recorded_until_ms: Timestamp(latest.back().map_or(0, |it| (it.0 + 1) * 1000)),
            frames,
            next_ms: (second < end).then(|| Timestamp(second * 1000)),
        }
    }
}

/// Takes seconds to the file, and adds them up to minutes. It may block for as long as the disk does.
pub(super) struct Writer {
    history: Arc<History>,
    settings: Settings,
    path: PathBuf,
    minute: Option<(i64, Frame)>,
    has_warned: bool,
}

impl Writer {
    /// Opens the file of an earlier run, if there is one.
    pub fn new(history: Arc<History>, settings: Settings) -> Self {
        let (fs, path) = (host::fs(), settings.data_dir.join(file::NAME));
        let found = HistoryFile::open(&*fs, &path, &settings.owner());
        let volume_bytes = fs.space(&settings.data_dir).map_or(0, |space| space.total);
        let slot_bytes = match &found {
            Ok(Some(file)) => file.slot_bytes(),
            _ => file::slot_bytes(volume_bytes, settings.cores),
        };
        history.slot_bytes.store(slot_bytes, Relaxed);
        *lock(&history.file) = found.ok().flatten().map(Arc::new);
        Self {
            history,
            settings,
            path,
            minute: None,
            has_warned: false,
        }
    }

    /// `packed` is what [`History::remember`] made of the frame.
    pub fn write(&mut self, frame: &Frame, packed: &[u8]) {
        if let Err(error) = self.write_second(frame, packed)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!(
                "cannot write {} ({error}); profiles look back only {SECONDS_IN_MEMORY} s while that lasts",
                self.path.display()
            );
        }
    }

    fn write_second(&mut self, frame: &Frame, packed: &[u8]) -> io::Result<()> {
        let second = second_of(frame);
        let minute = second.div_euclid(60);
        let ended = self.minute.take_if(|(known, _)| *known != minute);
        let (_, sum) = self.minute.get_or_insert_with(|| {
            // An earlier run may have had a part of this minute.
            let file = lock(&self.history.file).clone();
            let stored = file.and_then(|file| Frame::decode(&file.read(Period::Minute(minute))?));
            (minute, stored.unwrap_or_default().0)
        });
        sum.add(frame);
        sum.trim(ROWS_OF_A_MINUTE);
        let is_due = second % STORE_MINUTE_EVERY_SECONDS == 0 || !frame.stalls.is_empty();
        let unfinished = is_due.then(|| (minute, sum.clone()));

        self.store(Period::Second(second), packed)?;
        let room = file::room_in(self.history.slot_bytes.load(Relaxed));
        for (minute, sum) in ended.into_iter().chain(unfinished) {
            if let Some(packed) = sum.encode(room) {
                self.store(Period::Minute(minute), &packed)?;
            }
        }
        Ok(())
    }

    fn store(&self, period: Period, packed: &[u8]) -> io::Result<()> {
        let (fs, file) = (host::fs(), lock(&self.history.file).clone());
        let available = fs.space(&self.settings.data_dir)?.available;
        let may_grow = available > self.settings.reserve_bytes.saturating_add(SPARE_BYTES);
        match file {
            Some(file) if may_grow || file.is_allocated(period) => file.write(period, packed),
            None if may_grow => self.create()?.write(period, packed),
            _ => Err(io::Error::other("the disk is nearly full")),
        }
    }

    fn create(&self) -> io::Result<Arc<HistoryFile>> {
        let (fs, owner) = (host::fs(), self.settings.owner());
        // Only what can be read is known to be another's. An error may pass.
        let file = match HistoryFile::open(&*fs, &self.path, &owner)? {
            Some(file) => file,
            None => {
                let was_there = fs.exists(&self.path);
                let slot_bytes = self.history.slot_bytes.load(Relaxed);
                let file = HistoryFile::create(&*fs, &self.path, &owner, slot_bytes)?;
                if was_there {
                    let path = self.path.display();
                    tracing::warn!("{path} was damaged or not this node's; history begins anew");
                }
                file
            }
        };
        self.history.slot_bytes.store(file.slot_bytes(), Relaxed);
        Ok(lock(&self.history.file).insert(file.into()).clone())
    }
}

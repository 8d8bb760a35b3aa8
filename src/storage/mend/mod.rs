//! Puts back the very bytes that a segment has lost, from other replicas.
//!
//! Nothing moves, so the indexes, the manifest and the producers' state all stay true. Only bad
//! bytes are overwritten, once a copy of them is durable. A crash leaves a smaller hole, or the same.

mod donor;
mod fit;
mod mending;
mod target;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;

use super::closed::Closed;
use super::damage::Condition;
use super::directory::Directory;
use super::log::Log;
use super::names::Kind;
use super::segment::Segment;
use super::verify::{Finding, Salvaging};
use super::{manifest, recovery};
use crate::host::disk::{Fs, Priority};
use crate::ids::{Offset, Timestamp};
pub use fit::is_as_written;
use mending::{Mending, Site};
use target::Target;

/// Another replica.
pub trait Donor: Display {
    /// Some of its batches among `offsets`, in order, from the first that it has. `None` if it does
    /// not answer.
    async fn batches(&self, offsets: Range<Offset>) -> Option<Bytes>;
}

/// Why damage remains. Of several reasons, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unmended {
    /// No replica has what was there, or the files cannot be put right.
    Unfit,
    Unanswered,
    NoRoom,
}

impl Log {
    /// The log serves meanwhile. A damaged segment that is being written is rolled first.
    pub async fn mend(
        self: &Rc<Self>,
        donors: &[impl Donor],
        now_ms: Timestamp,
    ) -> Result<(), Unmended> {
        let mut reason = Unmended::Unfit;
        for segment in self.segments_in(Condition::Damaged) {
            let mending = Mending::new(Site::Open(self, &segment), donors, now_ms);
            let mended = async {
                mending.run(Target::of_open(self, &segment)).await?;
                let is_disputed = segment.summary.borrow().disputed.is_some();
                let checked = match mending.has_written.get() || is_disputed {
                    true => self.renew(&segment, now_ms).await,
                    false => self.scrub(&segment).finish().await,
                };
                checked.map_err(|error| mending.failure(&error))
            };
            reason = reason.max(mended.await.err().unwrap_or(reason));
        }
        self.confirm_damage().await;
        if self.is_damaged() {
            Err(reason)
        } else {
            Ok(())
        }
    }

    /// Forgets all that was learned of a sealed segment while it was damaged.
    async fn renew(self: &Rc<Self>, segment: &Rc<Segment>, now_ms: Timestamp) -> io::Result<()> {
        let _maintenance = self.maintenance.lock().await;
        if segment.is_retired() {
            return Ok(());
        }
        let old = segment.summary.borrow().clone();
        let (is_disputed, offsets) = (old.disputed.is_some(), old.base_offset..old.end_offset);
        let interval = self.config().index_interval_bytes;
        // The start could not tell its extent, nor that of a segment that was missing behind it.
        let reopen = move |fs: &dyn Fs, directory: &Path| {
            let found = Directory::read(fs, directory)?;
            let mut bases = found.offsets_of(Kind::Log);
            bases.retain(|base| offsets.contains(base));
            bases.push(offsets.end);
            let open = |pair: &[Offset]| recovery::open_sealed(&found, pair[0]..pair[1], interval);
            bases.windows(2).map(open).collect::<io::Result<Vec<_>>>()
        };
        let mut summaries = match is_disputed {
            true => self.blocking(Priority::Normal, reopen).await?,
            false => vec![(old.clone(), false)],
        };
        let is_whole = summaries.iter().all(|(_, is_damaged)| !is_damaged)
            && (summaries.first()).is_some_and(|it| it.0.base_offset == old.base_offset);
        if !is_whole || segment.is_retired() {
            return Ok(());
        }
        summaries[0].0.aborts = old.aborts;
        segment.retire();
        {
            let state = &mut *self.state.borrow_mut();
            state.cursors.clear();
            let place = state.index_holding(segment.base_offset);
            state.segments.remove(place);
            for (summary, _) in summaries.into_iter().rev() {
                let new = Segment::new(summary, now_ms);
                new.condition.set(Condition::Suspect);
                state.segments.insert(place, new);
            }
        }
        self.store.alarms.mended.update(|count| count + 1);
        match is_disputed {
            true => manifest::save_durably(self).await,
            false => Ok(()),
        }
    }

    /// Each damaged place, with the offsets that a repair would lose there.
    pub async fn list_damage(self: &Rc<Self>) -> io::Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for segment in self.segments_in(Condition::Damaged) {
            let target = Target::of_open(self, &segment);
            let list = move |fs: &dyn Fs, directory: &Path| {
                let holes = target.holes(fs, directory)?.into_iter();
                Ok(Vec::from_iter(
                    holes.map(|it| target.finding(directory, it)),
                ))
            };
            findings.extend(self.blocking(Priority::Background, list).await?);
        }
        Ok(findings)
    }
}

impl Closed {
    /// Mends what kept the log from opening. Another attempt to open it may meet more.
    pub async fn mend(&self, donors: &[impl Donor]) -> Result<(), Unmended> {
        let mending = Mending::new(Site::Closed(self), donors, Timestamp::ZERO);
        let file = self.damage.as_ref().ok_or(Unmended::Unfit)?.file.clone();
        let (config, recorded) = (self.partition.config.clone(), self.recorded.clone());
        let list = move |fs: &dyn Fs, directory: &Path| {
            let fs = Salvaging::new(fs);
            Target::of_closed(&Directory::read(&fs, directory)?, &file, &config, &recorded)
        };
        let mut outcome = Ok(());
        for target in mending.blocking(Priority::Background, list).await? {
            let mended = mending.run(target).await;
            if mending.has_written.take() {
                self.may_open.set(true);
                let count = &self.store().alarms.mended;
                count.update(|count| count + u64::from(mended.is_ok()));
            }
            outcome = outcome.max(mended);
        }
        outcome.and(self.may_open.get().then_some(()).ok_or(Unmended::Unfit))
    }
}

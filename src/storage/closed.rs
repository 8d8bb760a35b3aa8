//! A partition whose log could not be opened, has failed, or was closed for a repair, while the broker runs.

use std::cell::Cell;
use std::io;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_lock::Mutex;

use super::directory::Directory;
use super::lifecycle::{self, Description};
use super::log::Log;
use super::names::PartitionId;
use super::progress::Durability;
use super::recovery_state::RecoveryState;
use super::scan::{Damage, Fault};
use super::store::Store;
use super::verify::{self, Finding, Remedy, Totals};
use crate::host::disk::{Fs, Priority};

pub struct Closed {
    pub(super) partition: Description,
    pub directory: Arc<Path>,
    store: Weak<Store>,
    /// What opening it again needs. Its journaled batches are in its directory.
    pub recorded: RecoveryState,
    /// What recovery stopped at, if that was in a segment.
    pub(super) damage: Option<Damage>,
    /// Why it could not be opened, or has failed.
    pub cause: Option<String>,
    /// Whether its files have changed since, so that it is worth another attempt.
    pub may_open: Cell<bool>,
    /// Whether mending it has been given up.
    pub needs_refill: Cell<bool>,
    /// Held by each job on its files.
    user: Mutex<()>,
    /// Its directory is about to go, so a long job ends at its next read.
    is_forgotten: Arc<AtomicBool>,
}

impl Closed {
    /// An operator's repair has closed it, which casts no doubt on its records.
    pub fn is_for_repair(&self) -> bool {
        self.cause.is_none()
    }

    pub(super) fn store(&self) -> Rc<Store> {
        self.store.upgrade().expect("a store outlives its users")
    }

    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        priority: Priority,
        job: impl FnOnce(&dyn Fs, &Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let _user = self.user.lock().await;
        if self.is_forgotten.load(Ordering::Relaxed) {
            return Err(super::Error::Closed.into());
        }
        let directory = self.directory.clone();
        let job = move |fs: &dyn Fs| job(fs, &directory);
        self.store().disk.blocking(priority, job).await
    }

    /// Does to this one partition what `skidway verify` does to a stopped broker's.
    pub async fn verify(
        &self,
        partition: Description,
        remedy: Remedy,
    ) -> io::Result<(Totals, Vec<Finding>)> {
        let (recorded, stop) = (self.recorded.clone(), self.is_forgotten.clone());
        let check = move |fs: &dyn Fs, directory: &Path| {
            let mut findings = Vec::new();
            let subject = (&partition, directory, recorded);
            let totals = verify::verify_one(fs, subject, remedy, stop, &mut findings);
            Ok((totals, findings))
        };
        self.blocking(Priority::Background, check).await
    }
}

impl Store {
    pub fn closed(&self, id: PartitionId) -> Option<Rc<Closed>> {
        self.closed.borrow().get(&id).cloned()
    }

    pub(super) fn note_closed(
        self: &Rc<Self>,
        partition: &Description,
        recorded: RecoveryState,
        fault: Option<Fault>,
    ) -> Rc<Closed> {
        let cause = fault.as_ref().map(Fault::to_string);
        let damage = fault.and_then(|fault| fault.into_damage().ok());
        let closed = Rc::new(Closed {
            partition: partition.clone(),
            directory: self.directory_of(partition),
            store: Rc::downgrade(self),
            recorded,
            may_open: false.into(),
            needs_refill: (cause.is_some() && damage.is_none()).into(),
            cause,
            damage,
            user: Mutex::default(),
            is_forgotten: Arc::default(),
        });
        if closed.damage.is_some() {
            self.alarms.found.update(|count| count + 1);
            self.alarms.raise(partition.id);
        }
        self.closed
            .borrow_mut()
            .insert(partition.id, closed.clone());
        closed
    }

    /// Returns once nothing works on the partition's files as those of a closed log.
    pub(super) async fn forget_closed(&self, id: PartitionId) {
        let closed = self.closed.borrow_mut().remove(&id);
        if let Some(closed) = closed {
            closed.is_forgotten.store(true, Ordering::Relaxed);
            drop(closed.user.lock().await);
        }
    }

    /// Leaves the files as a clean shutdown does. No append may follow. After an error the log has failed.
    pub async fn close_for_repair(
        self: &Rc<Self>,
        partition: &Description,
        log: &Rc<Log>,
    ) -> io::Result<Rc<Closed>> {
        lifecycle::close(log).await.map_err(|it| log.fail(it))?;
        // The next start checks no less if this one is behind.
        let _ = self.save_checkpoint_of(log).await;
        let recorded = RecoveryState {
            has_newest_entry: true,
            has_whole_checkpoints: true,
            ..log.checkpoint().into()
        };
        log.quiesce().await;
        Ok(self.note_closed(partition, recorded, None))
    }

    /// Leaves a failed log's files as a start does that cannot open them: with the batches that only
    /// the journal had. After an error the log is still failed, and a start loses nothing by this.
    pub async fn close_failed(
        self: &Rc<Self>,
        partition: &Description,
        log: &Rc<Log>,
    ) -> io::Result<Rc<Closed>> {
        let Err(failure @ super::Error::Failed(_)) = log.check_readable() else {
            return Err(io::Error::other("the log has not failed"));
        };
        log.writer_idle().await;
        let batches = self.journal.batches_of(log.id).await?;
        let (directory, topic) = (log.directory.clone(), log.id.topic);
        let keep = move |fs: &dyn Fs| {
            Directory::claim(fs, &directory, topic)?;
            Directory::keep_unreplayed(fs, &directory, batches)
        };
        self.disk.blocking(Priority::Normal, keep).await?;
        self.save_checkpoint_of(log).await?;
        // The next log may give their offsets to other batches, if they follow a gap.
        self.journal.void(log.id).await?;
        let mut recorded = RecoveryState {
            has_newest_entry: true,
            has_whole_checkpoints: true,
            is_unclean: true,
            ..log.checkpoint().into()
        };
        // Consumers may have read these, so their loss must not pass for a torn tail.
        recorded.checkpoint.synced_end = log.progress().reached(Durability::Written);
        log.quiesce().await;
        let cause = io::Error::other(format!(
            "{failure}; `skidway verify --repair` brings it back"
        ));
        Ok(self.note_closed(partition, recorded, Some(cause.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::{Offset, Timestamp};
    use crate::storage::simulation::Single;

    /// Appends until a write or sync has failed the log. `None` if the fault struck elsewhere.
    fn acknowledged_before_failing(broker: &Single) -> Option<i64> {
        let mut count = 3;
        while count < 25
            && let Ok(appended) = (broker.partition).append(broker.next_append(), Timestamp(0))
            && broker
                .process
                .block_on(broker.partition.acknowledged(appended))
                == Some(Ok(()))
        {
            count += 1;
        }
        broker.log.has_failed().then_some(count)
    }

    #[test]
    fn a_failed_log_comes_back_with_what_only_the_journal_had_whenever_the_power_goes() {
        let (partition, mut failures) = (Single::description(), 0);
        for writes in 0..30 {
            for operations in (writes % 3..).step_by(3) {
                let (fs, broker) = Single::filled(writes, 3);
                fs.fail_after(writes);
                let Some(count) = acknowledged_before_failing(&broker) else {
                    break;
                };
                fs.crash_after(operations);
                let store = &broker.log.store;
                let reopened = broker.process.block_on(async {
                    let closed = store.close_failed(&partition, &broker.log).await?;
                    let repair = closed.verify(partition.clone(), Remedy::Repair);
                    let (totals, _) = repair.await?;
                    let log = store.open_log(&partition, closed.recorded.clone(), Timestamp(0));
                    io::Result::Ok((totals.damaged, log.await?.map(|log| log.offsets().end)))
                });
                let has_crashed = fs.has_crashed();
                let case = format!("after {writes} writes and {operations} operations");
                // This journal is so small that it may have filled, and then only a start helps.
                let is_refused =
                    matches!(&reopened, Some(Err(it)) if it.to_string() == "the journal is full");
                if !has_crashed && !is_refused {
                    let (damaged, end) = reopened.expect(&case).expect(&case);
                    assert!(damaged == 0 && end >= Some(Offset(count)), "{case}");
                }
                drop(broker);
                fs.lose_power();
                let broker = Single::start(&fs).expect(&case);
                for offset in 0..count {
                    assert_eq!(broker.read(offset), Some(Single::batch(offset)), "{case}");
                }
                if !has_crashed {
                    failures += u32::from(!is_refused);
                    break;
                }
            }
        }
        assert!(failures >= 3, "{failures}");
    }
}

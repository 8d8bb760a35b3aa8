//! What a data directory remembers of the runs that the cluster registered for it. One that does
//! not know the latest is an old copy.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::messages::node_of;
use super::storage::Storage;
use crate::controller::metadata_log::{checked_json, encode, first_line};
use crate::host;
use crate::host::disk::File;
use crate::host::side;
use crate::metadata::Broker;

pub const FILE: &str = "skidway-runs";
/// One sector, which is written in place: it cannot tear, and a full disk takes it.
const LENGTH: usize = 512;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Memory {
    /// Of the last run that is known to have been registered.
    epoch: Option<i64>,
    /// That run was about to tell the cluster that it was stopping.
    has_left: bool,
    /// The first and the last incarnation that may have been registered since. They count upwards.
    attempts: Option<(Uuid, Uuid)>,
    /// A version of the metadata that the quorum's log has held durably.
    version: u64,
    /// The cluster knows a later run. It stays set until the node has registered as a new one.
    is_old: bool,
    /// The file's `birth` when the node last registered.
    birth: u64,
}

impl Memory {
    fn is_older_than(&self, registered: &Broker, directory: Uuid) -> bool {
        let attempts = self.attempts.map(|(first, last)| first..=last);
        let was_attempted = attempts.is_some_and(|all| all.contains(&registered.incarnation));
        registered.remembers_runs
            && match self.epoch {
                // The directory of a new disk has an id of its own.
                None if registered.directory != directory => false,
                Some(epoch) if registered.epoch < epoch => false,
                Some(epoch) if registered.epoch == epoch => {
                    registered.is_shutting_down && !self.has_left
                }
                _ => registered.is_shutting_down || !was_attempted,
            }
    }
}

#[derive(Clone)]
pub struct Runs {
    file: Arc<dyn File>,
    birth: u64,
    /// The file was missing or unsound, so it cannot tell whether it is a copy.
    pub is_new: bool,
    pub storage: Storage,
    memory: Memory,
}

impl Runs {
    /// Without a sound file, it goes by the node's own registration in the quorum's log.
    pub fn open(directory: &Path, storage: &Storage) -> Result<Self> {
        let path = directory.join(FILE);
        let open = || {
            let fs = host::fs();
            let file = fs.open_or_create(&path)?;
            let (bytes, birth) = (file.read_whole()?, file.birth()?);
            let found = checked_json(first_line(&bytes));
            let found = found.and_then(|json| serde_json::from_slice(json).ok());
            let is_new = found.is_none();
            if is_new {
                fs.sync_directory(directory)?;
            }
            let memory = found.unwrap_or_else(|| Memory {
                epoch: (storage.registration_of(node_of(storage.raft_id))).map(|own| own.epoch),
                has_left: true,
                birth,
                ..Memory::default()
            });
            io::Result::Ok(Self {
                file: file.into(),
                birth,
                is_new,
                storage: storage.clone(),
                memory,
            })
        };
        open().with_context(|| format!("cannot open {path:?}"))
    }

    pub async fn save(&self) -> Result<()> {
        let (file, mut bytes) = (self.file.clone(), encode(&self.memory)?);
        bytes.resize(LENGTH, b'\n');
        let written = side::on_disk(move |_| file.write_at(&bytes, 0).and_then(|()| file.sync()));
        (written.await?).with_context(|| format!("cannot write to {FILE}"))
    }

    pub fn is_old(&self) -> bool {
        self.memory.is_old
    }

    /// Whether the quorum has been recovered, and this directory has not registered since.
    pub fn predates_recovery(&self) -> bool {
        (self.storage.lineage()).began_after(self.memory.epoch.unwrap_or_default())
    }

    pub fn is_copy(&self) -> bool {
        self.memory.birth != self.birth
    }

    /// Why the quorum's log may lack votes and entries that this node has acknowledged.
    pub fn doubt(&self) -> Option<&'static str> {
        if self.memory.is_old {
            Some("the data directory is an old copy")
        } else if self.is_copy() {
            Some("the data directory has been copied")
        } else if self.storage.version() < self.memory.version {
            Some("the quorum's log is shorter than it was")
        } else {
            None
        }
    }

    /// Takes note if some node's record of this one shows a run that the directory has missed.
    pub async fn compare(&mut self, registered: &Broker, directory: Uuid) -> Result<()> {
        if self.memory.is_older_than(registered, directory) {
            let evidence = "the cluster knows more of this node's runs";
            self.note_age(evidence).await?;
        }
        Ok(())
    }

    pub async fn note_age(&mut self, evidence: &str) -> Result<()> {
        if self.memory.is_old {
            return Ok(());
        }
        tracing::error!(
            "the data directory is an old copy: {evidence}. As after the loss of a disk, the node \
             leads no partition until it has been refilled"
        );
        self.memory.is_old = true;
        self.save().await
    }

    /// Whether a cluster has lost changes that this node saw, given its metadata's version and its
    /// record of this node. The version alone catches up as the cluster goes on.
    pub fn is_ahead_of(&self, version: u64, registered: Option<&Broker>) -> bool {
        let is_earlier_run = |it: &Broker| it.remembers_runs && Some(it.epoch) < self.memory.epoch;
        self.memory.version > version
            || self.memory.version > 0 && registered.is_some_and(is_earlier_run)
    }

    /// The incarnation to register with. If a crash follows, the next run knows it for its own.
    pub async fn attempt(&mut self) -> Result<Uuid> {
        let (first, last) = self.memory.attempts.unwrap_or_else(|| {
            let first = host::random::uuid();
            (first, first)
        });
        // Two starts from one copy must not take the same step, or they would pass for one run.
        let step = 1 + u128::from(host::random::u64());
        let next = Uuid::from_u128(last.as_u128().saturating_add(step));
        self.memory.attempts = Some((first, next));
        self.save().await.map(|()| next)
    }

    /// It must come before the node takes any record.
    pub async fn note_registration(&mut self, epoch: i64, version: u64) -> Result<()> {
        self.storage.flush().await?;
        self.memory = Memory {
            epoch: Some(epoch),
            version,
            birth: self.birth,
            ..Memory::default()
        };
        self.save().await
    }

    /// It must come before the cluster is told.
    pub async fn note_leaving(mut self, version: u64) -> Result<()> {
        self.storage.flush().await?;
        (self.memory.has_left, self.memory.version) = (true, version);
        self.save().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::BrokerConfig;

    #[test]
    fn only_a_run_that_the_directory_missed_makes_it_old() {
        let id = Uuid::from_u128;
        let memory = |has_left| Memory {
            epoch: Some(5),
            has_left,
            attempts: Some((id(10), id(12))),
            ..Memory::default()
        };
        for (has_left, epoch, incarnation, is_shutting_down, is_old) in [
            (false, 5, 1, false, false),
            (true, 5, 1, true, false),
            // The record of a node that is behind.
            (false, 3, 0, true, false),
            // Crashes in the middle of registering.
            (true, 9, 11, false, false),
            (true, 9, 12, false, false),
            // Copies from before a later run, and from the middle of one that has ended.
            (true, 9, 13, false, true),
            (false, 5, 1, true, true),
            (true, 9, 12, true, true),
        ] {
            let mut registered = Broker {
                epoch,
                incarnation: id(incarnation),
                is_shutting_down,
                remembers_runs: true,
                ..Broker::local(&BrokerConfig::default())
            };
            let memory = memory(has_left);
            let found = memory.is_older_than(&registered, id(0));
            assert_eq!(found, is_old, "{registered:?}");
            let new_disk = Memory::default();
            assert!(!new_disk.is_older_than(&registered, id(1)));
            registered.remembers_runs = false;
            assert!(!memory.is_older_than(&registered, id(0)), "format 1");
        }
    }
}

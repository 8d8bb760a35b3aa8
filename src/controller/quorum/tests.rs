use std::fs;

use openraft::entry::RaftEntry;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::{EntryOf, LogIdOf};
use openraft::{RaftLogReader, StorageError, Vote};
use tempfile::TempDir;

use super::machine::Machine;
use super::messages::{Types, node_of};
use super::storage::{FILE, Storage};
use crate::config::BrokerConfig;
use crate::controller::tests::scratch_directory;
use crate::ids::NodeId;
use crate::metadata::Image;

fn open(directory: &TempDir) -> Storage {
    Storage::open(directory.path(), NodeId(7)).unwrap()
}

struct Stores;

impl StoreBuilder<Types, Storage, Machine, TempDir> for Stores {
    async fn build(&self) -> Result<(TempDir, Storage, Machine), StorageError<Types>> {
        let directory = scratch_directory();
        let storage = open(&directory);
        let machine = Machine::new(storage.clone(), &Image::new("c", &BrokerConfig::default()));
        Ok((directory, storage, machine))
    }
}

#[tokio::test]
async fn the_store_passes_the_storage_suite_of_openraft() {
    Suite::test_all(Stores).await.unwrap();
}

fn log_id(term: u64, index: u64) -> LogIdOf<Types> {
    openraft::testing::log_id::<Types>(term, 1, index)
}

async fn append(storage: &mut Storage, term: u64, indexes: std::ops::Range<u64>) {
    let entries = indexes.map(|index| EntryOf::<Types>::new_blank(log_id(term, index)));
    storage.blocking_append(entries).await.unwrap();
}

#[tokio::test]
async fn a_reopened_store_has_the_same_id_vote_and_entries() {
    let directory = scratch_directory();
    let mut storage = open(&directory);
    append(&mut storage, 1, 0..6).await;
    storage.purge(log_id(1, 1)).await.unwrap();
    storage.save_snapshot(Default::default()).await.unwrap();
    storage.save_vote(&Vote::new(2, 1)).await.unwrap();
    storage.truncate_after(Some(log_id(1, 3))).await.unwrap();
    append(&mut storage, 2, 4..5).await;

    let mut reopened = open(&directory);
    assert_eq!(reopened.raft_id, storage.raft_id);
    assert_eq!(node_of(reopened.raft_id), NodeId(7));
    assert_eq!(reopened.read_vote().await.unwrap(), Some(Vote::new(2, 1)));
    let entries = reopened.try_get_log_entries(..).await.unwrap();
    let ids = Vec::from_iter(entries.iter().map(|entry| entry.log_id));
    assert_eq!(ids, [log_id(1, 2), log_id(1, 3), log_id(2, 4)]);
    assert!(reopened.snapshot().is_some());
}

#[tokio::test]
async fn a_store_that_may_have_forgotten_a_vote_takes_a_new_id() {
    let directory = scratch_directory();
    let path = directory.path().join(FILE);
    let mut storage = open(&directory);
    storage.save_vote(&Vote::new(2, 1)).await.unwrap();
    let mut damaged = fs::read(&path).unwrap();
    let near_the_end = damaged.len() - 5;
    damaged[near_the_end] ^= 1;
    fs::write(&path, &damaged).unwrap();
    let mut mended = open(&directory);
    assert_eq!(mended.raft_id, storage.raft_id);
    assert_eq!(mended.read_vote().await.unwrap(), Some(Vote::new(2, 1)));

    let both = [path.clone(), path.with_extension("log.copy")];
    both.iter()
        .for_each(|file| fs::write(file, &damaged).unwrap());

    let mut second = open(&directory);
    assert_ne!(second.raft_id, storage.raft_id);
    assert_eq!(second.read_vote().await.unwrap(), None);
    let kept = fs::read(path.with_extension("log.damaged")).unwrap();
    assert_eq!(kept, damaged);
    both.iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_ne!(open(&directory).raft_id, second.raft_id);
}

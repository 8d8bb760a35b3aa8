//! A node's share of the quorum's state: its Raft id, its vote, a snapshot, and the entries since.
//!
//! It is all held in memory and in one file of steps, which each snapshot rewrites. The file is
//! written off the quorum's thread, so that a slow disk delays no heartbeat.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::lineage::Lineage;
use super::messages::{Proposal, RaftId, SnapshotData, Types, new_raft_id, node_of};
use crate::config::Address;
use crate::controller::data_dir::replace_file;
use crate::controller::metadata_log::{self, Damaged, MetadataLog, Pair};
use crate::host;
use crate::host::side::{self, lock};
use crate::ids::NodeId;
use crate::metadata::{Broker, Image, Record};

pub const FILE: &str = "skidway-quorum.log";
/// The log as it was when a recovery replaced its quorum.
pub const FORMER_FILE: &str = "skidway-quorum.log.former";
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(1);

pub type StoredSnapshot = (SnapshotMetaOf<Types>, SnapshotData);

#[derive(Default, Serialize, Deserialize)]
pub struct Members {
    /// Two while the voters are being changed, and then each needs its own majority.
    pub voter_sets: Vec<BTreeSet<RaftId>>,
    pub addresses: BTreeMap<RaftId, Address>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Identity(RaftId),
    Vote(VoteOf<Types>),
    Snapshot(Box<StoredSnapshot>),
    Entry(EntryOf<Types>),
    TruncateAfter(Option<LogIdOf<Types>>),
    Purge(LogIdOf<Types>),
    Lineage(Lineage),
    /// That of a quorum which has replaced this log's.
    Successor(Lineage),
}

#[derive(Default)]
struct State {
    raft_id: Option<RaftId>,
    lineage: Lineage,
    successor: Option<Lineage>,
    vote: Option<VoteOf<Types>>,
    snapshot: Option<StoredSnapshot>,
    purged: Option<LogIdOf<Types>>,
    entries: BTreeMap<u64, EntryOf<Types>>,
}

impl State {
    fn apply(&mut self, step: &Step) {
        match step.clone() {
            Step::Identity(id) => self.raft_id = Some(id),
            Step::Lineage(lineage) => self.lineage = lineage,
            Step::Successor(lineage) => self.successor = Some(lineage),
            Step::Vote(vote) => self.vote = Some(vote),
            Step::Snapshot(snapshot) => self.snapshot = Some(*snapshot),
            Step::Entry(entry) => drop(self.entries.insert(entry.log_id.index, entry)),
            Step::TruncateAfter(last) => drop(self.entries.split_off(&last.next_index())),
            Step::Purge(last) => {
                self.entries = self.entries.split_off(&last.index.saturating_add(1));
                self.purged = Some(last);
            }
        }
    }

    fn last_log_id(&self) -> Option<LogIdOf<Types>> {
        let last = self.entries.values().next_back();
        last.map(|entry| entry.log_id).or(self.purged)
    }

    fn snapshot_meta(&self) -> Option<&SnapshotMetaOf<Types>> {
        self.snapshot.as_ref().map(|(meta, _)| meta)
    }

    fn last_in_snapshot(&self) -> Option<LogIdOf<Types>> {
        self.snapshot_meta()?.last_log_id
    }

    fn after_snapshot(&self) -> impl DoubleEndedIterator<Item = &EntryOf<Types>> {
        let first = self.last_in_snapshot().next_index();
        self.entries.range(first..).map(|(_, entry)| entry)
    }

    /// The snapshot, and the proposals that take effect on it if they are committed.
    fn changes(&self) -> (SnapshotData, Vec<&Proposal>) {
        let (_, snapshot) = self.snapshot.clone().unwrap_or_default();
        let mut proposals = Vec::new();
        for entry in self.after_snapshot() {
            if let EntryPayload::Normal(proposal) = &entry.payload
                && proposal.base_version == snapshot.version + proposals.len() as u64
            {
                proposals.push(proposal);
            }
        }
        (snapshot, proposals)
    }

    fn image(&self, empty: &Image) -> Image {
        let (snapshot, proposals) = self.changes();
        let mut image = empty.restored(&snapshot.records);
        let records = proposals.iter().flat_map(|proposal| &*proposal.records);
        records.for_each(|record| image.apply(record));
        image
    }

    fn steps(&self) -> Vec<Step> {
        let heading = [
            self.raft_id.map(Step::Identity),
            (!self.lineage.is_empty()).then(|| Step::Lineage(self.lineage.clone())),
            self.successor.clone().map(Step::Successor),
            self.vote.map(Step::Vote),
            self.snapshot.clone().map(Box::new).map(Step::Snapshot),
            self.purged.map(Step::Purge),
        ];
        let entries = self.entries.values().cloned().map(Step::Entry);
        heading.into_iter().flatten().chain(entries).collect()
    }
}

struct Write {
    steps: Vec<Step>,
    replaces_the_file: bool,
    done: Box<dyn FnOnce() + Send>,
}

#[derive(Clone)]
pub struct Storage {
    pub raft_id: RaftId,
    state: Arc<Mutex<State>>,
    /// Raft waits for what it writes, which bounds the queue.
    writes: mpsc::UnboundedSender<Write>,
}

impl Storage {
    /// A log that neither of its copies holds whole is begun afresh, under a new Raft id.
    pub fn open(directory: &Path, node: NodeId) -> Result<Self> {
        let path = directory.join(FILE);
        let unwritable = || format!("cannot write to {path:?}");
        let exists = |name: &String| host::fs().exists(&directory.join(name));
        if !metadata_log::names(FILE).iter().any(exists) {
            replace_file(directory, FILE, b"").with_context(unwritable)?;
        }
        let mut state = State::default();
        let mut log = match MetadataLog::open(directory, FILE, |step| state.apply(step)) {
            Err(error) if error.is::<Damaged>() => {
                tracing::error!(
                    "both copies of {path:?} are damaged; they are kept as .damaged files, \
                     and this node rejoins as a learner"
                );
                metadata_log::set_aside(directory, FILE).with_context(unwritable)?;
                return Self::open(directory, node);
            }
            other => other?,
        };
        let raft_id = state.raft_id.unwrap_or_else(|| new_raft_id(node));
        if state.raft_id.replace(raft_id).is_none() {
            log.rewrite(&state.steps()).with_context(unwritable)?;
        }
        let (writes, queue) = mpsc::unbounded_channel();
        side::spawn(keep_writing(log, queue));
        Ok(Self {
            raft_id,
            state: Arc::new(Mutex::new(state)),
            writes,
        })
    }

    pub fn snapshot(&self) -> Option<StoredSnapshot> {
        lock(&self.state).snapshot.clone()
    }

    /// The metadata, if the whole log is committed.
    pub fn image(&self, empty: &Image) -> Image {
        lock(&self.state).image(empty)
    }

    /// The version of the metadata, if the whole log is committed.
    pub fn version(&self) -> u64 {
        let state = lock(&self.state);
        let (snapshot, proposals) = state.changes();
        snapshot.version + proposals.len() as u64
    }

    pub fn last_log_id(&self) -> Option<LogIdOf<Types>> {
        let state = lock(&self.state);
        state.last_log_id().max(state.last_in_snapshot())
    }

    /// The last in the log, committed or not.
    pub fn registration_of(&self, node: NodeId) -> Option<Broker> {
        let state = lock(&self.state);
        let (snapshot, proposals) = state.changes();
        let later = proposals.iter().flat_map(|proposal| &*proposal.records);
        let mut records = snapshot.records.iter().chain(later).rev();
        records.find_map(|record| match record {
            Record::BrokerChanged(broker) if broker.id == node => Some(broker.clone()),
            _ => None,
        })
    }

    /// The snapshot with every proposal since, as if the whole log were committed.
    pub fn whole_log(&self) -> SnapshotData {
        let state = lock(&self.state);
        let (snapshot, proposals) = state.changes();
        let later = proposals.iter().flat_map(|proposal| &*proposal.records);
        SnapshotData {
            version: snapshot.version + proposals.len() as u64,
            records: snapshot.records.iter().chain(later).cloned().collect(),
        }
    }

    /// The last membership in the log.
    pub fn members(&self) -> Members {
        let state = lock(&self.state);
        let mut entries = state.after_snapshot().rev();
        let latest = entries.find_map(|entry| match &entry.payload {
            EntryPayload::Membership(members) => Some(members),
            _ => None,
        });
        let first = (state.snapshot_meta()).map(|meta| meta.last_membership.membership());
        latest
            .or(first)
            .map_or_else(Members::default, |it| Members {
                voter_sets: it.get_joint_config().clone(),
                addresses: it.nodes().map(|(id, at)| (*id, at.clone())).collect(),
            })
    }

    pub fn voters(&self) -> BTreeMap<RaftId, Address> {
        let mut members = self.members();
        (members.addresses).retain(|id, _| members.voter_sets.iter().any(|set| set.contains(id)));
        members.addresses
    }

    pub fn lineage(&self) -> Lineage {
        lock(&self.state).lineage.clone()
    }

    pub fn successor(&self) -> Option<Lineage> {
        lock(&self.state).successor.clone()
    }

    pub async fn note_successor(&self, later: Lineage) -> io::Result<()> {
        self.write(vec![Step::Successor(later)]).await
    }

    pub async fn keep_former_log(&self, directory: &Path) -> Result<()> {
        let lines = metadata_log::encode_each(&lock(&self.state).steps())?;
        let path = directory.to_owned();
        let kept = side::on_disk(move |fs| {
            replace_file(&path, FORMER_FILE, &lines)?;
            fs.sync_directory(&path)
        });
        (kept.await?).with_context(|| format!("cannot write {:?}", directory.join(FORMER_FILE)))
    }

    /// Begins afresh, under a new Raft id. Raft must not be running.
    pub async fn reset_identity(&mut self) -> io::Result<()> {
        self.begin_afresh(self.lineage(), None).await
    }

    /// The same in any lineage, and for its founder with the first snapshot and the id in it.
    pub async fn begin_afresh(
        &mut self,
        lineage: Lineage,
        founding: Option<(RaftId, StoredSnapshot)>,
    ) -> io::Result<()> {
        let (id, snapshot) = founding.unzip();
        self.raft_id = id.unwrap_or_else(|| new_raft_id(node_of(self.raft_id)));
        let fresh = State {
            raft_id: Some(self.raft_id),
            lineage,
            snapshot,
            ..State::default()
        };
        self.send(fresh.steps(), true, || {})?;
        *lock(&self.state) = fresh;
        self.flush().await
    }

    /// Returns when all that can be read now is durable.
    pub async fn flush(&self) -> io::Result<()> {
        self.write(Vec::new()).await
    }

    /// Keeps a later snapshot, if one was installed while this one was being built.
    pub async fn save_snapshot(&self, snapshot: StoredSnapshot) -> io::Result<()> {
        let (done, written) = oneshot::channel();
        {
            let mut state = lock(&self.state);
            if state.last_in_snapshot() <= snapshot.0.last_log_id {
                state.snapshot = Some(snapshot);
            }
            self.send(state.steps(), true, || done.send(()).unwrap_or(()))?;
        }
        written.await.map_err(io::Error::other)
    }

    /// The steps can be read at once, and are durable when `done` is called.
    fn submit(&self, steps: Vec<Step>, done: impl FnOnce() + Send + 'static) -> io::Result<()> {
        // Held until they are queued, so that the file gets steps in the order that memory did.
        let mut state = lock(&self.state);
        steps.iter().for_each(|step| state.apply(step));
        self.send(steps, false, done)
    }

    fn send(
        &self,
        steps: Vec<Step>,
        replaces_the_file: bool,
        done: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let write = Write {
            steps,
            replaces_the_file,
            done: Box::new(done),
        };
        let gone = |_| io::Error::other("the quorum's writer has stopped");
        self.writes.send(write).map_err(gone)
    }

    async fn write(&self, steps: Vec<Step>) -> io::Result<()> {
        let (done, written) = oneshot::channel();
        self.submit(steps, || done.send(()).unwrap_or(()))?;
        written.await.map_err(io::Error::other)
    }
}

/// A stopped node's image, read without writing. Its last changes may not have been committed.
pub fn read_image(directory: &Path, empty: &Image) -> Result<Image> {
    read_image_in(directory, FILE, empty)
}

pub fn read_former_image(directory: &Path, empty: &Image) -> Result<Image> {
    read_image_in(directory, FORMER_FILE, empty)
}

fn read_image_in(directory: &Path, name: &str, empty: &Image) -> Result<Image> {
    let mut state = State::default();
    Pair::read(directory, name)?.replay(|step| state.apply(step))?;
    Ok(state.image(empty))
}

/// A full disk may get room again, and until then the other nodes carry on without this one.
async fn keep_writing(
    mut log: MetadataLog,
    mut queue: mpsc::UnboundedReceiver<Write>,
) -> io::Result<()> {
    while let Some(mut write) = queue.recv().await {
        while write.replaces_the_file || !write.steps.is_empty() {
            let attempt = side::on_disk(move |_| match write.replaces_the_file {
                true => (log.rewrite(&write.steps), log, write),
                false => (log.append(&write.steps), log, write),
            });
            let outcome;
            (outcome, log, write) = attempt.await?;
            let Err(error) = outcome else { break };
            tracing::error!("cannot write to {FILE}, and will try again: {error}");
            side::sleep(RETRY_AFTER_ERROR).await;
        }
        (write.done)();
    }
    Ok(())
}

impl RaftLogReader<Types> for Storage {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        // Not `BTreeMap::range`, which panics on a range that runs backwards.
        let state = lock(&self.state);
        let entries = state.entries.iter().filter(|(at, _)| range.contains(at));
        Ok(entries.map(|(_, entry)| entry.clone()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(lock(&self.state).vote)
    }
}

impl RaftLogStorage<Types> for Storage {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let state = lock(&self.state);
        Ok(LogState {
            last_purged_log_id: state.purged,
            last_log_id: state.last_log_id(),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.write(vec![Step::Vote(*vote)]).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>, IntoIter: Send> + Send,
    {
        let steps = entries.into_iter().map(Step::Entry).collect();
        self.submit(steps, || flushed.io_completed(Ok(())))
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.write(vec![Step::TruncateAfter(last)]).await
    }

    /// Nothing depends on it being durable, so the leader need not stand still for it.
    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.submit(vec![Step::Purge(last)], || {})
    }
}

//! Applies the quorum's committed entries to the metadata image.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, SnapshotMeta, StoredMembership};
use rpds::QueueSync;
use tokio::sync::watch;
use uuid::Uuid;

use super::messages::{Proposal, SnapshotData, Types};
use super::storage::Storage;
use crate::host::side;
use crate::metadata::Image;

const PROPOSALS_REMEMBERED: usize = 1000;

#[derive(Clone)]
pub struct Applied {
    pub image: Arc<Image>,
    /// How many proposals have taken effect. It is the same on every node.
    pub version: u64,
    recent: QueueSync<Uuid>,
}

impl Applied {
    pub fn new(image: Arc<Image>, version: u64) -> Self {
        Self {
            image,
            version,
            recent: QueueSync::default(),
        }
    }

    fn restored(earlier: &Image, snapshot: &SnapshotData) -> Self {
        Self::new(earlier.restored(&snapshot.records).into(), snapshot.version)
    }

    pub fn includes(&self, proposal: Uuid) -> bool {
        self.recent.iter().any(|id| *id == proposal)
    }

    fn after(mut self, proposal: Proposal) -> Self {
        let image = Arc::make_mut(&mut self.image);
        (proposal.records.iter()).for_each(|record| image.apply(record));
        self.version += 1;
        self.recent.enqueue_mut(proposal.id);
        if self.recent.len() > PROPOSALS_REMEMBERED {
            self.recent.dequeue_mut();
        }
        self
    }
}

/// Whatever may take long runs off the quorum's thread, which has heartbeats to keep up.
pub struct Machine {
    storage: Storage,
    meta: SnapshotMetaOf<Types>,
    pub applied: watch::Sender<Applied>,
}

impl Machine {
    pub fn new(storage: Storage, empty: &Image) -> Self {
        let (meta, snapshot) = storage.snapshot().unwrap_or_default();
        Self {
            storage,
            meta,
            applied: watch::Sender::new(Applied::restored(empty, &snapshot)),
        }
    }

    fn current(&self) -> Applied {
        self.applied.borrow().clone()
    }

    async fn take_effect(&self, proposal: Proposal) -> io::Result<bool> {
        let current = self.current();
        let is_current = proposal.base_version == current.version;
        if is_current {
            let next = side::compute(move || current.after(proposal)).await?;
            self.applied.send_replace(next);
        }
        Ok(is_current)
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Builder;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.meta.last_log_id, self.meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.meta.last_log_id = Some(entry.log_id);
            let took_effect = match entry.payload {
                EntryPayload::Normal(proposal) => self.take_effect(proposal).await?,
                EntryPayload::Membership(members) => {
                    self.meta.last_membership = StoredMembership::new(Some(entry.log_id), members);
                    true
                }
                EntryPayload::Blank => true,
            };
            if let Some(responder) = responder {
                responder.send(took_effect);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        Builder {
            storage: self.storage.clone(),
            meta: self.meta.clone(),
            applied: self.current(),
        }
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        snapshot: SnapshotData,
    ) -> io::Result<()> {
        let stored = (meta.clone(), snapshot.clone());
        self.storage.save_snapshot(stored).await?;
        let earlier = self.current().image;
        let next = side::compute(move || Applied::restored(&earlier, &snapshot)).await?;
        self.meta = meta.clone();
        self.applied.send_replace(next);
        Ok(())
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<Types, SnapshotData>>> {
        let stored = self.storage.snapshot();
        Ok(stored.map(|(meta, snapshot)| Snapshot { meta, snapshot }))
    }
}

pub struct Builder {
    storage: Storage,
    meta: SnapshotMetaOf<Types>,
    applied: Applied,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, SnapshotData>> {
        let image = self.applied.image.clone();
        let snapshot = SnapshotData {
            version: self.applied.version,
            records: side::compute(move || image.snapshot().into()).await?,
        };
        let meta = SnapshotMeta::clone(&self.meta);
        let stored = (meta.clone(), snapshot.clone());
        self.storage.save_snapshot(stored).await?;
        Ok(Snapshot { meta, snapshot })
    }
}

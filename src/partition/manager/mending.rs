//! Takes a damaged replica out of service for a repair, and puts a mended one back.

use std::io;
use std::rc::Rc;

use super::ReplicaManager;
use super::assignment::describe;
use crate::host;
use crate::ids::LeaderEpoch;
use crate::storage::{Closed, Description, PartitionId};

impl ReplicaManager {
    /// Of a partition that this core holds, online or not.
    pub fn description(&self, id: PartitionId) -> Option<Description> {
        let image = self.applied.borrow();
        let topic = image.topic_by_id(id.topic).filter(|_| self.holds(id))?;
        Some(describe(topic, id.index, topic.partition(id.index)?))
    }

    /// Whether the copy is unusable or damaged, and is not going to be mended.
    pub fn needs_refill(&self, id: PartitionId) -> bool {
        match self.partitions.borrow().get(&id) {
            Some(Some(partition)) => partition.log.has_failed() || partition.log.needs_refill(),
            Some(None) => (self.store.closed(id)).is_none_or(|closed| closed.needs_refill.get()),
            None => false,
        }
    }

    pub fn give_up_mending(&self, id: PartitionId) {
        match (self.replica(id), self.store.closed(id)) {
            (Ok(partition), _) => partition.log.give_up_mending(),
            (_, Some(closed)) => closed.needs_refill.set(!closed.is_for_repair()),
            _ => {}
        }
    }

    /// A copy that was given up has been mended after all, so it follows its leader again.
    pub fn note_mended(&self) {
        self.note_change();
    }

    /// The partition is offline until [`Self::reopen`].
    pub async fn close_for_repair(&self, id: PartitionId) -> io::Result<Rc<Closed>> {
        let _changing = self.changing.write().await;
        let partition = self.replica(id).map_err(io::Error::other)?;
        let description = self.description(id).ok_or(io::ErrorKind::NotFound)?;
        partition.log.check_writable()?;
        self.store.check_room(false)?;
        // Neither a producer nor a fetcher appends in this epoch.
        partition.follow(LeaderEpoch::NONE);
        let closed = (self.store.close_for_repair(&description, &partition.log)).await;
        match closed {
            Ok(_) => self.install(id, None),
            Err(_) => self.assume_role(id, Some(&partition)),
        }
        closed
    }

    /// Lets a partition's only replica be checked and repaired after it has failed. One of several
    /// may have lost records that its leader counts on, which only a refill or a start tells the quorum.
    pub async fn close_if_failed(&self, id: PartitionId) -> io::Result<()> {
        let failed = || {
            let is_alone = (self.state_of(id)).is_some_and(|state| state.replicas.len() == 1);
            let partition = self.replica(id).ok();
            (partition.filter(|it| is_alone && it.log.has_failed())).zip(self.description(id))
        };
        if failed().is_none() {
            return Ok(());
        }
        let _changing = self.changing.write().await;
        if let Some((partition, description)) = failed() {
            (self.store.close_failed(&description, &partition.log)).await?;
            self.install(id, None);
        }
        Ok(())
    }

    /// Tries to open a closed log, unless that must wait. Says whether the wait is over.
    pub async fn reopen(&self, id: PartitionId, closed: &Rc<Closed>) -> bool {
        let _changing = self.changing.write().await;
        if !(self.store.closed(id)).is_some_and(|current| Rc::ptr_eq(&current, closed)) {
            return true;
        }
        // A leader's knowledge of its followers went with its log, so it needs a new epoch.
        let node = self.config.node_id;
        if (self.state_of(id)).is_some_and(|state| state.leader == node && state.replicas.len() > 1)
        {
            return false;
        }
        let open = async |partition: &Description| {
            (self
                .store
                .open_log(partition, closed.recorded.clone(), host::now_ms()))
            .await
        };
        self.replace_log(id, open).await;
        true
    }
}

//! Asks the cores for what they know, without waiting for ever for one that is stuck.

use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::host;
use crate::ids::Timestamp;
use crate::metrics::{CoreSnapshot, Snapshot};
use crate::shard::{Shard, Shards};

const PATIENCE: Duration = Duration::from_secs(3);
/// Beyond this many unanswered questions, no more are put into the mailboxes.
const MAX_UNANSWERED: usize = 64;

pub struct Cores {
    shards: Shards,
    started_ms: Timestamp,
    /// Each question holds a clone until every core has answered it.
    unanswered: Arc<()>,
}

impl Cores {
    pub fn new(shards: Shards) -> Arc<Self> {
        Arc::new(Self {
            shards,
            started_ms: host::now_ms(),
            unanswered: Arc::default(),
        })
    }

    /// The answers in the cores' order, or why there are none.
    pub fn ask<Q, F>(&self, question: Q) -> Result<Vec<F::Output>, String>
    where
        Q: FnOnce(Rc<Shard>) -> F + Clone + Send + 'static,
        F: Future<Output: Send> + 'static,
    {
        if Arc::strong_count(&self.unanswered) > MAX_UNANSWERED {
            return Err("a core has long stopped answering".into());
        }
        let deadline = host::now() + PATIENCE;
        let ticket = Arc::new(self.unanswered.clone());
        let send = |core| {
            let ((reply, answer), ticket) = (mpsc::sync_channel(1), ticket.clone());
            let question = question.clone();
            self.shards.send(core, move |shard| {
                host::spawn(async move {
                    let _ = reply.send(question(shard).await);
                    drop(ticket);
                });
            });
            (core, answer)
        };
        let asked: Vec<_> = (0..self.shards.count()).map(send).collect();
        let receive = |(core, answer): (usize, mpsc::Receiver<_>)| {
            answer
                .recv_timeout(deadline.saturating_duration_since(host::now()))
                .map_err(|_| format!("core {core} has not answered in {PATIENCE:?}"))
        };
        asked.into_iter().map(receive).collect()
    }

    pub fn ping(&self) -> Result<(), String> {
        self.ask(|_| async {}).map(drop)
    }

    pub fn snapshot(&self) -> Result<Snapshot, String> {
        let answers = self.ask(|shard| async move {
            let image = shard.image();
            let name = |id| Some(image.topic_by_id(id)?.name.to_string());
            let node = (image.cluster_id.clone(), shard.config.node_id);
            (CoreSnapshot::take(shard.core, name), node)
        })?;
        let (cluster_id, node_id) = answers[0].1.clone();
        Ok(Snapshot {
            cluster_id: cluster_id.to_string(),
            node_id,
            started_ms: self.started_ms,
            taken_ms: host::clock::system_ms(),
            cores: answers.into_iter().map(|(core, _)| core).collect(),
        })
    }
}

//! Takes a window's changes to its coordinator. All that change together share a write.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::FutureExt;

use super::life::{FIRST_RETRY_DELAY, LONGEST_RETRY_DELAY};
use super::partition::{SharePartition, Ticket};
use crate::host;
use crate::protocol::ErrorCode;
use crate::protocol::messages::WriteState;
use crate::share::{UNINITIALIZED, Window};

/// With several, a change need not wait for an earlier one's sync before it waits for its own.
const WRITERS_MAX: usize = 4;

#[derive(Default)]
pub struct Writers {
    count: Cell<usize>,
    /// One of them has yet to take its first write, and will take all that comes until then.
    is_one_starting: Cell<bool>,
    /// The latest version that is stored, or on its way.
    sent: Cell<u64>,
    is_failing: Cell<bool>,
    has_succeeded: Cell<bool>,
}

impl Writers {
    pub fn forget(&self) {
        self.sent.set(0);
        self.is_failing.set(false);
    }

    pub fn is_failing(&self) -> bool {
        self.is_failing.get()
    }

    /// Whether a write has succeeded since the last call.
    pub fn take_success(&self) -> bool {
        self.has_succeeded.take()
    }
}

impl SharePartition {
    pub(super) fn store_soon(self: &Rc<Self>, version: u64) {
        let writers = &self.writers;
        if version > writers.sent.get()
            && writers.count.get() < WRITERS_MAX
            && !writers.is_one_starting.replace(true)
        {
            writers.count.update(|count| count + 1);
            host::spawn(self.clone().keep_writing());
        }
    }

    async fn keep_writing(self: Rc<Self>) {
        let (writers, mut delay) = (&self.writers, FIRST_RETRY_DELAY);
        writers.is_one_starting.set(false);
        while let Some((write, ticket)) = self.next_write() {
            let outcome = self.shard.ask_share_coordinator(&self.key, write).await;
            if ticket.generation != self.generation.get() {
                continue;
            }
            match outcome.map_err(|refusal| refusal.code) {
                Ok(_) => self.note_stored(ticket),
                Err(code @ ErrorCode::FENCED_LEADER_EPOCH) => self.finish(code),
                Err(ErrorCode::FENCED_STATE_EPOCH | UNINITIALIZED) => self.unload(),
                // It may have been stored all the same, so memory does not go back.
                Err(code) => {
                    tracing::debug!("cannot store the state of {:?}: {code}", self.key);
                    let stored = self.ask(Window::stored_version).unwrap_or(0);
                    if stored < ticket.version {
                        writers.sent.set(stored);
                        writers.is_failing.set(true);
                    }
                    host::sleep(delay).await;
                    delay = LONGEST_RETRY_DELAY.min(2 * delay);
                    let _ = self.check_current();
                }
            }
        }
        writers.count.update(|count| count - 1);
    }

    fn next_write(&self) -> Option<(WriteState, Ticket)> {
        let loaded = self.loaded.borrow();
        let loaded = loaded.as_ref()?;
        let (window, generation) = (&loaded.window, self.generation.get());
        let version = window.version();
        (self.writers.sent.replace(version) < version).then(|| {
            let write = WriteState {
                partition: self.key.index,
                state_epoch: loaded.state_epoch,
                leader_epoch: self.leader_epoch,
                start_offset: window.start(),
                state_batches: window.unstored(),
                incarnation: loaded.incarnation,
                ..Default::default()
            };
            (
                write,
                Ticket {
                    generation,
                    version,
                },
            )
        })
    }

    fn note_stored(&self, ticket: Ticket) {
        if let Some(loaded) = &mut *self.loaded.borrow_mut() {
            loaded.window.note_stored(ticket.version);
        }
        self.writers.has_succeeded.set(true);
        self.stored.notify();
        if self.writers.is_failing.take() {
            self.offering.notify();
        }
    }

    /// Waits until every in-sync replica of the coordinator's partition has synced that version.
    pub async fn await_stored(&self, ticket: Ticket, patience: Duration) -> Result<(), ErrorCode> {
        let outcome = || match self.ask(Window::stored_version) {
            Some(stored) if ticket.generation == self.generation.get() => {
                (stored >= ticket.version).then_some(Ok(()))
            }
            _ => Some(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)),
        };
        let time_out = async {
            host::sleep(patience).await;
            Err(ErrorCode::REQUEST_TIMED_OUT)
        };
        self.stored.until(outcome).or(time_out).await
    }
}

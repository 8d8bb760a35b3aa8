//! Follows one connection's requests from their first byte in to their answer's last byte out.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;

use super::recorder::{self, Counter, count};
use super::slowest::Client;
use super::{Moment, Stage, Timeline, now, recent};
use crate::protocol::{ApiKey, ClientId};

const CLIENT_ID_CHARACTERS: usize = 100;
/// An idle connection keeps room for no more requests than this.
const KEPT_REQUESTS: usize = 64;

struct Request {
    key: ApiKey,
    timeline: Timeline,
    /// How many bytes the connection has sent once this one's answer is out.
    sent_by: u64,
}

struct State {
    client: Rc<Client>,
    /// Oldest first: those that are answered but not yet sent, then those being served.
    requests: VecDeque<Request>,
    answered: usize,
    /// The number on the connection of the oldest.
    first: u64,
    sent: u64,
    /// When the latest read began and ended.
    read: (Moment, Moment),
    /// When the next request's first bytes were read, and when those of an unfinished one were.
    next_began: Moment,
    unfinished_began: Option<Moment>,
}

pub struct Meter(RefCell<State>);

impl Meter {
    pub fn new(address: SocketAddr) -> Self {
        count(Counter::ConnectionsOpened, 1);
        Self(RefCell::new(State {
            client: Rc::new(Client {
                id: String::new(),
                address,
            }),
            requests: VecDeque::new(),
            answered: 0,
            first: 0,
            sent: 0,
            read: (0, 0),
            next_began: 0,
            unfinished_began: None,
        }))
    }

    /// After a read of `bytes`, which may have completed frames and may have left one unfinished.
    pub fn received(&self, bytes: usize, has_frames: bool, is_mid_frame: bool) {
        count(Counter::BytesReceived, bytes as u64);
        let state = &mut *self.0.borrow_mut();
        let began = recent();
        state.read = (began, now());
        state.next_began = state.unfinished_began.unwrap_or(began);
        let unfinished_began = if has_frames { began } else { state.next_began };
        state.unfinished_began = is_mid_frame.then_some(unfinished_began);
    }

    /// A request of the latest read is about to be decoded, perhaps again after a wait for memory.
    #[inline]
    pub fn begin(&self, sequence: u64, key: ApiKey, client_id: &ClientId) {
        let state = &mut *self.0.borrow_mut();
        if sequence < state.first + state.requests.len() as u64 {
            return state.note_wait_for_memory();
        } else if sequence == 0 {
            state.name_client(client_id);
        }
        let began = std::mem::replace(&mut state.next_began, state.read.0);
        let mut timeline = Timeline::starting_at(began);
        timeline.lap(Stage::Read, state.read.1);
        timeline.lap(Stage::Queue, recent());
        state.requests.push_back(Request {
            key,
            timeline,
            sent_by: 0,
        });
    }

    /// The timeline of the request with this number on the connection.
    #[inline]
    pub fn with(&self, sequence: u64, change: impl FnOnce(&mut Timeline)) {
        let state = &mut *self.0.borrow_mut();
        let index = sequence.wrapping_sub(state.first) as usize;
        if let Some(request) = state.requests.get_mut(index) {
            change(&mut request.timeline);
        }
    }

    /// The oldest unanswered request is done. `unsent` bytes end with its answer.
    #[inline]
    pub fn answered(&self, unsent: usize) {
        let state = &mut *self.0.borrow_mut();
        if let Some(request) = state.requests.get_mut(state.answered) {
            request.timeline.lap(Stage::Queue, recent());
            request.sent_by = state.sent + unsent as u64;
            state.answered += 1;
        }
    }

    /// After each attempt to write. Records the requests whose answers are now out.
    pub fn sent(&self, bytes: usize) {
        let state = &mut *self.0.borrow_mut();
        count(Counter::BytesSent, bytes as u64);
        state.sent += bytes as u64;
        if state.answered == 0 {
            return;
        }
        let ended = now();
        let answered = state.requests.iter_mut().take(state.answered);
        let mut done = 0;
        recorder::with(|recorder| {
            for request in answered.take_while(|request| request.sent_by <= state.sent) {
                request.timeline.lap(Stage::Send, ended);
                recorder.record(request.key, &request.timeline, &state.client);
                done += 1;
            }
        });
        state.requests.drain(..done);
        state.answered -= done;
        state.first += done as u64;
        if state.requests.is_empty() {
            state.requests.shrink_to(KEPT_REQUESTS);
        }
    }
}

impl State {
    fn note_wait_for_memory(&mut self) {
        if let Some(newest) = self.requests.back_mut() {
            newest.timeline.lap(Stage::Queue, recent());
        }
    }

    #[cold]
    fn name_client(&mut self, id: &ClientId) {
        self.client = Rc::new(Client {
            id: format!("{id:.CLIENT_ID_CHARACTERS$}"),
            address: self.client.address,
        });
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        count(Counter::ConnectionsClosed, 1);
    }
}

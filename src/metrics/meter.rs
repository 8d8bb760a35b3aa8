//! Follows one connection's requests from their first byte in to their answer's last byte out.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;

use uuid::Uuid;

use super::arrival::Arrivals;
use super::flight::Moved;
use super::recorder::{self, Counter, count};
use super::slowest::Client;
use super::{Kind, Moment, Stage, Timeline, now, recent};
use crate::protocol::{ApiKey, ClientId};

const NAME_CHARACTERS: usize = 100;
/// An idle connection keeps room for no more requests, or partitions of them, than this.
const KEPT_REQUESTS: usize = 64;

struct Request {
    key: ApiKey,
    timeline: Timeline,
    /// How many bytes the connection has sent once this one's answer is out.
    sent_by: u64,
}

/// When some bytes reached the machine, and when the read of them began.
#[derive(Clone, Copy, Default)]
struct Start {
    arrived: Moment,
    read: Moment,
}

struct State {
    client: Rc<Client>,
    /// Oldest first: those that are answered but not yet sent, then those being served.
    requests: VecDeque<Request>,
    answered: usize,
    /// The number on the connection of the oldest.
    first: u64,
    sent: u64,
    /// What those requests have moved, in their order. Empty without the flight recorder.
    moved: VecDeque<Moved>,
    is_recorded: bool,
    arrivals: Arrivals,
    /// The latest read, and when it ended.
    read: (Start, Moment),
    /// Of the next request's first bytes, and of those of an unfinished one.
    next: Start,
    unfinished: Option<Start>,
    /// Until when an earlier request has held up the connection with a wait that the client asked for,
    /// or a quota has.
    waited_until: Moment,
}

pub struct Meter(RefCell<State>);

impl Meter {
    pub fn new(address: SocketAddr, user: &str) -> Self {
        count(Counter::ConnectionsOpened, 1);
        Self(RefCell::new(State {
            client: Rc::new(Client::new(address, format!("{user:.NAME_CHARACTERS$}"))),
            requests: VecDeque::new(),
            answered: 0,
            first: 0,
            sent: 0,
            moved: VecDeque::new(),
            is_recorded: recorder::with(|recorder| recorder.tally.is_some()),
            arrivals: Arrivals::default(),
            read: Default::default(),
            next: Start::default(),
            unfinished: None,
            waited_until: 0,
        }))
    }

    #[inline]
    pub fn bytes_sent(&self) -> u64 {
        self.0.borrow().sent
    }

    /// `None` before the first request.
    pub fn client_id(&self) -> Option<String> {
        let state = self.0.borrow();
        (state.first > 0 || !state.requests.is_empty()).then(|| state.client.id.clone())
    }

    /// Comes just before each read, and says how many bytes that may take.
    #[inline]
    pub fn begin_read(&self) -> usize {
        let state = &mut *self.0.borrow_mut();
        match state.is_recorded {
            true => state.arrivals.begin_read(recent()),
            false => usize::MAX,
        }
    }

    /// After a read of `bytes`, which may have completed frames and may have left one unfinished.
    pub fn received(&self, bytes: usize, has_frames: bool, is_mid_frame: bool) {
        count(Counter::BytesReceived, bytes as u64);
        let state = &mut *self.0.borrow_mut();
        state.client.account.borrow_mut().usage.bytes_in += bytes as u64;
        let (read, ended) = (recent(), now());
        let arrived = state.arrivals.end_read(bytes, read, ended);
        let start = Start { arrived, read };
        state.read = (start, ended);
        state.next = state.unfinished.unwrap_or(start);
        let unfinished = if has_frames { start } else { state.next };
        state.unfinished = is_mid_frame.then_some(unfinished);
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
        let start = std::mem::replace(&mut state.next, state.read.0);
        let mut timeline = Timeline::starting_at(start.arrived);
        timeline.lap(Stage::Wait, state.waited_until);
        timeline.lap(Stage::Socket, start.read);
        timeline.lap(Stage::Read, state.read.1);
        timeline.lap(Stage::Queue, recent());
        state.requests.push_back(Request {
            key,
            timeline,
            sent_by: 0,
        });
    }

    /// A quota has held the connection until now. That is no delay of the broker's.
    pub fn was_held(&self) {
        self.0.borrow_mut().waited_until = now();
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

    /// The newest request brings records to a partition, or takes some from it.
    #[inline]
    pub fn moved(&self, sequence: u64, partition: (Uuid, i32), bytes: usize) {
        let state = &mut *self.0.borrow_mut();
        if state.is_recorded {
            state.moved.push_back(Moved {
                sequence,
                partition,
                bytes: bytes as u64,
            });
        }
    }

    /// The oldest unanswered request is done. `unsent` bytes end with its answer.
    #[inline]
    pub fn answered(&self, unsent: usize) {
        let state = &mut *self.0.borrow_mut();
        if let Some(request) = state.requests.get_mut(state.answered) {
            let timeline = &mut request.timeline;
            timeline.lap(Stage::Queue, recent());
            if timeline.stages[Stage::Wait as usize] > 0 {
                state.waited_until = (timeline.reached - timeline.total()).max(state.waited_until);
            }
            request.sent_by = state.sent + unsent as u64;
            state.answered += 1;
        }
    }

    /// After each attempt to write. Records the requests whose answers are now out.
    pub fn sent(&self, bytes: usize, is_follower: bool) {
        let state = &mut *self.0.borrow_mut();
        count(Counter::BytesSent, bytes as u64);
        state.sent += bytes as u64;
        if state.answered == 0 {
            return;
        }
        state.client.account.borrow_mut().usage.bytes_out += bytes as u64;
        let ended = now();
        let answered = state.requests.iter_mut().take(state.answered);
        let mut done = 0;
        recorder::with(|recorder| {
            for request in answered.take_while(|request| request.sent_by <= state.sent) {
                request.timeline.lap(Stage::Send, ended);
                let kind = Kind::of(request.key, is_follower);
                let total = recorder.record(kind, &request.timeline, &state.client);
                let is_own = |moved: &mut Moved| moved.sequence <= state.first + done as u64;
                while let Some(tally) = &mut recorder.tally
                    && let Some(moved) = state.moved.pop_front_if(is_own)
                {
                    tally.record_moved(kind, total, &moved);
                }
                done += 1;
            }
        });
        state.requests.drain(..done);
        state.answered -= done;
        state.first += done as u64;
        if state.requests.is_empty() {
            state.requests.shrink_to(KEPT_REQUESTS);
            state.moved.shrink_to(KEPT_REQUESTS);
        }
    }
}

impl State {
    fn note_wait_for_memory(&mut self) {
        if let Some(newest) = self.requests.back_mut() {
            newest.timeline.lap(Stage::Queue, recent());
        }
    }

    /// Nothing else has the client before its first request is recorded.
    #[cold]
    fn name_client(&mut self, id: &ClientId) {
        if let Some(client) = Rc::get_mut(&mut self.client) {
            client.id = format!("{id:.NAME_CHARACTERS$}");
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        count(Counter::ConnectionsClosed, 1);
    }
}

//! Keeps small answers from waiting behind large ones.
//!
//! While a core sends small answers too, a large one goes out in pieces. Between two of them its
//! socket waits in line, behind the core's other tasks. So does its first, if many begin at once.
//! Otherwise an answer goes out whole, which is cheaper.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

const SMALL_BELOW: usize = 16 << 10;
const PIECE_BYTES: usize = 128 << 10;
/// How much is sent in pieces after a small answer.
const BYTES_IN_PIECES: usize = 8 << 20;
/// One more goes on for each such part of a turn, so that a busy core still gives them a share.
const TURN_PER_SENDER: Duration = Duration::from_micros(400);

thread_local! {
    static WAITING: RefCell<VecDeque<Waker>> = RefCell::default();
    static LEFT_IN_PIECES: Cell<usize> = const { Cell::new(0) };
    /// In this turn, by sockets that did not wait for it.
    static SENT_UNQUEUED: Cell<usize> = const { Cell::new(0) };
}

/// One socket's part in this.
#[derive(Default)]
pub(super) struct Sender {
    /// In large writes, since it last waited or made a small one.
    sent: usize,
    was_large: bool,
    has_waited: bool,
}

impl Sender {
    /// How many of `size` bytes may be written now.
    pub fn poll_allowance(&mut self, context: &Context<'_>, size: usize) -> Poll<usize> {
        if size < SMALL_BELOW || LEFT_IN_PIECES.get() == 0 {
            return Poll::Ready(size);
        }
        let allowed = size.min(PIECE_BYTES);
        if self.sent < PIECE_BYTES && self.has_waited {
            return Poll::Ready(allowed);
        } else if self.sent < PIECE_BYTES && SENT_UNQUEUED.get() < PIECE_BYTES {
            SENT_UNQUEUED.set(SENT_UNQUEUED.get() + allowed);
            return Poll::Ready(allowed);
        }
        (self.sent, self.has_waited) = (0, true);
        WAITING.with_borrow_mut(|waiting| waiting.push_back(context.waker().clone()));
        Poll::Pending
    }

    /// After a write that was given `size` bytes, and took `sent` of them.
    pub fn note(&mut self, size: usize, sent: usize) {
        let is_large = size >= SMALL_BELOW;
        self.sent = if is_large { self.sent + sent } else { 0 };
        self.has_waited = false;
        match (is_large, std::mem::replace(&mut self.was_large, is_large)) {
            (true, _) => LEFT_IN_PIECES.set(LEFT_IN_PIECES.get().saturating_sub(sent)),
            // The end of a large answer.
            (false, true) => {}
            (false, false) => LEFT_IN_PIECES.set(BYTES_IN_PIECES),
        }
    }
}

/// Wakes the next few in line.
pub(super) fn end_turn(began: Instant) {
    SENT_UNQUEUED.set(0);
    WAITING.with_borrow_mut(|waiting| {
        if !waiting.is_empty() {
            let share = 1 + (began.elapsed().as_micros() / TURN_PER_SENDER.as_micros()) as usize;
            (waiting.drain(..share.min(waiting.len()))).for_each(Waker::wake);
        }
    });
}

pub(super) fn are_waiting() -> bool {
    WAITING.with_borrow(|waiting| !waiting.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_answer_goes_in_pieces_only_for_a_while_after_a_small_one() {
        let context = Context::from_waker(Waker::noop());
        let send = |sender: &mut Sender, size| {
            let allowed = std::task::ready!(sender.poll_allowance(&context, size));
            sender.note(size, allowed);
            Poll::Ready(allowed)
        };
        let (mut large, mut small) = (Sender::default(), Sender::default());
        assert_eq!(send(&mut large, 1 << 20), Poll::Ready(1 << 20));
        assert_eq!(send(&mut large, 10), Poll::Ready(10));
        assert_eq!(send(&mut large, 1 << 20), Poll::Ready(1 << 20));

        assert_eq!(send(&mut small, 10), Poll::Ready(10));
        for _ in 0..BYTES_IN_PIECES / PIECE_BYTES {
            assert_eq!(send(&mut large, 1 << 20), Poll::Pending);
            assert!(are_waiting());
            end_turn(Instant::now());
            assert_eq!(send(&mut large, 1 << 20), Poll::Ready(PIECE_BYTES));
        }
        assert_eq!(send(&mut large, 1 << 20), Poll::Ready(1 << 20));
        assert!(!are_waiting());

        assert_eq!(send(&mut small, 10), Poll::Ready(10));
        let newcomers = [(); 3].map(|()| send(&mut Sender::default(), PIECE_BYTES / 2).is_ready());
        assert_eq!(newcomers, [true, true, false]);
    }
}

//! Lines on their way to standard error. When it is full, a new line is counted and dropped.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A reader that takes no line for this long is not waited for.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    pushed: Condvar,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    lines: VecDeque<String>,
    bytes: usize,
    most_bytes: usize,
    accepted: u64,
    finished: u64,
    lost: u64,
    last_write_failed: bool,
}

impl Queue {
    pub fn new(most_bytes: usize) -> Self {
        let queue = Self::default();
        queue.resize(most_bytes);
        queue
    }

    pub fn resize(&self, most_bytes: usize) {
        self.state().most_bytes = most_bytes;
    }

    pub fn push(&self, line: String) {
        let mut state = self.state();
        if state.bytes + line.len() > state.most_bytes {
            state.lost += 1;
            return;
        }
        state.bytes += line.len();
        state.accepted += 1;
        state.lines.push_back(line);
        drop(state);
        self.pushed.notify_one();
    }

    /// Writes the oldest line, if one comes in time. The lock is not held during the write.
    pub fn write_next(&self, output: &mut impl Write, wait: Duration) {
        let (mut state, _) = self
            .pushed
            .wait_timeout_while(self.state(), wait, |state| state.lines.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        let Some(line) = state.lines.pop_front() else {
            return;
        };
        drop(state);
        let worked = output.write_all(line.as_bytes()).is_ok();
        let mut state = self.state();
        state.bytes -= line.len();
        state.finished += 1;
        state.lost += u64::from(!worked);
        state.last_write_failed = !worked;
        self.finished.notify_all();
    }

    /// How many lines were lost, once a line that says so stands a chance.
    pub fn take_lost(&self) -> u64 {
        let mut state = self.state();
        if !state.last_write_failed && state.bytes <= state.most_bytes / 2 {
            std::mem::take(&mut state.lost)
        } else {
            0
        }
    }

    pub fn wait_until_written(&self) {
        let mut state = self.state();
        let goal = state.accepted;
        while state.finished < goal {
            let waited = self.finished.wait_timeout(state, PATIENCE);
            let (next, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() {
                return;
            }
            state = next;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_do_not_fit_or_fail_are_counted_once_writing_works_again() {
        let queue = Queue::new(4);
        for line in ["a\n", "b\n", "c\n"] {
            queue.push(line.into());
        }
        assert_eq!(queue.take_lost(), 0);
        let mut full_disk: &mut [u8] = &mut [];
        queue.write_next(&mut full_disk, Duration::ZERO);
        assert_eq!(queue.take_lost(), 0);
        let mut written = Vec::new();
        queue.write_next(&mut written, Duration::ZERO);
        assert_eq!(written, b"b\n");
        assert_eq!([queue.take_lost(), queue.take_lost()], [2, 0]);
    }
}

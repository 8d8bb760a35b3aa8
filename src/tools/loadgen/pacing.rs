//! The generator's clock, the timetable of an open-loop run, and waking on time for it.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, SystemTime};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use rustix::time::{
    self, ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec,
};

use crate::ids::Timestamp;

/// Times are nanoseconds on the monotonic clock.
pub const SECOND: u64 = 1_000_000_000;

/// Waking a sleeping core takes tens of microseconds, so the last of a wait is spent spinning.
const SPIN: u64 = 60_000;
/// How long a wait may leave an interrupt or a deadline unnoticed.
const LONGEST_SLEEP: Duration = Duration::from_millis(20);
const ALARM: Token = Token(usize::MAX);

pub fn now() -> u64 {
    read_clock(ClockId::Monotonic)
}

fn read_clock(clock: ClockId) -> u64 {
    let time = time::clock_gettime(clock);
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

/// Turns the generator's times into records' timestamps.
#[derive(Clone, Copy)]
pub struct WallClock(Timestamp);

impl WallClock {
    pub fn new() -> Self {
        let time_of_day = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self(Timestamp(time_of_day.as_millis() as i64) - (now() / 1_000_000) as i64)
    }

    pub fn at(self, time: u64) -> Timestamp {
        self.0 + (time / 1_000_000) as i64
    }
}

/// When each request or record is due, whatever the broker does. The producers take turns.
#[derive(Clone, Copy)]
pub struct Timetable {
    /// When request number `first` is due. Those before it have been sent.
    pub start: u64,
    pub first: u64,
    pub interval: f64,
    pub producers: u64,
}

impl Timetable {
    pub fn due(&self, request: u64) -> u64 {
        let later = request.saturating_sub(self.first);
        (self.start).saturating_add((later as f64 * self.interval) as u64)
    }

    /// When the producer at `position` must send its request number `request`.
    pub fn due_for(&self, position: usize, request: u64) -> u64 {
        self.due(request * self.producers + position as u64)
    }

    /// How many of the first `released` requests fall to the producer at `position`.
    pub fn released_to(&self, position: usize, released: u64) -> u64 {
        released
            .saturating_sub(position as u64)
            .div_ceil(self.producers)
    }

    /// How many requests are due at or before `time`.
    pub fn due_by(&self, time: u64) -> u64 {
        let mut count =
            self.first + (time.saturating_sub(self.start) as f64 / self.interval) as u64;
        while self.due(count) <= time {
            count += 1;
        }
        count
    }
}

/// Waits for sockets, or until a time more exact than epoll's milliseconds.
pub struct Waiter {
    poll: Poll,
    events: Events,
    alarm: OwnedFd,
    alarm_time: u64,
    spun: u64,
}

impl Waiter {
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let alarm = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        poll.registry()
            .register(&mut SourceFd(&alarm.as_raw_fd()), ALARM, Interest::READABLE)?;
        Ok(Self {
            poll,
            events: Events::with_capacity(1024),
            alarm,
            alarm_time: 0,
            spun: 0,
        })
    }

    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    /// Returns by `until` with the events of the sockets that are ready, perhaps none.
    pub fn wait(
        &mut self,
        until: Option<u64>,
    ) -> io::Result<impl Iterator<Item = &mio::event::Event>> {
        let start = now();
        match until {
            Some(until) if until <= start + SPIN => loop {
                let turn_start = now();
                self.poll(Duration::ZERO)?;
                if !self.events.is_empty() || turn_start >= until {
                    self.spun += turn_start - start;
                    break;
                }
            },
            Some(until) => {
                self.set_alarm(until - SPIN)?;
                self.poll(LONGEST_SLEEP)?;
            }
            None => self.poll(LONGEST_SLEEP)?,
        }
        Ok(self.events.iter().filter(|event| event.token() != ALARM))
    }

    /// The time that this thread has spent working, or waiting for a core to work on.
    pub fn busy_time(&self) -> u64 {
        let statistics = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
        let queued = statistics
            .split(' ')
            .nth(1)
            .and_then(|field| field.parse().ok());
        (read_clock(ClockId::ThreadCPUTime) + queued.unwrap_or(0)).wrapping_sub(self.spun)
    }

    fn poll(&mut self, timeout: Duration) -> io::Result<()> {
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
            other => other,
        }
    }

    fn set_alarm(&mut self, time: u64) -> io::Result<()> {
        if std::mem::replace(&mut self.alarm_time, time) != time {
            let it_value = Timespec {
                tv_sec: (time / SECOND) as _,
                tv_nsec: (time % SECOND) as _,
            };
            let once = Itimerspec {
                it_interval: Timespec::default(),
                it_value,
            };
            time::timerfd_settime(&self.alarm, TimerfdTimerFlags::ABSTIME, &once)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timetable_does_not_drift() {
        let timetable = Timetable {
            start: 50,
            first: 0,
            interval: 1e9 / 6400.3,
            producers: 4,
        };
        assert_eq!([49, 50].map(|time| timetable.due_by(time)), [0, 1]);
        assert_eq!(timetable.due_by(49 + 1000 * SECOND), 6_400_300);
        assert_eq!(timetable.due_for(3, 2), timetable.due(11));
        let later = Timetable {
            first: 7,
            ..timetable
        };
        assert_eq!([49, 50].map(|time| later.due_by(time)), [7, 8]);
        assert_eq!(later.due(18), timetable.due(11));
    }
}

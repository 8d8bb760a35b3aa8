//! What a connection has shown of its will and its speed to read answers.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::shard::Recipient;

/// More than the kernel's buffers at both ends take in for a client that never reads.
const PROOF_BYTES: u64 = 16 << 20;
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
struct Period {
    began: Instant,
    sent_before: u64,
    /// Bytes a second, in the period before this one.
    last_rate: u64,
}

pub struct Drain {
    sent: Cell<u64>,
    period: Cell<Period>,
    /// Another fetch was waiting behind the one that began last.
    pub is_pipelining: Cell<bool>,
    /// Since when its fetches have waited for room in vain. The next one keeps that place in line.
    pub turned_away_since: Cell<Option<Instant>>,
}

impl Drain {
    pub fn new(now: Instant) -> Self {
        let period = Period {
            began: now,
            sent_before: 0,
            last_rate: 0,
        };
        Self {
            sent: 0.into(),
            period: period.into(),
            is_pipelining: false.into(),
            turned_away_since: None.into(),
        }
    }

    /// Counts bytes that the socket has taken.
    pub fn note_sent(&self, bytes: usize) {
        self.sent.update(|sent| sent + bytes as u64);
    }

    pub fn is_proven(&self) -> bool {
        self.sent.get() >= PROOF_BYTES
    }

    /// How a consumer's fetch that begins now is to be served.
    pub fn recipient(&self, now: Instant) -> Recipient {
        match self.is_proven() {
            true => Recipient::Proven(self.rate(now) as usize),
            false if self.is_pipelining.get() => Recipient::Pipelining,
            false => Recipient::Unproven,
        }
    }

    fn rate(&self, now: Instant) -> u64 {
        let (period, sent) = (self.period.get(), self.sent.get());
        let bytes = sent - period.sent_before;
        let elapsed = now.saturating_duration_since(period.began);
        if elapsed < PERIOD {
            return bytes.max(period.last_rate);
        }
        let last_rate = (bytes as f64 / elapsed.as_secs_f64()) as u64;
        self.period.set(Period {
            began: now,
            sent_before: sent,
            last_rate,
        });
        last_rate
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn what_a_socket_can_hold_proves_nothing() {
        let now = Instant::now();
        let drain = Drain::new(now);
        drain.note_sent(10 * MIB);
        assert_eq!(drain.recipient(now), Recipient::Unproven);
        drain.is_pipelining.set(true);
        assert_eq!(drain.recipient(now), Recipient::Pipelining);
        drain.note_sent(10 * MIB);
        assert_eq!(drain.recipient(now), Recipient::Proven(20 * MIB));
    }

    #[test]
    fn the_rate_falls_with_a_slow_answer_and_rises_with_each_prompt_one() {
        let start = Instant::now();
        let drain = Drain::new(start);
        let after = |bytes, second| {
            drain.note_sent(bytes);
            drain.recipient(start + Duration::from_secs(second))
        };
        assert_eq!(after(100 * MIB, 1), Recipient::Proven(100 * MIB));
        assert_eq!(after(20 * MIB, 11), Recipient::Proven(2 * MIB));
        assert_eq!(after(2 * MIB, 11), Recipient::Proven(2 * MIB));
        assert_eq!(after(2 * MIB, 11), Recipient::Proven(4 * MIB));
    }
}

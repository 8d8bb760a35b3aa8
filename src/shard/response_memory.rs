//! A core's memory for answers, and who may have how much of it.
//!
//! A client that never reads looks like any other until the kernel's buffers are full. So all the
//! connections that have not shown otherwise share one part, and can hold up only each other.

mod line;

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::FutureExt;

use super::{Charge, Class, MemoryPool};
use crate::host;
use line::Line;

/// Answers shrink to this, and one of this size does not wait for larger ones.
const SMALL_BYTES: usize = 64 << 10;
/// Neither a follower's answers shrink below this, nor any because their reader has been quiet.
const USUAL_BYTES: usize = 1 << 20;
/// Under pressure, a pipelined fetch is delayed by up to this much for each that already is.
const DELAY_STEP: Duration = Duration::from_millis(20);
const MAX_DELAY: Duration = Duration::from_secs(2);

/// Who an answer is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipient {
    /// It draws on the part that consumers cannot use up.
    Follower,
    /// It has taken more than any socket's buffers hold, and lately this many bytes in a second.
    Proven(usize),
    Unproven,
    /// Unproven, and it has sent its next fetch already, which no consumer's library does.
    Pipelining,
}

impl Recipient {
    pub fn is_proven(self) -> bool {
        matches!(self, Self::Follower | Self::Proven(_))
    }
}

/// One fetch's standing among those that want room.
#[derive(Clone, Copy)]
pub struct Claim {
    pub recipient: Recipient,
    /// The earliest gets room first.
    pub since: Instant,
    /// When it stops waiting for room.
    pub deadline: Instant,
}

struct Pools {
    all: Rc<MemoryPool>,
    /// What is charged here is charged to `all` too.
    unproven: Rc<MemoryPool>,
}

impl Pools {
    fn new(limit: usize) -> Self {
        Self {
            all: MemoryPool::new(limit),
            unproven: MemoryPool::new(limit / 8 * 3),
        }
    }

    fn charge(&self, bytes: usize, is_proven: bool) -> PoolsCharge {
        PoolsCharge {
            all: self.all.charge(bytes),
            unproven: self.unproven.charge(if is_proven { 0 } else { bytes }),
        }
    }

    /// A pool that has no room for the recipient's large answers.
    fn obstacle(&self, recipient: Recipient) -> Option<(&MemoryPool, Class)> {
        let (all, unproven) = match recipient {
            Recipient::Follower => (Class::Small, None),
            Recipient::Proven(_) => (Class::Large, None),
            Recipient::Unproven => (Class::Large, Some(Class::Small)),
            Recipient::Pipelining => (Class::Large, Some(Class::Large)),
        };
        let unproven = unproven.map(|class| (&*self.unproven, class));
        let mut pools = unproven.into_iter().chain([(&*self.all, all)]);
        pools.find(|(pool, class)| !pool.has_room(*class))
    }

    fn has_room(&self, recipient: Recipient) -> bool {
        self.obstacle(recipient).is_none()
    }

    async fn room(&self, recipient: Recipient) {
        while let Some((pool, class)) = self.obstacle(recipient) {
            pool.room(class).await;
        }
    }
}

/// What a fetch wants room for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Read,
    Answer,
}

pub struct ResponseMemory {
    /// Answers that wait for their clients. Only these are pressure, since a read ends by itself.
    unsent: Pools,
    /// Those, and the reads under way. It limits further reads.
    taken: Pools,
    /// One for each kind of recipient, since their limits differ.
    lines: [Line; 4],
    delayed: Cell<u32>,
}

impl ResponseMemory {
    pub fn new(limit: usize) -> Self {
        Self {
            unsent: Pools::new(limit),
            taken: Pools::new(limit),
            lines: Default::default(),
            delayed: 0.into(),
        }
    }

    pub fn unsent(&self) -> &Rc<MemoryPool> {
        &self.unsent.all
    }

    /// For an answer. Never waits, as [`MemoryPool::charge`].
    pub fn charge(&self, bytes: usize, is_proven: bool) -> ResponseCharge {
        ResponseCharge {
            unsent: self.unsent.charge(bytes, is_proven),
            taken: self.taken.charge(bytes, is_proven),
        }
    }

    /// A first batch may exceed any limit, so a read counts as at least one of the usual largest size.
    pub fn charge_read(&self, bytes: usize, recipient: Recipient) -> PoolsCharge {
        let least = USUAL_BYTES.min(self.read_ceiling());
        self.taken.charge(bytes.max(least), recipient.is_proven())
    }

    pub fn read_ceiling(&self) -> usize {
        self.taken.all.limit(Class::Large) / 4
    }

    /// What a read may take now, so that those under way stay inside the memory together.
    pub fn max_read(&self, recipient: Recipient) -> usize {
        let class = match recipient {
            Recipient::Follower => Class::Small,
            _ => Class::Large,
        };
        (self.taken.all.left(class) / 4).max(USUAL_BYTES)
    }

    /// The largest answer for an unproven client. Holding this much puts a pool under pressure.
    fn step(&self) -> usize {
        self.unsent.unproven.limit(Class::Small) / 4
    }

    /// What an answer may hold now, but for its first batch.
    pub fn max_bytes(&self, recipient: Recipient) -> usize {
        let Pools { all, unproven } = &self.unsent;
        let share = all.left(Class::Large) / 4;
        let most = match recipient {
            Recipient::Follower => (all.left(Class::Small) / 4).max(USUAL_BYTES),
            Recipient::Proven(_) if all.used() < self.step() => share,
            Recipient::Proven(rate) => share.min(rate.max(USUAL_BYTES)),
            _ if unproven.used() < self.step() => share.min(self.step()),
            _ => 0,
        };
        most.max(SMALL_BYTES)
    }

    fn pools(&self, need: Need) -> &Pools {
        match need {
            Need::Read => &self.taken,
            Need::Answer => &self.unsent,
        }
    }

    pub fn has_room(&self, recipient: Recipient, need: Need) -> bool {
        self.pools(need).has_room(recipient)
    }

    fn line(&self, recipient: Recipient) -> &Line {
        match recipient {
            Recipient::Follower => &self.lines[0],
            Recipient::Proven(_) => &self.lines[1],
            Recipient::Unproven => &self.lines[2],
            Recipient::Pipelining => &self.lines[3],
        }
    }

    /// Whether there is room that no earlier fetch waits for.
    pub fn is_next(&self, claim: Claim, need: Need) -> bool {
        self.has_room(claim.recipient, need)
            && !self.line(claim.recipient).has_any_before(claim.since, need)
    }

    /// Says whether room came before the deadline. The caller must charge before it next waits.
    pub async fn room(&self, claim: Claim, need: Need) -> bool {
        let admitted = async {
            let room = self.pools(need).room(claim.recipient);
            let line = self.line(claim.recipient);
            line.wait(claim.since, need, room).await;
            true
        };
        let too_late = async {
            host::sleep_until(claim.deadline).await;
            false
        };
        admitted.or(too_late).await
    }

    /// Whether an answer with this many bytes of records may go out now.
    pub fn admits(&self, claim: Claim, bytes: usize) -> bool {
        let has_room = || self.is_next(claim, Need::Answer);
        match claim.recipient {
            // Its fetch is also its acknowledgement, and must not count a second time.
            Recipient::Follower => true,
            Recipient::Pipelining => bytes == 0 || has_room(),
            _ => bytes <= SMALL_BYTES.min(self.unsent.all.left(Class::Small)) || has_room(),
        }
    }

    /// Whether what a stalled connection holds is needed for others. A proven one holds nothing of
    /// the part that the rest share.
    pub fn is_short(&self, is_proven: bool) -> bool {
        let Pools { all, unproven } = &self.unsent;
        all.left(Class::Large) < all.limit(Class::Small) / 8
            || !is_proven && !unproven.has_room(Class::Large)
    }

    /// Filling a socket that nobody reads also takes the core's time, so under pressure pipelined
    /// fetches are spread out.
    pub async fn pace(&self, recipient: Recipient) {
        if recipient == Recipient::Pipelining && self.unsent.unproven.used() >= self.step() {
            self.delayed.update(|count| count + 1);
            let longest = (DELAY_STEP * self.delayed.get()).min(MAX_DELAY);
            host::sleep(longest.mul_f64(host::random::fraction())).await;
            self.delayed.update(|count| count - 1);
        }
    }
}

pub struct PoolsCharge {
    all: Charge,
    unproven: Charge,
}

impl PoolsCharge {
    fn resize(&mut self, bytes: usize, is_proven: bool) {
        self.all.resize(bytes);
        self.unproven.resize(if is_proven { 0 } else { bytes });
    }
}

pub struct ResponseCharge {
    unsent: PoolsCharge,
    taken: PoolsCharge,
}

impl ResponseCharge {
    pub fn bytes(&self) -> usize {
        self.unsent.all.bytes()
    }

    pub fn resize(&mut self, bytes: usize, is_proven: bool) {
        self.unsent.resize(bytes, is_proven);
        self.taken.resize(bytes, is_proven);
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::future::block_on;

    use super::Recipient::*;
    use super::*;

    const MIB: usize = 1 << 20;

    /// Its deadline has come.
    fn claim(recipient: Recipient) -> Claim {
        let now = Instant::now();
        Claim {
            recipient,
            since: now,
            deadline: now,
        }
    }

    /// Gives answers of at least `batch` bytes to clients that never read, while any is admitted.
    fn fill(memory: &ResponseMemory, recipient: Recipient, batch: usize) -> Vec<ResponseCharge> {
        let answer = |_| {
            let bytes = memory.max_bytes(recipient).max(batch);
            (memory.admits(claim(recipient), bytes))
                .then(|| memory.charge(bytes, recipient.is_proven()))
        };
        (0..1000).map_while(answer).collect()
    }

    #[test]
    fn stuck_newcomers_leave_room_for_proven_readers_and_for_small_answers() {
        let memory = ResponseMemory::new(128 * MIB);
        let stuck = fill(&memory, Unproven, MIB);
        assert!(!memory.admits(claim(Unproven), MIB) && memory.is_short(false));
        assert!(memory.admits(claim(Unproven), SMALL_BYTES));
        assert!(memory.admits(claim(Proven(0)), 8 * MIB));
        assert_eq!(memory.max_bytes(Proven(usize::MAX)), 12 * MIB);
        drop(stuck);
        assert!(memory.admits(claim(Unproven), MIB) && !memory.is_short(false));
    }

    #[test]
    fn those_that_pipeline_leave_room_for_other_newcomers() {
        let memory = ResponseMemory::new(128 * MIB);
        for batch in [100, MIB] {
            let _stuck = fill(&memory, Pipelining, batch);
            assert!(!memory.admits(claim(Pipelining), 100) && memory.is_short(false));
            assert!(memory.admits(claim(Unproven), MIB));
        }
    }

    #[test]
    fn under_pressure_an_answer_is_as_large_as_its_reader_has_shown_that_it_can_take() {
        let memory = ResponseMemory::new(128 * MIB);
        let sizes =
            || [Unproven, Proven(2 * MIB), Proven(500 * MIB)].map(|it| memory.max_bytes(it));
        assert_eq!(sizes(), [12 * MIB, 24 * MIB, 24 * MIB]);
        let _stuck = memory.charge(16 * MIB, false);
        assert_eq!(sizes(), [SMALL_BYTES, 2 * MIB, 20 * MIB]);
    }

    #[test]
    fn reads_under_way_hold_up_only_other_reads() {
        let memory = ResponseMemory::new(128 * MIB);
        let _reads = [(); 4].map(|()| memory.charge_read(12 * MIB, Unproven));
        assert!(!memory.has_room(Unproven, Need::Read));
        assert_eq!(memory.max_read(Proven(0)), 12 * MIB);
        assert_eq!(memory.max_bytes(Unproven), 12 * MIB);
        assert!(memory.admits(claim(Unproven), 12 * MIB) && !memory.is_short(false));
    }

    #[test]
    fn stuck_newcomers_alone_do_not_make_memory_short_for_proven_readers() {
        let memory = ResponseMemory::new(128 * MIB);
        let _stuck = fill(&memory, Unproven, MIB);
        assert!(memory.is_short(false) && !memory.is_short(true));
        let _proven = memory.charge(40 * MIB, true);
        assert!(memory.is_short(true));
    }

    #[test]
    fn a_wait_for_room_ends_at_its_deadline_and_leaves_the_line() {
        let memory = ResponseMemory::new(128 * MIB);
        let stuck = fill(&memory, Unproven, MIB);
        assert!(!block_on(memory.room(claim(Unproven), Need::Read)));
        drop(stuck);
        assert!(memory.is_next(claim(Unproven), Need::Read));
        assert!(block_on(memory.room(claim(Unproven), Need::Read)));
    }
}

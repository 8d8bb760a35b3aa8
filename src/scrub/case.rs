//! What becomes of a copy that is damaged, or differs from the others. No I/O.
//!
//! Giving a copy up is the last resort, since it may hold the only sound bytes of another place.

use std::time::{Duration, Instant};

use crate::ids::NodeId;
use crate::storage::{Digest, Unmended};

const FIRST_REST: Duration = Duration::from_millis(250);
/// An attempt reads the whole segment.
const LONGEST_REST: Duration = Duration::from_secs(300);
/// Asking how the others are costs next to nothing.
const LONGEST_UNASKED: Duration = Duration::from_secs(3);
/// A donor may not have stored the batches yet, or may be slow for a while.
const MOST_UNFIT: u32 = 3;
const MOST_UNANSWERED: u32 = 7;

/// Another replica of the partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Witness {
    pub node: NodeId,
    pub is_in_sync: bool,
    /// `None` if it does not answer.
    pub is_sound: Option<bool>,
}

#[derive(Default)]
pub struct Case {
    witnesses: Vec<Witness>,
    /// Of attempts in a row, with the witnesses as they are now.
    failures: u32,
    rests_until: Option<Instant>,
    asked: Option<Instant>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    TryAgain,
    Refill,
}

impl Case {
    /// When to ask the witnesses again. `None` is at once.
    pub fn due(&self) -> Option<Instant> {
        Some(self.rests_until?.min(self.asked? + LONGEST_UNASKED))
    }

    /// More damage has been found.
    pub fn hear_alarm(&mut self) {
        self.rests_until = None;
    }

    pub fn wants_attempt(&mut self, witnesses: &[Witness], now: Instant) -> bool {
        if self.witnesses != witnesses {
            (self.witnesses, self.failures, self.rests_until) = (witnesses.into(), 0, None);
        }
        self.asked = Some(now);
        self.rests_until.is_none_or(|until| until <= now)
    }

    pub fn fail(&mut self, why: Unmended, now: Instant) -> Next {
        let rest = FIRST_REST * (1 << self.failures.min(16));
        self.rests_until = Some(now + rest.min(LONGEST_REST));
        self.failures = self.failures.saturating_add(1);
        let is_hopeless = match why {
            Unmended::Unfit => self.failures >= MOST_UNFIT,
            Unmended::Unanswered => self.failures >= MOST_UNANSWERED,
            // A second copy would need more.
            Unmended::NoRoom => false,
        };
        let has_source =
            (self.witnesses.iter()).any(|it| it.is_in_sync && it.is_sound == Some(true));
        match is_hopeless && has_source {
            true => Next::Refill,
            false => Next::TryAgain,
        }
    }
}

/// Whether a repair may give up the damaged records of a copy that could not be mended. `is_last` says
/// that no other replica is known to hold every committed record.
pub fn may_accept_loss(is_last: bool, witnesses: &[Witness], why: Unmended) -> bool {
    let are_all_damaged = witnesses.iter().all(|it| it.is_sound == Some(false));
    why == Unmended::Unfit && (is_last || are_all_damaged)
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Agreed,
    /// Another replica differs or is silent, and it is not certain that this one is wrong.
    Open,
    Outvoted,
}

/// `answers` are those of the other in-sync replicas, each absent if it is silent. One is outvoted only
/// by more than half of all the partition's `replicas`.
pub fn judge(own: Digest, answers: &[Option<Option<Digest>>], replicas: usize) -> Verdict {
    let others = || answers.iter().flatten().flatten().filter(|it| **it != own);
    if others().any(|one| 2 * others().filter(|it| *it == one).count() > replicas) {
        Verdict::Outvoted
    } else if others().next().is_some() || answers.contains(&None) {
        Verdict::Open
    } else {
        Verdict::Agreed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::Offset;

    fn witnesses(all: [(bool, Option<bool>); 2]) -> Vec<Witness> {
        let witness = |((is_in_sync, is_sound), node)| Witness {
            node: NodeId(node),
            is_in_sync,
            is_sound,
        };
        all.into_iter().zip(1..).map(witness).collect()
    }

    /// How many attempts an hour has, and which of them is the first that asks for a refill.
    fn hour(case: &mut Case, witnesses: &[Witness], why: Unmended) -> (u32, Option<u32>) {
        let start = case.due().unwrap_or_else(Instant::now);
        let (mut now, mut attempts, mut refill) = (start, 0, None);
        while now < start + Duration::from_secs(3600) {
            if case.wants_attempt(witnesses, now) {
                attempts += 1;
                refill = refill.or((case.fail(why, now) == Next::Refill).then_some(attempts));
            }
            assert!(
                case.due()
                    .is_some_and(|due| due > now && due <= now + LONGEST_UNASKED)
            );
            now = case.due().unwrap();
        }
        (attempts, refill)
    }

    #[test]
    fn a_copy_is_given_up_only_for_one_that_is_sound_and_in_sync() {
        let mut case = Case::default();
        for others in [
            [(true, Some(false)), (true, Some(false))],
            [(true, None), (true, Some(false))],
            [(false, Some(true)), (true, None)],
        ] {
            assert_eq!(
                hour(&mut case, &witnesses(others), Unmended::Unfit),
                (22, None)
            );
        }
        let sound = witnesses([(true, Some(true)), (false, None)]);
        assert_eq!(hour(&mut case, &sound, Unmended::Unfit).1, Some(3));
        assert_eq!(
            hour(&mut Case::default(), &sound, Unmended::Unanswered).1,
            Some(7)
        );
        assert_eq!(hour(&mut Case::default(), &sound, Unmended::NoRoom).1, None);
    }

    #[test]
    fn records_are_given_up_only_if_no_other_replica_can_have_them() {
        let damaged = (true, Some(false));
        let may = |is_last, other, why| may_accept_loss(is_last, &witnesses([damaged, other]), why);
        assert!(may(false, damaged, Unmended::Unfit) && may(true, (false, None), Unmended::Unfit));
        assert!(!may(false, (true, None), Unmended::Unfit));
        assert!(!may(false, (true, Some(true)), Unmended::Unfit));
        assert!(!may(true, damaged, Unmended::Unanswered));
    }

    #[test]
    fn only_most_replicas_together_outvote_one() {
        let (start, end) = (Offset(0), Offset(9));
        let [own, a, b] = [0, 1, 2].map(|crc| Some(Some(Digest { start, end, crc })));
        let judge = |answers: &[_], replicas| judge(own.flatten().unwrap(), answers, replicas);
        assert_eq!(judge(&[own, Some(None)], 3), Verdict::Agreed);
        assert_eq!(judge(&[a, a], 3), Verdict::Outvoted);
        assert_eq!(judge(&[a, own, a, a], 5), Verdict::Outvoted);
        for (answers, replicas) in [
            (&[a][..], 2),
            (&[a], 3),
            (&[a, own], 3),
            (&[a, b], 3),
            (&[a, None], 3),
            (&[own, None], 3),
            (&[a, a, own], 4),
        ] {
            assert_eq!(judge(answers, replicas), Verdict::Open, "{answers:?}");
        }
    }
}

//! A set of offsets that mostly come in runs.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::ids::Offset;

/// Each run's start and end. No two touch.
#[derive(Default)]
pub struct OffsetSet(BTreeMap<Offset, Offset>);

impl OffsetSet {
    /// How many of these it has.
    pub fn count(&self, range: &Range<Offset>) -> u64 {
        let runs = self
            .0
            .range(..range.end)
            .rev()
            .take_while(|run| *run.1 > range.start);
        let common = runs.map(|(&start, &end)| end.min(range.end).since(start.max(range.start)));
        common.sum::<i64>() as u64
    }

    pub fn has_all(&self, range: &Range<Offset>) -> bool {
        self.count(range) == range.end.since(range.start) as u64
    }

    /// Returns how many of them it had already.
    pub fn insert(&mut self, mut range: Range<Offset>) -> u64 {
        let known = self.count(&range);
        while let Some((&start, &end)) = self.0.range(..=range.end).next_back()
            && end >= range.start
        {
            self.0.remove(&start);
            range = range.start.min(start)..range.end.max(end);
        }
        self.0.insert(range.start, range.end);
        known
    }
}

#[test]
fn it_agrees_with_a_plain_set_and_joins_its_runs() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut set, mut plain) = (OffsetSet::default(), std::collections::BTreeSet::new());
    for _ in 0..300 {
        let start = random.i64(0..500);
        let end = start + random.i64(1..12);
        let known = (start..end).filter(|it| !plain.insert(*it)).count() as u64;
        assert_eq!(
            set.has_all(&(Offset(start)..Offset(end))),
            known == (end - start) as u64
        );
        assert_eq!(set.insert(Offset(start)..Offset(end)), known);
        assert_eq!(
            set.0.len(),
            plain
                .iter()
                .filter(|it| !plain.contains(&(*it + 1)))
                .count()
        );
    }
}

//! A share group's record has one holder at a time, never comes back once it is settled, and is
//! not passed over.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use super::Place;
use crate::host::simulated::elapsed;
use crate::ids::Offset;

#[derive(Default)]
struct History {
    /// From the sending of each fetch that brought it to the answer.
    deliveries: Vec<Range<Duration>>,
    /// Whether or not the member heard what came of it.
    was_accepted: bool,
    /// When its acceptance or rejection was confirmed.
    settled: Option<Duration>,
}

/// Since the group was last made or reset.
#[derive(Default)]
pub struct Queue {
    pub group: usize,
    records: BTreeMap<(Place, Offset), History>,
}

impl Queue {
    pub fn start_over(&mut self) {
        self.records.clear();
    }

    pub fn deliver(&mut self, place: Place, offset: Offset, asked: Duration) {
        let history = self.records.entry((place, offset)).or_default();
        let is_back = history.settled.is_some_and(|settled| settled < asked);
        assert!(!is_back, "offset {offset} of {place:?} has come back");
        history.deliveries.push(asked..elapsed());
    }

    pub fn try_to_accept(&mut self, place: Place, offset: Offset) {
        self.records
            .entry((place, offset))
            .or_default()
            .was_accepted = true;
    }

    /// An acknowledgement is confirmed, so its member held the record for all of `held`.
    pub fn confirm(
        &mut self,
        place: Place,
        offset: Offset,
        held: &Range<Duration>,
        is_final: bool,
    ) {
        let history = self.records.entry((place, offset)).or_default();
        let is_within = |other: &Range<Duration>| held.start < other.start && other.end < held.end;
        assert!(
            !history.deliveries.iter().any(is_within),
            "offset {offset} of {place:?} had two holders"
        );
        if is_final {
            let earlier = history.settled.replace(elapsed());
            assert_eq!(
                earlier, None,
                "offset {offset} of {place:?} is settled twice"
            );
        }
    }

    pub fn check_handled(
        &self,
        place: Place,
        offsets: &[Offset],
        dead_letters: &BTreeSet<(String, Offset)>,
    ) {
        for &offset in offsets {
            let was_accepted = self
                .records
                .get(&(place, offset))
                .is_some_and(|it| it.was_accepted);
            let is_dead = dead_letters.contains(&(format!("{}-{}", place.0, place.1), offset));
            assert!(
                was_accepted || is_dead,
                "the share group has lost offset {offset} of {place:?}"
            );
        }
    }
}

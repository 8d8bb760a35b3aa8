//! The partitions to which a producer must not send for now, with the batches that wait.
//!
//! After a failure or a change of leader, a partition is held until nothing for it is in flight.
//! Then its first batch is sent alone, and the others follow once that is acknowledged. So they
//! keep their order, and a broker that is not ready is not flooded.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::outbox::Batch;
use crate::tools::loadgen::outage::Trouble;

#[derive(Default)]
pub struct Holds {
    by_position: BTreeMap<u32, Hold>,
    /// Something has happened that [`Self::release`] should look at.
    pub has_changed: bool,
}

#[derive(Default)]
struct Hold {
    batches: Vec<Batch>,
    trouble: Option<Trouble>,
    stage: Stage,
}

#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    AwaitingLeaders,
    MayTry,
    Trying,
}

impl Holds {
    pub fn contains(&self, position: u32) -> bool {
        !self.by_position.is_empty() && self.by_position.contains_key(&position)
    }

    /// Whether an earlier batch for the same partition is held.
    pub fn has_before(&self, batch: &Batch) -> bool {
        let hold = self.by_position.get(&batch.position);
        hold.is_some_and(|hold| hold.batches.iter().any(|it| it.sequence < batch.sequence))
    }

    pub fn troubles(&self) -> impl Iterator<Item = (u32, &Trouble)> {
        (self.by_position.iter())
            .filter_map(|(position, hold)| Some((*position, hold.trouble.as_ref()?)))
    }

    pub fn await_leaders(&self) -> bool {
        (self.by_position.values())
            .any(|it| it.trouble.is_some() && it.stage == Stage::AwaitingLeaders)
    }

    /// Holds the partition, if it is not held already.
    pub fn add(&mut self, batch: Batch) {
        self.hold(batch.position).batches.push(batch);
    }

    /// Takes a batch that is queued behind a failure, and gives any other back.
    pub fn intercept(&mut self, batch: Batch) -> Option<Batch> {
        match self.by_position.get_mut(&batch.position) {
            Some(hold) if hold.stage != Stage::Trying => hold.batches.push(batch),
            _ => return Some(batch),
        }
        None
    }

    pub fn fail(&mut self, batch: Batch, trouble: &Trouble) {
        let hold = self.hold(batch.position);
        hold.trouble.get_or_insert_with(|| trouble.clone());
        hold.stage = Stage::AwaitingLeaders;
        hold.batches.push(batch);
    }

    /// Returns the trouble that this ends.
    pub fn acknowledged(&mut self, position: u32) -> Option<Trouble> {
        let hold = self.by_position.get_mut(&position)?;
        self.has_changed = true;
        (hold.stage == Stage::Trying).then(|| {
            hold.stage = Stage::MayTry;
            hold.trouble.take()
        })?
    }

    /// The leaders have been looked up, and those of `moved` are others now.
    pub fn rerouted(&mut self, moved: &[u32]) {
        for &position in moved {
            self.hold(position);
        }
        for hold in self.by_position.values_mut() {
            self.has_changed = true;
            if hold.stage == Stage::AwaitingLeaders {
                hold.stage = Stage::MayTry;
            }
        }
    }

    /// The batches that may be sent, with those of different partitions side by side.
    /// `busy` has the partitions with a batch queued or in flight.
    pub fn release(&mut self, busy: &HashSet<u32>) -> Vec<Batch> {
        self.has_changed = false;
        let mut released = Vec::new();
        self.by_position.retain(|position, hold| {
            if busy.contains(position) {
                return true;
            }
            hold.batches.sort_by_key(|batch| batch.sequence);
            if hold.trouble.is_none() {
                released.extend(hold.batches.drain(..).enumerate());
            } else if hold.stage == Stage::MayTry {
                hold.stage = Stage::Trying;
                released.extend(hold.batches.drain(..1).enumerate());
            }
            hold.trouble.is_some()
        });
        released.sort_by_key(|(rank, _)| *rank);
        released.into_iter().map(|(_, batch)| batch).collect()
    }

    fn hold(&mut self, position: u32) -> &mut Hold {
        self.has_changed = true;
        self.by_position.entry(position).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_failure_one_batch_goes_first_and_the_rest_in_order() {
        let batch = |sequence| Batch {
            position: 4,
            sequence,
            due: 0,
            built: None,
        };
        let trouble = Trouble {
            since: 1,
            broker: None,
            cause: String::new(),
        };
        let release = |holds: &mut Holds, busy: &[u32]| {
            Vec::from_iter(
                holds
                    .release(&busy.iter().copied().collect())
                    .iter()
                    .map(|it| it.sequence),
            )
        };
        let mut holds = Holds::default();
        holds.fail(batch(1), &trouble);
        assert!(holds.intercept(batch(4)).is_none());
        assert!(release(&mut holds, &[]).is_empty() && holds.await_leaders());
        holds.rerouted(&[]);
        // A later batch that succeeds is no sign that the first will.
        assert!(holds.acknowledged(4).is_none());
        assert!(release(&mut holds, &[4]).is_empty());
        holds.fail(batch(3), &trouble);
        holds.rerouted(&[4]);
        assert_eq!(release(&mut holds, &[]), [1]);
        assert!(holds.acknowledged(4).is_some());
        assert_eq!(release(&mut holds, &[]), [3, 4]);
        assert!(!holds.contains(4));
    }
}

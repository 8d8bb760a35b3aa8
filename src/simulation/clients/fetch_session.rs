//! A consumer's fetch session with one node.

use std::collections::BTreeMap;

use crate::ids::Offset;
use crate::protocol::messages::{
    FetchPartition, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic, PartitionData,
};
use crate::simulation::checks::Place;
use crate::simulation::one_in;

#[derive(Default)]
struct Slot {
    /// Where to read next. `None` to forget the partition.
    position: Option<Offset>,
    /// Where the node takes it to be.
    said: Option<Offset>,
    /// The high watermark and the last stable offset, unless the last word was an error.
    told: Option<(Offset, Offset)>,
}

#[derive(Default)]
pub struct FetchSession {
    id: i32,
    epoch: i32,
    slots: BTreeMap<Place, Slot>,
}

impl FetchSession {
    /// Reads `place` from `offset`, and goes on with most of the partitions that it has read before.
    pub fn request(&mut self, place: Place, offset: Offset, max_bytes: i32) -> FetchRequest {
        let mut request = FetchRequest {
            session_id: self.id,
            session_epoch: self.epoch,
            ..Default::default()
        };
        self.slots.entry(place).or_default().position = Some(offset);
        self.slots.retain(|&(topic, partition), slot| {
            let is_kept = (topic, partition) == place || !one_in(10);
            let position = slot.position.filter(|_| is_kept);
            match position {
                None => request.forgotten_topics_data.push(ForgottenTopic {
                    topic: topic.into(),
                    partitions: vec![partition],
                    ..Default::default()
                }),
                Some(fetch_offset) if position != slot.said => request.topics.push(FetchTopic {
                    topic: topic.into(),
                    partitions: vec![FetchPartition {
                        partition,
                        fetch_offset,
                        partition_max_bytes: max_bytes,
                        ..Default::default()
                    }],
                    ..Default::default()
                }),
                Some(_) => {}
            }
            slot.said = position;
            position.is_some()
        });
        request
    }

    /// Gives each partition of the answer, with the offset that it was read from. Each is forgotten
    /// unless [`Self::go_on`] follows.
    pub fn take_in(
        &mut self,
        answer: FetchResponse,
        is_read_committed: bool,
    ) -> Vec<(Place, Offset, PartitionData)> {
        assert_ne!(answer.session_id, 0, "a session is declined");
        (self.id, self.epoch) = (answer.session_id, self.epoch + 1);
        let mut parts = Vec::new();
        for topic in answer.responses {
            for data in topic.partitions {
                let named = (topic.topic.as_str(), data.partition_index);
                let (&place, slot) = (self.slots.iter_mut())
                    .find(|(place, _)| **place == named)
                    .expect("an answer keeps to its session");
                slot.told = (!data.error_code.is_error() && data.preferred_read_replica.is_none())
                    .then_some((data.high_watermark, data.last_stable_offset));
                parts.push((place, slot.position.take().unwrap(), data));
            }
        }
        let has_records = parts.iter().any(|(.., data)| !data.records.is_empty());
        for (place, slot) in &self.slots {
            let Some((high_watermark, stable)) = slot.told else {
                assert_eq!(slot.position, None, "{place:?} is never answered");
                continue;
            };
            let end = if is_read_committed {
                stable
            } else {
                high_watermark
            };
            assert!(
                has_records || slot.said >= Some(end),
                "a session leaves the records of {place:?} unread"
            );
        }
        parts
    }

    pub fn go_on(&mut self, place: Place, offset: Offset) {
        self.slots.get_mut(&place).unwrap().position = Some(offset);
    }

    pub fn high_watermark(&self, place: Place) -> Offset {
        self.slots[&place].told.unwrap().0
    }
}

//! Which topics differ between two images, found without looking at the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use rpds::ListSync;
use uuid::Uuid;

use super::{Image, Topic};

/// Once in this many changes, every topic is compared.
const REMEMBERED: usize = 4096;

/// The topics that were last created, changed or deleted, newest first. An image shares the older
/// entries with those that it was made from.
#[derive(Clone, Debug, Default)]
pub(super) struct ChangedTopics(ListSync<Uuid>);

impl ChangedTopics {
    pub fn note(&mut self, id: Uuid) {
        if self.0.len() == REMEMBERED {
            *self = Self::default();
        }
        self.0.push_front_mut(id);
    }

    /// `None` unless this list continues the very entries of `earlier`.
    fn since(&self, earlier: &Self) -> Option<BTreeSet<Uuid>> {
        let count = self.0.len().checked_sub(earlier.0.len())?;
        let continues = std::ptr::eq(self.0.iter().nth(count)?, earlier.0.first()?);
        continues.then(|| self.0.iter().take(count).copied().collect())
    }
}

impl Image {
    /// The topics that are new, or may differ from those of `earlier`.
    pub fn topics_changed_since(&self, earlier: &Self) -> Vec<&Arc<Topic>> {
        let Some(ids) = self.changed_topics.since(&earlier.changed_topics) else {
            let is_same = |topic: &Arc<Topic>| {
                (earlier.topic_by_id(topic.id)).is_some_and(|old| Arc::ptr_eq(old, topic))
            };
            return self.topics().filter(|topic| !is_same(topic)).collect();
        };
        Vec::from_iter(ids.into_iter().filter_map(|id| self.topic_by_id(id)))
    }

    /// The topics of `earlier` that this image lacks.
    pub fn topics_deleted_since<'a>(&self, earlier: &'a Self) -> Vec<&'a Arc<Topic>> {
        let mut topics = match self.changed_topics.since(&earlier.changed_topics) {
            Some(ids) => Vec::from_iter(ids.into_iter().filter_map(|id| earlier.topic_by_id(id))),
            None => earlier.topics().collect(),
        };
        topics.retain(|topic| self.topic_by_id(topic.id).is_none());
        topics
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{BrokerConfig, Settings};
    use crate::metadata::{PartitionState, Record};

    fn created(number: u128) -> Record {
        Record::TopicCreated {
            id: Uuid::from_u128(number),
            name: number.to_string(),
            partitions: vec![PartitionState::default()],
            overrides: Settings::new(),
        }
    }

    fn grown(number: u128) -> Record {
        Record::PartitionsAdded {
            id: Uuid::from_u128(number),
            partitions: vec![PartitionState::default()],
        }
    }

    fn deleted(number: u128) -> Record {
        let id = Uuid::from_u128(number);
        Record::TopicDeleted { id }
    }

    fn after(earlier: &Image, records: impl IntoIterator<Item = Record>) -> Image {
        let mut image = earlier.clone();
        records.into_iter().for_each(|record| image.apply(&record));
        image
    }

    fn with_topics_1_to_4() -> Image {
        let empty = Image::new("cluster", &BrokerConfig::default());
        after(&empty, (1..=4).map(created))
    }

    /// The changed topics, and the deleted ones.
    fn difference(image: &Image, earlier: &Image) -> [Vec<u128>; 2] {
        let changed = image.topics_changed_since(earlier);
        [changed, image.topics_deleted_since(earlier)].map(|topics| {
            let numbers = BTreeSet::from_iter(topics.iter().map(|topic| topic.id.as_u128()));
            numbers.into_iter().collect()
        })
    }

    #[test]
    fn an_image_knows_what_has_changed_since_one_that_it_was_made_from() {
        let earlier = with_topics_1_to_4();
        let records = [grown(1), deleted(2), created(5), created(6), deleted(6)];
        let image = after(&earlier, records);
        let noted = image.changed_topics.since(&earlier.changed_topics);
        assert_eq!(noted, Some([1, 2, 5, 6].map(Uuid::from_u128).into()));
        assert_eq!(difference(&image, &earlier), [vec![1, 5], vec![2]]);
        let noted = image.changed_topics.since(&image.clone().changed_topics);
        assert_eq!(noted, Some(BTreeSet::new()));
    }

    #[test]
    fn any_other_image_is_compared_topic_by_topic() {
        let first = with_topics_1_to_4();
        let sibling = after(&first, [grown(3), grown(1)]);
        let image = after(&first, [deleted(2), grown(1)]);
        assert_eq!(difference(&image, &sibling), [vec![1, 3], vec![2]]);

        let restored = first.restored(&image.snapshot());
        assert_eq!(difference(&restored, &first), [vec![1, 3, 4], vec![2]]);

        let passing = (0..REMEMBERED / 2).flat_map(|_| [created(9), deleted(9)]);
        let much_later = after(&image, passing);
        assert!(much_later.changed_topics.0.len() < REMEMBERED);
        assert_eq!(difference(&much_later, &first), [vec![1], vec![2]]);
    }
}

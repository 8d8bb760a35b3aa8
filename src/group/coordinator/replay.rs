//! Rebuilding a coordinator from its partition.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::Coordinator;
use crate::batch;
use crate::config::GroupConfigs;
use crate::group::batches::Batches;
use crate::group::by_topic::GroupsByTopic;
use crate::group::classic::Classic;
use crate::group::deadlines::Deadlines;
use crate::group::record::{ModernRecord, Record};
use crate::group::{Budget, Now, Settings, Topics};
use crate::ids::Offset;

/// A coordinator that is still reading its log, and so cannot be asked anything.
pub struct Replay(Coordinator);

impl Replay {
    /// `seed` makes member ids, so it must differ between runs.
    pub fn new(
        settings: Settings,
        configs: Arc<GroupConfigs>,
        budget: Rc<Budget>,
        seed: u64,
        now: Now,
    ) -> Self {
        Self(Coordinator {
            settings,
            configs,
            shares: Default::default(),
            budget,
            groups: BTreeMap::new(),
            by_topic: GroupsByTopic::default(),
            transactions: BTreeMap::new(),
            deadlines: Deadlines::default(),
            next_expiry_check: now.instant,
            batches: Batches::default(),
            random: fastrand::Rng::with_seed(seed),
        })
    }

    /// Applies the log's next batch. Returns the offsets of any records that are in no format of
    /// the offsets topic: skipping those spares the partition's other groups.
    pub fn batch(&mut self, bytes: &[u8]) -> Result<Vec<Offset>, batch::Error> {
        let records = batch::Records::decode(bytes)?;
        let mut unreadable = Vec::new();
        let header = *records.header();
        if header.is_control() {
            if let Some(marker) = batch::Marker::read(bytes) {
                self.0.end_transaction(marker);
            }
            return Ok(unreadable);
        }
        for record in records.iter() {
            let record = record?;
            match Record::decode(record.key.unwrap_or_default(), record.value) {
                Ok(Some(Record::Offset(key, Some(committed)))) if header.is_transactional() => {
                    self.0.apply_pending(header.producer_id(), &key, committed);
                }
                Ok(Some(decoded)) => self.apply(decoded),
                Ok(None) => {}
                Err(_) => unreadable.push(record.offset),
            }
        }
        Ok(unreadable)
    }

    fn apply(&mut self, record: Record) {
        // Deleted groups must not pile up while we read.
        let shrunk = match &record {
            Record::Offset(key, None) => Some(key.group.clone()),
            Record::Group(id, None)
            | Record::Consumer(id, ModernRecord::Epoch(None))
            | Record::Share(id, ModernRecord::Epoch(None))
            | Record::Streams(id, ModernRecord::Epoch(None)) => Some(id.clone()),
            _ => None,
        };
        self.0.apply(record);
        if let Some(id) = shrunk {
            self.0.settle(&id);
        }
    }

    /// The members' sessions start now.
    pub fn finish(self, topics: &impl Topics, now: Now) -> Coordinator {
        let mut coordinator = self.0;
        coordinator.postpone_expiry(now);
        for id in coordinator.groups.keys().cloned().collect::<Vec<_>>() {
            coordinator.step_any_modern(&id, now, |group, step| {
                group.resume(step);
                Some(())
            });
            coordinator.step(&id, now, |group, step| {
                if let Some(stored) = &group.stored {
                    group.live = Classic::resume(stored, step);
                }
            });
        }
        for name in coordinator.by_topic.topics() {
            coordinator.remove_deleted_topic(&name, topics, now);
        }
        coordinator.resume_share_groups(topics, now);
        coordinator
    }
}

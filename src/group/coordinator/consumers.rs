//! Groups of the consumer protocol: their requests, and a group's change of protocol.

use super::{Coordinator, Group};
use crate::group::classic::{Classic, State};
use crate::group::consumer::{Consumer, ConsumerHeartbeat};
use crate::group::record::{ConsumerRecord, Record};
use crate::group::{Now, Step, Topics};
use crate::protocol::ErrorCode;
use crate::protocol::Refusal;
use crate::protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, DescribedConsumerGroup,
};

impl Coordinator {
    /// A pattern whose matches the heartbeat should bring. Matching it against every topic takes
    /// too long for one step, so that is left to the caller.
    pub fn pattern_due(
        &self,
        request: &ConsumerGroupHeartbeatRequest,
        topics: &impl Topics,
        now: Now,
    ) -> Option<String> {
        let blank = Consumer::default();
        let consumer = self.consumer(&request.group_id).unwrap_or(&blank);
        let due = consumer.pattern_due(request, topics, &self.settings, now);
        due.cloned()
    }

    pub fn consumer_heartbeat(
        &mut self,
        mut beat: ConsumerHeartbeat,
        topics: &impl Topics,
        now: Now,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        let id = beat.request.group_id.clone();
        let outcome = self.step_consumer(&id, topics, now, |consumer, step| {
            consumer.heartbeat(&mut beat, topics, step)
        });
        outcome.unwrap_or_else(|| self.create_consumer_group(&id, beat, topics, now))
    }

    pub fn describe_consumers(
        &self,
        id: &str,
        topics: &impl Topics,
    ) -> Result<DescribedConsumerGroup, Refusal> {
        let consumer = self.consumer(id).ok_or_else(|| self.not_found(id))?;
        Ok(consumer.description(id, topics, &self.settings))
    }

    /// The first heartbeat makes the group, out of a classic one if there is one. If the member is
    /// refused, nothing changes.
    fn create_consumer_group(
        &mut self,
        id: &str,
        mut beat: ConsumerHeartbeat,
        topics: &impl Topics,
        now: Now,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        if beat.request.member_epoch != 0 {
            return Err(self.not_found(id));
        }
        let step = Step {
            group_id: id,
            now,
            settings: &self.settings,
            budget: &self.budget,
        };
        let mut consumer = match self.groups.get(id) {
            Some(group) if group.live.state() != State::Empty => {
                Consumer::upgrade(&group.live, topics, &step)?
            }
            Some(_) => Consumer::default(),
            None => self.admit_group(id, 0).map(|()| Consumer::default())?,
        };
        let response = consumer.heartbeat(&mut beat, topics, &step)?;

        let group = self.group_or_new(id);
        std::mem::take(&mut group.live).dissolve();
        group.stored_bytes = 0;
        let tombstone = (group.stored.take()).map(|_| Record::Group(id.to_owned(), None));
        let records = tombstone
            .into_iter()
            .chain(of_group(id, consumer.take_unsaved()));
        group.consumer = Some(Box::new(consumer));
        self.batches
            .push_all(records, now.timestamp, self.settings.batch_bytes_max);
        self.settle(id);
        Ok(response)
    }

    /// Runs one step of a consumer group, if there is such a group, and stores its outcome.
    pub(super) fn step_consumer<T>(
        &mut self,
        id: &str,
        topics: &impl Topics,
        now: Now,
        action: impl FnOnce(&mut Consumer, &Step) -> T,
    ) -> Option<T> {
        let (result, has_changed) = self.step_consumer_only(id, now, action)?;
        if has_changed {
            self.downgrade_if_ready(id, topics, now);
        }
        Some(result)
    }

    /// For steps that cannot leave the group ready for the classic protocol. Also returns whether
    /// the step wrote anything.
    pub(super) fn step_consumer_only<T>(
        &mut self,
        id: &str,
        now: Now,
        action: impl FnOnce(&mut Consumer, &Step) -> T,
    ) -> Option<(T, bool)> {
        let consumer = self.groups.get_mut(id)?.consumer.as_mut()?;
        let step = Step {
            group_id: id,
            now,
            settings: &self.settings,
            budget: &self.budget,
        };
        let result = action(consumer, &step);
        let records = consumer.take_unsaved();
        let has_changed = !records.is_empty();
        let batch_bytes_max = self.settings.batch_bytes_max;
        (self.batches).push_all(of_group(id, records), now.timestamp, batch_bytes_max);
        self.settle(id);
        Some((result, has_changed))
    }

    fn downgrade_if_ready(&mut self, id: &str, topics: &impl Topics, now: Now) {
        let step = Step {
            group_id: id,
            now,
            settings: &self.settings,
            budget: &self.budget,
        };
        let Some(stored) = self.consumer(id).and_then(|it| it.downgrade(topics, &step)) else {
            return;
        };
        let live = Classic::resume(&stored, &step);
        self.remove_consumer_group(id, Some(Record::Group(id.to_owned(), Some(stored))), now);
        self.step(id, now, |group, step| {
            group.live = live;
            // No member knows that it leads, and so none watches for new partitions.
            (group.live).rebalance("the group has returned to the classic protocol", step);
        });
    }

    /// Leaves the group's offsets. `successor` goes into the same batch.
    pub(super) fn remove_consumer_group(&mut self, id: &str, successor: Option<Record>, now: Now) {
        let Some(consumer) = self.consumer(id) else {
            return;
        };
        let tombstones = of_group(id, consumer.stored.tombstones());
        let records: Vec<_> = tombstones.chain(successor).collect();
        let batch_bytes_max = self.settings.batch_bytes_max;
        (self.batches).push_all(records.iter().cloned(), now.timestamp, batch_bytes_max);
        records.into_iter().for_each(|record| self.apply(record));
    }

    pub(super) fn apply_to_consumer(&mut self, id: &str, record: ConsumerRecord) {
        if !record.is_tombstone() && !matches!(record, ConsumerRecord::Topics(_)) {
            let group = self.group_or_new(id);
            (group.stored, group.stored_bytes) = (None, 0);
            group.consumer.get_or_insert_default().stored.apply(record);
        } else if let Some(Group { consumer, .. }) = self.groups.get_mut(id).map(|it| &mut **it) {
            match (record, consumer) {
                (ConsumerRecord::Epoch(None), consumer) => *consumer = None,
                (record, Some(consumer)) => consumer.stored.apply(record),
                (_, None) => {}
            }
        }
    }

    pub(in crate::group) fn consumer(&self, id: &str) -> Option<&Consumer> {
        self.groups.get(id)?.consumer.as_deref()
    }

    fn not_found(&self, id: &str) -> Refusal {
        let message = match self.groups.contains_key(id) {
            true => format!("Group {id:.200} is not a consumer group."),
            false => format!("Group {id:.200} not found."),
        };
        Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, message)
    }
}

fn of_group(id: &str, records: Vec<ConsumerRecord>) -> impl Iterator<Item = Record> {
    (records.into_iter()).map(|record| Record::Consumer(id.to_owned(), record))
}

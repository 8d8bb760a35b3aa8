//! Groups of the consumer protocol: their requests, and a group's change of protocol.

use super::Coordinator;
use crate::group::classic::{Classic, State};
use crate::group::consumer::{Consumer, ConsumerHeartbeat};
use crate::group::record::{ConsumerProtocol, Record};
use crate::group::{Now, Step, Topics};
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
        let due = consumer.pattern_due(request, topics, &self.step_for(&request.group_id, now));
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
        let consumer = self
            .consumer(id)
            .ok_or_else(|| self.not_found::<ConsumerProtocol>(id))?;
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
        if beat.request.member_epoch != 0 || self.any_modern(id).is_some() {
            return Err(self.not_found::<ConsumerProtocol>(id));
        }
        let step = self.step_for(id, now);
        let mut consumer = match self.groups.get(id) {
            Some(group) if group.live.state() != State::Empty => {
                Consumer::upgrade(&group.live, topics, &step)?
            }
            Some(_) => Consumer::default(),
            None => self.admit_group(id, 0).map(|()| Consumer::default())?,
        };
        let response = consumer.heartbeat(&mut beat, topics, &step)?;
        self.install(id, consumer, now);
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
        let (result, has_changed) = self.step_modern(id, now, action)?;
        if has_changed {
            self.downgrade_if_ready(id, topics, now);
        }
        Some(result)
    }

    fn downgrade_if_ready(&mut self, id: &str, topics: &impl Topics, now: Now) {
        let step = self.step_for(id, now);
        let Some(stored) = self.consumer(id).and_then(|it| it.downgrade(topics, &step)) else {
            return;
        };
        let live = Classic::resume(&stored, &step);
        self.remove_modern(id, Some(Record::Group(id.to_owned(), Some(stored))), now);
        self.step(id, now, |group, step| {
            group.live = live;
            // No member knows that it leads, and so none watches for new partitions.
            (group.live).rebalance("the group has returned to the classic protocol", step);
        });
    }

    pub(in crate::group) fn consumer(&self, id: &str) -> Option<&Consumer> {
        self.modern(id)
    }
}

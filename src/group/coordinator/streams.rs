//! Streams groups: their requests, and how one takes the place of an empty classic group.

use super::Coordinator;
use crate::group::classic::State;
use crate::group::modern::JOINING;
use crate::group::record::StreamsProtocol;
use crate::group::streams::Streams;
use crate::group::{Now, RequestContext, Step, Topics};
use crate::protocol::Refusal;
use crate::protocol::messages::{
    DescribedStreamsGroup, InternalTopic, StreamsGroupHeartbeatRequest,
    StreamsGroupHeartbeatResponse,
};

impl Coordinator {
    /// Also returns the internal topics that the caller should create. If the first member of a
    /// group is refused, nothing changes.
    pub fn streams_heartbeat(
        &mut self,
        request: &StreamsGroupHeartbeatRequest,
        sender: &RequestContext,
        topics: &impl Topics,
        now: Now,
    ) -> Result<(StreamsGroupHeartbeatResponse, Vec<InternalTopic>), Refusal> {
        let id = request.group_id.as_str();
        let beat =
            |group: &mut Streams, step: &Step| group.heartbeat(request, sender, topics, step);
        if let Some((outcome, _)) = self.step_modern(id, now, beat) {
            return outcome;
        }
        let is_joining = request.member_epoch == JOINING;
        match self.groups.get(id) {
            None if is_joining => self.admit_group(id, 0)?,
            // Its offsets stay.
            Some(it) if is_joining && it.modern.is_none() && it.live.state() == State::Empty => {}
            _ => return Err(self.not_found::<StreamsProtocol>(id)),
        }
        let mut group = Streams::default();
        let outcome = beat(&mut group, &self.step_for(id, now))?;
        self.install(id, group, now);
        Ok(outcome)
    }

    pub fn describe_streams_group(
        &self,
        id: &str,
        topics: &impl Topics,
    ) -> Result<DescribedStreamsGroup, Refusal> {
        let group: &Streams =
            (self.modern(id)).ok_or_else(|| self.not_found::<StreamsProtocol>(id))?;
        Ok(group.description(id, topics))
    }
}

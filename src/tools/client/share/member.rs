//! Membership of a share group.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

use super::SharePartition;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use crate::tools::client::{Cluster, Result, check_reason};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// Only a heartbeat brings news, so they come sooner than the coordinator asks, above all after a change.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Default, PartialEq)]
pub struct ShareAssignment {
    pub epoch: i32,
    pub partitions: Vec<SharePartition>,
}

pub struct ShareMember {
    request: ShareGroupHeartbeatRequest,
}

impl ShareMember {
    pub fn new(group: &str, topics: Vec<String>) -> Self {
        Self {
            request: ShareGroupHeartbeatRequest {
                group_id: group.into(),
                // Kafka 4.1 takes no other form.
                member_id: URL_SAFE_NO_PAD.encode(Uuid::new_v4()),
                member_epoch: JOINING,
                rack_id: None,
                subscribed_topic_names: Some(topics),
            },
        }
    }

    pub fn id(&self) -> &str {
        &self.request.member_id
    }

    /// Joins, tells of each new assignment, and leaves once the sender of `stop` is dropped.
    pub fn run(
        mut self,
        cluster: &mut Cluster,
        stop: &Receiver<()>,
        mut tell: impl FnMut(ShareAssignment),
    ) -> Result<()> {
        let (mut told, mut pause) = (ShareAssignment::default(), FIRST_PAUSE);
        loop {
            let response = cluster.retry(|cluster| self.beat(cluster))?;
            let mut assignment = told.clone();
            assignment.epoch = response.member_epoch;
            if let Some(given) = response.assignment {
                let topics = given.topic_partitions.iter();
                let partitions =
                    topics.flat_map(|it| it.partitions.iter().map(|&n| (it.topic_id, n)));
                assignment.partitions = partitions.collect();
                assignment.partitions.sort_unstable();
            }
            let asked = Duration::from_millis(response.heartbeat_interval_ms.max(1) as u64);
            pause = (2 * pause).min(LONGEST_PAUSE).min(asked);
            if assignment != told {
                tell(assignment.clone());
                (told, pause) = (assignment, FIRST_PAUSE.min(asked));
            }
            if stop.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
        // If this fails, the others wait for the session to time out.
        self.request.member_epoch = LEAVING;
        let _ = cluster.call_coordinator(&self.request.group_id, &self.request);
        Ok(())
    }

    fn beat(&mut self, cluster: &mut Cluster) -> Result<ShareGroupHeartbeatResponse> {
        let group = &self.request.group_id;
        let response = cluster.call_coordinator(group, &self.request)?;
        let is_forgotten = matches!(
            response.error_code,
            ErrorCode::UNKNOWN_MEMBER_ID
                | ErrorCode::FENCED_MEMBER_EPOCH
                | ErrorCode::GROUP_ID_NOT_FOUND
        );
        if is_forgotten && self.request.member_epoch != JOINING {
            self.request.member_epoch = JOINING;
            return self.beat(cluster);
        }
        check_reason!(response needs Read, "cannot join share group '{group}'")?;
        self.request.member_epoch = response.member_epoch;
        Ok(response)
    }
}

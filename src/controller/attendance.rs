//! Finding out, as of now, what stopping a node would cost.

use std::collections::BTreeSet;
use std::time::Duration;

use super::quorum::QuorumStatus;
use super::{Controller, MemberStatus};
use crate::host::{self, side};
use crate::ids::NodeId;
use crate::metadata::{Attendance, Refusal, StopCheck};

const PAUSE: Duration = Duration::from_millis(50);
/// In entries of the quorum's log.
const LAG_MAX: u64 = 10;

impl Controller {
    /// It goes by metadata that the quorum's leader has confirmed since this call, and counts only
    /// on nodes that have answered that leader since.
    pub async fn check_stop(&self, node: NodeId) -> Result<StopCheck, Refusal> {
        let controller = self.clone();
        self.run(async move {
            let attendance = match controller.quorum() {
                Some(_) => controller.take_attendance().await?,
                None => Attendance::default(),
            };
            let image = controller.latest_image();
            let checked = side::compute(move || image.check_stop(node, &attendance)).await;
            match checked {
                Ok(check) => check,
                Err(_) => std::future::pending().await,
            }
        })
        .await
    }

    async fn take_attendance(&self) -> Result<Attendance, Refusal> {
        let began = host::now();
        // The leader calls each member four times in this period.
        let patience =
            Duration::from_millis(self.latest_image().config().quorum_election_timeout_ms);
        loop {
            side::sleep(PAUSE).await;
            let waited = host::since(began);
            let attendance = attendance(&self.describe_quorum().await?, waited);
            let image = self.latest_image();
            let mut active = image.brokers().iter().filter(|it| it.is_active());
            if waited >= patience || active.all(|it| attendance.running.contains(&it.id)) {
                return Ok(attendance);
            }
        }
    }
}

fn attendance(status: &QuorumStatus, waited: Duration) -> Attendance {
    let nodes = |counts: &dyn Fn(&MemberStatus) -> bool| {
        BTreeSet::from_iter(
            status
                .members
                .iter()
                .filter(|it| counts(it))
                .map(|it| it.node),
        )
    };
    let has_answered =
        |it: &MemberStatus| (it.silence_ms).is_some_and(|ms| u128::from(ms) < waited.as_millis());
    let has_log = |it: &MemberStatus| {
        it.log_end
            .is_some_and(|end| end + LAG_MAX >= status.committed)
    };
    Attendance {
        running: nodes(&has_answered),
        voters: nodes(&|it| it.is_voter),
        able_to_vote: nodes(&|it| it.is_voter && has_answered(it) && has_log(it)),
    }
}

#[test]
fn only_an_answer_since_the_question_counts_and_a_new_disk_has_no_vote_yet() {
    let member = |node, is_voter, silence_ms, log_end| MemberStatus {
        node: NodeId(node),
        is_voter,
        silence_ms,
        log_end,
        ..MemberStatus::default()
    };
    let status = QuorumStatus {
        committed: 50,
        members: vec![
            member(0, true, Some(0), Some(50)),
            member(1, true, Some(300), Some(50)),
            member(2, true, None, None),
            member(2, false, Some(10), Some(50)),
            member(3, true, Some(10), Some(5)),
        ],
        ..QuorumStatus::of_a_node_alone(NodeId(0))
    };
    let found = attendance(&status, Duration::from_millis(250));
    assert_eq!(found.running, [0, 2, 3].map(NodeId).into());
    assert_eq!(found.voters, [0, 1, 2, 3].map(NodeId).into());
    assert_eq!(found.able_to_vote, [NodeId(0)].into());
}

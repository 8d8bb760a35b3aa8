//! Plans for an operator's commands, from what the quorum's leader has heard of the nodes' usage.

use super::Controller;
use super::quorum::{ControllerRequest, in_time};
use crate::host::side;
use crate::metadata::Refusal;
use crate::metadata::balance::{Goal, NodeUsage, Plan, Usage};
use crate::protocol::ErrorCode;

impl Controller {
    /// Takes what one of this node's `cores` has measured.
    pub fn note_usage(&self, core: usize, cores: usize, usage: NodeUsage) {
        if let Some(quorum) = self.quorum() {
            quorum.node.balancing.note_core(core, cores, usage);
        }
    }

    /// Below `skidway.version` 2 no node reports, so the plan goes by counts alone.
    pub async fn plan_moves(&self, goal: Goal) -> Result<Plan, Refusal> {
        // This node's image may be behind what the command has just done through another.
        let plans_moves = self
            .change(|image| (Vec::new(), image.plans_moves()))
            .await?;
        let usage = match self.quorum().filter(|_| plans_moves) {
            Some(quorum) => {
                self.run(in_time(quorum.ask(ControllerRequest::Usage)))
                    .await?
            }
            None => Usage::default(),
        };
        let image = self.0.applied.borrow().image.clone();
        if let Some(node) = usage.awaited(&image).filter(|_| plans_moves) {
            let reason = format!("node {node} has not yet told the controller what it holds");
            return Err(Refusal::new(ErrorCode::REQUEST_TIMED_OUT, reason));
        }
        self.run(async move {
            let plan = side::compute(move || Plan::new(&image, &usage, &goal)).await;
            plan.map_err(|error| Refusal::new(ErrorCode::NOT_CONTROLLER, error))?
        })
        .await
    }
}

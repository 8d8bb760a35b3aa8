//! Planning moves of replicas, beginning them, and keeping replicas off a node.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::ids::NodeId;
use crate::metadata::balance::{Goal, Plan, PlannedMove};
use crate::metrics::Stage;
use crate::protocol::Refusal;
use crate::protocol::messages::AdminRequest;
use crate::server::Context;
use crate::server::handlers::admin;

#[derive(Serialize, Deserialize)]
pub struct PlanMoves(pub Goal);

impl AdminRequest for PlanMoves {
    const NAME: &str = "plan moves";
    type Answer = Plan;
}

pub async fn plan(context: &Context, request: PlanMoves) -> Result<Plan, Refusal> {
    let plan = context.controller().plan_moves(request.0).await;
    context.lap(Stage::Wait);
    plan
}

#[derive(Serialize, Deserialize)]
pub struct BeginMoves {
    pub moves: Vec<PlannedMove>,
    /// Bytes a second, in place of the cluster's setting.
    pub throttle: Option<u64>,
}

impl AdminRequest for BeginMoves {
    const NAME: &str = "move replicas";
    /// Whether each has begun. One that the cluster has overtaken since it was planned has not.
    type Answer = Vec<bool>;
}

pub async fn begin(context: &Context, request: BeginMoves) -> Result<Vec<bool>, Refusal> {
    let BeginMoves { moves, throttle } = request;
    admin::change(context, false, move |change| {
        change.begin_moves(&moves, throttle)
    })
    .await?
}

/// These topics' partitions, or else all.
#[derive(Serialize, Deserialize)]
pub struct Unpin(pub BTreeSet<String>);

impl AdminRequest for Unpin {
    const NAME: &str = "unpin partitions";
    type Answer = ();
}

pub async fn unpin(context: &Context, request: Unpin) -> Result<(), Refusal> {
    admin::change(context, false, move |change| change.unpin(&request.0)).await
}

#[derive(Serialize, Deserialize)]
pub struct Cordon {
    pub node: NodeId,
    pub retires: bool,
    pub validate_only: bool,
}

impl AdminRequest for Cordon {
    const NAME: &str = "keep replicas off a node";
    /// False where the feature level is too low for that.
    type Answer = bool;
}

pub async fn cordon(context: &Context, request: Cordon) -> Result<bool, Refusal> {
    let validate_only = request.validate_only;
    admin::change(context, validate_only, move |change| {
        change.cordon(request.node, request.retires)
    })
    .await?
}

#[derive(Serialize, Deserialize)]
pub struct Uncordon(pub NodeId);

impl AdminRequest for Uncordon {
    const NAME: &str = "let a node take replicas again";
    /// Whether it had been kept from that.
    type Answer = bool;
}

pub async fn uncordon(context: &Context, request: Uncordon) -> Result<bool, Refusal> {
    admin::change(context, false, move |change| change.uncordon(request.0)).await?
}

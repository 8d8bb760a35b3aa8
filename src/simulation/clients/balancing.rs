//! An operator who drains a node, takes it back, and evens the cluster out by hand.

use std::collections::BTreeSet;

use super::{Client, Shift};
use crate::metadata::balance::Goal;
use crate::protocol::messages::{AdminRequest, SkidwayAdminRequest};
use crate::server::skidway_admin::moves::{BeginMoves, Cordon, PlanMoves, Uncordon, Unpin};
use crate::simulation::{any, between, rest};

async fn ask<R: AdminRequest>(client: &mut Client, request: R) -> Option<R::Answer> {
    let request = SkidwayAdminRequest::of(&request).unwrap();
    client.call_any(0, request).await?.open::<R>().ok()
}

async fn begin(client: &mut Client, goal: Goal) -> Option<()> {
    let moves = ask(client, PlanMoves(goal)).await?.moves;
    let throttle = any(&[None, Some(20_000)]);
    ask(client, BeginMoves { moves, throttle }).await.map(drop)
}

pub async fn run(shift: &mut Shift) {
    // Always the same, so that three nodes are left to take replicas.
    let node = any(&shift.client.node_ids());
    while shift.goes_on() {
        rest(0..=1500).await;
        let client = &mut shift.client;
        let cordon = Cordon {
            node,
            retires: false,
            validate_only: false,
        };
        let done = match between(0..=5) {
            0 => ask(client, cordon).await.map(drop),
            1 => ask(client, Uncordon(node)).await.map(drop),
            2 => begin(client, Goal::Drain(vec![node])).await,
            3 => begin(client, Goal::EVEN).await,
            _ => ask(client, Unpin(BTreeSet::new())).await,
        };
        if done.is_some() {
            shift.note_round();
        }
    }
}

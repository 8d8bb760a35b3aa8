//! The balancer keeps to its rules, and once nothing else changes, it settles.

use crate::ids::NodeId;
use crate::metadata::balance::State;
use crate::metadata::{Cause, Image, PartitionState};
use crate::simulation::cluster::Cluster;
use crate::simulation::{rest, until};

pub const DELAY_MS: u64 = 500;

pub fn check_moves(image: &Image) {
    for state in image.topics().flat_map(|topic| &topic.partitions) {
        let Some(planned) = state.planned else {
            continue;
        };
        assert!(
            state.is_moving() && state.adding.len() == state.removing.len(),
            "a planned move changes the number of replicas: {state:?}"
        );
        assert!(
            planned.cause != Cause::Even || !state.is_pinned,
            "the balancer moves what an operator has placed: {state:?}"
        );
    }
}

fn placement(image: &Image) -> Vec<Vec<NodeId>> {
    let mut topics = Vec::from_iter(image.topics());
    topics.sort_by_key(|topic| topic.id);
    let states = topics.into_iter().flat_map(|topic| &topic.partitions);
    states.map(|state| state.replicas.clone()).collect()
}

/// Returns once the balancer has looked twice more without moving anything.
pub async fn see_it_settle(cluster: &Cluster) {
    let is_at_rest = || {
        let mut states = cluster.members.iter().map(|member| member.balancer.get());
        states.any(|state| matches!(state, Some(State::Balanced | State::Stuck)))
            && cluster.obstacles().is_empty()
    };
    let image = loop {
        until(is_at_rest).await;
        let before = placement(&cluster.image().unwrap());
        rest(3 * DELAY_MS..=3 * DELAY_MS).await;
        let image = cluster.image().unwrap();
        if is_at_rest() && placement(&image) == before {
            break image;
        }
    };
    let ids = image.brokers().iter().map(|broker| broker.id);
    let (cordoned, open): (Vec<_>, Vec<_>) = ids.partition(|id| image.is_cordoned(*id));
    for topic in image.topics() {
        let (name, states) = (&topic.name, &topic.partitions);
        let can_move =
            |it: &&PartitionState| it.leader.is_some() && it.replicas.len() <= open.len();
        for state in states.iter().filter(can_move) {
            let is_drained = !cordoned.iter().any(|id| state.replicas.contains(id));
            assert!(is_drained, "{name} is still on a cordoned node: {state:?}");
        }
        let held = |id: &NodeId| states.iter().filter(|it| it.replicas.contains(id)).count();
        let held = Vec::from_iter(open.iter().map(held));
        let is_spread = held
            .iter()
            .all(|one| held.iter().all(|other| one <= &(other + 1)));
        assert!(
            is_spread || states.iter().any(|state| state.is_pinned),
            "{name} is spread as {held:?}"
        );
    }
}

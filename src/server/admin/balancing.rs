//! The metrics of moves, and of the balancer that makes them.

use super::catalogue::*;
use super::exposition::Exposition;
use crate::controller::QuorumGauges;
use crate::metadata::balance::State;
use crate::metadata::{Cause, Image};

pub fn write(out: &mut Exposition, image: &Image, quorum: &QuorumGauges) {
    let balancer = &quorum.balancer;
    for (state, name) in State::ALL.iter().filter(|_| balancer.state.is_some()) {
        out.add(BALANCER_STATE, &[name], balancer.state == Some(*state));
    }
    let begun = Cause::ALL.into_iter().zip(balancer.begun);
    for (cause, count) in begun.filter(|(cause, _)| *cause != Cause::Asked) {
        out.add(BALANCER_MOVES, &[&cause.name()], count);
    }
    out.add(BALANCER_WITHDRAWALS, &[], balancer.withdrawn);
    let states = image.topics().flat_map(|topic| &topic.partitions);
    let moving = states.filter(|state| state.is_moving());
    let causes = Vec::from_iter(moving.map(|state| state.planned.map(|it| it.cause)));
    for cause in Cause::ALL.map(Some).into_iter().chain([None]) {
        let count = causes.iter().filter(|it| **it == cause).count();
        out.add(MOVING, &[&cause.map_or("reassignment", Cause::name)], count);
    }
    let cordoned = image.brokers().iter().filter(|it| image.is_cordoned(it.id));
    out.add(CORDONED, &[], cordoned.count());
}

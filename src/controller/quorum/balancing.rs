//! Runs the balancer. Every node tells the quorum's leader what it holds, and the leader commits
//! what the balancer decides.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::heartbeats::Lifecycle;
use super::leader::HOUSEKEEPING_INTERVAL;
use super::messages::{ControllerRequest, Run, node_of};
use super::node::{ATTEMPT_TIMEOUT, RaftNode};
use crate::host;
use crate::host::side::{self, lock, sleep};
use crate::metadata::balance::{Balancer, NodeUsage, Orders, State, Usage};
use crate::metadata::{Cause, Change, Image};
use crate::metrics::{EventKind, event};

const LOOK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Default)]
pub struct BalancerGauges {
    /// `None` unless this node leads the quorum.
    pub state: Option<State>,
    /// The moves that this node's balancer has begun, in the order of [`Cause::ALL`].
    pub begun: [u64; Cause::ALL.len()],
    pub withdrawn: u64,
}

#[derive(Default)]
pub struct Balancing {
    own: Mutex<OwnUsage>,
    /// What the nodes have told this one while it has led.
    reports: Mutex<Usage>,
    gauges: Mutex<BalancerGauges>,
}

#[derive(Default)]
struct OwnUsage {
    by_core: BTreeMap<usize, NodeUsage>,
    /// Rises whenever every core has measured about once more.
    round: usize,
    measurements: usize,
}

impl Balancing {
    pub fn note_core(&self, core: usize, cores: usize, usage: NodeUsage) {
        let mut own = lock(&self.own);
        own.by_core.insert(core, usage);
        if own.by_core.len() == cores {
            own.measurements += 1;
            own.round = own.measurements.div_ceil(cores);
        }
    }

    fn of_this_node(&self) -> NodeUsage {
        let mut all = NodeUsage::default();
        for core in lock(&self.own).by_core.values() {
            all.disk = all.disk.or(core.disk);
            for (topic, replicas) in &core.topics {
                all.topics.entry(*topic).or_default().extend(replicas);
            }
        }
        all
    }

    pub fn take_report(&self, run: Run, usage: Arc<NodeUsage>) {
        lock(&self.reports).note(run.node, run.epoch, usage);
    }

    pub fn reports(&self) -> Usage {
        lock(&self.reports).clone()
    }

    pub fn gauges(&self) -> BalancerGauges {
        *lock(&self.gauges)
    }
}

/// Tells each leader of the quorum at once, and then after each round of measuring.
pub async fn report_usage(node: Arc<RaftNode>, run: Run) {
    let mut told = None;
    loop {
        let (leader, term) = node.metrics(|it| (it.current_leader, it.current_term));
        let round = lock(&node.balancing.own).round;
        let is_news = told != Some((leader, term, round)) && leader.is_some() && round > 0;
        if is_news && node.current().image.plans_moves() {
            let report = ControllerRequest::ReportUsage(run, node.balancing.of_this_node().into());
            if node.ask::<()>(report, ATTEMPT_TIMEOUT).await.is_ok() {
                told = Some((leader, term, round));
            }
        }
        sleep(LOOK_INTERVAL).await;
    }
}

pub async fn keep_balancing(node: Arc<RaftNode>, lifecycle: Arc<Lifecycle>) {
    let (mut balancer, mut was_retired) = (Balancer::default(), false);
    loop {
        sleep(HOUSEKEEPING_INTERVAL).await;
        let (image, now) = (node.current().image, host::now());
        let is_retired = image.is_retired(lifecycle.run.node);
        if is_retired && !was_retired {
            let id = lifecycle.run.node;
            tracing::warn!(
                "this node is retired; `skidway cluster retire {id} --undo` takes it back"
            );
        }
        was_retired = is_retired;
        let is_current = lifecycle.lease.is_good(now);
        if is_current {
            balancer.observe(&image, now);
        }
        if node.leader() != Some(node.id()) {
            balancer.stand_by();
            let mut reports = lock(&node.balancing.reports);
            // Asked again under the lock, since the first reports of a term come at once.
            if node.leader() != Some(node.id()) {
                *reports = Usage::default();
            }
        } else if is_current {
            let usage = node.balancing.reports();
            let decide = move || (balancer.decide(&image, &usage, now), balancer);
            let Ok((orders, again)) = side::compute(decide).await else {
                return;
            };
            balancer = again;
            node.obey(orders).await;
        }
        let before = std::mem::replace(&mut lock(&node.balancing.gauges).state, balancer.state());
        if let Some(state) = balancer.state().filter(|state| before != Some(*state)) {
            tell_of(state);
        }
    }
}

fn tell_of(state: State) {
    match state {
        State::TooManyDown => tracing::warn!(
            "more of the nodes are down than skidway.heal.max.down.percent allows, so no replica \
             is made again; start them, or run `skidway cluster retire` for those that are gone"
        ),
        State::Stuck => tracing::warn!(
            "some replicas cannot leave a node that is lost or cordoned, or are too damaged to copy; \
             `skidway cluster drain NODE --dry-run` and `skidway verify` say why"
        ),
        _ => {}
    }
}

impl RaftNode {
    /// What fails to be committed is planned again later.
    async fn obey(&self, mut orders: Orders) {
        let voters =
            self.metrics(|it| Vec::from_iter(it.membership_config.voter_ids().map(node_of)));
        orders.forget.retain(|id| !voters.contains(id));
        if orders == Orders::default() {
            return;
        }
        let committed = self.commit(|applied| {
            Ok(Change::on(&applied.image, |change| {
                change.carry_out(orders)
            }))
        });
        if let Ok(done) = committed.await {
            self.tell_of_orders(&self.current().image, &done.value);
        }
    }

    fn tell_of_orders(&self, image: &Image, done: &Orders) {
        let tell = |what: String| {
            tracing::info!("{what}");
            event(EventKind::Move, what);
        };
        let mut gauges = lock(&self.balancing.gauges);
        for (cause, it) in &done.begin {
            gauges.begun[*cause as usize] += 1;
            let (topic, index, cause) = (&it.topic, it.partition, cause.name());
            tell(format!(
                "moving {topic}-{index} from {:?} to {:?}, to {cause}",
                it.from, it.to
            ));
        }
        for ((topic, index), nodes) in &done.withdraw {
            gauges.withdrawn += 1;
            let name = image.topic_by_id(*topic).map_or("", |topic| &topic.name);
            tell(format!("no longer moving {name}-{index} to {nodes:?}"));
        }
        for id in &done.forget {
            tell(format!(
                "node {id} was retired and has stopped, so it is forgotten"
            ));
        }
    }
}

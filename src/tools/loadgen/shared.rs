//! What the producers and consumers of one thread have in common.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use mio::Registry;

use super::check::Ledger;
use super::contents::Contents;
use super::keys::Keys;
use super::network::Network;
use super::outage::{Outages, Service, Trouble};
use super::pacing::{self, Timetable};
use super::payload::Payload;
use super::plan::Plan;
use super::recorder::{Recorder, Volume};
use super::topics;
use super::workload::Workload;
use crate::ids::NodeId;
use crate::protocol::messages::{ProduceRequest, TopicProduceData};
use crate::tools::client::{Cluster, Options, Share, Topic};

/// When producers may send.
#[derive(Clone, Copy)]
pub enum Demand {
    Idle,
    /// Each producer has a quota of stamps, and `left` is their sum.
    Fill {
        left: u64,
    },
    FlatOut {
        until: u64,
    },
    /// The first `released` turns of the timetable have fallen due, and `taken` have been sent.
    Paced {
        timetable: Timetable,
        released: u64,
        taken: u64,
    },
}

/// What records are made from, and checked against.
pub enum Material {
    Batches(Box<Payload>),
    Records(Contents),
}

/// The partitions of one topic that are this thread's. Each is known by its position among them.
pub struct Portion {
    pub topic: String,
    pub number: u32,
    pub share: Share,
    /// By their places in the [`Network`].
    pub leaders: Vec<Option<usize>>,
    pub ledgers: Vec<Ledger>,
    /// The positions that each broker led at first, in ascending order.
    pub sets: Vec<Arc<[u32]>>,
    /// For each position, the last request that had a batch for it.
    pub last_request: Vec<u64>,
    /// Kept, so that a request needs no allocation.
    pub request: ProduceRequest,
}

pub struct Shared {
    pub workload: Workload,
    pub portions: Vec<Portion>,
    pub material: Material,
    pub keys: Option<Keys>,
    pub network: Network,
    pub recorder: Recorder,
    pub outages: Outages,
    pub demand: Demand,
    /// The demand will not grow, so producers need not wait for more.
    pub is_closing: bool,
    pub consumers_are_paused: bool,
    /// One was held back by `max_lag`.
    pub producers_await_consumers: bool,
    /// Stamps that are not yet acknowledged, and open transactions.
    pub unfinished: u64,
    /// Records of the whole run: acknowledged, of those in aborted transactions, and read by any group.
    pub written: u64,
    pub aborted: u64,
    pub read: u64,
    pub requests: u64,
    /// No silence or outage counts from before this, since the thread was not there to end it.
    pub resumed_at: u64,
}

impl Shared {
    pub fn new(
        plan: &Plan,
        thread: u32,
        cluster: &mut Cluster,
        registry: &Registry,
    ) -> Result<Self> {
        let (workload, shares) = (&plan.workload, plan.shares(thread));
        let names = Vec::from_iter(shares.iter().map(|(topic, _)| plan.topic(*topic)));
        let topics = topics::with_leaders(cluster, plan, &names)?;
        let mut options = cluster.options().clone();
        options.retry_timeout = workload.delivery_timeout.0;
        for (_, address) in cluster.addresses() {
            if !options.bootstrap_servers.contains(&address) {
                options.bootstrap_servers.push(address);
            }
        }
        let mut network = Network::new(registry, options, names)?;
        (cluster.addresses().into_iter()).for_each(|(id, address)| network.learn(id, address));

        let keys = (workload.key_space > 0).then(|| Keys::new(workload, shares[0].1));
        ensure!(
            keys.as_ref().is_none_or(|keys| keys.weight > 0.0),
            "no key falls to the partitions of one generator core: raise key_space"
        );
        let portion = |((number, share), topic): ((u32, Share), Topic)| {
            let count = share.of(workload.partitions);
            let leader = |position| network.find(topic.leaders[share.partition(position) as usize]);
            let leaders = Vec::from_iter((0..count).map(leader));
            let mut sets = BTreeMap::<_, Vec<u32>>::new();
            (0..)
                .zip(&leaders)
                .for_each(|(position, leader)| sets.entry(*leader).or_default().push(position));
            Portion {
                request: request(workload, &network.options, &topic.name),
                topic: topic.name,
                number,
                share,
                leaders,
                ledgers: vec![Ledger::default(); count as usize],
                sets: sets.into_values().map(Arc::from).collect(),
                last_request: vec![0; count as usize],
            }
        };
        Ok(Self {
            portions: shares.into_iter().zip(topics).map(portion).collect(),
            material: match workload.accumulates() {
                true => Material::Records(Contents::new(workload, &plan.samples)),
                false => Material::Batches(Payload::new(workload).into()),
            },
            workload: workload.clone(),
            keys,
            network,
            recorder: Recorder::unmeasured(),
            outages: Outages::default(),
            demand: Demand::Idle,
            is_closing: false,
            consumers_are_paused: true,
            producers_await_consumers: false,
            unfinished: 0,
            written: 0,
            aborted: 0,
            read: 0,
            requests: 0,
            resumed_at: 0,
        })
    }

    /// This thread's part of the run's records, so that each partition or key gets its due.
    pub fn weight(&self) -> f64 {
        let workload = &self.workload;
        let of_a_topic = match &self.keys {
            Some(keys) => keys.weight,
            None => self.portions[0].leaders.len() as f64 / f64::from(workload.partitions),
        };
        of_a_topic * self.portions.len() as f64 / f64::from(workload.topics)
    }

    /// Records that the groups have yet to read, summed over them.
    pub fn lag(&self) -> u64 {
        ((self.written - self.aborted) * u64::from(self.workload.groups)).saturating_sub(self.read)
    }

    /// Whether the groups would be `max_lag` behind once all that is on its way is written.
    pub fn is_at_max_lag(&self) -> bool {
        self.workload.max_lag.is_some_and(|most| {
            let groups = u64::from(self.workload.groups);
            let lag = self.lag() / groups + self.unfinished * self.workload.stamp_records();
            lag as f64 >= most as f64 * self.weight()
        })
    }

    /// Whether a producer must not go on flat out. It is then woken when it may.
    pub fn holds_back_producer(&mut self) -> bool {
        let is_held = matches!(self.demand, Demand::FlatOut { .. }) && self.is_at_max_lag();
        self.producers_await_consumers |= is_held;
        is_held
    }

    pub fn has_sent_all(&self) -> bool {
        self.unfinished == 0
            && match self.demand {
                Demand::Fill { left } => left == 0,
                Demand::Paced {
                    released, taken, ..
                } => taken == released,
                Demand::Idle | Demand::FlatOut { .. } => true,
            }
    }

    pub fn fixed_volume(&self, batches: u64) -> Volume {
        let records = batches * u64::from(self.workload.batch_records);
        let bytes = records * self.workload.record_size.0;
        Volume {
            records,
            batches,
            bytes,
        }
    }

    /// Whether a broker has owed an answer for longer than a client would wait.
    pub fn is_overdue(&self, heard_at: u64, now: u64) -> bool {
        now.saturating_sub(heard_at.max(self.resumed_at))
            > self.network.options.request_timeout.as_nanos() as u64
    }

    pub fn note_outage(
        &mut self,
        service: Service,
        trouble: Trouble,
        (portion, position): (usize, u32),
        is_over: bool,
    ) {
        let portion = &self.portions[portion];
        let partition = (portion.number, portion.share.partition(position));
        self.outages
            .note(service, trouble, pacing::now(), Some(partition), is_over);
    }

    /// Takes in a topic's leaders, and returns the positions whose leader is another.
    pub fn reroute(&mut self, portion: usize, leaders: &[NodeId]) -> Vec<u32> {
        let Portion {
            share,
            leaders: known,
            ..
        } = &mut self.portions[portion];
        let has_moved = |(position, known): (u32, &mut Option<usize>)| {
            let leader = self
                .network
                .find(*leaders.get(share.partition(position) as usize)?);
            (std::mem::replace(known, leader) != leader).then_some(position)
        };
        (0..).zip(known).filter_map(has_moved).collect()
    }
}

fn request(workload: &Workload, options: &Options, topic: &str) -> ProduceRequest {
    ProduceRequest {
        transactional_id: None,
        acks: workload.acks as i16,
        timeout_ms: options.broker_timeout_ms(),
        topic_data: vec![TopicProduceData {
            name: topic.to_owned(),
            ..Default::default()
        }],
    }
}

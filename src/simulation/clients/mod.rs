//! The clients. They speak Kafka's protocol over the simulated network, and tell the ledger all
//! that they send and are told.

mod acks_one;
mod balancing;
mod client;
mod fetch_session;
mod groups;
mod operator;
mod producer;
mod queue;
mod quotas;
mod reader;
mod streams;
mod transactions;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::checks::{Ledger, Place};
use super::cluster::Cluster;
use super::{any, until};
use crate::host::simulated;
pub use client::Client;
pub use operator::create_topics;
#[cfg(test)]
pub use operator::{create, set_vote};
pub use queue::drain as drain_queue;
pub use reader::read_everything;

/// Only DeleteRecords removes from it, and it grows.
const KEPT: &str = "kept";
const COMPACTED: &str = "compacted";
const AGING: &str = "aging";
/// The topics of the producer with `acks=1`.
const UNREPLICATED: &str = "unreplicated";
const REPLICATED: &str = "replicated";
const RETENTION_MS: i64 = 3000;
/// The partition that the operator sends DeleteRecords for.
const TRUNCATED: Place = (KEPT, 1);
const FIRST_PLACES: [Place; 4] = [(KEPT, 0), (KEPT, 1), (COMPACTED, 0), (AGING, 0)];

#[derive(Default)]
pub struct Clients {
    /// How many rounds of its work each running client has finished.
    rounds: RefCell<BTreeMap<String, u64>>,
    awaited: RefCell<BTreeMap<String, u64>>,
    is_stopping: Cell<bool>,
}

/// One client's share of the run.
struct Shift {
    name: String,
    client: Client,
    ledger: Rc<Ledger>,
    clients: Rc<Clients>,
}

impl Shift {
    fn goes_on(&self) -> bool {
        !self.clients.is_stopping.get()
    }

    fn note_round(&self) {
        *self
            .clients
            .rounds
            .borrow_mut()
            .get_mut(&self.name)
            .unwrap() += 1;
    }

    fn any_place(&self) -> Place {
        any(&self.client.places())
    }
}

pub fn start(cluster: &Rc<Cluster>, ledger: &Rc<Ledger>) -> Rc<Clients> {
    let clients = Rc::new(Clients::default());
    let shift = |name: &str| {
        clients.rounds.borrow_mut().insert(name.into(), 0);
        Shift {
            name: name.into(),
            client: Client::new(cluster),
            ledger: ledger.clone(),
            clients: clients.clone(),
        }
    };
    for number in 0..2 {
        if number == 1 && cluster.layout.has_acks_one {
            let cluster = cluster.clone();
            let work = async move |shift: &mut Shift| acks_one::run(shift, &cluster).await;
            spawn(shift("acks-one"), work);
        } else {
            spawn(shift(&format!("producer-{number}")), producer::run);
        }
        spawn(shift(&format!("transactor-{number}")), transactions::run);
        spawn(shift(&format!("classic-{number}")), groups::run_classic);
        match cluster.layout.has_streams {
            true => spawn(shift(&format!("streams-{number}")), streams::run),
            false => spawn(shift(&format!("consumer-{number}")), groups::run_consumer),
        }
    }
    if cluster.layout.has_queue {
        let cluster = cluster.clone();
        spawn(shift("queue"), async move |shift: &mut Shift| {
            queue::run(shift, &cluster).await
        });
    }
    spawn(shift("reader"), reader::run);
    if cluster.layout.has_quotas {
        spawn(shift("quotas"), quotas::run);
    }
    spawn(shift("operator"), operator::run);
    if cluster.layout.balances {
        spawn(shift("drainer"), balancing::run);
    }
    clients
}

fn spawn(mut shift: Shift, work: impl AsyncFnOnce(&mut Shift) + 'static) {
    simulated::spawn(async move {
        work(&mut shift).await;
        shift.clients.rounds.borrow_mut().remove(&shift.name);
    });
}

impl Clients {
    /// Returns when every client has done a whole round that began after this call.
    pub async fn see_progress(&self) {
        self.awaited.replace(self.rounds.borrow().clone());
        until(|| self.behind().is_empty()).await;
    }

    fn behind(&self) -> Vec<String> {
        let (rounds, awaited) = (self.rounds.borrow(), self.awaited.borrow());
        let behind = rounds
            .iter()
            .filter(|(name, count)| self.is_stopping.get() || **count < awaited[*name] + 2);
        behind.map(|(name, _)| name.clone()).collect()
    }

    pub fn obstacles(&self) -> String {
        format!("waiting for {:?}", self.behind())
    }

    pub async fn stop(&self) {
        self.is_stopping.set(true);
        until(|| self.behind().is_empty()).await;
    }
}

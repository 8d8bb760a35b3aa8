//! A whole cluster with its clients and its faults, in one thread, from a seed.
//! docs/simulation.md says what it does and what it checks.

mod checks;
mod clients;
mod cluster;
#[cfg_attr(
    test,
    expect(dead_code, reason = "the tests have their own entry point")
)]
pub mod command;
mod faults;
mod layout;
mod runner;
mod scattered_damage;
#[cfg(test)]
mod tests;
mod trace;

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use crate::host::simulated::{self, random};
use crate::host::{self, side};
use checks::Ledger;
use cluster::Cluster;
use layout::Layout;

/// Once the faults have stopped, everything must work again within this time.
const RECOVERY_LIMIT: Duration = Duration::from_secs(90);

/// Panics if a promise is broken.
fn run(seed: u64, faults: impl AsyncFnOnce(&Rc<Cluster>, &Rc<Ledger>) + 'static) {
    simulated::run(seed, async move {
        let cluster = Cluster::start(Layout::of(seed));
        let ledger = Rc::new(Ledger::default());
        let created = clients::create_topics(&cluster);
        in_time("creating the topics", created, String::new).await;
        let clients = clients::start(&cluster, &ledger);
        faults(&cluster, &ledger).await;

        let recovered = async {
            clients.see_progress().await;
            clients.stop().await;
            // Until what the last request changed shows as an obstacle.
            rest(100..=100).await;
            scattered_damage::see_mended(&cluster).await;
            cluster.become_whole().await;
            if cluster.layout.balances {
                checks::balance::see_it_settle(&cluster).await;
            }
            clients::read_everything(&cluster, &ledger).await;
            if cluster.layout.has_queue {
                clients::drain_queue(&cluster, &ledger).await;
                // Until the last writes of its state have been copied.
                rest(500..=500).await;
                cluster.become_whole().await;
            }
        };
        let obstacles = || {
            format!(
                "{}; damage in {:?}; {}",
                clients.obstacles(),
                scattered_damage::unmended(&cluster),
                cluster.obstacles().join(", ")
            )
        };
        in_time("recovering", recovered, obstacles).await;
        tracing::debug!("recovered");
        in_time("stopping", cluster.stop(), String::new).await;
        checks::compare_replicas(&cluster);
        checks::verify_files(&cluster).await;
    });
}

async fn in_time(what: &str, work: impl Future<Output = ()>, why: impl Fn() -> String) {
    if side::timeout(RECOVERY_LIMIT, work).await.is_err() {
        panic!("{what} takes more than {RECOVERY_LIMIT:?}: {}", why());
    }
}

fn between(range: RangeInclusive<u64>) -> u64 {
    random(|random| random.u64(range))
}

fn one_in(count: u64) -> bool {
    between(1..=count) == 1
}

fn any<T: Clone>(items: &[T]) -> T {
    items[random(|random| random.usize(..items.len()))].clone()
}

async fn rest(milliseconds: RangeInclusive<u64>) {
    host::sleep(Duration::from_millis(between(milliseconds))).await;
}

async fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        rest(20..=50).await;
    }
}

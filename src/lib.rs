//! Skidway is a log broker that speaks Kafka's protocol and writes Kafka's files.
//!
//! The product is the `skidway` binary. [`run`] is its entry point and the only public item.
//! `scripts/simulate.sh` builds it with `--cfg simulation`, which makes that the simulation's.

#![cfg_attr(simulation, allow(dead_code, unused_imports))]

mod batch;
mod checksum;
mod cli;
mod config;
mod controller;
mod coordinator;
mod daemon;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;
mod group;
mod host;
mod ids;
mod logging;
#[cfg(test)]
mod manual;
mod metadata;
mod metrics;
mod node;
mod partition;
mod peer;
mod protocol;
mod quota;
mod replication;
mod scrub;
mod security;
mod server;
mod shard;
mod share;
#[cfg(any(test, simulation))]
mod simulation;
mod storage;
mod terminal;
mod tools;
mod txn;

#[cfg(not(simulation))]
pub use cli::run;
#[cfg(simulation)]
pub use simulation::command::run;

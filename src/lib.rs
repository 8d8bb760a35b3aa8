//! Skidway is a log broker that speaks Kafka's protocol and writes Kafka's files.
//!
//! The product is the `skidway` binary. [`run`] is its entry point and the only public item.

mod adopt;

mod batch;

mod cli;

mod client;

mod cluster;

mod config;

mod doctor;

#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;

mod group;

mod loadgen;

mod log;

mod logging;

mod metadata;

mod metrics;

mod protocol;

mod runtime;

mod security;

mod server;

mod shard;

mod terminal;

mod txn;

pub use cli::run;

//! The load generator: workloads, pacing, histograms and reports, for any Kafka-compatible broker.
//!
//! A `Bench` takes a `Workload` through its steps. Each thread, here or in an agent on another
//! machine, is a `Worker` that owns some of the partitions with their producers and consumers, so
//! threads share nothing.

mod agent;
mod bench;
pub mod breakdown;
mod check;
pub mod comparison;
mod consumer;
mod contents;
mod event_loop;
mod figures;
mod findings;
mod generators;
mod histogram_log;
mod keys;
mod link;
mod local_broker;
mod network;
mod notes;
mod outage;
mod outcome;
mod pacing;
mod payload;
mod plan;
mod pool;
mod producer;
mod profiler;
mod progress;
mod queue;
mod recorder;
mod renewal;
pub mod report;
mod results;
mod samples;
mod search;
pub mod setup;
mod shared;
mod stamp;
mod summary;
pub mod sweep;
mod table;
mod topics;
mod units;
mod worker;
mod workload;

pub use agent::serve_as_agent;
pub use bench::Bench;
pub use histogram_log::write_histogram_log;
pub use keys::KeyDistribution;
pub use local_broker::LocalBroker;
pub use outcome::{Measurements, Outcome};
pub use results::{Results, Trial};
pub use samples::Samples;
pub use search::highest_rate;
pub use table::printable;
pub use units::{Rate, Size, Span};
pub use workload::{BUILT_IN, PayloadKind, Workload};

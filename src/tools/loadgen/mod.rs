//! The load generator: workloads, pacing, histograms and reports, for any Kafka-compatible broker.
//!
//! A `Bench` takes a `Workload` through its phases. Each of its threads is a `Worker` that owns
//! some of the partitions with their producers and consumers, so threads share nothing.

mod bench;
pub mod breakdown;
mod check;
pub mod comparison;
mod consumer;
mod figures;
mod histogram_log;
mod link;
mod local_broker;
mod outcome;
mod pacing;
mod payload;
mod pool;
mod producer;
mod profiler;
mod progress;
mod recorder;
pub mod report;
mod results;
mod search;
pub mod setup;
mod stamp;
mod summary;
pub mod sweep;
mod table;
mod units;
mod worker;
mod workload;

pub use bench::Bench;
pub use histogram_log::write_histogram_log;
pub use local_broker::LocalBroker;
pub use outcome::{Measurements, Outcome};
pub use results::{Results, Trial};
pub use search::highest_rate;
pub use table::printable;
pub use units::{Rate, Size, Span};
pub use workload::{BUILT_IN, Workload};

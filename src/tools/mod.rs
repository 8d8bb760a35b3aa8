//! What the commands run beside the broker: a client, a load generator, a profiler, checks of the machine,
//! and moving in from Kafka.

pub mod adopt;
pub mod client;
pub mod doctor;
pub mod loadgen;
pub mod profile;

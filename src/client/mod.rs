//! A blocking Kafka-protocol client, for the command line and the load generator.

mod cluster;
mod connection;
mod error;
mod options;
mod partitioner;
mod stream;

pub use cluster::{Cluster, Topic, TopicPartition};
pub use connection::Connection;
pub use error::{Error, Result, check};
pub use options::Options;
pub use partitioner::partition_for_key;
pub use stream::Stream;

//! A blocking Kafka-protocol client, for the command line and the load generator.

mod access;
mod admin;
mod assignor;
mod cluster;
mod connection;
mod consumer;
mod error;
mod group_description;
mod groups;
mod isolation;
mod member;
mod nodes;
mod observer;
mod options;
mod partitioner;
mod partitions;
mod producer;
mod properties;
mod security;
mod stream;

pub use admin::ConfigResource;
pub use cluster::{Cluster, Topic, TopicPartition};
pub use connection::Connection;
pub use consumer::Consumer;
pub use error::{Error, Result, check};
pub use group_description::{GroupDescription, MemberDescription};
pub use groups::{Generation, assigned_partitions};
pub use member::Member;
pub use observer::Observer;
pub use options::Options;
pub use partitioner::partition_for_key;
pub use partitions::{Offsets, Place};
pub use producer::{Acks, NewRecord, Producer, ProducerSettings};
pub use security::Security;
pub use stream::Stream;

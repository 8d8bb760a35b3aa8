//! Several nodes as one cluster.

mod administration;
mod copies;
mod failover;
mod formation;
mod refill;
mod replication;
mod succession;

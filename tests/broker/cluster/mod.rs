//! Several nodes as one cluster.

mod administration;
mod balancing;
mod copies;
mod defaults;
mod failover;
mod follower_reads;
mod formation;
mod mending;
mod monitoring;
mod old_copies;
mod readiness;
mod recover;
mod refill;
mod replication;
mod safety;
mod stale_replicas;
mod succession;
mod upgrades;

//! Where the metadata is kept: in a file for a node alone, and in a quorum for a cluster. That work
//! blocks, so it runs at start-up or on side threads, and cores reach it through [`Controller`].

mod attendance;
mod data_dir;
mod disk_watch;
mod handle;
pub mod handover;
mod metadata_log;
mod planning;
mod quorum;
mod store;
mod writer;

pub use data_dir::DataDir;
pub use disk_watch::{DiskStatus, DiskWatch};
pub use quorum::{CONNECTIONS_MAX as QUORUM_CONNECTIONS_MAX, MemberStatus, Quorum, QuorumGauges};
pub use quorum::{Greeted, Recoverer, RecoveryPlan, greet_voters};
pub use store::Store;
pub use writer::{Controller, Metadata, Publisher};

#[cfg(test)]
mod tests;

//! Tests of the real binary, in one executable so that it is linked once.

#[path = "../support/mod.rs"]
mod support;

mod bad_batches;
mod bad_frames;
mod bench;
mod bench_results;
mod big_log;
mod cli;
mod cluster;
mod compaction;
mod compressed;
mod damage;
mod descriptors;
mod doctor;
mod epochs;
mod fetch;
mod fetch_sessions;
mod flight;
mod floods;
mod floors;
mod groups;
mod handshake;
mod hosts;
mod idempotence;
mod limits;
mod list_offsets;
mod log_dirs;
mod logs;
mod monitoring;
mod moving;
mod opening;
mod pipelining;
mod produce;
mod produce_errors;
mod quotas;
mod recovery;
mod retention;
mod security;
mod segments;
mod settings;
mod settings_sources;
mod sizing;
mod startup;
mod topics;
mod transactions;

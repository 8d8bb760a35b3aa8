//! A partition's files: segments, indexes and recovery.

pub mod disk;
mod producers;

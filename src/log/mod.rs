//! A partition's files: segments, indexes and recovery.

mod producers;

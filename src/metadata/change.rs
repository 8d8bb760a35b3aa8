//! A change in the making.

use super::{Image, Record};
use crate::ids::NodeId;

/// Collects the records of one request. Each decision sees those before it, so that two items
/// of a request cannot collide or pass a limit together. A refused item adds no record.
pub struct Change {
    pub(super) image: Image,
    /// Nodes that are known not to run. Only the quorum's leader knows of any.
    pub(super) absent: Vec<NodeId>,
    records: Vec<Record>,
    mutations: usize,
}

impl Change {
    pub fn new(image: &Image) -> Self {
        Self {
            image: image.clone(),
            absent: Vec::new(),
            records: Vec::new(),
            mutations: 0,
        }
    }

    /// The records that `decide` adds to a new change, and what it returns.
    pub fn on<R>(image: &Image, decide: impl FnOnce(&mut Self) -> R) -> (Vec<Record>, R) {
        let mut change = Self::new(image);
        let outcome = decide(&mut change);
        (change.records, outcome)
    }

    /// The image as it will be once the records so far are applied.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// How many partitions it has created or deleted so far.
    pub fn mutations(&self) -> usize {
        self.mutations
    }

    pub fn into_records(self) -> Vec<Record> {
        self.records
    }

    pub(super) fn push(&mut self, record: Record) {
        let partitions = self.image.partition_count;
        self.image.apply(&record);
        self.mutations += self.image.partition_count.abs_diff(partitions);
        self.records.push(record);
    }
}

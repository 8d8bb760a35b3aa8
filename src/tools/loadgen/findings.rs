//! What a thread has measured and checked, in a form that merges with any other thread's.

use serde::{Deserialize, Serialize};

use super::outage::Outages;
use super::outcome::Check;
use super::recorder::Recorder;

#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub recorder: Recorder,
    pub busy_shares: Vec<f64>,
    /// Only if every thread ended its check.
    pub check: Option<Check>,
    pub outages: Outages,
    pub aborted_records: u64,
    /// The fewest and the most.
    pub records_per_partition: [u64; 2],
}

impl Findings {
    pub fn merge(mut self, other: Self) -> Self {
        self.recorder.absorb(&other.recorder);
        self.busy_shares.extend(other.busy_shares);
        self.check = self.check.zip(other.check).map(|(mut ours, theirs)| {
            ours.records_read += theirs.records_read;
            ours.resent_records += theirs.resent_records;
            ours.redelivered_records += theirs.redelivered_records;
            ours.faults += theirs.faults;
            ours
        });
        self.outages.absorb(other.outages);
        self.aborted_records += other.aborted_records;
        let [ours, theirs] = [self.records_per_partition, other.records_per_partition];
        self.records_per_partition = [ours[0].min(theirs[0]), ours[1].max(theirs[1])];
        self
    }
}

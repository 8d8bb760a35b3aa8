//! How often a core looks through its replicas for followers that lag, and copies that have failed.

use std::time::Duration;

use crate::host;
use crate::partition::ReplicaManager;

pub const SHORTEST: Duration = Duration::from_millis(250);
/// Each this many replicas lengthen the interval by [`SHORTEST`], so that idle ones cost little.
const REPLICAS_PER_STEP: usize = 250;
const MOST_STEPS: usize = 4;

#[derive(Default)]
pub struct ReviewInterval {
    /// Of the replicas, when the last one ended.
    version: u64,
}

impl ReviewInterval {
    /// Gives its length. A change of a role or a log cuts a long one short.
    pub async fn wait(&mut self, replicas: &ReplicaManager) -> Duration {
        let mut length = Duration::ZERO;
        for _ in 0..(replicas.count() / REPLICAS_PER_STEP).clamp(1, MOST_STEPS) {
            host::sleep(SHORTEST).await;
            length += SHORTEST;
            if self.version != replicas.version() {
                break;
            }
        }
        self.version = replicas.version();
        length
    }
}

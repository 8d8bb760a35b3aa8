//! What a pass knows of the transactions in the segments that it cleans. All are decided.

use crate::batch::Header;
use crate::host::hash::{HashMap, HashSet};
use crate::ids::ProducerId;
use crate::storage::aborts::Aborted;

/// The producers that have a batch which stays, and whose marker is yet to come.
pub type Ongoing = HashSet<ProducerId>;

/// By producer, in the order of their markers.
pub struct Aborts(HashMap<ProducerId, Vec<Aborted>>);

impl Aborts {
    pub fn new(all: Vec<Aborted>) -> Self {
        let mut by_producer = HashMap::<_, Vec<_>>::default();
        for aborted in all {
            (by_producer.entry(aborted.producer_id).or_default()).push(aborted);
        }
        Self(by_producer)
    }

    /// The aborted transaction that a batch belongs to, or ends.
    pub fn of(&self, header: &Header) -> Option<Aborted> {
        let offset = header.base_offset();
        let all = (self.0.get(&header.producer_id())).filter(|_| header.is_transactional())?;
        let next = all.get(all.partition_point(|aborted| aborted.marker_offset < offset))?;
        (next.first_offset <= offset).then_some(*next)
    }
}

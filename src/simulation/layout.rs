//! What a seed's number decides, before chance decides the rest.

#[derive(Clone, Copy)]
pub struct Layout {
    /// One broker without a quorum. Only such a one serves before it has opened its partitions.
    pub is_alone: bool,
    /// A producer with `acks=1` takes the place of an idempotent one.
    pub has_acks_one: bool,
    /// A client sets quotas for itself, and exceeds them.
    pub has_quotas: bool,
    /// The scrubber has a period of seconds.
    pub scrubs: bool,
    /// Every node's disk damages records, in place of the faults that take data from one.
    pub has_scattered_damage: bool,
    /// A streams group takes the place of the consumer group.
    pub has_streams: bool,
    /// The balancer is quick to act, there is a node to spare, and an operator drains one.
    pub balances: bool,
    /// A share group reads too.
    pub has_queue: bool,
}

impl Layout {
    pub fn of(seed: u64) -> Self {
        Self {
            is_alone: seed.is_multiple_of(10),
            has_acks_one: seed.is_multiple_of(5),
            has_quotas: seed % 7 == 6,
            scrubs: seed % 4 == 3,
            has_scattered_damage: seed % 8 == 3,
            has_streams: seed % 3 == 1,
            balances: seed % 10 == 7 && seed % 8 != 3,
            has_queue: seed % 6 == 4,
        }
    }
}

//! Each member gets a run of each topic's partitions, and the same run of topics of one size.

use super::{Candidate, Partition, Pool, Subscription};

pub fn assign(
    pools: &[Pool],
    subscriptions: &[Subscription],
    members: &[Candidate],
) -> Vec<Vec<Partition>> {
    let mut targets = vec![Vec::new(); members.len()];
    for pool in pools {
        let mut takers: Vec<_> = pool.members(subscriptions).collect();
        // Static members go by instance id, so that they keep their runs when they restart.
        takers.sort_unstable_by_key(|&member| {
            let instance_id = members[member].instance_id;
            (instance_id.is_none(), instance_id, member)
        });
        for &(topic, count) in &pool.topics {
            let (share, spare) = (count / takers.len(), count % takers.len());
            let mut partitions = (0..).map(|index| (topic, index));
            for (rank, &member) in takers.iter().take(count).enumerate() {
                let share = share + usize::from(rank < spare);
                targets[member].extend(partitions.by_ref().take(share));
            }
        }
    }
    targets
}

//! The assignors, which share partitions out among members.

mod range;
#[cfg(test)]
mod tests;
mod uniform;

use std::collections::BTreeMap;

use uuid::Uuid;

use super::Partition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assignor {
    Uniform,
    Range,
}

/// Members are known by their place in a list of these, which is in the order of their ids.
pub struct Candidate<'a> {
    pub instance_id: Option<&'a str>,
    pub previous: &'a [Partition],
}

/// Members that want the same topics. Each member is in one of these.
pub struct Subscription {
    /// Each topic's partition count.
    pub topics: BTreeMap<Uuid, usize>,
    pub members: Vec<usize>,
}

/// Topics that the same members want. Most groups have one pool, however large they are.
struct Pool {
    /// Places in the list of subscriptions, in order.
    subscriptions: Vec<usize>,
    topics: Vec<(Uuid, usize)>,
}

impl Assignor {
    pub fn named(name: &str) -> Option<Self> {
        let mut all = [Self::Uniform, Self::Range].into_iter();
        all.find(|assignor| assignor.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Each member's partitions, sorted.
    pub fn assign(
        self,
        subscriptions: &[Subscription],
        members: &[Candidate],
    ) -> Vec<Vec<Partition>> {
        let pools = pools(subscriptions);
        let mut targets = match self {
            Self::Uniform => uniform::assign(pools, subscriptions, members),
            Self::Range => range::assign(&pools, subscriptions, members),
        };
        targets.iter_mut().for_each(|target| target.sort_unstable());
        targets
    }
}

fn pools(subscriptions: &[Subscription]) -> Vec<Pool> {
    let mut wanted_by = BTreeMap::<_, Vec<usize>>::new();
    for (place, subscription) in subscriptions.iter().enumerate() {
        for (&id, &count) in &subscription.topics {
            wanted_by.entry((id, count)).or_default().push(place);
        }
    }
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for (topic, subscriptions) in wanted_by {
        pools.entry(subscriptions).or_default().push(topic);
    }
    let pools = pools.into_iter().map(|(subscriptions, topics)| Pool {
        subscriptions,
        topics,
    });
    pools.collect()
}

impl Pool {
    fn members(&self, subscriptions: &[Subscription]) -> impl Iterator<Item = usize> {
        let places = self.subscriptions.iter();
        places.flat_map(|&place| subscriptions[place].members.iter().copied())
    }
}

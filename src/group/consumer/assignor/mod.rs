//! The assignors, which share partitions out among members.

mod range;
#[cfg(test)]
mod tests;
mod uniform;

use crate::group::modern::partitions::{Partition, Pool, Subscription, pools};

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

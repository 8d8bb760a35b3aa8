//! The settings of every group. A group need not exist to have some.

use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

use super::GroupConfig;
use crate::config::Settings;

/// Clones share their map, so that a change costs the same however many groups have settings.
#[derive(Clone, Debug)]
pub struct GroupConfigs {
    by_group: RedBlackTreeMapSync<String, (Settings, GroupConfig)>,
    inherited: Arc<GroupConfig>,
    bytes: usize,
}

impl GroupConfigs {
    pub fn new(broker: &Settings) -> Self {
        Self {
            by_group: Default::default(),
            inherited: GroupConfig::resolve(&Settings::new(), broker).into(),
            bytes: 0,
        }
    }

    #[inline]
    pub fn get(&self, group: &str) -> &GroupConfig {
        self.by_group.get(group).map_or(&self.inherited, |it| &it.1)
    }

    /// What the group was given.
    pub fn own(&self, group: &str) -> Option<&Settings> {
        self.by_group.get(group).map(|it| &it.0)
    }

    /// The groups that were given any, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &Settings)> {
        self.by_group.iter().map(|(group, it)| (group, &it.0))
    }

    pub fn replace(&mut self, group: &str, own: &Settings, broker: &Settings) {
        self.bytes = self.bytes_with(group, own);
        if own.is_empty() {
            self.by_group.remove_mut(group);
        } else {
            let resolved = GroupConfig::resolve(own, broker);
            (self.by_group).insert_mut(group.into(), (own.clone(), resolved));
        }
    }

    /// The same settings over other defaults and bounds.
    pub fn over(&self, broker: &Settings) -> Self {
        let mut all = Self::new(broker);
        (self.iter()).for_each(|(group, own)| all.replace(group, own, broker));
        all
    }

    /// An estimate of the memory behind all of them.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// What [`Self::bytes`] would be if the group had these.
    pub fn bytes_with(&self, group: &str, own: &Settings) -> usize {
        let bytes = |own: &Settings| {
            let each = own.iter().map(|(name, value)| name.len() + 2 * value.len());
            each.reduce(|a, b| a + b)
                .map_or(0, |sum| 1024 + group.len() + sum)
        };
        self.bytes - self.own(group).map_or(0, bytes) + bytes(own)
    }
}

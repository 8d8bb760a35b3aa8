//! Feature levels. Each node announces the levels that it supports, the metadata records the one
//! that holds, and an operator raises that once every node supports the next.
//!
//! A release that adds a kind of record, a field that must not be dropped, or a message between
//! nodes, adds a level of [`Feature::Skidway`] and uses the new thing only from that level on.
//! Until then it runs beside the release before.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{Broker, Change, Image, Record, Refusal};
use crate::config::{BrokerConfig, excerpt};
use crate::protocol::ErrorCode;

/// From this level of [`Feature::Skidway`] on, the metadata may hold [`Record::FeaturesFinalized`].
const RECORDS_FEATURES: i16 = 2;
const SKIDWAY_VERSION_MAX: i16 = RECORDS_FEATURES;
/// Kafka's number for 4.4-IV2.
const KAFKA_4_4: i16 = 33;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// What nodes may store and say to each other.
    Skidway,
    /// The release of Kafka whose behaviour is followed, as tools look it up.
    Metadata,
    /// At 1, groups may use the consumer protocol.
    Group,
    /// At 1 there are share groups, and at 2 they may have dead-letter topics.
    Share,
    /// At 2, producers that can do so let writes add partitions, and take an epoch for each transaction.
    Transaction,
    /// At 1, Kafka Streams may use its own group protocol.
    Streams,
}

impl Feature {
    pub const ALL: [Self; 6] = [
        Self::Skidway,
        Self::Metadata,
        Self::Group,
        Self::Share,
        Self::Transaction,
        Self::Streams,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Skidway => "skidway.version",
            Self::Metadata => "metadata.version",
            Self::Group => "group.version",
            Self::Share => "share.version",
            Self::Transaction => "transaction.version",
            Self::Streams => "streams.version",
        }
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|feature| feature.name() == name)
    }

    pub fn supported(self, config: &BrokerConfig) -> RangeInclusive<i16> {
        match self {
            Self::Skidway => 1..=SKIDWAY_VERSION_MAX.min(config.version_max.unwrap_or(i16::MAX)),
            Self::Share => 0..=2,
            Self::Metadata => KAFKA_4_4..=KAFKA_4_4,
            Self::Group | Self::Streams => 0..=1,
            Self::Transaction => 0..=2,
        }
    }
}

/// The level until one is recorded, and the only one of a node that has announced none.
fn first_level(name: &str) -> i16 {
    match Feature::named(name) {
        Some(Feature::Skidway | Feature::Group | Feature::Transaction | Feature::Streams) => 1,
        Some(Feature::Share) => 2,
        Some(Feature::Metadata) => KAFKA_4_4,
        None => 0,
    }
}

/// By name, since a later release knows features that this one does not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FinalizedFeatures {
    /// Clients keep the levels with the highest epoch that they have seen.
    pub epoch: i64,
    levels: BTreeMap<String, i16>,
}

#[derive(Clone, Debug)]
pub struct FeatureUpdate {
    pub name: String,
    pub level: i16,
    pub may_downgrade: bool,
}

impl Broker {
    fn supported(&self, name: &str) -> RangeInclusive<i16> {
        let announced = self.features.get(name).cloned();
        announced.unwrap_or(first_level(name)..=first_level(name))
    }

    fn check_supports(&self, name: &str, level: i16) -> Result<(), String> {
        let range = self.supported(name);
        let (id, least, most) = (self.id, range.start(), range.end());
        match range.contains(&level) {
            true => Ok(()),
            false => Err(format!("node {id} supports only {least} to {most}")),
        }
    }
}

impl Image {
    pub fn level(&self, feature: Feature) -> i16 {
        self.level_of(feature.name())
    }

    fn level_of(&self, name: &str) -> i16 {
        match self.features.levels.get(name) {
            Some(level) => *level,
            // A node alone has no other to wait for.
            None if name == Feature::Skidway.name() && !self.config.is_clustered() => {
                *Feature::Skidway.supported(&self.config).end()
            }
            None if name == Feature::Transaction.name() && self.knows_transaction_version_2() => 2,
            None => first_level(name),
        }
    }

    /// Whether every node does, whatever clients are told.
    pub fn knows_transaction_version_2(&self) -> bool {
        self.level(Feature::Skidway) >= 2
    }

    /// Whether nodes may ask each other for batches and digests, and report a mended replica.
    pub fn allows_mending(&self) -> bool {
        self.level(Feature::Skidway) >= RECORDS_FEATURES
    }

    pub fn serves_consumer_protocol(&self) -> bool {
        self.level(Feature::Group) >= 1 && self.config.serves_group_protocol("consumer")
    }

    pub fn serves_streams_groups(&self) -> bool {
        self.level(Feature::Streams) >= 1
            && self.stores_all_kinds_of_group()
            && self.config.serves_group_protocol("streams")
    }

    /// Whether every node reads group settings, and the records of share and streams groups.
    pub(super) fn stores_all_kinds_of_group(&self) -> bool {
        self.level(Feature::Skidway) >= 2
    }

    pub fn serves_share_groups(&self) -> bool {
        self.level(Feature::Share) >= 1 && self.stores_all_kinds_of_group()
    }

    /// Refuses a node whose release is too old or too new for this metadata.
    pub fn check_levels(&self, node: &Broker) -> Result<(), Refusal> {
        for name in self.features.levels.keys().chain(node.features.keys()) {
            let level = self.level_of(name);
            node.check_supports(name, level).map_err(|lack| {
                let reason = format!(
                    "{name} is at level {level}, and {lack}; check its release and its skidway.version.max"
                );
                Refusal::new(ErrorCode::UNSUPPORTED_VERSION, reason)
            })?;
        }
        Ok(())
    }

    fn check_update(&self, update: &FeatureUpdate) -> Result<(), String> {
        let FeatureUpdate { name, level, .. } = update;
        let is_announced = |node: &Broker| node.features.contains_key(name);
        if Feature::named(name).is_none() && !self.brokers().iter().any(is_announced) {
            return Err("no node has that feature".into());
        }
        // A node that is down counts, since it could not come back.
        (self.brokers().iter()).try_for_each(|node| node.check_supports(name, *level))?;
        if *level >= self.level_of(name) {
            Ok(())
        } else if name == Feature::Skidway.name() {
            Err("the metadata has records that a lower level lacks".into())
        } else if !update.may_downgrade {
            Err("that is a downgrade, and the request is for an upgrade".into())
        } else {
            Ok(())
        }
    }
}

impl Change {
    /// Makes all the updates or none.
    pub fn update_features(&mut self, updates: &[FeatureUpdate]) -> Result<(), Refusal> {
        let invalid = |FeatureUpdate { name, level, .. }: &FeatureUpdate, cause: String| {
            let name = excerpt(name);
            let reason = format!("Invalid update version {level} for feature {name}: {cause}.");
            Refusal::new(ErrorCode::INVALID_UPDATE_VERSION, reason)
        };
        let skidway = Feature::Skidway.name();
        let mut levels = self.image.features.levels.clone();
        levels.insert(skidway.into(), self.image.level(Feature::Skidway));
        let mut changed = None;
        for update in updates {
            (self.image.check_update(update)).map_err(|cause| invalid(update, cause))?;
            if update.level != self.image.level_of(&update.name) {
                levels.insert(update.name.clone(), update.level);
                changed = Some(update);
            }
        }
        let Some(update) = changed else {
            return Ok(());
        };
        if levels[skidway] < RECORDS_FEATURES {
            let cause = format!("it needs {skidway} {RECORDS_FEATURES}");
            return Err(invalid(update, cause));
        }
        let epoch = self.image.features.epoch.saturating_add(1);
        self.push(Record::FeaturesFinalized(FinalizedFeatures {
            epoch,
            levels,
        }));
        Ok(())
    }

    /// A new cluster starts at the highest level that all of its voters support.
    pub(super) fn choose_first_level(&mut self) {
        let name = Feature::Skidway.name();
        let highest = (self.image.brokers().iter()).map(|node| *node.supported(name).end());
        let update = highest.min().map(|level| FeatureUpdate {
            name: name.into(),
            level,
            may_downgrade: false,
        });
        // The founder may bring a higher one from running alone, and then the others are refused.
        let _ = self.update_features(update.as_slice());
    }
}

//! Kafka's settings as Skidway stores them. What cannot be read never lets a record be deleted.

use std::collections::BTreeMap;

use super::Report;
use crate::config::{self, BrokerLayers, Kind, Settings, TopicConfig};
use crate::metadata::{SHARE_STATE_TOPIC, is_internal};

const POLICY: &str = "cleanup.policy";
const RETENTION_MS: &str = "retention.ms";
const RETENTION_BYTES: &str = "retention.bytes";
const COMPACTION_LAG: &str = "min.compaction.lag.ms";
/// The topic settings that decide when a record goes.
const OF_DELETION: [&str; 5] = [
    POLICY,
    RETENTION_MS,
    RETENTION_BYTES,
    COMPACTION_LAG,
    "delete.retention.ms",
];
const COARSER_RETENTIONS: [&str; 2] = ["log.retention.minutes", "log.retention.hours"];
/// These decide it too, but Skidway takes them only at start-up.
const OF_DELETION_AT_START_UP: [&str; 4] = [
    "log.cleaner.enable",
    "offsets.retention.minutes",
    "producer.id.expiration.ms",
    "transactional.id.expiration.ms",
];
/// Topic settings that Kafka 4.0 removed. None has to do with deletion.
const REMOVED: [&str; 3] = [
    "message.downconversion.enable",
    "message.format.version",
    "message.timestamp.difference.max.ms",
];
const CENTURY_MS: i64 = 100 * 365 * 24 * 60 * 60 * 1000;

fn synonym(topic_setting: &str) -> &'static str {
    let row = config::topic_setting(topic_setting).ok();
    row.and_then(|row| row.synonym).unwrap_or_default()
}

/// The broker's names for [`OF_DELETION`].
fn defaults_of_deletion() -> impl Iterator<Item = &'static str> {
    let synonyms = OF_DELETION.map(synonym).into_iter();
    synonyms.chain(COARSER_RETENTIONS)
}

/// Kafka takes any negative retention for no limit, and until 4.0 allowed smaller segments.
fn check(row: &config::Setting, value: &str) -> Result<String, config::ConfigError> {
    let number = value.trim().parse::<i64>();
    match (row.name.trim_start_matches("log."), row.kind, number) {
        (name, _, Ok(..-1)) if name.starts_with("retention.") => Ok("-1".into()),
        ("segment.bytes", Kind::Int(least, _), Ok(size @ 1..)) => {
            row.check(&size.max(least.into()).to_string())
        }
        _ => row.check(value),
    }
}

/// The defaults in a `server.properties` that decide when records go and are not Kafka's own, under
/// the names by which they can be stored.
pub fn deletion_defaults(file: &Settings) -> Result<Settings, config::ConfigError> {
    let mut given = Settings::new();
    for name in defaults_of_deletion() {
        if let (Some(value), Some(row)) = (file.get(name), config::broker_setting(name)) {
            given.insert(name.into(), check(row, value)?);
        }
    }
    let none = &Settings::new();
    let layers = BrokerLayers {
        node: none,
        cluster: none,
        start_up: &given,
    };
    let stored = layers.describe_topic(none).into_iter().filter_map(|found| {
        let (row, value) = (found.setting, found.value?);
        let is_needed = OF_DELETION.contains(&row.name) && row.default != Some(&value);
        is_needed.then(|| (synonym(row.name).into(), value))
    });
    Ok(stored.collect())
}

pub fn listed(settings: &Settings) -> impl Iterator<Item = String> {
    (settings.iter()).map(|(name, value)| format!("{name}={value}"))
}

/// Turns the settings of the broker, and then of each topic, into Skidway's.
pub struct Translation {
    pub defaults: Settings,
    /// Whether a default that is not among them is known to be Kafka's own.
    are_defaults_whole: bool,
    /// The topics that were given a setting to keep their records, by that setting.
    kept: BTreeMap<String, Vec<String>>,
}

impl Translation {
    /// `dynamic` is what was set while Kafka ran, and `file` what it was started with.
    pub fn new(dynamic: &Settings, file: Option<&Settings>, report: &mut Report) -> Self {
        let mut defaults = match file.map(deletion_defaults) {
            Some(Ok(defaults)) => defaults,
            Some(Err(error)) => {
                report.refuse(format!("the --config file cannot be used: {error}"));
                Settings::new()
            }
            None => Settings::new(),
        };
        defaults.retain(|name, _| !dynamic.contains_key(name));
        report.note_names(
            "stored from the --config file as defaults for all topics, and changed from now on \
             with `skidway configs`",
            listed(&defaults),
        );
        let (mut are_defaults_whole, mut dropped) = (file.is_some(), Vec::new());
        for (name, value) in dynamic {
            let row =
                config::refuse_placeholder(name, value).and(config::check_dynamic_default(name));
            match row.and_then(|row| check(row, value)) {
                Ok(value) => drop(defaults.insert(name.clone(), value)),
                Err(_) => {
                    are_defaults_whole &= defaults_of_deletion().all(|other| other != name);
                    dropped.push(name);
                }
            }
        }
        // Without their values, which may be passwords.
        report.note_names("not carried, of the broker's dynamic settings", dropped);
        let at_start_up = OF_DELETION_AT_START_UP.into_iter();
        match file {
            Some(file) => report.note_names(
                "these hold only while `skidway serve` is given them too",
                at_start_up.filter(|name| file.contains_key(*name)),
            ),
            None => report.note_names(
                "Kafka's defaults are unknown without --config, so give `skidway serve` \
                 whichever of these Kafka had",
                at_start_up,
            ),
        }
        Self {
            defaults,
            are_defaults_whole,
            kept: BTreeMap::new(),
        }
    }

    /// `given` is `None` if the topic's settings are unknown.
    pub fn topic(
        &mut self,
        topic: &str,
        given: Option<&Settings>,
        report: &mut Report,
    ) -> Settings {
        let (mut own, mut is_readable) = (Settings::new(), given.is_some());
        for (name, value) in given.into_iter().flatten() {
            match config::topic_setting(name).and_then(|row| check(row, value)) {
                Ok(checked) => drop(own.insert(name.clone(), checked)),
                Err(_) if REMOVED.contains(&name.as_str()) => {
                    report.note(format!("topic {topic}: {name} is not carried"));
                }
                Err(error) => {
                    report.note(format!("topic {topic}: a setting cannot be read: {error}"));
                    is_readable = false;
                }
            }
        }
        if own.get("remote.storage.enable").map(String::as_str) == Some("true") {
            report.refuse(format!(
                "topic {topic} uses tiered storage, so some of its records are not on this disk"
            ));
        }
        let keeping = match (is_internal(topic), is_readable) {
            // Its records add to each other, and its coordinators trim it.
            _ if topic == SHARE_STATE_TOPIC => {
                let kept = [
                    (POLICY, "delete"),
                    (RETENTION_MS, "-1"),
                    (RETENTION_BYTES, "-1"),
                ];
                own.extend(kept.map(|(name, value)| (name.into(), value.into())));
                return own;
            }
            // Only the newest record of a key counts there.
            (true, _) => {
                own.entry(POLICY.into()).or_insert("compact".into());
                return own;
            }
            (false, false) => vec![
                (POLICY, "delete".into()),
                (RETENTION_MS, "-1".into()),
                (RETENTION_BYTES, "-1".into()),
            ],
            (false, true) if self.are_defaults_whole => return own,
            (false, true) => self.in_place_of_unknown_defaults(&own),
        };
        let keeping = Settings::from_iter(keeping.into_iter().map(|(name, to)| (name.into(), to)));
        if !keeping.is_empty() {
            let key = Vec::from_iter(listed(&keeping)).join(" ");
            self.kept.entry(key).or_default().push(topic.into());
        }
        own.extend(keeping);
        own
    }

    /// Only settings that the topic lacks, so deleting them again brings back the defaults.
    fn in_place_of_unknown_defaults(&self, own: &Settings) -> Vec<(&'static str, String)> {
        let is_known = |name| own.contains_key(name) || self.defaults.contains_key(synonym(name));
        let config = TopicConfig::resolve(own, &self.defaults);
        let has_a_limit =
            is_known(RETENTION_MS) && config.retention_ms >= 0 || config.retention_bytes >= 0;
        let mut keeping = Vec::new();
        if !is_known(POLICY) && has_a_limit {
            // Under a default of `compact`, Kafka did not go by the limit.
            keeping.push((POLICY, String::new()));
        } else if config.delete && !is_known(RETENTION_MS) {
            keeping.push((RETENTION_MS, "-1".into()));
        }
        if config.compact && !is_known(COMPACTION_LAG) {
            let lag = config.max_compaction_lag_ms.min(CENTURY_MS);
            keeping.push((COMPACTION_LAG, lag.to_string()));
        }
        keeping
    }

    pub fn finish(self, report: &mut Report) -> Settings {
        for (settings, topics) in self.kept {
            let text = format!("settings unknown, so records are kept for ever by {settings}");
            report.note_names(&text, topics);
        }
        self.defaults
    }
}

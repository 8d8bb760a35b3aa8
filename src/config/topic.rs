//! Topic settings, and the broker settings that give their defaults.

use super::Settings;
use super::broker::{FOLLOWER_THROTTLE, LEADER_THROTTLE};
use super::setting::{ConfigError, Kind, Setting, excerpt, int, list_items, long};
use crate::batch::{Codec, Levels};

/// What one topic's partitions go by: its own settings over the broker's, over Kafka's defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicConfig {
    pub segment_bytes: u32,
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    pub segment_index_bytes: u32,
    pub index_interval_bytes: u32,
    /// Negative means no limit.
    pub retention_ms: i64,
    /// Negative means no limit.
    pub retention_bytes: i64,
    pub delete: bool,
    pub compact: bool,
    pub max_message_bytes: u32,
    pub max_decompressed_message_bytes: u32,
    /// `None` keeps the producer's codec.
    pub compression: Option<Codec>,
    pub compression_levels: Levels,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub delete_retention_ms: i64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    pub min_insync_replicas: usize,
    pub unclean_leader_election: bool,
    pub flush_messages: i64,
    pub flush_ms: i64,
    pub takes_dead_letters: bool,
    pub file_delete_delay_ms: u64,
    pub preallocate: bool,
}

const NEVER: &str = "9223372036854775807";
const WEEK: &str = "604800000";
const CODECS: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];

#[rustfmt::skip]
pub(super) const TOPIC_SETTINGS: &[Setting] = &[
    row("cleanup.policy", "log.cleanup.policy", Kind::List(&["compact", "delete"]), "delete",
        "Whether old records go by age and size (delete), by key (compact), or both."),
    row("compression.gzip.level", "compression.gzip.level", Kind::Int(-1, 9), "-1",
        "The level at which compression.type=gzip compresses a batch that came otherwise: 1 to 9, or -1 for 6."),
    row("compression.lz4.level", "compression.lz4.level", Kind::Int(1, 17), "9",
        "The same for lz4. As in Kafka, 9 is the fast compressor, and any other is a level of the thorough one."),
    row("compression.zstd.level", "compression.zstd.level", Kind::Int(-131_072, 22), "3",
        "The same for zstd, up to 22. A high level holds up the other connections of the producer's core."),
    row("compression.type", "compression.type", Kind::Choice(CODECS), "producer",
        "The codec of stored batches; producer keeps whichever the client used."),
    row("delete.retention.ms", "log.cleaner.delete.retention.ms", long(0), "86400000",
        "How long compaction keeps a tombstone."),
    row("errors.deadletterqueue.group.enable", "", Kind::Boolean, "false",
        "Whether share groups may write their dead letters to it."),
    row("file.delete.delay.ms", "log.segment.delete.delay.ms", long(0), "0",
        "How long the files of a deleted or compacted segment stay, as *.deleted. They go sooner if space runs low, and at a start."),
    row("flush.messages", "log.flush.interval.messages", long(1), NEVER,
        "Sync a partition once this many records are unsynced."),
    row("flush.ms", "log.flush.interval.ms", long(0), NEVER,
        "Sync a partition after this long, if that is sooner than the usual second."),
    row("follower.replication.throttled.replicas", "", Kind::List(&[]), "",
        "The replicas that are throttled while out of sync, as PARTITION:NODE,... or * for all."),
    row("index.interval.bytes", "log.index.interval.bytes", int(0), "4096",
        "Bytes of log between two index entries."),
    row("leader.replication.throttled.replicas", "", Kind::List(&[]), "",
        "The replicas that are throttled when they lead and send to one that is out of sync, as PARTITION:NODE,... or * for all."),
    row("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", long(1), NEVER,
        "The longest that a record waits before compaction looks at it."),
    row("max.decompressed.message.bytes", "max.decompressed.message.bytes", Kind::Int(1, 2_147_483_639), "2147483639",
        "The largest record in a compressed batch, once decompressed."),
    row("max.message.bytes", "message.max.bytes", int(0), "1048588",
        "The largest batch that is accepted, after compression."),
    row("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", long(0), "3600000",
        "How far a producer's timestamp may be ahead of the broker's clock."),
    row("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", long(0), NEVER,
        "How far a producer's timestamp may be behind the broker's clock."),
    row("message.timestamp.type", "log.message.timestamp.type",
        Kind::Choice(&["CreateTime", "LogAppendTime"]), "CreateTime",
        "Whether records bear the producer's time or the broker's."),
    row("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", Kind::Ratio, "0.5",
        "The share of a log that must be new before it is compacted."),
    row("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", long(0), "0",
        "Compaction leaves records younger than this alone."),
    row("unclean.leader.election.enable", "unclean.leader.election.enable", Kind::Boolean, "false",
        "Whether a replica that may lack acknowledged records leads when no other can."),
    row("min.insync.replicas", "min.insync.replicas", int(1), "1",
        "The fewest in-sync replicas that acks=all needs, capped at the replica count."),
    row("preallocate", "log.preallocate", Kind::Boolean, "false",
        "Whether a segment takes all its space at its first write, while space is plentiful. Otherwise it grows in steps."),
    row("retention.bytes", "log.retention.bytes", long(i64::MIN), "-1",
        "The size beyond which a partition loses its oldest segments; -1 for no limit."),
    row("retention.ms", "log.retention.ms", long(-1), WEEK,
        "The age beyond which a segment is deleted; -1 for no limit."),
    row("segment.bytes", "log.segment.bytes", int(1 << 20), "1073741824",
        "The size at which a new segment begins."),
    row("segment.index.bytes", "log.index.size.max.bytes", int(4), "10485760",
        "The size of an active segment's indexes; a full one begins a new segment."),
    row("segment.jitter.ms", "log.roll.jitter.ms", long(0), "0",
        "Up to this much is taken off segment.ms at random, so that partitions roll apart."),
    row("segment.ms", "log.roll.ms", long(1), WEEK,
        "The span of time at which a new segment begins."),
    Setting { default: None, ..row("internal.segment.bytes", "", int(1024), "",
        "Replaces segment.bytes and may be below 1 MiB. Meant for tests.") },

    inert("local.retention.bytes", "log.local.retention.bytes", long(-2), "-2"),
    inert("local.retention.ms", "log.local.retention.ms", long(-2), "-2"),
    inert("remote.copy.lag.bytes", "log.remote.copy.lag.bytes", long(-1), "-1"),
    inert("remote.copy.lag.ms", "log.remote.copy.lag.ms", long(-1), "0"),
    inert("remote.log.copy.disable", "", Kind::Boolean, "false"),
    inert("remote.log.delete.on.disable", "", Kind::Boolean, "false"),
    inert("remote.storage.enable", "", Kind::Boolean, "false"),
];

/// A broker setting that stands in, perhaps in a coarser unit, for one that is not given.
pub(super) struct Fallback {
    pub setting: Setting,
    pub stands_in_for: &'static str,
    unit_ms: i64,
}

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

/// In order of precedence.
#[rustfmt::skip]
pub(super) const FALLBACKS: &[Fallback] = &[
    Fallback { stands_in_for: "log.retention.ms", unit_ms: MINUTE, setting: Setting { default: None,
        ..row("log.retention.minutes", "", int(-1), "", "Used when log.retention.ms is not set.") } },
    Fallback { stands_in_for: "log.retention.ms", unit_ms: HOUR, setting:
        row("log.retention.hours", "", int(-1), "168", "Used when log.retention.ms and log.retention.minutes are not set.") },
    Fallback { stands_in_for: "log.roll.ms", unit_ms: HOUR, setting:
        row("log.roll.hours", "", int(1), "168", "Used when log.roll.ms is not set.") },
    Fallback { stands_in_for: "log.roll.jitter.ms", unit_ms: HOUR, setting:
        row("log.roll.jitter.hours", "", int(0), "0", "Used when log.roll.jitter.ms is not set.") },
    Fallback { stands_in_for: "log.flush.interval.ms", unit_ms: 1, setting:
        row("log.flush.scheduler.interval.ms", "", long(0), NEVER, "Used when log.flush.interval.ms is not set.") },
];

const fn row(
    name: &'static str,
    synonym: &'static str,
    kind: Kind,
    default: &'static str,
    documentation: &'static str,
) -> Setting {
    Setting {
        name,
        kind,
        default: Some(default),
        synonym: if synonym.is_empty() {
            None
        } else {
            Some(synonym)
        },
        documentation,
        has_effect: true,
    }
}

const fn inert(
    name: &'static str,
    synonym: &'static str,
    kind: Kind,
    default: &'static str,
) -> Setting {
    let documentation = "Accepted as Kafka does, but it has no effect in Skidway.";
    Setting {
        has_effect: false,
        ..row(name, synonym, kind, default, documentation)
    }
}

pub fn topic_setting(name: &str) -> Result<&'static Setting, ConfigError> {
    let found = TOPIC_SETTINGS.iter().find(|setting| setting.name == name);
    found.ok_or_else(|| ConfigError(format!("Unknown topic config name: {}", excerpt(name))))
}

pub(super) fn fallbacks(broker_name: &str) -> impl Iterator<Item = &'static Fallback> {
    FALLBACKS
        .iter()
        .filter(move |fallback| fallback.stands_in_for == broker_name)
}

/// The rows that this table adds to the broker's.
pub(super) fn broker_rows() -> impl Iterator<Item = Setting> {
    let synonyms = TOPIC_SETTINGS.iter().filter_map(|setting| {
        let name = setting.synonym?;
        let default = setting.default.filter(|_| fallbacks(name).next().is_none());
        Some(Setting {
            name,
            default,
            synonym: None,
            ..*setting
        })
    });
    synonyms.chain(FALLBACKS.iter().map(|fallback| fallback.setting))
}

/// Whether a broker setting may change while the broker runs.
pub(super) fn may_change(broker_name: &str) -> bool {
    is_dynamic(broker_name)
        || [FOLLOWER_THROTTLE, LEADER_THROTTLE].contains(&broker_name)
        || (super::balancing::ROWS.iter()).any(|row| row.name == broker_name)
}

/// Whether a broker setting is the default of a topic setting.
pub(super) fn is_dynamic(broker_name: &str) -> bool {
    TOPIC_SETTINGS
        .iter()
        .any(|setting| setting.synonym == Some(broker_name))
}

/// A topic's value for a setting.
pub(super) fn value(setting: &Setting, overrides: &Settings, broker: &Settings) -> Option<String> {
    let from_broker = || {
        let synonym = setting.synonym?;
        broker.get(synonym).cloned().or_else(|| {
            fallbacks(synonym).find_map(|fallback| {
                let units: i64 = broker.get(fallback.setting.name)?.parse().ok()?;
                Some(units.saturating_mul(fallback.unit_ms).max(-1).to_string())
            })
        })
    };
    let given = overrides.get(setting.name).cloned().or_else(from_broker);
    given.or_else(|| setting.default.map(String::from))
}

struct Values<'a> {
    overrides: &'a Settings,
    broker: &'a Settings,
}

impl Values<'_> {
    fn optional<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        let setting = topic_setting(name).expect("the name is in the table");
        let given = value(setting, self.overrides, self.broker).and_then(|text| text.parse().ok());
        given.or_else(|| setting.default?.parse().ok())
    }

    fn get<T: std::str::FromStr>(&self, name: &str) -> T {
        self.optional(name).expect("the table's default is valid")
    }
}

impl TopicConfig {
    /// Both maps hold values that have been checked.
    pub fn resolve(overrides: &Settings, broker: &Settings) -> Self {
        let values = Values { overrides, broker };
        let policy: String = values.get("cleanup.policy");
        Self {
            segment_bytes: values
                .optional("internal.segment.bytes")
                .unwrap_or_else(|| values.get("segment.bytes")),
            segment_ms: values.get("segment.ms"),
            segment_jitter_ms: values.get("segment.jitter.ms"),
            segment_index_bytes: values.get("segment.index.bytes"),
            index_interval_bytes: values.get("index.interval.bytes"),
            retention_ms: values.get("retention.ms"),
            retention_bytes: values.get("retention.bytes"),
            delete: list_items(&policy).any(|item| item == "delete"),
            compact: list_items(&policy).any(|item| item == "compact"),
            max_message_bytes: values.get("max.message.bytes"),
            max_decompressed_message_bytes: values.get("max.decompressed.message.bytes"),
            compression: values.optional("compression.type"),
            compression_levels: Levels {
                gzip: values.get("compression.gzip.level"),
                lz4: values.get("compression.lz4.level"),
                zstd: values.get("compression.zstd.level"),
            },
            log_append_time: values.get::<String>("message.timestamp.type") == "LogAppendTime",
            timestamp_before_max_ms: values.get("message.timestamp.before.max.ms"),
            timestamp_after_max_ms: values.get("message.timestamp.after.max.ms"),
            delete_retention_ms: values.get("delete.retention.ms"),
            min_compaction_lag_ms: values.get("min.compaction.lag.ms"),
            max_compaction_lag_ms: values.get("max.compaction.lag.ms"),
            min_cleanable_dirty_ratio: values.get("min.cleanable.dirty.ratio"),
            unclean_leader_election: values.get("unclean.leader.election.enable"),
            min_insync_replicas: values.get("min.insync.replicas"),
            flush_messages: values.get("flush.messages"),
            flush_ms: values.get("flush.ms"),
            takes_dead_letters: values.get("errors.deadletterqueue.group.enable"),
            file_delete_delay_ms: values.get("file.delete.delay.ms"),
            preallocate: values.get("preallocate"),
        }
    }

    /// Checks what no single value shows. Each value has been checked by its row.
    pub fn check_together(overrides: &Settings, broker: &Settings) -> Result<(), ConfigError> {
        let values = Values { overrides, broker };
        if values.get("remote.storage.enable") {
            let reason = "Skidway has no tiered storage";
            return Err(ConfigError::invalid(
                "remote.storage.enable",
                "true",
                reason,
            ));
        }
        if values.get::<i32>("compression.gzip.level") == 0 {
            let reason = "Value must be between 1 and 9, or -1 for the default";
            return Err(ConfigError::invalid("compression.gzip.level", "0", reason));
        }
        for side in ["leader", "follower"] {
            let name = format!("{side}.replication.throttled.replicas");
            let list: String = values.get(&name);
            if list != "*" && !list_items(&list).all(names_a_replica) {
                let reason = "It must be PARTITION:NODE,... or *";
                return Err(ConfigError::invalid(&name, &list, reason));
            }
        }
        let least: i64 = values.get("min.compaction.lag.ms");
        let most: i64 = values.get("max.compaction.lag.ms");
        if least > most {
            return Err(ConfigError(format!(
                "conflict topic config setting min.compaction.lag.ms ({least}) > \
                 max.compaction.lag.ms ({most})"
            )));
        }
        Ok(())
    }
}

fn names_a_replica(item: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    item.split_once(':')
        .is_some_and(|(partition, node)| is_number(partition) && is_number(node))
}

impl Default for TopicConfig {
    fn default() -> Self {
        Self::resolve(&Settings::new(), &Settings::new())
    }
}

//! The table of group settings, with the broker settings that give their defaults and bounds.

use crate::config::broker::row as plain;
use crate::config::setting::{ConfigError, Kind, Setting, excerpt, int};

/// A broker setting's name and default.
pub type Bound = Option<(&'static str, &'static str)>;

pub struct Row {
    pub setting: Setting,
    pub least: Bound,
    pub most: Bound,
}

pub const AUTO_OFFSET_RESET: &str = "share.auto.offset.reset";
pub const DEAD_LETTER_TOPIC: &str = "errors.deadletterqueue.topic.name";
pub const DEAD_LETTER_PREFIX: &str = "errors.deadletterqueue.topic.name.prefix";
pub const STANDBY_TAGS: &str = "streams.rack.aware.assignment.tags";
/// Kafka describes this one only for a group that has it.
pub const TASK_OFFSET_INTERVAL: &str = "streams.task.offset.interval.ms";

/// `share.x` has its default from `group.share.x`, and its bounds from `group.share.min.x` and `group.share.max.x`.
macro_rules! inherited {
    ($protocol:literal $name:literal, $kind:expr, $default:literal, $($least:literal)?..$($most:literal)?, $documentation:literal) => {
        Row {
            setting: Setting {
                synonym: Some(concat!("group.", $protocol, ".", $name)),
                ..plain(concat!($protocol, ".", $name), $kind, &[$default], $documentation)
            },
            least: first(&[$((concat!("group.", $protocol, ".min.", $name), $least))?]),
            most: first(&[$((concat!("group.", $protocol, ".max.", $name), $most))?]),
        }
    };
}

const fn first(bounds: &[(&'static str, &'static str)]) -> Bound {
    bounds.first().copied()
}

const fn own(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    documentation: &'static str,
) -> Row {
    Row {
        setting: plain(name, kind, &[default], documentation),
        least: None,
        most: None,
    }
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    inherited!("consumer" "assignment.interval.ms", int(0), "1000", "0".."15000",
        "The least time between two assignments of a group of the consumer protocol."),
    inherited!("consumer" "heartbeat.interval.ms", int(1), "5000", "5000".."15000",
        "How often a member of the consumer protocol is told to send a heartbeat."),
    inherited!("consumer" "session.timeout.ms", int(1), "45000", "45000".."60000",
        "How long a member of the consumer protocol may be silent."),

    own("errors.deadletterqueue.copy.record.enable", Kind::Boolean, "false",
        "Whether a share group's dead letters hold the record's key and value."),
    own(DEAD_LETTER_TOPIC, Kind::Text, "",
        "The topic for the records that a share group rejects or gives up on. Unset: they are only archived."),
    inherited!("share" "assignment.interval.ms", int(0), "1000", "0".."15000",
        "The least time between two assignments of a share group."),
    own(AUTO_OFFSET_RESET, Kind::Text, "latest",
        "Where a share group starts in a partition: latest, earliest, or some time ago, as in by_duration:PT1H."),
    inherited!("share" "delivery.count.limit", Kind::Int(2, 25), "5", "2".."10",
        "How often a share group delivers a record before it gives up on it."),
    inherited!("share" "heartbeat.interval.ms", int(1), "5000", "5000".."15000",
        "How often a member of a share group is told to send a heartbeat."),
    own("share.isolation.level", Kind::Choice(&["read_committed", "read_uncommitted"]), "read_uncommitted",
        "With read_committed, a share group delivers no record of an open or aborted transaction."),
    inherited!("share" "partition.max.record.locks", Kind::Int(100, 10_000), "2000", "100".."4000",
        "The most records of one partition that a share group has in flight."),
    inherited!("share" "record.lock.duration.ms", Kind::Int(1000, 3_600_000), "30000", "15000".."60000",
        "How long a member of a share group may hold a record without acknowledging it."),
    own("share.renew.acknowledge.enable", Kind::Boolean, "true",
        "Whether a member of a share group may renew its lock on a record."),
    inherited!("share" "session.timeout.ms", int(1), "45000", "45000".."60000",
        "How long a member of a share group may be silent."),

    inherited!("streams" "assignment.interval.ms", int(0), "1000", "0".."15000",
        "The least time between two assignments of a streams group."),
    own("streams.assignor.name", Kind::Choice(&["sticky"]), "sticky",
        "The assignor of a streams group's tasks. There is only one."),
    inherited!("streams" "heartbeat.interval.ms", int(1), "5000", "5000".."15000",
        "How often a member of a streams group is told to send a heartbeat."),
    inherited!("streams" "initial.rebalance.delay.ms", int(0), "3000", ..,
        "How long an empty streams group waits for more members before it assigns."),
    Row { most: Some(("group.streams.max.standby.replicas", "2")),
        ..inherited!("streams" "num.standby.replicas", int(0), "0", ..,
        "How many other instances keep a copy of each task's state.") },
    inherited!("streams" "rack.aware.assignment.tags", Kind::List(&[]), "", ..,
        "The client tags, such as zone, in which a task's copies should differ."),
    inherited!("streams" "session.timeout.ms", int(1), "45000", "45000".."60000",
        "How long a member of a streams group may be silent."),
    inherited!("streams" "task.offset.interval.ms", int(1), "60000", "15000"..,
        "How often a member of a streams group is told to report how far its tasks have come."),
];

/// Kafka's settings that would do nothing here, each with the reason.
const WITHOUT_EFFECT: [(&str, &str); 5] = [
    ("consumer.assignor.offload.enable", ON_THE_CORE),
    ("share.assignor.offload.enable", ON_THE_CORE),
    ("streams.assignor.offload.enable", ON_THE_CORE),
    ("streams.acceptable.recovery.lag", NO_WARM_UP),
    ("streams.num.warmup.replicas", NO_WARM_UP),
];
const ON_THE_CORE: &str = "an assignor always runs on its group's core";
const NO_WARM_UP: &str = "no warm-up tasks are assigned";

pub fn find(name: &str) -> Result<&'static Row, ConfigError> {
    let found = ROWS.iter().find(|row| row.setting.name == name);
    found.ok_or_else(|| {
        ConfigError(match WITHOUT_EFFECT.iter().find(|it| it.0 == name) {
            Some((_, reason)) => format!("{name} would have no effect in Skidway: {reason}"),
            None => format!("Unknown group config name: {}", excerpt(name)),
        })
    })
}

/// The rows that this table adds to the broker's.
pub fn broker_rows() -> impl Iterator<Item = Setting> {
    let rows = ROWS.iter().flat_map(|row| {
        let default = (row.setting.synonym).map(|name| Setting {
            name,
            synonym: None,
            ..row.setting
        });
        let bound = |bound: Bound, documentation| {
            bound.map(|(name, default)| plain(name, row.setting.kind, &[default], documentation))
        };
        [
            default,
            bound(row.least, "The lowest value that a group may be given."),
            bound(row.most, "The highest value that a group may be given."),
        ]
    });
    let prefix = "What the name of a share group's dead-letter topic must start with.";
    (rows.flatten()).chain([plain(DEAD_LETTER_PREFIX, Kind::Text, &["dlq."], prefix)])
}

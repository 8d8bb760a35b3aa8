//! Group settings: what a group goes by, and the checks of what it is given.

mod all;
pub(super) mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

pub use all::GroupConfigs;

use super::broker::text;
use super::setting::list_items;
use super::{ConfigError, Setting, Settings};
use table::{
    AUTO_OFFSET_RESET, Bound, DEAD_LETTER_PREFIX, DEAD_LETTER_TOPIC, ROWS, Row, STANDBY_TAGS,
    TASK_OFFSET_INTERVAL,
};

/// Each further tag makes the search for every standby's place longer.
const STANDBY_TAGS_MAX: usize = 8;

/// A group's own settings, held within the broker's bounds, over the broker's defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupConfig {
    pub consumer: Timing,
    pub share: Timing,
    pub streams: Timing,
    pub delivery: Delivery,
    pub tasks: Tasks,
}

/// For the members of one protocol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub session_timeout: Duration,
    pub heartbeat_interval_ms: i32,
    /// The least time between two runs of a group's assignor.
    pub assignment_interval: Duration,
}

/// How a share group hands out records.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub auto_offset_reset: AutoOffsetReset,
    pub read_committed: bool,
    pub lock_duration: Duration,
    pub count_limit: i16,
    pub record_locks_max: usize,
    pub may_renew: bool,
    pub dead_letter_topic: Option<String>,
    pub copies_dead_letters: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AutoOffsetReset {
    Earliest,
    Latest,
    ByDuration(Duration),
}

/// How a streams group hands out tasks.
#[derive(Clone, Debug, PartialEq)]
pub struct Tasks {
    pub initial_delay: Duration,
    pub standby_replicas: usize,
    pub standby_tags: Vec<String>,
    pub offset_interval_ms: i32,
}

impl std::str::FromStr for AutoOffsetReset {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Java's durations have no unit above days.
        let duration = |text: &str| {
            let span = jiff::fmt::temporal::SpanParser::new().parse_span(text);
            let span = span.ok().filter(|it| it.get_weeks() == 0)?;
            let signed = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
            Duration::try_from(signed.ok()?).ok()
        };
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => (text.strip_prefix("by_duration:").and_then(duration))
                .map(Self::ByDuration)
                .ok_or(
                    "It must be earliest, latest, or by_duration: and a duration such as P1DT2H",
                ),
        }
    }
}

pub fn group_setting(name: &str) -> Result<&'static Setting, ConfigError> {
    table::find(name).map(|row| &row.setting)
}

/// Both maps hold values that their rows have checked.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub own: &'a Settings,
    pub broker: &'a Settings,
}

impl Values<'_> {
    fn bounds(self, row: &Row) -> (i64, i64) {
        let read = |bound: Bound| text(self.broker, bound?.0).parse().ok();
        let most = read(row.most).unwrap_or(i32::MAX.into());
        (read(row.least).unwrap_or(0), most)
    }

    /// The bounds may have moved since the group was given its own value.
    pub fn text(self, row: &Row) -> String {
        let (least, most) = self.bounds(row);
        match (self.own.get(row.setting.name), row.setting.synonym) {
            (Some(own), Some(_)) if let Ok(number) = own.parse::<i64>() => {
                number.min(most).max(least).to_string()
            }
            (Some(own), _) => own.clone(),
            (None, Some(synonym)) => text(self.broker, synonym).into(),
            (None, None) => row.setting.default.unwrap_or_default().into(),
        }
    }

    fn get<T: std::str::FromStr>(self, name: &str) -> T {
        let row = table::find(name).expect("the name is in the table");
        let default = || row.setting.default?.parse().ok();
        (self.text(row).parse().ok().or_else(default)).expect("the table's default is valid")
    }

    fn duration(self, name: &str) -> Duration {
        Duration::from_millis(self.get(name))
    }

    fn timing(self, protocol: &str) -> Timing {
        Timing {
            session_timeout: self.duration(&format!("{protocol}.session.timeout.ms")),
            heartbeat_interval_ms: self.get(&format!("{protocol}.heartbeat.interval.ms")),
            assignment_interval: self.duration(&format!("{protocol}.assignment.interval.ms")),
        }
    }

    /// `prefix` turns a group's names into those that were used.
    fn check_consistent(self, prefix: &str) -> Result<(), ConfigError> {
        for protocol in ["consumer", "share", "streams"] {
            let timing = self.timing(protocol);
            if timing.session_timeout.as_millis() <= timing.heartbeat_interval_ms as u128 {
                return Err(ConfigError(format!(
                    "{prefix}{protocol}.heartbeat.interval.ms must be below {prefix}{protocol}.session.timeout.ms"
                )));
            }
        }
        let tags: String = self.get(STANDBY_TAGS);
        let count = list_items(&tags).count();
        if count > STANDBY_TAGS_MAX || BTreeSet::from_iter(list_items(&tags)).len() < count {
            let reason = format!("It may name up to {STANDBY_TAGS_MAX} tags, and each only once");
            let name = format!("{prefix}{STANDBY_TAGS}");
            return Err(ConfigError::invalid(&name, &tags, reason));
        }
        Ok(())
    }
}

impl GroupConfig {
    pub fn resolve(own: &Settings, broker: &Settings) -> Self {
        let values = Values { own, broker };
        let dead_letter_topic: String = values.get(DEAD_LETTER_TOPIC);
        let tags: String = values.get(STANDBY_TAGS);
        Self {
            consumer: values.timing("consumer"),
            share: values.timing("share"),
            streams: values.timing("streams"),
            delivery: Delivery {
                auto_offset_reset: values.get(AUTO_OFFSET_RESET),
                read_committed: values.get::<String>("share.isolation.level") == "read_committed",
                lock_duration: values.duration("share.record.lock.duration.ms"),
                count_limit: values.get("share.delivery.count.limit"),
                record_locks_max: values.get("share.partition.max.record.locks"),
                may_renew: values.get("share.renew.acknowledge.enable"),
                dead_letter_topic: Some(dead_letter_topic).filter(|name| !name.is_empty()),
                copies_dead_letters: values.get("errors.deadletterqueue.copy.record.enable"),
            },
            tasks: Tasks {
                initial_delay: values.duration("streams.initial.rebalance.delay.ms"),
                standby_replicas: values.get("streams.num.standby.replicas"),
                standby_tags: list_items(&tags).map(Into::into).collect(),
                offset_interval_ms: values.get(TASK_OFFSET_INTERVAL),
            },
        }
    }

    /// Checks what its row cannot, of a value that the row has passed.
    pub fn check_value(name: &str, value: &str) -> Result<(), ConfigError> {
        let fault = match name {
            AUTO_OFFSET_RESET => value.parse::<AutoOffsetReset>().err(),
            DEAD_LETTER_TOPIC if value.starts_with("__") => Some("It must not start with __"),
            _ => None,
        };
        fault.map_or(Ok(()), |it| Err(ConfigError::invalid(name, value, it)))
    }

    /// Checks a value that is being set against the broker's settings. Those that a group has
    /// already are not, so that a bound that has moved is in the way of no other change.
    pub fn check_allowed(name: &str, value: &str, broker: &Settings) -> Result<(), ConfigError> {
        let (row, own) = (table::find(name)?, &Settings::new());
        let (least, most) = Values { own, broker }.bounds(row);
        let prefix = text(broker, DEAD_LETTER_PREFIX);
        let reason = match (value.parse::<i64>(), row.least, row.most) {
            (Ok(number), Some((bound, _)), _) if number < least => {
                format!("Value must be at least {least}; see {bound}")
            }
            (Ok(number), _, Some((bound, _))) if number > most => {
                format!("Value must be no more than {most}; see {bound}")
            }
            _ if name == DEAD_LETTER_TOPIC && !value.is_empty() && !value.starts_with(prefix) => {
                format!("It must start with {prefix}; see {DEAD_LETTER_PREFIX}")
            }
            _ => return Ok(()),
        };
        Err(ConfigError::invalid(name, value, reason))
    }

    /// Checks what no single value shows.
    pub fn check_together(own: &Settings, broker: &Settings) -> Result<(), ConfigError> {
        Values { own, broker }.check_consistent("")
    }

    /// The bounds hold for the groups' own values, and not for the broker's defaults.
    pub fn check_defaults(broker: &Settings) -> Result<(), ConfigError> {
        let own = &Settings::new();
        let values = Values { own, broker };
        for row in ROWS {
            let (least, most) = values.bounds(row);
            if let Some(((min, _), (max, _))) = row.least.zip(row.most).filter(|_| least > most) {
                return Err(ConfigError(format!("{min} is above {max}")));
            }
        }
        values.check_consistent("group.")
    }
}

//! The level of each logger. A logger is a module of the source, with those below it.

use std::collections::BTreeMap;

use tracing_subscriber::filter::{LevelFilter, Targets};

use crate::config::excerpt;

const ROOT: &str = "root";
const LOGGERS: [&str; 13] = [
    ROOT,
    "skidway.controller",
    "skidway.coordinator",
    "skidway.host",
    "skidway.metrics",
    "skidway.partition",
    "skidway.replication",
    "skidway.security",
    "skidway.server",
    "skidway.server.connection",
    "skidway.shard",
    "skidway.storage",
    "skidway.storage.cleaner",
];
/// Kafka's names. No line is fatal, since a broker that stops prints its reason by itself.
const LEVELS: [(&str, LevelFilter); 6] = [
    ("TRACE", LevelFilter::TRACE),
    ("DEBUG", LevelFilter::DEBUG),
    ("INFO", LevelFilter::INFO),
    ("WARN", LevelFilter::WARN),
    ("ERROR", LevelFilter::ERROR),
    ("FATAL", LevelFilter::OFF),
];
const USUAL: (&str, LevelFilter) = LEVELS[2];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LevelError {
    #[error("Logger {0} does not exist; there are {all}.", all = LOGGERS.join(", "))]
    UnknownLogger(String),
    #[error("{0} is not a log level; choose TRACE, DEBUG, INFO, WARN, ERROR or FATAL.")]
    UnknownLevel(String),
    #[error("The root logger's level cannot be removed; set it to INFO.")]
    RootNeedsOne,
}

/// Those that were set. Any other logger has its parent's.
#[derive(Clone, Default)]
pub struct Levels(BTreeMap<&'static str, (&'static str, LevelFilter)>);

impl Levels {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Without a level, the logger follows its parent again.
    pub fn set(&mut self, logger: &str, level: Option<&str>) -> Result<(), LevelError> {
        let known = LOGGERS.into_iter().find(|known| *known == logger);
        let logger = known.ok_or_else(|| LevelError::UnknownLogger(excerpt(logger)))?;
        match level {
            None if logger == ROOT => return Err(LevelError::RootNeedsOne),
            None => self.0.remove(logger),
            Some(name) => {
                let level = LEVELS.into_iter().find(|level| level.0 == name);
                let level = level.ok_or_else(|| LevelError::UnknownLevel(excerpt(name)))?;
                self.0.insert(logger, level)
            }
        };
        Ok(())
    }

    /// Every logger, with the name of the level in force.
    pub fn all(&self) -> Vec<(&'static str, &'static str)> {
        Vec::from(LOGGERS.map(|logger| (logger, self.of(logger).0)))
    }

    fn of(&self, logger: &str) -> (&'static str, LevelFilter) {
        match self.0.get(logger) {
            Some(level) => *level,
            None if logger == ROOT => USUAL,
            None => self.of(logger.rsplit_once('.').map_or(ROOT, |it| it.0)),
        }
    }

    pub(super) fn filter(&self) -> Targets {
        let own = self.0.iter().filter(|(logger, _)| **logger != ROOT);
        let root = self.of(ROOT).1;
        Targets::new()
            // A library's finer lines may hold what passes through it, such as passwords.
            .with_default(root.min(USUAL.1))
            // It reports every lost heartbeat; the quorum's own lines say what matters.
            .with_target("openraft", LevelFilter::OFF)
            .with_target("skidway", root)
            // So that the log says why it has fallen silent.
            .with_target("skidway::logging", USUAL.1)
            .with_targets(own.map(|(logger, level)| (logger.replace('.', "::"), level.1)))
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn every_logger_is_a_module() {
        for logger in &LOGGERS[1..] {
            let path = logger.replace("skidway", "src").replace('.', "/");
            let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
            assert!(root.join(path).is_dir(), "{logger}");
        }
    }

    #[test]
    fn a_logger_follows_its_parent_and_libraries_never_say_more() {
        let mut levels = Levels::new();
        levels.set("root", Some("TRACE")).unwrap();
        levels.set("skidway.storage", Some("WARN")).unwrap();
        assert!(levels.all().contains(&("skidway.storage.cleaner", "WARN")));
        for (target, level, is_on) in [
            ("skidway::node", Level::TRACE, true),
            ("skidway::storage::cleaner::pass", Level::INFO, false),
            ("skidway::storage::cleaner::pass", Level::WARN, true),
            ("hyper", Level::DEBUG, false),
            ("openraft::raft", Level::ERROR, false),
        ] {
            assert_eq!(levels.filter().would_enable(target, &level), is_on);
        }
        levels.set("skidway.storage", None).unwrap();
        assert!(levels.all().iter().all(|(_, level)| *level == "TRACE"));
    }
}

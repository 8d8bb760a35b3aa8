//! The broker settings that may change while the broker runs, and how they enter its configuration.

use super::listener::split_prefix;
use super::setting::{ConfigError, Setting, excerpt};
use super::{
    BrokerConfig, GroupConfig, Listener, Settings, broker_setting, connections, security, topic,
};

/// Whoever uses one of these reads it from the latest image.
const NAMES: &[&str] = &[
    "errors.deadletterqueue.auto.create.topics.enable",
    "errors.deadletterqueue.topic.name.prefix",
    "group.consumer.assignment.interval.ms",
    "group.share.assignment.interval.ms",
    "group.streams.assignment.interval.ms",
    "log.cleaner.backoff.ms",
    "log.cleaner.dedupe.buffer.size",
    "log.cleaner.io.max.bytes.per.second",
    "max.connection.creation.rate",
    "max.connections",
    "max.connections.per.ip",
    "max.connections.per.ip.overrides",
    "producer.id.expiration.ms",
    "skidway.scrub.period.ms",
    "transaction.partition.verification.enable",
];

/// A listener may have its own value of these.
const LISTENER_LIMITS: [&str; 2] = ["max.connection.creation.rate", "max.connections"];

/// As in Kafka, these change only for one listener of one node.
const OF_STORES: [&str; 10] = [
    "ssl.key.password",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.keystore.type",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.password",
    "ssl.truststore.type",
];

pub(super) fn may_change(name: &str) -> bool {
    topic::may_change(name) || NAMES.contains(&name)
}

/// The listener and the row, if the name is that of a setting of a listener's key or trust store.
pub fn store_setting(name: &str) -> Option<(&str, &'static Setting)> {
    security::per_listener(name).filter(|(_, setting)| OF_STORES.contains(&setting.name))
}

/// The same for every setting of one listener that may change.
pub(super) fn listener_setting(name: &str) -> Option<(&str, &'static Setting)> {
    let limit = connections::per_listener(name).filter(|it| LISTENER_LIMITS.contains(&it.name));
    store_setting(name).or(Some(split_prefix(name)?.0).zip(limit))
}

/// Finds the row of a setting that may change for all nodes and listeners.
pub fn check_dynamic_default(name: &str) -> Result<&'static Setting, ConfigError> {
    let found = broker_setting(name);
    found.filter(|_| may_change(name)).ok_or_else(|| {
        let cause = match found {
            Some(_) if OF_STORES.contains(&name) => "It needs the prefix listener.name.NAME.",
            Some(_) => "It is read at start-up.",
            None => "It is not among the settings that Skidway can change while it runs.",
        };
        let name = excerpt(name);
        ConfigError(format!(
            "Cannot update these configs dynamically: [{name}]. {cause}"
        ))
    })
}

impl BrokerConfig {
    /// Finds the row of a setting that a client wants to change, for this node or for all.
    pub fn check_dynamic(
        &self,
        name: &str,
        is_for_all: bool,
    ) -> Result<&'static Setting, ConfigError> {
        let Some((owner, setting)) = listener_setting(name) else {
            return check_dynamic_default(name);
        };
        let is_of_a_store = OF_STORES.contains(&setting.name);
        let cause = match self.listeners.iter().find(|it| it.is_named(owner)) {
            None => "No listener for clients has that name.",
            Some(_) if is_of_a_store && is_for_all => "It can be set only for one broker.",
            Some(it) if is_of_a_store && !it.protocol.has_tls() => "That listener has no TLS.",
            Some(_) => return Ok(setting),
        };
        let name = excerpt(name);
        Err(ConfigError(format!("Cannot update {name}. {cause}")))
    }

    /// These settings, with what was set while running in force. Later layers win.
    pub fn with_dynamic(mut self, layers: [&Settings; 2]) -> Self {
        for (name, value) in layers.into_iter().flatten() {
            if let Some((owner, setting)) = store_setting(name) {
                for listener in self.listeners.iter_mut().filter(|it| it.is_named(owner)) {
                    (listener.security.0).insert(setting.name.into(), value.clone());
                }
            } else if NAMES.contains(&name.as_str()) || listener_setting(name).is_some() {
                self.dynamic.insert(name.clone(), value.clone());
                self.read_again(name);
            }
        }
        self
    }

    /// Checks what no single value shows. `merged` has all the layers of settings.
    pub fn check_changed(&self, merged: &Settings) -> Result<(), ConfigError> {
        GroupConfig::check_defaults(merged)?;
        let has_no_overrides = self.connection_overrides()?.is_empty();
        let is_closed = |listener| self.max_connections_on(listener) == Some(0);
        // The setting outlasts a restart, and only a client can delete it.
        if self.max_connections == 0
            || self.max_connections_per_ip == 0 && has_no_overrides
            || self.listeners.iter().all(is_closed)
        {
            let fault = "With these limits no client could connect, not even to raise them again.";
            return Err(ConfigError(fault.into()));
        }
        Ok(())
    }
}

impl Listener {
    /// Settings have its name in small letters.
    pub fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings;
    use crate::config::tests::broker;

    const TWO: &str = "listeners=PLAINTEXT://:1,SSL://:2\nssl.keystore.password=old\n\
                       max.connections=5\nlistener.name.ssl.max.connections=4";

    #[test]
    fn every_name_has_a_row() {
        for name in NAMES.iter().chain(&OF_STORES) {
            assert!(broker_setting(name).is_some(), "{name}");
        }
    }

    #[test]
    fn a_store_changes_only_for_one_nodes_listener_with_tls() {
        for (name, is_for_all, cause) in [
            ("max.connections", true, ""),
            ("listener.name.ssl.max.connections", true, ""),
            ("listener.name.ssl.ssl.key.password", false, ""),
            ("listener.name.ssl.ssl.key.password", true, "one broker"),
            ("listener.name.plaintext.ssl.key.password", false, "no TLS"),
            ("listener.name.other.max.connections", false, "No listener"),
            ("listener.name.ssl.ssl.client.auth", false, "not among"),
            ("ssl.key.password", false, "prefix"),
            ("node.id", false, "start-up"),
        ] {
            let refusal = broker(TWO).check_dynamic(name, is_for_all).err();
            let text = refusal.map(|it| it.0).unwrap_or_default();
            assert!(text.contains(cause), "{name}: {text}");
            assert_eq!(text.is_empty(), cause.is_empty(), "{name}: {text}");
        }
    }

    #[test]
    fn later_layers_win_and_passwords_reach_only_their_listener() {
        let cluster = settings(&[("max.connections", "6"), ("log.cleaner.backoff.ms", "7")]);
        let node = settings(&[
            ("max.connections", "8"),
            ("listener.name.ssl.max.connections", "9"),
            ("listener.name.ssl.ssl.keystore.password", "hunter2"),
        ]);
        let config = broker(TWO).with_dynamic([&cluster, &node]);
        assert_eq!(config.max_connections, 8);
        assert_eq!(config.log_cleaner_backoff_ms, 7);
        assert_eq!(config.max_connections_on(&config.listeners[1]), Some(9));
        let password = |at: usize| config.listeners[at].security.get("ssl.keystore.password");
        assert_eq!([0, 1].map(password), [Some("old"), Some("hunter2")]);
        assert!(!format!("{config:?}").contains("hunter2"));
    }

    #[test]
    fn no_change_locks_every_client_out() {
        let none = Settings::new();
        let check = |pairs: &[_]| {
            let config = broker(TWO).with_dynamic([&none, &settings(pairs)]);
            config.check_changed(&none).is_ok()
        };
        let (per_ip, overrides) = ("max.connections.per.ip", "max.connections.per.ip.overrides");
        let closed = ("listener.name.ssl.max.connections", "0");
        let other = ("listener.name.plaintext.max.connections", "0");
        assert!(check(&[closed]) && check(&[(per_ip, "0"), (overrides, "[::1]:5")]));
        assert!(!check(&[closed, other]) && !check(&[("max.connections", "0")]));
        assert!(!check(&[(per_ip, "0")]) && !check(&[(overrides, "localhost")]));
    }
}

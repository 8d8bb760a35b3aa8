//! The limits on connections that a listener, a mechanism or an address may have its own value for.

use std::time::Duration;

use super::listener::split_prefix;
use super::setting::{ConfigError, Setting, excerpt, list_items};
use super::{BrokerConfig, Listener, broker_setting};

const MAX_CONNECTIONS: &str = "max.connections";
const CREATION_RATE: &str = "max.connection.creation.rate";
const MAX_REAUTH: &str = "connections.max.reauth.ms";
const SASL_RECEIVE_SIZE: &str = "sasl.server.max.receive.size";
pub(super) const SASL_RECEIVE_SIZE_MAX: i32 = 1 << 20;
const OVERRIDES: &str = "max.connections.per.ip.overrides";
const MECHANISMS: [&str; 4] = ["oauthbearer", "plain", "scram-sha-256", "scram-sha-512"];

/// The parts of `listener.name.<listener>.[<mechanism>.]<setting>`.
struct Prefixed<'a> {
    listener: &'a str,
    /// Empty for all of them.
    mechanism: &'a str,
    setting: &'a str,
}

fn split(name: &str) -> Option<Prefixed<'_>> {
    let (listener, rest) = split_prefix(name)?;
    let (mechanism, setting) = match rest.split_once('.') {
        Some((mechanism, MAX_REAUTH)) => (mechanism, MAX_REAUTH),
        _ => ("", rest),
    };
    let is_mechanism = |known: &&str| known.eq_ignore_ascii_case(mechanism);
    let is_ours = [
        MAX_CONNECTIONS,
        CREATION_RATE,
        MAX_REAUTH,
        SASL_RECEIVE_SIZE,
    ]
    .contains(&setting)
        && (mechanism.is_empty() || MECHANISMS.iter().any(is_mechanism));
    is_ours.then_some(Prefixed {
        listener,
        mechanism,
        setting,
    })
}

/// The row that checks a listener's own value, for the settings of this file.
pub(super) fn per_listener(name: &str) -> Option<&'static Setting> {
    broker_setting(split(name)?.setting)
}

/// Kafka's users raise it to silence clients that lack TLS. No login needs more than our most, and
/// anyone may send that much. Returns a notice if the value is lowered.
pub(super) fn lower_receive_size(name: &str, value: &mut String) -> Option<String> {
    let asked = value.trim().parse::<i32>().ok()?;
    (name.ends_with(SASL_RECEIVE_SIZE) && asked > SASL_RECEIVE_SIZE_MAX).then(|| {
        *value = SASL_RECEIVE_SIZE_MAX.to_string();
        format!(
            "{} is lowered to {value}, which is enough for any login",
            excerpt(name)
        )
    })
}

impl BrokerConfig {
    fn own_value(&self, listener: &Listener, mechanism: &str, setting: &str) -> Option<usize> {
        let is_wanted = |name: Prefixed| {
            name.setting == setting
                && name.listener.eq_ignore_ascii_case(&listener.name)
                && name.mechanism.eq_ignore_ascii_case(mechanism)
        };
        let mut given = self.dynamic.iter().chain(&self.given);
        let (_, value) = given.find(|(name, _)| split(name).is_some_and(is_wanted))?;
        value.parse().ok()
    }

    /// It holds beside the broker's limit, as does the next.
    pub fn max_connections_on(&self, listener: &Listener) -> Option<usize> {
        self.own_value(listener, "", MAX_CONNECTIONS)
    }

    pub fn max_connection_rate_on(&self, listener: &Listener) -> Option<usize> {
        self.own_value(listener, "", CREATION_RATE)
    }

    pub fn sasl_max_receive_size_on(&self, listener: &Listener) -> usize {
        self.own_value(listener, "", SASL_RECEIVE_SIZE)
            .unwrap_or(self.sasl_server_max_receive_size)
    }

    /// How long a login lasts; `None` for as long as its connection.
    pub fn session_lifetime(&self, listener: &Listener, mechanism: &str) -> Option<Duration> {
        let own = self.own_value(listener, mechanism, MAX_REAUTH);
        let own = own.or_else(|| self.own_value(listener, "", MAX_REAUTH));
        let milliseconds = own.unwrap_or(self.connections_max_reauth_ms);
        (milliseconds > 0).then(|| Duration::from_millis(milliseconds as u64))
    }

    /// Each host, as a name or an address, with the most connections that it may have.
    pub fn connection_overrides(&self) -> Result<Vec<(&str, usize)>, ConfigError> {
        let parse = |item| {
            let parsed = str::rsplit_once(item, ':').and_then(|(host, count)| {
                let host = host.trim().trim_start_matches('[').trim_end_matches(']');
                Some((host, count.trim().parse().ok()?)).filter(|_| !host.is_empty())
            });
            parsed.ok_or_else(|| ConfigError::invalid(OVERRIDES, item, "Expected HOST:COUNT,..."))
        };
        list_items(&self.max_connections_per_ip_overrides)
            .map(parse)
            .collect()
    }

    pub(super) fn check_connections(&self, notices: &mut Vec<String>) -> Result<(), ConfigError> {
        for name in self.given.keys() {
            let Some(Prefixed { listener, .. }) = split(name) else {
                continue;
            };
            if !(self.listeners.iter()).any(|known| known.name.eq_ignore_ascii_case(listener)) {
                notices.push(format!(
                    "{} has no effect, since no listener for clients has that name",
                    excerpt(name)
                ));
            }
        }
        self.connection_overrides().map(drop)
    }
}

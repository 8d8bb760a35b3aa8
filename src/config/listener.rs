//! Listeners: where the broker listens, and where it tells clients to connect.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::broker::text;
use super::setting::{ConfigError, excerpt, list_items};
use super::{SecuritySettings, Settings};

/// `HOST:PORT`. An IPv6 host is written in brackets and held without them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// Empty means every interface.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn is_wildcard(&self) -> bool {
        self.host.is_empty()
            || self
                .host
                .parse()
                .is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "Expected HOST:PORT, with an IPv6 host in brackets";
        let (host, port) = text.rsplit_once(':').ok_or(EXPECTED)?;
        let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        let host = match host
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            Some(inner) if inner.parse::<Ipv6Addr>().is_ok() => inner,
            // Kafka takes it so too, since the port is never left out.
            None if host.parse::<Ipv6Addr>().is_ok() => host,
            None if host.len() <= 255 && host.bytes().all(in_name) => host,
            _ => return Err(EXPECTED),
        };
        let port = port
            .parse()
            .map_err(|_| "The port must be a number from 0 to 65535")?;
        Ok(Self {
            host: host.into(),
            port,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(formatter, "[{}]:{}", self.host, self.port)
        } else {
            write!(formatter, "{}:{}", self.host, self.port)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecurityProtocol {
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

impl SecurityProtocol {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "PLAINTEXT" => Some(Self::Plaintext),
            "SSL" => Some(Self::Ssl),
            "SASL_PLAINTEXT" => Some(Self::SaslPlaintext),
            "SASL_SSL" => Some(Self::SaslSsl),
            _ => None,
        }
    }

    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    pub protocol: SecurityProtocol,
    pub security: SecuritySettings,
    pub bind: Address,
    /// Its host is never a wildcard. Its port is 0 when the bound port is meant.
    pub advertised: Address,
}

impl Listener {
    /// Fills in the port that the kernel picked, wherever port 0 was asked for.
    pub fn set_bound_port(&mut self, port: u16) {
        self.bind.port = port;
        if self.advertised.port == 0 {
            self.advertised.port = port;
        }
    }
}

/// The listener and the setting in `listener.name.<listener>.<setting>`.
pub(super) fn split_prefix(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("listener.name.")?.split_once('.')
}

pub(super) fn is_controller(given: &Settings, listener: &str) -> bool {
    list_items(text(given, "controller.listener.names")).any(|it| it.eq_ignore_ascii_case(listener))
}

pub(super) fn from_settings(given: &Settings) -> Result<Vec<Listener>, ConfigError> {
    let mut advertised = named_addresses(given, "advertised.listeners")?;
    advertised.retain(|(name, _)| !is_controller(given, name));

    let mut listeners = Vec::new();
    for (name, bind) in named_addresses(given, "listeners")? {
        if is_controller(given, &name) {
            continue;
        }
        let position = advertised.iter().position(|(other, _)| *other == name);
        let explicit = position.map(|position| advertised.remove(position).1);
        listeners.push(Listener {
            protocol: protocol(given, &name)?,
            security: SecuritySettings::default(),
            advertised: advertised_address(&bind, explicit)?,
            name,
            bind,
        });
    }
    if listeners.is_empty() {
        let reason = "At least one listener must be for clients";
        return Err(ConfigError::invalid(
            "listeners",
            text(given, "listeners"),
            reason,
        ));
    }
    if let Some((name, _)) = advertised.first() {
        let reason = "No listener has this name";
        return Err(ConfigError::invalid("advertised.listeners", name, reason));
    }
    Ok(listeners)
}

pub(super) fn named_addresses(
    given: &Settings,
    setting: &str,
) -> Result<Vec<(String, Address)>, ConfigError> {
    let mut found: Vec<(String, Address)> = Vec::new();
    for item in list_items(text(given, setting)) {
        let invalid = |reason| ConfigError::invalid(setting, item, reason);
        let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let (name, address) = item
            .split_once("://")
            .filter(|(name, _)| !name.is_empty() && name.bytes().all(in_name))
            .ok_or_else(|| {
                invalid("Expected NAME://HOST:PORT, such as PLAINTEXT://localhost:9092")
            })?;
        let name = name.to_uppercase();
        if found.iter().any(|(other, _)| *other == name) {
            return Err(invalid("Each listener must have a different name"));
        }
        found.push((name, address.parse().map_err(invalid)?));
    }
    Ok(found)
}

pub(super) fn protocol(given: &Settings, listener: &str) -> Result<SecurityProtocol, ConfigError> {
    const MAP: &str = "listener.security.protocol.map";
    let mut protocol = listener.to_owned();
    for item in list_items(text(given, MAP)) {
        let pair = item.split_once(':');
        let (name, mapped) =
            pair.ok_or_else(|| ConfigError::invalid(MAP, item, "Expected NAME:PROTOCOL"))?;
        if name.trim().eq_ignore_ascii_case(listener) {
            protocol = mapped.trim().to_uppercase();
        }
    }
    SecurityProtocol::named(&protocol).ok_or_else(|| {
        ConfigError(format!(
            "{} is not a security protocol; add {listener}:PLAINTEXT or another to {MAP}",
            excerpt(&protocol)
        ))
    })
}

pub(super) fn advertised_address(
    bind: &Address,
    explicit: Option<Address>,
) -> Result<Address, ConfigError> {
    let mut address = match explicit {
        Some(address) if address.is_wildcard() && !address.host.is_empty() => {
            let reason = "Clients cannot connect to a wildcard address; give a name or address of this machine";
            return Err(ConfigError::invalid(
                "advertised.listeners",
                &address.to_string(),
                reason,
            ));
        }
        Some(address) => address,
        None => bind.clone(),
    };
    if address.is_wildcard() {
        address.host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
    }
    Ok(address)
}

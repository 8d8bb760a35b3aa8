//! Kafka's client properties, as `--command-config` takes them. Applications share such a file
//! with the tools, so most of what is in one is not for us.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{Options, Security};
use crate::config::{self, JAAS_FILE, SecurityProtocol, SecuritySettings, Settings, excerpt};
use crate::security::oauth::TokenSource;

const PROTOCOL: &str = "security.protocol";

const OF_TLS: &[&str] = &[
    "ssl.cipher.suites",
    "ssl.enabled.protocols",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.password",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.keystore.type",
    "ssl.protocol",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.password",
    "ssl.truststore.type",
];

const OF_SASL: &[&str] = &[
    JAAS_FILE,
    "sasl.jaas.config",
    "sasl.mechanism",
    "sasl.password",
    "sasl.username",
];

/// librdkafka's names, each with Java's for the same, and the one that would make it needless.
#[rustfmt::skip]
const OF_LIBRDKAFKA: &[(&str, &str, &str)] = &[
    ("sasl.mechanisms", "sasl.mechanism", ""),
    ("ssl.ca.location", "ssl.truststore.location", "ssl.truststore.certificates"),
    ("ssl.ca.pem", "ssl.truststore.certificates", "ssl.truststore.location"),
    ("ssl.certificate.location", "ssl.keystore.certificate.chain", "ssl.keystore.location"),
    ("ssl.certificate.pem", "ssl.keystore.certificate.chain", "ssl.keystore.location"),
    ("ssl.key.location", "ssl.keystore.key", "ssl.keystore.location"),
    ("ssl.key.pem", "ssl.keystore.key", "ssl.keystore.location"),
];

impl Options {
    /// Their placeholders are filled already. Returns the names of those that have no effect.
    pub fn apply_properties(&mut self, mut properties: Settings) -> Result<Vec<String>> {
        let protocol = properties.remove(PROTOCOL).unwrap_or("PLAINTEXT".into());
        let protocol = SecurityProtocol::named(&protocol.to_uppercase())
            .context("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")?;
        let mechanism = (properties.get("sasl.mechanism")).or(properties.get("sasl.mechanisms"));
        let uses_tokens = protocol.has_sasl() && mechanism.is_some_and(|it| it == "OAUTHBEARER");
        let is_heeded = |name: &str| {
            protocol.has_tls() && OF_TLS.contains(&name)
                || protocol.has_sasl() && OF_SASL.contains(&name)
                || uses_tokens && TokenSource::PROPERTIES.contains(&name)
        };
        respell(&mut properties, is_heeded)?;
        let mut security = SecuritySettings::default();
        let mut unused = Vec::new();
        for (name, value) in properties {
            let duration = || {
                let milliseconds = value.parse::<u32>().ok().filter(|&count| count > 0);
                let milliseconds =
                    milliseconds.with_context(|| format!("{name} must be a positive number"));
                milliseconds.map(|count| Duration::from_millis(count.into()))
            };
            match name.as_str() {
                "client.id" => {
                    ensure!(
                        value.len() <= crate::protocol::STRING_LENGTH_MAX,
                        "client.id is too long"
                    );
                    self.client_id = value;
                }
                "request.timeout.ms" => self.request_timeout = duration()?,
                "default.api.timeout.ms" => self.retry_timeout = duration()?,
                "socket.connection.setup.timeout.ms" => self.connect_timeout = duration()?,
                known if is_heeded(known) => drop(security.0.insert(name, value)),
                _ => unused.push(left_over(&name, &value, protocol)?),
            }
        }
        self.security = Security::new(protocol, &security)?;
        Ok(unused)
    }
}

/// Where a file has both spellings, Java's holds, as it does for Kafka's tools.
fn respell(properties: &mut Settings, is_heeded: impl Fn(&str) -> bool) -> Result<()> {
    for &(theirs, java, rival) in OF_LIBRDKAFKA {
        if !is_heeded(java) || properties.contains_key(java) || properties.contains_key(rival) {
            continue;
        }
        let Some(mut value) = properties.remove(theirs).filter(|value| !value.is_empty()) else {
            continue;
        };
        // It asks for the system's authorities.
        if theirs == "ssl.ca.location" && value == "probe" {
            continue;
        }
        if theirs.ends_with(".location") && !java.ends_with(".location") {
            let bytes = std::fs::read(&value);
            let bytes = bytes.with_context(|| format!("cannot read {theirs} {value:?}"))?;
            value = encoding_rs::UTF_8.decode(&bytes).0.into();
        }
        properties.insert(java.into(), value);
    }
    Ok(())
}

/// How the name is to appear in the notice, if it is safe to do without it.
fn left_over(name: &str, value: &str, protocol: SecurityProtocol) -> Result<String> {
    let shown = excerpt(name);
    let ours = || OF_TLS.iter().chain(OF_SASL).copied();
    if ours().any(|known| known == name) || OF_LIBRDKAFKA.iter().any(|row| row.0 == name) {
        return Ok(match protocol {
            SecurityProtocol::Plaintext => format!("{shown} ({PROTOCOL} is PLAINTEXT)"),
            _ => shown,
        });
    }
    if let Some(right) = config::misspelling_of(name, ours().chain([PROTOCOL])) {
        // Without its protocol, a client would send in the clear what was meant to be secret.
        if right == PROTOCOL && protocol == SecurityProtocol::Plaintext
            || protocol.has_tls() && right.starts_with("ssl.")
        {
            bail!("unknown property {shown}; did you mean {right}?");
        }
        return Ok(format!("{shown} (did you mean {right}?)"));
    }
    let decides_trust = name == "ssl.crl.location" && !value.is_empty()
        || name.starts_with("ssl.") && config::is_unsupported_security(name, value);
    ensure!(
        !(protocol.has_tls() && decides_trust),
        "{shown} is a security property that Skidway does not support"
    );
    Ok(shown)
}

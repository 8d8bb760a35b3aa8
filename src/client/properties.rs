//! Kafka's client properties, as `--command-config` takes them.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{Options, Security};
use crate::config::{SecurityProtocol, SecuritySettings, Settings};

const SECURITY: &[&str] = &[
    "sasl.jaas.config",
    "sasl.mechanism",
    "ssl.enabled.protocols",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.password",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.location",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
];

impl Options {
    /// Returns the names of the properties that have no effect.
    pub fn apply_properties(&mut self, properties: Settings) -> Result<Vec<String>> {
        let mut protocol = SecurityProtocol::Plaintext;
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
                "security.protocol" => {
                    protocol = SecurityProtocol::named(&value.to_uppercase()).context(
                        "security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL",
                    )?
                }
                "ssl.keystore.type" | "ssl.truststore.type" => {
                    ensure!(
                        value == "PEM",
                        "{name} must be PEM; convert the store with keytool and `openssl pkcs12`"
                    )
                }
                // These ask for what happens anyway.
                "ssl.protocol" if matches!(value.as_str(), "TLS" | "TLSv1.3") => {}
                known if SECURITY.contains(&known) => drop(security.0.insert(name, value)),
                other
                    if ["ssl.", "sasl.", "security."]
                        .iter()
                        .any(|family| other.starts_with(family)) =>
                {
                    bail!("{name:?} is a security property that Skidway does not support")
                }
                _ => unused.push(name),
            }
        }
        ensure!(
            protocol != SecurityProtocol::Plaintext || security.0.is_empty(),
            "ssl.* and sasl.* need a security.protocol other than PLAINTEXT"
        );
        self.security = Security::new(protocol, &security)?;
        Ok(unused)
    }
}

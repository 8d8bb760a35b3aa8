//! Everything that decides how a connection is made.

use std::time::Duration;

use super::Security;

pub(super) const CLIENT_ID: &str = "skidway";

#[derive(Clone, Debug)]
pub struct Options {
    /// `HOST:PORT` of brokers to ask first. One that answers is enough.
    pub bootstrap_servers: Vec<String>,
    pub client_id: String,
    pub security: Security,
    /// For each address, and again for the broker's first answer.
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    /// How long an operation is repeated while it fails with a retriable error.
    pub retry_timeout: Duration,
}

impl Options {
    pub fn new(bootstrap_servers: Vec<String>) -> Self {
        Self {
            bootstrap_servers,
            client_id: CLIENT_ID.into(),
            security: Security::default(),
            connect_timeout: Duration::from_secs(4),
            request_timeout: Duration::from_secs(30),
            retry_timeout: Duration::from_secs(30),
        }
    }

    /// The timeout to put in a request: a broker that runs out of time can still tell us so.
    pub fn broker_timeout_ms(&self) -> i32 {
        milliseconds(self.request_timeout * 5 / 6)
    }
}

pub(super) fn milliseconds(time: Duration) -> i32 {
    time.as_millis().try_into().unwrap_or(i32::MAX)
}

//! An address of an issuer's: https, http or a file. Using one blocks.

use std::fmt;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::config::SecuritySettings;
use crate::security::tls;

/// Well within the time that a login has.
const PATIENCE: Duration = Duration::from_secs(4);
const BYTES_MAX: u64 = 1 << 20;

pub enum Endpoint {
    File(String),
    Web(Uri, Agent),
}

impl Endpoint {
    /// `trust` may name a trust store for https. Without one, the system's authorities are trusted.
    pub fn new(url: &str, trust: &SecuritySettings) -> Result<Self> {
        const FORM: &str = "it must begin with https://, http:// or file:";
        if let Some(path) = url.strip_prefix("file:") {
            return Ok(Self::File(path.strip_prefix("//").unwrap_or(path).into()));
        }
        let uri: Uri = url.parse().ok().context(FORM)?;
        // By default ureq would go wherever a variable sends it, and wait for ever.
        let config = Agent::config_builder().proxy(None).max_redirects(3);
        let config = config
            .timeout_global(Some(PATIENCE))
            .max_idle_connections(0);
        let config = match uri.scheme_str() {
            Some("http") => config.max_redirects(0),
            Some("https") => {
                let authorities = tls::authorities(trust)?;
                let roots = (authorities.iter()).map(|it| Certificate::from_der(it).to_owned());
                let provider = Arc::new(tls::crypto_provider());
                let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
                let roots = RootCerts::Specific(Arc::new(roots.collect()));
                config
                    .https_only(true)
                    .tls_config(tls.root_certs(roots).build())
            }
            _ => bail!(FORM),
        };
        Ok(Self::Web(uri, config.build().new_agent()))
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File(_))
    }

    /// Whether the network could change what it gives.
    pub fn is_exposed(&self) -> bool {
        let is_local = |host: &str| {
            let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
            host == "localhost" || address.is_ok_and(|it| it.is_loopback())
        };
        matches!(self, Self::Web(uri, _)
            if uri.scheme_str() == Some("http") && !uri.host().is_some_and(is_local))
    }

    pub fn get(&self) -> Result<String> {
        match self {
            Self::File(path) => read(std::fs::File::open(path)?),
            Self::Web(uri, agent) => read_answer(agent.get(uri).call()?),
        }
    }
}

pub fn read_answer(answer: ureq::http::Response<ureq::Body>) -> Result<String> {
    let status = answer.status();
    ensure!(status.is_success(), "it answers {status}");
    read(answer.into_body().into_reader())
}

fn read(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(BYTES_MAX + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= BYTES_MAX, "it has more than 1 MiB");
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}

/// Without a name, a password or a query, which may be secret.
impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => write!(formatter, "{path:?}"),
            Self::Web(uri, _) => {
                let scheme = uri.scheme_str().unwrap_or_default();
                let host = uri
                    .authority()
                    .and_then(|it| it.as_str().rsplit('@').next());
                write!(
                    formatter,
                    "{scheme}://{}{}",
                    host.unwrap_or_default(),
                    uri.path()
                )
            }
        }
    }
}

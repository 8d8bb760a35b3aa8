//! TLS through rustls, set up from Kafka's `ssl.*` settings.

mod certificate;
mod expiry;
mod identity;
mod offer;
mod principal;
mod session;
mod store;
mod succession;
mod transport;
mod trust;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{ALL_VERSIONS, ClientConfig, ServerConfig, SupportedProtocolVersion};

use crate::config::SecuritySettings;
pub use expiry::Expiry;
use identity::Identities;
use offer::Side;
pub use principal::MappingRules;
pub use session::Session;
pub use transport::Transport;
use trust::Verifier;

/// Why a broker reads its files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// A certificate that is out of date gets a warning, since other listeners may still serve.
    Start,
    /// One that is out of date is refused, since the one in use may be good.
    Reload,
}

/// A listener's side of TLS, as one reading of its files gave it.
#[derive(Clone)]
pub struct Server {
    pub config: Arc<ServerConfig>,
    pub expiries: Arc<[Expiry]>,
    verifier: Arc<dyn ClientCertVerifier>,
    identities: Arc<Identities>,
}

impl Server {
    /// Whether a handshake at that time would have believed a client's certificates.
    pub fn trusts(&self, chain: &[CertificateDer], time: UnixTime) -> bool {
        (chain.split_first())
            .is_none_or(|(own, rest)| self.verifier.verify_client_cert(own, rest, time).is_ok())
    }
}

/// Reads the files that the settings name.
pub fn server_config(settings: &SecuritySettings, occasion: Occasion) -> Result<Server> {
    let mut provider = offer::provider(settings, Side::Server)?;
    let identities = Identities::load(settings, &provider)?.context(
        "it needs ssl.keystore.location, or ssl.keystore.key and ssl.keystore.certificate.chain",
    )?;
    match identities.check_dates() {
        Err(error) if occasion == Occasion::Start => tracing::warn!("{error:#}"),
        verdict => verdict?,
    }
    (provider.cipher_suites).retain(|suite| identities.suit(suite));
    ensure!(
        !provider.cipher_suites.is_empty(),
        "ssl.cipher.suites names no suite that Skidway has for this kind of key"
    );
    let verifier = match settings.get("ssl.client.auth") {
        None | Some("none") => WebPkiClientVerifier::no_client_auth(),
        Some(_) => Arc::new(Verifier::of_clients(settings, &provider)?),
    };
    let expiries = expiry::expiries(&identities, settings).into();
    let versions = versions(&provider);
    let identities = Arc::new(identities);
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&versions)?
        .with_client_cert_verifier(verifier.clone())
        .with_cert_resolver(identities.clone());
    config.ignore_client_order = settings.get("ssl.cipher.suites").is_some();
    // Connections last long, and a store of sessions would be a lock between cores.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    let config = config.into();
    Ok(Server {
        config,
        expiries,
        verifier,
        identities,
    })
}

/// Reads the files that the settings name.
pub fn client_config(settings: &SecuritySettings) -> Result<Arc<ClientConfig>> {
    let provider = offer::provider(settings, Side::Client)?;
    let verifier = Verifier::of_brokers(settings, &provider)?;
    let identities = Identities::load(settings, &provider)?;
    let versions = versions(&provider);
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(match identities {
        Some(identities) => builder.with_client_cert_resolver(Arc::new(identities)),
        None => builder.with_no_client_auth(),
    }))
}

pub fn crypto_provider() -> CryptoProvider {
    offer::everything()
}

/// For https: those of the trust store, or else the system's.
pub fn authorities(settings: &SecuritySettings) -> Result<Vec<CertificateDer<'static>>> {
    Ok(store::trusted(settings)?.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs))
}

/// Whether a node with the same settings would believe this one when it calls it by `host`.
pub fn check_as_peer(settings: &SecuritySettings, host: &str) -> Result<()> {
    let provider = offer::everything();
    let verifier = Verifier::of_brokers(settings, &provider)?;
    let identities = Identities::load(settings, &provider)?.context("there is no key")?;
    let name = ServerName::try_from(host)?;
    let verify = |chain: &[CertificateDer]| {
        (verifier.verify_server_cert(&chain[0], &chain[1..], &name, &[], UnixTime::now())).map(drop)
    };
    Ok((identities.chains().map(verify).reduce(Result::or)).unwrap_or(Ok(()))?)
}

pub fn check_trust_store(settings: &SecuritySettings) -> Result<()> {
    store::trusted(settings).map(drop)
}

/// Everything that `server_config` would refuse, and not only the first.
pub fn server_faults(settings: &SecuritySettings) -> Vec<anyhow::Error> {
    let mut faults = Vec::from_iter(server_config(settings, Occasion::Start).err());
    let provider = offer::everything();
    let asks_clients = settings.get_or_default("ssl.client.auth") != "none";
    let of_trust = asks_clients.then(|| Verifier::of_clients(settings, &provider).err());
    let of_keys = Identities::load(settings, &provider).err();
    faults.extend(of_keys.into_iter().chain(of_trust.flatten()));
    faults.dedup_by_key(|fault| fault.to_string());
    faults
}

/// A version that has no suite is not offered, or peers would agree on it and then fail.
fn versions(provider: &CryptoProvider) -> Vec<&'static SupportedProtocolVersion> {
    let suites = &provider.cipher_suites;
    let all = ALL_VERSIONS.iter().copied();
    all.filter(|&version| suites.iter().any(|suite| suite.version() == version))
        .collect()
}

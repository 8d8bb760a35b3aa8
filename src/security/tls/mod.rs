//! TLS through rustls, set up from Kafka's `ssl.*` settings.

mod pem;
mod principal;
mod session;
mod transport;
mod trust;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rustls::crypto::CryptoProvider;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::SingleCertAndKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ServerConfig, SupportedProtocolVersion};

use crate::config::SecuritySettings;
pub use principal::MappingRules;
pub use session::Session;
pub use transport::Transport;

/// Reads the files that the settings name.
pub fn server_config(settings: &SecuritySettings) -> Result<Arc<ServerConfig>> {
    let provider = provider();
    let identity = pem::identity(settings, &provider)?.context(
        "it needs ssl.keystore.location, or ssl.keystore.key and ssl.keystore.certificate.chain",
    )?;
    let verifier = match settings.get("ssl.client.auth") {
        None | Some("none") => WebPkiClientVerifier::no_client_auth(),
        Some(demand) => {
            let trusted = pem::trusted(settings)?.context(
                "ssl.client.auth needs ssl.truststore.location or ssl.truststore.certificates",
            )?;
            let roots = trust::roots(&trusted)?.into();
            let builder = WebPkiClientVerifier::builder_with_provider(roots, provider.clone());
            match demand {
                "requested" => builder.allow_unauthenticated().build()?,
                _ => builder.build()?,
            }
        }
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(settings)?)?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
    // Connections last long, and a store of sessions would be a lock between cores.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config.into())
}

/// Reads the files that the settings name. Without a trust store, the system's is used.
pub fn client_config(settings: &SecuritySettings) -> Result<Arc<ClientConfig>> {
    let provider = provider();
    let verifier = trust::BrokerVerifier::new(settings, &provider)?;
    let identity = pem::identity(settings, &provider)?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(settings)?)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(match identity {
        Some(identity) => {
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
        None => builder.with_no_client_auth(),
    }))
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, as docs/security.md says"
)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn versions(settings: &SecuritySettings) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let list = settings
        .get("ssl.enabled.protocols")
        .unwrap_or("TLSv1.3,TLSv1.2");
    let version = |name: &str| match name.trim() {
        "TLSv1.2" => Ok(&TLS12),
        "TLSv1.3" => Ok(&TLS13),
        other => bail!("ssl.enabled.protocols may hold TLSv1.2 and TLSv1.3, but not {other:?}"),
    };
    list.split(',').map(version).collect()
}

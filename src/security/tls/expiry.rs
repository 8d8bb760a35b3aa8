//! When the certificates that a listener depends on run out.

use std::collections::BTreeMap;
use std::path::Path;

use rustls::pki_types::UnixTime;

use super::certificate::Certificate;
use super::identity::Identities;
use super::{principal, store};
use crate::config::SecuritySettings;

pub struct Expiry {
    pub subject: String,
    /// In seconds since 1970.
    pub at: u64,
}

impl Expiry {
    pub fn seconds_left(&self) -> i64 {
        self.at as i64 - UnixTime::now().as_secs() as i64
    }
}

/// Of the listener's own chains, and of the authorities in its trust store that issued them. A
/// renewed certificate that lies beside the old one counts in its place.
pub fn expiries(identities: &Identities, settings: &SecuritySettings) -> Vec<Expiry> {
    // A pipe cannot be read a second time, and a listener may have no use for a bad trust store.
    let location = settings.get("ssl.truststore.location");
    let is_readable = location.is_none_or(|path| Path::new(path).is_file());
    let trusted = is_readable.then(|| store::trusted(settings).ok().flatten());
    let trusted = trusted.flatten().unwrap_or_default();
    let own = || (identities.chains().flatten()).filter_map(|bytes| Certificate::parse(bytes).ok());
    let issuers = (trusted
        .iter()
        .filter_map(|bytes| Certificate::parse(bytes).ok()))
    .filter(|authority| own().any(|certificate| authority.is_issuer_of(&certificate)));
    let mut latest = BTreeMap::<String, u64>::new();
    for certificate in own().chain(issuers) {
        let subject = certificate.subject().ok();
        let subject = subject.and_then(|name| principal::written(&name));
        let at = latest.entry(subject.unwrap_or_default()).or_default();
        *at = certificate.expires_at().max(*at);
    }
    Vec::from_iter(
        latest
            .into_iter()
            .map(|(subject, at)| Expiry { subject, at }),
    )
}

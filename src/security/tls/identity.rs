//! Our own keys and certificates, and which of several a peer is shown.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use der::asn1::AnyRef;
use der::oid::db::rfc5912::ID_EC_PUBLIC_KEY;
use der::{Decode, Encode, Tag, TagNumber, Tagged};
use pkcs8::PrivateKeyInfoRef;
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{SignatureScheme, SupportedCipherSuite};

use super::certificate::Certificate;
use super::store::{self, KeyEntry};
use crate::config::SecuritySettings;

/// Never empty.
#[derive(Debug)]
pub struct Identities(Vec<Arc<CertifiedKey>>);

impl Identities {
    /// `None` if the settings give no key. As in Java, one usable key in a store is enough.
    pub fn load(settings: &SecuritySettings, provider: &CryptoProvider) -> Result<Option<Self>> {
        let Some((origin, entries)) = store::keys(settings)? else {
            return Ok(None);
        };
        let (mut usable, mut fault) = (Vec::new(), None);
        for entry in entries {
            match certify(entry, &origin, provider) {
                Ok(identity) => usable.push(Arc::new(identity)),
                Err(error) => fault = Some(error),
            }
        }
        match usable.is_empty() {
            true => Err(fault.unwrap_or_else(|| anyhow!("{origin} holds no private key"))),
            false => Ok(Some(Self(usable))),
        }
    }

    /// Fails if peers would refuse every one of them today.
    pub fn check_dates(&self) -> Result<()> {
        let verdicts = self.0.iter().map(|identity| check_dates(identity));
        verdicts.reduce(Result::or).unwrap_or(Ok(()))
    }

    /// Each begins with our own certificate.
    pub fn chains(&self) -> impl Iterator<Item = &[CertificateDer<'static>]> {
        self.0.iter().map(|identity| &identity.cert[..])
    }

    pub fn suit(&self, suite: &SupportedCipherSuite) -> bool {
        let mut algorithms = self.0.iter().map(|identity| identity.key.algorithm());
        algorithms.any(|algorithm| suite.usable_for_signature_algorithm(algorithm))
    }

    /// The first that the peer can check, is in date, and `is_wanted`, in that order of weight.
    fn choose(
        &self,
        schemes: &[SignatureScheme],
        is_wanted: impl Fn(&CertifiedKey) -> bool,
    ) -> Option<Arc<CertifiedKey>> {
        if let [only] = &self.0[..] {
            return Some(only.clone());
        }
        let faults = |identity: &&Arc<CertifiedKey>| {
            (
                identity.key.choose_scheme(schemes).is_none(),
                check_dates(identity).is_err(),
                !is_wanted(identity),
            )
        };
        self.0.iter().min_by_key(faults).cloned()
    }
}

fn certify(entry: KeyEntry, origin: &str, provider: &CryptoProvider) -> Result<CertifiedKey> {
    let first = entry.chain.first();
    let first = first.with_context(|| format!("{origin} holds no certificate for its key"))?;
    let certified = Certificate::parse(first).and_then(|first| first.public_key());
    let certified =
        certified.with_context(|| format!("the first certificate in {origin} is damaged"))?;
    let mismatch = format!("the first certificate in {origin} does not belong to the key");
    let completed = with_public_half(&entry.key, &certified);
    let unusable = match completed {
        Some(_) => format!("{mismatch}, or that is on neither of the curves P-256 and P-384"),
        None => {
            format!("the key in {origin} must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")
        }
    };
    let key = (provider.key_provider).load_private_key(completed.unwrap_or(entry.key));
    let key = key.ok().context(unusable)?;
    ensure!(
        key.public_key().is_some_and(|own| own[..] == certified[..]),
        mismatch
    );
    Ok(CertifiedKey::new(entry.chain, key))
}

/// Java stores an elliptic-curve key without its public half. ring wants both, and checks that
/// they belong together. `None` for any other key.
fn with_public_half(key: &PrivateKeyDer, certified: &[u8]) -> Option<PrivateKeyDer<'static>> {
    const PUBLIC_HALF: Tag = Tag::ContextSpecific {
        constructed: true,
        number: TagNumber(1),
    };
    let stored = PrivateKeyInfoRef::from_der(key.secret_der()).ok();
    let stored = stored.filter(|stored| stored.algorithm.oid == ID_EC_PUBLIC_KEY)?;
    let mut fields = Vec::<AnyRef>::from_der(stored.private_key.as_bytes()).ok()?;
    if fields.last()?.tag() == PUBLIC_HALF {
        return None;
    }
    let point = Vec::<AnyRef>::from_der(certified)
        .ok()?
        .pop()?
        .to_der()
        .ok()?;
    fields.push(AnyRef::new(PUBLIC_HALF, &point).ok()?);
    Some(PrivateKeyDer::Sec1(fields.to_der().ok()?.into()))
}

/// A root that is sent along does not count, since peers go by their own copy.
fn check_dates(identity: &CertifiedKey) -> Result<()> {
    for (position, bytes) in identity.cert.iter().enumerate() {
        let certificate = Certificate::parse(bytes).context("a certificate is damaged")?;
        if position == 0 || !certificate.is_self_issued() {
            certificate.check_dates(UnixTime::now())?;
        }
    }
    Ok(())
}

fn chain(identity: &CertifiedKey) -> impl Iterator<Item = Certificate<'_>> {
    (identity.cert.iter()).filter_map(|bytes| Certificate::parse(bytes).ok())
}

impl ResolvesServerCert for Identities {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let name = hello.server_name().map(ServerName::try_from);
        self.choose(hello.signature_schemes(), |identity| {
            match (&name, chain(identity).next()) {
                (Some(Ok(name)), Some(own)) => own.is_for(name),
                // Without a name to go by, one that an authority signed is the likelier.
                (_, own) => own.is_some_and(|own| !own.is_self_issued()),
            }
        })
    }
}

impl ResolvesClientCert for Identities {
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.choose(schemes, |identity| {
            let mut ours = chain(identity).filter_map(|it| it.encoded_issuer().ok());
            ours.any(|issuer| issuers.contains(&&issuer[..]))
        })
    }

    fn has_certs(&self) -> bool {
        true
    }
}

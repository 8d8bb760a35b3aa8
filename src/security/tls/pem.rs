//! Keys and certificates in PEM, from a file or from a setting's own value.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::config::{SecuritySettings, properties};

/// Decoded PEM blocks with their labels, and where they are from.
struct Blocks {
    origin: String,
    blocks: Vec<(String, Vec<u8>)>,
}

impl Blocks {
    /// Line breaks are not needed, since a properties file drops those of a continued line.
    fn parse(text: &str, origin: String) -> Result<Self> {
        let decode = |block: &str| {
            let (label, rest) = block.split_once("-----")?;
            let (body, _) = rest.split_once("-----END ")?;
            let digits: String = body.split_whitespace().collect();
            Some((label.to_owned(), BASE64.decode(digits).ok()?))
        };
        ensure!(
            !text.contains("Proc-Type:"),
            "{origin} holds a key in OpenSSL's old encrypted form; convert it with `openssl pkcs8 -topk8`"
        );
        let blocks: Option<Vec<_>> = text.split("-----BEGIN ").skip(1).map(decode).collect();
        let blocks = blocks.with_context(|| format!("{origin} is damaged or cut short"))?;
        ensure!(
            !blocks.is_empty(),
            "{origin} is not in PEM form; convert a JKS or PKCS12 store with keytool and `openssl pkcs12`"
        );
        Ok(Self { origin, blocks })
    }

    fn load(settings: &SecuritySettings, inline: &str, location: &str) -> Result<Option<Self>> {
        match (settings.get(inline), settings.get(location)) {
            (None, None) => Ok(None),
            (Some(_), Some(_)) => bail!("give either {inline} or {location}, not both"),
            (Some(text), None) => Self::parse(text, inline.into()).map(Some),
            (None, Some(path)) => {
                let origin = format!("{location} {path:?}");
                let bytes = std::fs::read(path).with_context(|| format!("cannot read {origin}"))?;
                Self::parse(&properties::decode(&bytes), origin).map(Some)
            }
        }
    }

    fn certificates(self) -> Result<Vec<CertificateDer<'static>>> {
        let found = self
            .blocks
            .into_iter()
            .filter(|(label, _)| label == "CERTIFICATE");
        let certificates: Vec<_> = found.map(|(_, bytes)| bytes.into()).collect();
        ensure!(
            !certificates.is_empty(),
            "{} holds no certificate",
            self.origin
        );
        Ok(certificates)
    }

    fn key(self, password: Option<&str>) -> Result<PrivateKeyDer<'static>> {
        let Self { origin, blocks } = self;
        let found = blocks
            .into_iter()
            .find(|(label, _)| label.ends_with("PRIVATE KEY"));
        let (label, mut bytes) = found.with_context(|| format!("{origin} holds no private key"))?;
        if label.starts_with("ENCRYPTED") {
            let password = password.with_context(|| {
                format!("the key in {origin} is encrypted; set ssl.key.password")
            })?;
            let encrypted = EncryptedPrivateKeyInfoRef::try_from(&bytes[..]).map_err(|_| {
                anyhow!("the key in {origin} is not encrypted with AES; convert it with `openssl pkcs8 -topk8 -v2 aes256`")
            })?;
            let decrypted = encrypted
                .decrypt(password)
                .map_err(|_| anyhow!("ssl.key.password does not open the key in {origin}"))?;
            bytes = decrypted.as_bytes().into();
        }
        PrivateKeyDer::try_from(bytes).map_err(|_| anyhow!("the key in {origin} is damaged"))
    }
}

/// Our own key and certificate chain, if the settings give any.
pub fn identity(
    settings: &SecuritySettings,
    provider: &CryptoProvider,
) -> Result<Option<CertifiedKey>> {
    const LOCATION: &str = "ssl.keystore.location";
    let key = Blocks::load(settings, "ssl.keystore.key", LOCATION)?;
    let chain = Blocks::load(settings, "ssl.keystore.certificate.chain", LOCATION)?;
    let (key, chain) = match (key, chain) {
        (Some(key), Some(chain)) => (key, chain),
        (None, None) => return Ok(None),
        _ => bail!("ssl.keystore.key and ssl.keystore.certificate.chain go together"),
    };
    if let Some(path) = settings.get(LOCATION)
        && std::fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o004 != 0)
    {
        tracing::warn!("every user of this machine may read the key in {path:?}; chmod o-r it");
    }
    let origin = chain.origin.clone();
    let key = key.key(settings.get("ssl.key.password"))?;
    match CertifiedKey::from_der(chain.certificates()?, key, provider) {
        Ok(identity) => Ok(Some(identity)),
        Err(rustls::Error::InconsistentKeys(_)) => {
            bail!("the first certificate in {origin} does not belong to the key")
        }
        Err(rustls::Error::InvalidCertificate(cause)) => {
            bail!(
                "the first certificate in {origin} is not a usable X.509 version 3 certificate: {cause}"
            )
        }
        Err(cause) => {
            bail!("the key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519: {cause}")
        }
    }
}

pub fn trusted(settings: &SecuritySettings) -> Result<Option<Vec<CertificateDer<'static>>>> {
    let blocks = Blocks::load(
        settings,
        "ssl.truststore.certificates",
        "ssl.truststore.location",
    )?;
    blocks.map(Blocks::certificates).transpose()
}

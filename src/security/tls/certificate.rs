//! The parts of an X.509 certificate, of any version, that Java's rules look at.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use der::asn1::{AnyRef, BitStringRef, OctetString};
use der::{Decode, Encode, Sequence, Tag, TagNumber, Tagged};
use rustls::pki_types::{CertificateDer, DnsName, ServerName, UnixTime};
use x509_cert::ext::pkix::{BasicConstraints, KeyUsage};
use x509_cert::name::Name;
use x509_cert::time::Time;

use super::principal;

// Object identifiers, as they are encoded.
const KEY_USAGE: &[u8] = &[85, 29, 15];
const ALTERNATIVE_NAMES: &[u8] = &[85, 29, 17];
const BASIC_CONSTRAINTS: &[u8] = &[85, 29, 19];
const POLICIES: &[u8] = &[85, 29, 32];
const PURPOSES: &[u8] = &[85, 29, 37];
const ANY_PURPOSE: &[u8] = &[85, 29, 37, 0];
const COMMON_NAME: &[u8] = &[85, 4, 3];

const VERSION_3: u8 = 2;
const DNS_NAME: Tag = kind_of_name(2);
const IP_ADDRESS: Tag = kind_of_name(7);

const fn kind_of_name(number: u32) -> Tag {
    Tag::ContextSpecific {
        constructed: false,
        number: TagNumber(number),
    }
}

#[derive(Clone, Sequence)]
struct Signed<'a> {
    body: AnyRef<'a>,
    algorithm: AnyRef<'a>,
    signature: AnyRef<'a>,
}

/// Fields stay as they were encoded, since names are compared by their bytes.
#[derive(Clone, Sequence)]
struct Body<'a> {
    #[asn1(context_specific = "0", optional = "true")]
    version: Option<u8>,
    serial: AnyRef<'a>,
    algorithm: AnyRef<'a>,
    issuer: AnyRef<'a>,
    validity: Validity,
    subject: AnyRef<'a>,
    public_key: AnyRef<'a>,
    #[asn1(context_specific = "1", tag_mode = "IMPLICIT", optional = "true")]
    issuer_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "2", tag_mode = "IMPLICIT", optional = "true")]
    subject_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "3", optional = "true")]
    extensions: Option<Vec<Extension<'a>>>,
}

#[derive(Clone, Sequence)]
struct Validity {
    from: Time,
    until: Time,
}

#[derive(Clone, Sequence)]
struct Extension<'a> {
    id: AnyRef<'a>,
    is_critical: Option<bool>,
    value: OctetString,
}

pub struct Certificate<'a> {
    signed: Signed<'a>,
    body: Body<'a>,
}

/// A peer's certificate in the form that webpki asks for. The issuer signed `original_body`.
pub struct Restated {
    pub certificate: CertificateDer<'static>,
    pub body: Vec<u8>,
    pub original_body: Vec<u8>,
}

impl<'a> Certificate<'a> {
    pub fn parse(bytes: &'a [u8]) -> der::Result<Self> {
        let signed = Signed::from_der(bytes)?;
        let body = signed.body.decode_as()?;
        Ok(Self { signed, body })
    }

    pub fn subject(&self) -> der::Result<Name> {
        Name::from_der(&self.encoded_subject()?)
    }

    /// For messages.
    pub fn title(&self) -> String {
        let subject = self.subject().ok();
        let text = subject.and_then(|name| principal::written(&name));
        format!("{:?}", text.unwrap_or_default())
    }

    pub fn encoded_subject(&self) -> der::Result<Vec<u8>> {
        self.body.subject.to_der()
    }

    pub fn encoded_issuer(&self) -> der::Result<Vec<u8>> {
        self.body.issuer.to_der()
    }

    pub fn public_key(&self) -> der::Result<Vec<u8>> {
        self.body.public_key.to_der()
    }

    pub fn is_issuer_of(&self, other: &Certificate) -> bool {
        self.body.subject == other.body.issuer
    }

    pub fn is_self_issued(&self) -> bool {
        self.is_issuer_of(self)
    }

    /// Whether it may vouch for others. Version 1 cannot say, so there only a root may.
    pub fn is_authority(&self) -> bool {
        if self.body.version != Some(VERSION_3) {
            return self.is_self_issued();
        }
        let constraints = self.extension(BASIC_CONSTRAINTS);
        constraints.is_some_and(|bytes| BasicConstraints::from_der(bytes).is_ok_and(|it| it.ca))
            && self.allows(KeyUsage::key_cert_sign)
    }

    pub fn may_sign_handshakes(&self) -> bool {
        self.allows(KeyUsage::digital_signature)
    }

    fn allows(&self, is_set: fn(&KeyUsage) -> bool) -> bool {
        let usage = self.extension(KEY_USAGE).map(KeyUsage::from_der);
        usage.is_none_or(|usage| usage.as_ref().is_ok_and(is_set))
    }

    /// In seconds since 1970.
    pub fn expires_at(&self) -> u64 {
        self.body.validity.until.to_unix_duration().as_secs()
    }

    pub fn check_dates(&self, now: UnixTime) -> Result<()> {
        let Validity { from, until } = self.body.validity;
        ensure!(
            now.as_secs() >= from.to_unix_duration().as_secs(),
            "the certificate of {} is not valid yet: it begins at {from}",
            self.title()
        );
        ensure!(
            now.as_secs() <= until.to_unix_duration().as_secs(),
            "the certificate of {} expired at {until}",
            self.title()
        );
        Ok(())
    }

    /// As in Java: an address must be among the alternative names, and the common name counts
    /// only if they hold no host name.
    pub fn is_for(&self, name: &ServerName) -> bool {
        match name {
            ServerName::IpAddress(address) => {
                let octets = match IpAddr::from(*address) {
                    IpAddr::V4(address) => address.octets().to_vec(),
                    IpAddr::V6(address) => address.octets().to_vec(),
                };
                self.names_of(IP_ADDRESS).any(|listed| listed == octets)
            }
            _ => (self.hosts().iter()).any(|pattern| fits(pattern, &name.to_str())),
        }
    }

    pub fn has_alternative_names_of(&self, other: &Certificate) -> bool {
        let own = Vec::from_iter(self.items(ALTERNATIVE_NAMES));
        (other.items(ALTERNATIVE_NAMES)).all(|name| own.contains(&name))
    }

    pub fn hosts(&self) -> Vec<String> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let listed = self.names_of(DNS_NAME).map(text);
        listed.chain(self.common_name_as_host()).collect()
    }

    fn common_name_as_host(&self) -> Option<String> {
        if self.names_of(DNS_NAME).next().is_some() {
            return None;
        }
        let subject = self.subject().ok()?;
        let all = subject.iter().filter(|it| it.oid.as_bytes() == COMMON_NAME);
        principal::text(all.last()?)
    }

    /// Java also takes from a peer a certificate that is of version 1, is marked as an authority,
    /// has critical policies, or is for any purpose. A common name that could be a host's becomes
    /// an alternative name, so that the issuers' name constraints bind it.
    pub fn restated(&self) -> der::Result<Restated> {
        let mut extensions = self.body.extensions.clone().unwrap_or_default();
        let is_for_anything = (self.items(PURPOSES)).any(|purpose| purpose.value() == ANY_PURPOSE);
        extensions.retain(|extension| match extension.id.value() {
            BASIC_CONSTRAINTS | POLICIES => false,
            PURPOSES => !is_for_anything,
            _ => true,
        });
        let may_fit = |name: &String| name.contains('*') || DnsName::try_from(&**name).is_ok();
        if let Some(host) = self.common_name_as_host().filter(may_fit) {
            let mut names = Vec::from_iter(self.items(ALTERNATIVE_NAMES));
            names.push(AnyRef::new(DNS_NAME, host.as_bytes())?);
            extensions.retain(|extension| extension.id.value() != ALTERNATIVE_NAMES);
            extensions.push(Extension {
                id: AnyRef::new(Tag::ObjectIdentifier, ALTERNATIVE_NAMES)?,
                is_critical: None,
                value: OctetString::new(names.to_der()?)?,
            });
        }
        let body = Body {
            version: Some(VERSION_3),
            issuer_id: None,
            subject_id: None,
            extensions: Some(extensions),
            ..self.body.clone()
        };
        let body = body.to_der()?;
        let signed = Signed {
            body: AnyRef::from_der(&body)?,
            ..self.signed.clone()
        };
        Ok(Restated {
            certificate: signed.to_der()?.into(),
            original_body: self.signed.body.to_der()?,
            body,
        })
    }

    fn extension(&self, id: &[u8]) -> Option<&[u8]> {
        let mut all = self.body.extensions.iter().flatten();
        Some(all.find(|it| it.id.value() == id)?.value.as_bytes())
    }

    /// Of an extension that is a list.
    fn items(&self, id: &[u8]) -> std::vec::IntoIter<AnyRef<'_>> {
        let list = self.extension(id).map(Vec::<AnyRef>::from_der);
        list.and_then(Result::ok).unwrap_or_default().into_iter()
    }

    fn names_of(&self, kind: Tag) -> impl Iterator<Item = &[u8]> {
        let all = self.items(ALTERNATIVE_NAMES);
        all.filter(move |name| name.tag() == kind)
            .map(|name| name.value())
    }
}

/// A `*` stands for any part of one label, but never of the last.
fn fits(pattern: &str, host: &str) -> bool {
    let labels = |name: &str| -> Vec<String> {
        let labels = name.strip_suffix('.').unwrap_or(name).split('.');
        labels.map(str::to_ascii_lowercase).collect()
    };
    let (pattern, host) = (labels(pattern), labels(host));
    let label_fits = |(pattern, label): (&String, &String)| match pattern.split_once('*') {
        Some((start, end)) => (label.strip_prefix(start)).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == label,
    };
    pattern.len() == host.len()
        && pattern.last() == host.last()
        && pattern.iter().zip(&host).all(label_fits)
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_wildcard_stays_within_its_label() {
        for (pattern, host, expected) in [
            ("Broker.Example.com", "broker.example.COM.", true),
            ("*.kafka", "one.kafka", true),
            ("kafka-*.shop.svc", "kafka-0.shop.svc", true),
            ("*.*.svc", "kafka-0.shop.svc", true),
            ("*.example.com", "a.b.example.com", false),
            ("*.example.com", "example.com", false),
            ("ab*ba.example", "aba.example", false),
            ("*", "localhost", false),
            ("broker.*", "broker.example", false),
            ("localhost\0.example", "localhost", false),
        ] {
            assert_eq!(fits(pattern, host), expected, "{pattern} and {host}");
        }
    }
}

//! Whether a token is believed, and whose it is. No I/O.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::{Algorithm, Validation};
use serde_json::Value;

use super::keys::KeySet;
use super::{signatures, simple_name};
use crate::config::SecuritySettings;

const AUDIENCE: &str = "sasl.oauthbearer.expected.audience";
const ISSUER: &str = "sasl.oauthbearer.expected.issuer";
/// The crate takes the skew from the seconds since 1970, unchecked.
const SKEW_SECONDS_MAX: u64 = 1_000_000_000;

/// What Kafka may be told to check tokens with, and what of that means our checks.
#[rustfmt::skip]
const CLASSES: [(&str, &[&str]); 2] = [
    ("oauthbearer.sasl.server.callback.handler.class", &["OAuthBearerValidatorCallbackHandler"]),
    ("sasl.oauthbearer.jwt.validator.class", &["DefaultJwtValidator", "BrokerJwtValidator"]),
];

pub struct Validator {
    validation: Validation,
    subject_claim: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Grant {
    pub user: String,
    /// How long the token is still good.
    pub lifetime: Duration,
}

/// None of them quotes the token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("it is not a JSON Web Token with a signature by RSA, P-256, P-384 or Ed25519")]
    Malformed,
    #[error("none of the issuer's keys has signed it")]
    UnknownSigner,
    #[error("it has expired")]
    Expired,
    #[error("it is not valid yet")]
    Early,
    #[error("its iss is not {ISSUER}")]
    Issuer,
    #[error("its aud is not among {AUDIENCE}")]
    Audience,
    #[error("its claim {0} is missing or of the wrong type")]
    Claim(String),
    #[error("its client asks to act as another user")]
    ActsAsAnother,
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        match error.into_kind() {
            ErrorKind::InvalidSignature => Self::UnknownSigner,
            ErrorKind::ExpiredSignature => Self::Expired,
            ErrorKind::ImmatureSignature => Self::Early,
            ErrorKind::InvalidIssuer => Self::Issuer,
            ErrorKind::InvalidAudience => Self::Audience,
            ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
                Self::Claim(name)
            }
            _ => Self::Malformed,
        }
    }
}

impl Validator {
    pub fn new(settings: &SecuritySettings) -> Result<Self> {
        signatures::install();
        for (name, known) in CLASSES {
            let is_known = |class: &str| {
                class.starts_with("org.apache.kafka.") && known.contains(&simple_name(class))
            };
            ensure!(
                settings.get(name).is_none_or(is_known),
                "{name} must be unset or Kafka's {}: Skidway runs no Java, and takes only signed tokens",
                known[0]
            );
        }
        let expected = |name: &str, claim: &str| {
            let waiver = format!("sasl.oauthbearer.allow.unverified.{claim}");
            ensure!(
                settings.get(name).is_some() || settings.get(&waiver) == Some("true"),
                "OAUTHBEARER needs {name}, or else {waiver}=true"
            );
            Ok(settings.get(name))
        };
        // The algorithm is set for each token. The crate checks `aud` and `iss` only in a token
        // that has them, and `nbf` not at all, unless it is told to.
        let mut validation = Validation::new(Algorithm::RS256);
        (validation.validate_nbf, validation.validate_aud) = (true, false);
        let skew = settings.get_or_default("sasl.oauthbearer.clock.skew.seconds");
        validation.leeway = skew.parse::<u64>()?.min(SKEW_SECONDS_MAX);
        if let Some(list) = expected(AUDIENCE, "audience")? {
            validation.set_audience(&Vec::from_iter(list.split(',')));
            validation.required_spec_claims.insert("aud".into());
            validation.validate_aud = true;
        }
        if let Some(issuer) = expected(ISSUER, "issuer")? {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        let subject_claim = settings.get_or_default("sasl.oauthbearer.sub.claim.name");
        Ok(Self {
            validation,
            subject_claim: subject_claim.into(),
        })
    }

    pub fn check(&self, token: &str, keys: &KeySet) -> Result<Grant, Rejection> {
        let header = jsonwebtoken::decode_header(token)?;
        let mut validation = self.validation.clone();
        validation.algorithms = vec![header.alg];
        for key in keys.candidates(&header) {
            match jsonwebtoken::decode::<Value>(token, key, &validation).map_err(Rejection::from) {
                Err(Rejection::UnknownSigner) => {}
                decoded => return self.grant(&decoded?.claims),
            }
        }
        Err(Rejection::UnknownSigner)
    }

    fn grant(&self, claims: &Value) -> Result<Grant, Rejection> {
        let time = |name: &str| {
            let time = (claims[name].as_f64()).and_then(|it| Duration::try_from_secs_f64(it).ok());
            time.ok_or_else(|| Rejection::Claim(name.into()))
        };
        time("iat")?;
        let user = claims[&self.subject_claim].as_str();
        let user = user.filter(|user| !user.trim().is_empty());
        let user = user.ok_or_else(|| Rejection::Claim(self.subject_claim.clone()))?;
        let (now, expiry) = (SystemTime::now().duration_since(UNIX_EPOCH), time("exp")?);
        let now = now.unwrap_or_default();
        // A token that only the allowed skew keeps alive lasts until that is used up.
        let with_skew = expiry.saturating_add(Duration::from_secs(self.validation.leeway));
        let lifetime = (expiry.checked_sub(now)).or(with_skew.checked_sub(now));
        Ok(Grant {
            user: user.into(),
            lifetime: lifetime.ok_or(Rejection::Expired)?,
        })
    }
}

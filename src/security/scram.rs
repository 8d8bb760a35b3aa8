//! SCRAM (RFC 5802), both sides. As in Kafka, names and passwords are not normalised.

use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

/// What Kafka accepts. The least is also the default.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16384;
const SALT_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hash {
    Sha256 = 1,
    Sha512 = 2,
}

impl Hash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn from_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|hash| *hash as i8 == code)
    }

    pub fn named(mechanism: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|hash| hash.mechanism_name() == mechanism)
    }

    pub fn mechanism_name(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    pub fn output_bytes(self) -> usize {
        self.hmac().digest_algorithm().output_len()
    }

    /// Slow by design, so never for a core.
    pub fn salt_password(self, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
        let algorithm = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        let mut salted = vec![0; self.output_bytes()];
        pbkdf2::derive(
            algorithm,
            iterations,
            salt,
            password.as_bytes(),
            &mut salted,
        );
        salted
    }

    fn hmac(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    fn sign(self, key: &[u8], text: &str) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.hmac(), key), text.as_bytes())
            .as_ref()
            .into()
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.hmac().digest_algorithm(), bytes)
            .as_ref()
            .into()
    }
}

pub fn new_salt() -> [u8; SALT_BYTES] {
    super::random()
}

/// What checks a password, and does not suffice to log in.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub hash: Hash,
    pub iterations: u32,
    salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Credential({:?})", self.hash)
    }
}

impl Credential {
    pub fn new(hash: Hash, iterations: u32, salt: &[u8], salted_password: &[u8]) -> Self {
        let stored_key = hash.digest(&hash.sign(salted_password, "Client Key"));
        let server_key = hash.sign(salted_password, "Server Key");
        Self::from_stored(hash, iterations, [salt, &stored_key, &server_key])
    }

    /// From what [`Self::stored`] gives.
    pub fn from_stored(hash: Hash, iterations: u32, stored: [&[u8]; 3]) -> Self {
        let [salt, stored_key, server_key] = stored.map(Vec::from);
        Self {
            hash,
            iterations,
            salt,
            stored_key,
            server_key,
        }
    }

    /// The salt, the stored key and the server key.
    pub fn stored(&self) -> [&[u8]; 3] {
        [&self.salt, &self.stored_key, &self.server_key]
    }

    pub fn from_password(hash: Hash, password: &str) -> Self {
        let (salt, iterations) = (new_salt(), *ITERATIONS.start());
        Self::new(
            hash,
            iterations,
            &salt,
            &hash.salt_password(password, &salt, iterations),
        )
    }

    /// Stands in for a user who does not exist. It matches no password, is the same at every
    /// attempt, and has the cost and the kind of salt of `model`, a real one.
    pub fn decoy(hash: Hash, user: &str, seed: &[u8], model: Option<&Self>) -> Self {
        const JAVA_SALT_DIGITS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";
        let blocks = (0..).map(|block| format!("{} {block} {user}", hash as i8));
        let mut salt: Vec<u8> = blocks
            .flat_map(|text| Hash::Sha256.sign(seed, &text))
            .take(model.map_or(SALT_BYTES, |model| model.salt.len()))
            .collect();
        if model.is_some_and(|model| model.salt.iter().all(u8::is_ascii_alphanumeric)) {
            for byte in &mut salt {
                *byte = JAVA_SALT_DIGITS[usize::from(*byte) % JAVA_SALT_DIGITS.len()];
            }
        }
        let iterations = model.map_or(*ITERATIONS.start(), |model| model.iterations);
        // No digest is known to be all zeros.
        let key = vec![0; hash.output_bytes()];
        Self::from_stored(hash, iterations, [&salt, &key, &key])
    }

    /// One with the same salt and cost.
    pub fn with_password(&self, password: &str) -> Self {
        let salted = (self.hash).salt_password(password, &self.salt, self.iterations);
        Self::new(self.hash, self.iterations, &self.salt, &salted)
    }

    /// Slow by design, so never for a core.
    pub fn matches_password(&self, password: &str) -> bool {
        let salted = self
            .hash
            .salt_password(password, &self.salt, self.iterations);
        self.matches_client_key(&self.hash.sign(&salted, "Client Key"))
    }

    fn matches_client_key(&self, client_key: &[u8]) -> bool {
        self.hash.digest(client_key).ct_eq(&self.stored_key).into()
    }
}

fn new_nonce() -> String {
    // Kafka's parser takes fewer characters than the RFC allows; digits are safe everywhere.
    format!("{:032x}", u128::from_ne_bytes(super::random()))
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter()
        .zip(right)
        .map(|(left, right)| left ^ right)
        .collect()
}

fn unescape(name: &str) -> Option<String> {
    let escapes = name.matches("=2C").count() + name.matches("=3D").count();
    (name.matches('=').count() == escapes).then(|| name.replace("=2C", ",").replace("=3D", "="))
}

/// The broker's side, once the client has sent its first message.
pub struct Challenge {
    pub user: String,
    /// To be sent to the client.
    pub message: String,
    client_first: String,
    nonce: String,
    pub credential: Credential,
}

impl Challenge {
    pub fn new(first: &str, look_up: impl FnOnce(&str) -> Credential) -> Option<Self> {
        let (acting_as, bare) = first
            .strip_prefix(['n', 'y'])?
            .strip_prefix(',')?
            .split_once(',')?;
        let mut fields = bare.split(',');
        let name = fields.next()?.strip_prefix("n=")?;
        let client_nonce = fields.next()?.strip_prefix("r=")?;
        let user = unescape(name)?;
        let is_self = match acting_as.strip_prefix("a=") {
            Some(other) => other == name || other == user,
            None => acting_as.is_empty(),
        };
        if !is_self || fields.any(|extension| extension == "tokenauth=true") {
            return None;
        }
        let credential = look_up(&user);
        let nonce = format!("{client_nonce}{}", new_nonce());
        let salt = BASE64.encode(&credential.salt);
        Some(Self {
            user,
            message: format!("r={nonce},s={salt},i={}", credential.iterations),
            client_first: bare.into(),
            nonce,
            credential,
        })
    }

    /// The broker's last message, if the client's proves that it knows the password.
    pub fn verify(&self, last: &str) -> Option<String> {
        let (unproven, proof) = last.rsplit_once(",p=")?;
        let mut fields = unproven.split(',');
        // Kafka does not compare this with the first message, and clients that give an
        // authorization id leave it out here. That id can only be the user, so nothing is lost.
        fields.next()?.strip_prefix("c=")?;
        let nonce = fields.next()?.strip_prefix("r=")?;
        let Credential {
            hash,
            stored_key,
            server_key,
            ..
        } = &self.credential;
        let transcript = format!("{},{},{unproven}", self.client_first, self.message);
        let client_key = xor(
            &BASE64.decode(proof).ok()?,
            &hash.sign(stored_key, &transcript),
        );
        // librdkafka before 2.6.1 repeats its own part of the nonce, which Kafka tolerates.
        let is_fresh = nonce.ends_with(&self.nonce);
        (is_fresh && self.credential.matches_client_key(&client_key))
            .then(|| format!("v={}", BASE64.encode(hash.sign(server_key, &transcript))))
    }
}

/// The client's side.
pub struct Login {
    hash: Hash,
    nonce: String,
    bare: String,
}

impl Login {
    pub fn new(hash: Hash, user: &str) -> Self {
        let nonce = new_nonce();
        let name = user.replace('=', "=3D").replace(',', "=2C");
        Self {
            hash,
            bare: format!("n={name},r={nonce}"),
            nonce,
        }
    }

    pub fn first_message(&self) -> String {
        format!("n,,{}", self.bare)
    }

    /// The client's last message, and the answer that only a broker with the credential can give.
    pub fn respond(&self, challenge: &str, password: &str) -> Option<(String, String)> {
        let mut fields = challenge.split(',');
        let nonce = fields.next()?.strip_prefix("r=")?;
        let salt = BASE64.decode(fields.next()?.strip_prefix("s=")?).ok()?;
        let iterations = fields.next()?.strip_prefix("i=")?.parse().ok()?;
        if !nonce.starts_with(&self.nonce) || !ITERATIONS.contains(&iterations) {
            return None;
        }
        let hash = self.hash;
        let salted = hash.salt_password(password, &salt, iterations);
        let credential = Credential::new(hash, iterations, &salt, &salted);
        let unproven = format!("c=biws,r={nonce}");
        let transcript = format!("{},{challenge},{unproven}", self.bare);
        let proof = xor(
            &hash.sign(&salted, "Client Key"),
            &hash.sign(&credential.stored_key, &transcript),
        );
        let signature = hash.sign(&credential.server_key, &transcript);
        Some((
            format!("{unproven},p={}", BASE64.encode(proof)),
            format!("v={}", BASE64.encode(signature)),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exchange(credential: &Credential, password: &str) -> (Challenge, String, String) {
        let login = Login::new(credential.hash, "a=b,c");
        let challenge = Challenge::new(&login.first_message(), |_| credential.clone()).unwrap();
        let (last, expected) = login.respond(&challenge.message, password).unwrap();
        (challenge, last, expected)
    }

    #[test]
    fn only_the_right_password_passes_and_only_once() {
        for hash in Hash::ALL {
            let credential = Credential::from_password(hash, "right");
            let (challenge, last, expected) = exchange(&credential, "right");
            assert_eq!(challenge.user, "a=b,c");
            assert_eq!(challenge.verify(&last), Some(expected));
            for cut in 0..last.len() {
                assert_eq!(challenge.verify(&last[..cut]), None);
            }
            let (second, wrong, _) = exchange(&credential, "wrong");
            assert_eq!(second.verify(&wrong), None);
            assert_eq!(second.verify(&last), None);
            assert!(credential.matches_password("right") && !credential.matches_password("wrong"));
        }
    }

    #[test]
    fn a_decoy_is_steady_and_looks_like_its_model() {
        let model = Credential::new(Hash::Sha256, 8192, b"1x9k2javasalt", &[1; 32]);
        let decoy = |user, seed: &[u8]| Credential::decoy(Hash::Sha256, user, seed, Some(&model));
        let first = decoy("a", b"seed");
        assert_eq!((first.iterations, first.salt.len()), (8192, 13));
        assert!(first.salt.iter().all(u8::is_ascii_alphanumeric));
        assert_eq!(first, decoy("a", b"seed"));
        assert_ne!(first, decoy("b", b"seed"));
        assert_ne!(first, decoy("a", b"other"));
    }

    #[test]
    fn a_first_message_that_asks_for_more_is_refused() {
        for first in [
            "",
            "p=tls-unique,,n=a,r=x",
            "n,a=b,n=a,r=x",
            "n,,n=a=,r=x",
            "n,,n=a,r=x,tokenauth=true",
        ] {
            let decoy = |user: &str| Credential::decoy(Hash::Sha256, user, b"", None);
            assert!(Challenge::new(first, decoy).is_none(), "{first}");
        }
    }
}

//! An issuer's public keys, from its JSON Web Key Set (RFC 7517).

use anyhow::{Context, Result};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};
use serde::Deserialize;
use serde_json::Value;

#[derive(Default)]
pub struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    /// The only one that it may be used with, if it names one.
    algorithm: Option<Algorithm>,
    key: DecodingKey,
}

impl KeySet {
    /// Keys of other kinds, or for other uses, are passed over.
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Published {
            keys: Vec<Value>,
        }
        // The parser's own error may quote the text, which may be a token at a mistaken address.
        let published = serde_json::from_str::<Published>(text).ok();
        let published =
            published.context("it is not a JSON Web Key Set, which has a list \"keys\"")?;
        Ok(Self(published.keys.iter().filter_map(Key::new).collect()))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Those that may have signed a token with this header.
    pub fn candidates(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let fits = |key: &&Key| {
            (header.kid.is_none() || key.id == header.kid)
                && key.algorithm.is_none_or(|only| only == header.alg)
                && key.key.family() == header.alg.family()
        };
        self.0.iter().filter(fits).map(|key| &key.key)
    }
}

impl Key {
    fn new(published: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(published).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok()?;
        let algorithm = published["alg"].as_str().map(str::parse).transpose().ok()?;
        let signs = (jwk.common.public_key_use).is_none_or(|it| it == PublicKeyUse::Signature);
        // Anybody who can read the set could sign with a secret that is in it.
        (signs && key.family() != AlgorithmFamily::Hmac).then_some(Self {
            id: jwk.common.key_id,
            algorithm,
            key,
        })
    }
}

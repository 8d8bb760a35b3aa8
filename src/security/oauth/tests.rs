//! Tokens that are put together here, so that they can be wrong. A real issuer's are in the client tests.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use futures_lite::future::block_on;
use ring::hmac;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::keys::KeySet;
use super::message::token_message;
use super::validator::Validator;
use super::{Grant, Issuer, KeySource, Rejection, read_token_message};
use crate::config::{BrokerConfig, Listener, settings};

fn pair(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

fn jwk(seed: u8) -> Value {
    let x = BASE64.encode(pair(seed).public_key());
    json!({"kty": "OKP", "crv": "Ed25519", "kid": seed.to_string(), "x": x})
}

fn seconds_from_now(seconds: i64) -> i64 {
    jsonwebtoken::get_current_timestamp() as i64 + seconds
}

/// A null takes a claim away.
fn unsigned(header: &Value, changes: &Value) -> String {
    let mut claims =
        json!({"sub": "ann", "iss": "us", "aud": "kafka", "iat": 1, "exp": seconds_from_now(3600)});
    let all = claims.as_object_mut().unwrap();
    all.extend(changes.as_object().unwrap().clone());
    all.retain(|_, value| !value.is_null());
    [header, &claims]
        .map(|part| BASE64.encode(part.to_string()))
        .join(".")
}

fn signed(seed: u8, header: &Value, changes: &Value) -> String {
    let text = unsigned(header, changes);
    format!("{text}.{}", BASE64.encode(pair(seed).sign(text.as_bytes())))
}

fn token(seed: u8, changes: &Value) -> String {
    signed(
        seed,
        &json!({"alg": "EdDSA", "kid": seed.to_string()}),
        changes,
    )
}

fn listener(changes: &[(&str, &str)]) -> Listener {
    let mut given = settings(&[
        ("listeners", "SASL_PLAINTEXT://127.0.0.1:1"),
        ("sasl.enabled.mechanisms", "OAUTHBEARER"),
        (
            "sasl.oauthbearer.jwks.endpoint.url",
            "http://127.0.0.1:1/never-asked",
        ),
        ("sasl.oauthbearer.expected.audience", "other, kafka"),
        ("sasl.oauthbearer.expected.issuer", "us"),
    ]);
    given.extend(settings(changes));
    BrokerConfig::new(&given).unwrap().0.listeners.remove(0)
}

fn check_with(changes: &[(&str, &str)], keys: &[Value], token: &str) -> Result<Grant, Rejection> {
    let keys = KeySet::parse(&json!({"keys": keys}).to_string()).unwrap();
    Validator::new(&listener(changes).security)
        .unwrap()
        .check(token, &keys)
}

fn check(token: &str) -> Result<Grant, Rejection> {
    check_with(&[], &[json!({"kty": "new"}), jwk(1), jwk(2)], token)
}

#[test]
fn a_token_needs_every_claim_to_be_right() {
    let claim = |name: &str| Rejection::Claim(name.into());
    for (changes, rejection) in [
        (json!({"exp": seconds_from_now(-40)}), Rejection::Expired),
        (json!({"exp": null}), claim("exp")),
        (json!({"exp": "never"}), claim("exp")),
        (json!({"nbf": seconds_from_now(900)}), Rejection::Early),
        (json!({"nbf": "soon"}), claim("nbf")),
        (json!({"iat": null}), claim("iat")),
        (json!({"iss": "them"}), Rejection::Issuer),
        (json!({"iss": null}), claim("iss")),
        (json!({"aud": ["web"]}), Rejection::Audience),
        (json!({"aud": []}), Rejection::Audience),
        (json!({"aud": null}), claim("aud")),
        (json!({"sub": null}), claim("sub")),
        (json!({"sub": " "}), claim("sub")),
    ] {
        assert_eq!(check(&token(1, &changes)), Err(rejection), "{changes}");
    }
    let grant = check(&token(2, &json!({"aud": ["web", "kafka"]}))).unwrap();
    assert_eq!(grant.user, "ann");
    assert!((3000..=3600).contains(&grant.lifetime.as_secs()));

    let skew = [("sasl.oauthbearer.clock.skew.seconds", "600")];
    let late = token(1, &json!({"exp": seconds_from_now(-100)}));
    assert!(check_with(&skew, &[jwk(1)], &late).unwrap().lifetime <= Duration::from_secs(500));
    let most = [("sasl.oauthbearer.clock.skew.seconds", "2147483647")];
    assert!(check_with(&most, &[jwk(1)], &late).is_ok());
}

#[test]
fn only_a_published_public_key_can_sign() {
    let none = json!({});
    let bare = unsigned(&json!({"alg": "none"}), &none);
    for text in [format!("{bare}."), bare, String::new(), "a.b.c".into()] {
        assert_eq!(check(&text), Err(Rejection::Malformed));
    }
    let header = json!({"alg": "EdDSA", "kid": "1"});
    let own_key = json!({"alg": "EdDSA", "jwk": jwk(3)});
    for text in [
        format!("{}.", unsigned(&header, &none)),
        signed(2, &header, &none),
        signed(3, &own_key, &none),
    ] {
        assert_eq!(check(&text), Err(Rejection::UnknownSigner));
    }
    assert!(check(&signed(2, &json!({"alg": "EdDSA"}), &none)).is_ok());
    let critical = json!({"alg": "EdDSA", "crit": ["x"], "x": 1});
    assert_eq!(
        check(&signed(2, &critical, &none)),
        Err(Rejection::Malformed)
    );

    let secret = pair(1).public_key().as_ref().to_vec();
    let text = unsigned(&json!({"alg": "HS256", "kid": "1"}), &none);
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), text.as_bytes());
    let keys = [
        jwk(1),
        json!({"kty": "oct", "kid": "1", "k": BASE64.encode(secret)}),
    ];
    let by_secret = check_with(&[], &keys, &format!("{text}.{}", BASE64.encode(tag)));
    assert_eq!(by_secret, Err(Rejection::UnknownSigner));

    for (field, value) in [("use", "enc"), ("alg", "RS256")] {
        let mut key = jwk(1);
        key[field] = value.into();
        assert_eq!(
            check_with(&[], &[key], &token(1, &none)),
            Err(Rejection::UnknownSigner)
        );
    }
}

#[test]
fn the_most_specific_spelling_of_a_setting_holds() {
    let claims = json!({"a": "general", "b": "listener", "c": "mechanism"});
    let spellings = [
        ("sasl.oauthbearer.sub.claim.name", "a"),
        (
            "listener.name.sasl_plaintext.sasl.oauthbearer.sub.claim.name",
            "b",
        ),
        (
            "listener.name.sasl_plaintext.oauthbearer.sasl.oauthbearer.sub.claim.name",
            "c",
        ),
    ];
    for (count, user) in (1..).zip(["general", "listener", "mechanism"]) {
        let grant = check_with(&spellings[..count], &[jwk(1)], &token(1, &claims));
        assert_eq!(grant.unwrap().user, user);
    }
}

#[test]
fn settings_that_would_check_less_than_was_meant_are_refused() {
    const HANDLER: &str =
        "listener.name.sasl_plaintext.oauthbearer.sasl.server.callback.handler.class";
    const LINE: &str = "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config";
    const URL: &str = "sasl.oauthbearer.jwks.endpoint.url";
    let class = |name| format!("org.apache.kafka.common.security.oauthbearer.{name}");
    let fault = |changes: &[(&str, &str)]| {
        KeySource::of(&listener(changes))
            .err()
            .map(|it| format!("{it:#}"))
    };
    let unsecured = class("internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler");
    for (name, value, cause) in [
        (
            "sasl.oauthbearer.expected.audience",
            "",
            "needs sasl.oauthbearer.expected.audience",
        ),
        (
            "sasl.oauthbearer.expected.issuer",
            "",
            "needs sasl.oauthbearer.expected.issuer",
        ),
        (HANDLER, &unsecured, "only signed tokens"),
        (
            "sasl.oauthbearer.jwt.validator.class",
            "com.shop.Strict",
            "runs no Java",
        ),
        (LINE, "com.shop.Module required;", "OAuthBearerLoginModule"),
        (URL, "ftp://127.0.0.1/keys", "must begin with"),
        (URL, "file:/nowhere/keys.json", "cannot read the keys"),
    ] {
        let fault = fault(&[(name, value)]).unwrap_or_default();
        assert!(fault.contains(cause), "{name}: {fault}");
    }
    let line = class("OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"a\";");
    for package in ["", "secured."] {
        let handler = class("") + package + "OAuthBearerValidatorCallbackHandler";
        assert_eq!(fault(&[(HANDLER, &handler), (LINE, &line)]), None);
    }
    let waived = [
        ("sasl.oauthbearer.expected.audience", ""),
        ("sasl.oauthbearer.allow.unverified.audience", "true"),
    ];
    assert!(check_with(&waived, &[jwk(1)], &token(1, &json!({"aud": "web"}))).is_ok());
}

#[test]
fn keys_rotate_and_outlast_their_source() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let publish = |seed| {
        let text = format!("\u{feff}{}\r\n", json!({"keys": [jwk(seed)]}));
        std::fs::write(file.path(), text).unwrap();
    };
    publish(1);
    let url = format!("file://{}", file.path().display());
    let issuer = Issuer::start(&listener(&[("sasl.oauthbearer.jwks.endpoint.url", &url)])).unwrap();
    let check = |seed| block_on(issuer.check(&token(seed, &json!({})))).map(|it| it.map(drop));
    assert_eq!(check(1).unwrap(), Ok(()));
    publish(2);
    assert_eq!(check(2).unwrap(), Ok(()));
    assert_eq!(check(1).unwrap(), Err(Rejection::UnknownSigner));
    drop(file);
    assert!(check(3).is_err());
    assert_eq!(check(2).unwrap(), Ok(()));
}

#[test]
fn a_message_has_a_bearer_token_and_perhaps_a_name() {
    let own = token_message("t", &settings(&[("cluster", "c")]));
    assert_eq!(read_token_message(&own), Some((String::new(), "t")));
    let named = "n,a=b=2Cc,\x01host=h\x01auth=bearer  t\x01\x01";
    assert_eq!(read_token_message(named), Some(("b,c".into(), "t")));
    for wrong in [
        "",
        "\x01",
        "n,,\x01\x01",
        "n,,\x01auth=Basic t\x01\x01",
        "y,,\x01auth=Bearer t\x01\x01",
    ] {
        assert_eq!(read_token_message(wrong), None, "{wrong:?}");
    }
}

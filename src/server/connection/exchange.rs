//! The broker's side of one SASL exchange, for a first login and for each later one.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;

use crate::host;
use crate::metadata::Users;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{SaslAuthenticateResponse, SaslHandshakeResponse};
use crate::security::oauth::{self, Grant, Rejection};
use crate::security::sasl::{self, Mechanism};
use crate::security::scram::{Challenge, Credential, Hash};
use crate::server::authenticators::Authenticators;
use crate::shard::Shard;

/// Clients count a lifetime in nanoseconds, and a token may claim any.
const TOKEN_LIFETIME_MAX: Duration = Duration::from_secs(365 * 24 * 3600);

/// The listener that a login happens on, as one core sees it.
#[derive(Clone, Copy)]
pub struct SaslServer<'a> {
    pub shard: &'a Shard,
    pub authenticators: &'a Authenticators,
    /// An index into the configured listeners.
    pub listener: usize,
    pub client: SocketAddr,
}

/// Who has proven what.
pub struct Identity {
    pub user: String,
    pub mechanism: Mechanism,
    /// `None` for a token.
    credential: Option<Credential>,
    /// How long the login lasts; `None` for as long as its connection.
    pub lifetime: Option<Duration>,
}

pub struct Exchange {
    mechanism: Mechanism,
    challenge: Option<Challenge>,
    /// The client has been told that its token is bad, and may only acknowledge that.
    has_failed: bool,
}

/// The first two hold the broker's next answer.
pub enum Step {
    Challenged(Exchange, SaslAuthenticateResponse),
    Proven(Identity, SaslAuthenticateResponse),
    Refused,
}

impl SaslServer<'_> {
    /// Answers a handshake, and gives the mechanism if the listener has it.
    pub fn shake_hands(self, wanted: &str) -> (Option<Mechanism>, SaslHandshakeResponse) {
        let enabled = &self.authenticators.by_listener[self.listener].mechanisms;
        let chosen = Mechanism::named(wanted).filter(|chosen| enabled.contains(chosen));
        let response = SaslHandshakeResponse {
            error_code: chosen.map_or(ErrorCode::UNSUPPORTED_SASL_MECHANISM, |_| ErrorCode::NONE),
            mechanisms: enabled.iter().map(Mechanism::to_string).collect(),
        };
        (chosen, response)
    }

    /// Whether the credential that a login rests on is still its user's.
    pub fn upholds(self, identity: &Identity) -> bool {
        (identity.credential.as_ref())
            .is_none_or(|it| *it == self.credential(identity.mechanism, &identity.user))
    }

    fn lifetime(self, mechanism: Mechanism) -> Option<Duration> {
        let config = &self.shard.config;
        config.session_lifetime(&config.listeners[self.listener], &mechanism.to_string())
    }

    /// It comes late, to slow guessing.
    pub async fn refusal(self, reason: &str) -> SaslAuthenticateResponse {
        let delay_ms = self.shard.config.failed_authentication_delay_ms;
        host::sleep(Duration::from_millis(delay_ms)).await;
        SaslAuthenticateResponse {
            error_code: ErrorCode::SASL_AUTHENTICATION_FAILED,
            error_message: Some(format!("Authentication failed: {reason}")),
            ..Default::default()
        }
    }

    /// A decoy, if the user is unknown.
    fn credential(self, mechanism: Mechanism, user: &str) -> Credential {
        let users: &Users = &self.shard.image().users;
        let (hash, other) = match mechanism {
            Mechanism::Plain | Mechanism::OAuthBearer => {
                let authenticator = &self.authenticators.by_listener[self.listener];
                (Hash::Sha256, authenticator.plain_credential(user, users))
            }
            Mechanism::Scram(hash) => (hash, users.credential_or_decoy(user, Some(hash))),
        };
        let listed = self.authenticators.listed_users.credential(user, hash);
        listed.cloned().unwrap_or(other)
    }
}

impl Exchange {
    pub fn new(mechanism: Mechanism) -> Self {
        Self {
            mechanism,
            challenge: None,
            has_failed: false,
        }
    }

    /// Takes the client's next message. It fails only when that cannot be checked just now.
    pub async fn step(mut self, sasl: SaslServer<'_>, message: &Bytes) -> Result<Step> {
        let mechanism = self.mechanism;
        let Ok(message) = str::from_utf8(message) else {
            return Ok(Step::Refused);
        };
        let (user, credential, answer) = match (mechanism, self.challenge.take()) {
            (Mechanism::OAuthBearer, _) => return self.check_token(sasl, message).await,
            (Mechanism::Plain, _) => {
                let Some((user, password)) = sasl::read_plain_message(message) else {
                    return Ok(Step::Refused);
                };
                let credential = sasl.credential(mechanism, user);
                let checked = (sasl.authenticators).check_password(credential.clone(), password);
                let answer = checked.await?.then(String::new);
                (user.to_owned(), credential, answer)
            }
            (Mechanism::Scram(_), None) => {
                self.challenge = Challenge::new(message, |user| sasl.credential(mechanism, user));
                let Some(challenge) = &self.challenge else {
                    return Ok(Step::Refused);
                };
                let response = SaslAuthenticateResponse {
                    auth_bytes: challenge.message.clone().into(),
                    ..Default::default()
                };
                return Ok(Step::Challenged(self, response));
            }
            (Mechanism::Scram(_), Some(challenge)) => {
                let answer = challenge.verify(message);
                (challenge.user, challenge.credential, answer)
            }
        };
        let identity = Identity {
            user,
            mechanism,
            credential: Some(credential),
            lifetime: sasl.lifetime(mechanism),
        };
        // The user may have been removed since the exchange began.
        let answer = answer.filter(|_| sasl.upholds(&identity));
        Ok(answer.map_or(Step::Refused, |message| welcome(identity, message)))
    }

    async fn check_token(mut self, sasl: SaslServer<'_>, message: &str) -> Result<Step> {
        let issuer = &sasl.authenticators.by_listener[sasl.listener].issuer;
        let read = oauth::read_token_message(message).filter(|_| !self.has_failed);
        let (Some(issuer), Some((acting_as, token))) = (issuer, read) else {
            return Ok(Step::Refused);
        };
        let rejection = match issuer.check(token).await? {
            Ok(Grant { user, lifetime }) if acting_as.is_empty() || acting_as == user => {
                let most = sasl.lifetime(self.mechanism).unwrap_or(TOKEN_LIFETIME_MAX);
                let identity = Identity {
                    user,
                    mechanism: self.mechanism,
                    credential: None,
                    lifetime: Some(lifetime.min(most).min(TOKEN_LIFETIME_MAX)),
                };
                return Ok(welcome(identity, String::new()));
            }
            Ok(_) => Rejection::ActsAsAnother,
            Err(rejection) => rejection,
        };
        // Here, since many clients hang up at this answer.
        tracing::warn!("refused the token from {}: {rejection}", sasl.client);
        self.has_failed = true;
        let response = SaslAuthenticateResponse {
            auth_bytes: oauth::INVALID_TOKEN.into(),
            ..Default::default()
        };
        Ok(Step::Challenged(self, response))
    }
}

/// The last answer of a login that has succeeded.
fn welcome(identity: Identity, message: String) -> Step {
    let response = SaslAuthenticateResponse {
        auth_bytes: message.into(),
        // 0 means for ever.
        session_lifetime_ms: (identity.lifetime).map_or(0, |it| it.as_millis().max(1) as i64),
        ..Default::default()
    };
    Step::Proven(identity, response)
}

//! The broker's side of one SASL exchange, for a first login and for each later one.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;

use crate::host;
use crate::metadata::Users;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{SaslAuthenticateResponse, SaslHandshakeResponse};
use crate::security::sasl::{self, Mechanism};
use crate::security::scram::{Challenge, Credential, Hash};
use crate::server::authenticators::Authenticators;
use crate::shard::Shard;

/// The listener that a login happens on, as one core sees it.
#[derive(Clone, Copy)]
pub struct SaslServer<'a> {
    pub shard: &'a Shard,
    pub authenticators: &'a Authenticators,
    /// An index into the configured listeners.
    pub listener: usize,
}

/// Who has proven what.
pub struct Identity {
    pub user: String,
    pub mechanism: Mechanism,
    credential: Credential,
}

pub struct Exchange {
    mechanism: Mechanism,
    challenge: Option<Challenge>,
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
        self.credential(identity.mechanism, &identity.user) == identity.credential
    }

    pub fn lifetime(self, mechanism: Mechanism) -> Option<Duration> {
        let config = &self.shard.config;
        config.session_lifetime(&config.listeners[self.listener], &mechanism.to_string())
    }

    /// The last answer of a login that has succeeded.
    fn welcome(self, mechanism: Mechanism, message: String) -> SaslAuthenticateResponse {
        SaslAuthenticateResponse {
            auth_bytes: message.into(),
            session_lifetime_ms: (self.lifetime(mechanism)).map_or(0, |it| it.as_millis() as i64),
            ..Default::default()
        }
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
            Mechanism::Plain => {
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
        }
    }

    /// Takes the client's next message. It fails only when too many passwords wait to be checked.
    pub async fn step(mut self, sasl: SaslServer<'_>, message: &Bytes) -> Result<Step> {
        let mechanism = self.mechanism;
        let Ok(message) = str::from_utf8(message) else {
            return Ok(Step::Refused);
        };
        let (user, credential, answer) = match (mechanism, self.challenge.take()) {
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
            credential,
        };
        // The user may have been removed since the exchange began.
        let answer = answer.filter(|_| sasl.upholds(&identity));
        let answer = answer.map(|message| sasl.welcome(mechanism, message));
        Ok(answer.map_or(Step::Refused, |answer| Step::Proven(identity, answer)))
    }
}

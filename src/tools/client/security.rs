//! TLS and SASL for a client, from Kafka's client properties.

use std::fmt;
use std::sync::Arc;

use anyhow::bail;
use bytes::Bytes;
use rustls::ClientConfig;

use super::{Connection, Error, Result, check, check_code};
use crate::config::{SecurityProtocol, SecuritySettings};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use crate::security::oauth::TokenSource;
use crate::security::sasl::{self, Mechanism};
use crate::security::{jaas, scram, tls};

/// The default is PLAINTEXT.
#[derive(Clone, Debug, Default)]
pub struct Security {
    pub(super) tls: Option<Arc<ClientConfig>>,
    pub(super) account: Option<Account>,
}

#[derive(Clone)]
pub(super) enum Account {
    Password {
        mechanism: Mechanism,
        user: String,
        password: String,
    },
    Tokens(Arc<TokenSource>),
}

impl fmt::Debug for Account {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "an account for {}", self.mechanism())
    }
}

impl Security {
    /// Reads the files that `ssl.*` names, and `sasl.mechanism` with its name and password.
    pub fn new(protocol: SecurityProtocol, settings: &SecuritySettings) -> anyhow::Result<Self> {
        let tls = protocol.has_tls().then(|| tls::client_config(settings));
        let tls = tls.transpose()?;
        let account = protocol.has_sasl().then(|| Account::new(settings));
        let account = account.transpose()?;
        Ok(Self { tls, account })
    }
}

impl Account {
    fn new(settings: &SecuritySettings) -> anyhow::Result<Self> {
        let Some(mechanism) = settings.get("sasl.mechanism").and_then(Mechanism::named) else {
            bail!("sasl.mechanism must be SCRAM-SHA-256, SCRAM-SHA-512, PLAIN or OAUTHBEARER");
        };
        if mechanism == Mechanism::OAuthBearer {
            return Ok(Self::Tokens(TokenSource::new(settings)?.into()));
        }
        let (user, password) = jaas::account(settings, mechanism)?;
        Ok(Self::Password {
            mechanism,
            user,
            password,
        })
    }

    fn mechanism(&self) -> Mechanism {
        match self {
            Self::Password { mechanism, .. } => *mechanism,
            Self::Tokens(_) => Mechanism::OAuthBearer,
        }
    }

    fn title(&self) -> String {
        match self {
            Self::Password { user, .. } => format!("the name {user:?} or its password"),
            Self::Tokens(_) => "the token; its log says why".into(),
        }
    }

    pub(super) fn log_in(&self, connection: &mut Connection) -> Result<()> {
        let (mechanism, address) = (self.mechanism(), connection.address.clone());
        let offer = connection.call(&SaslHandshakeRequest {
            mechanism: mechanism.to_string(),
        })?;
        check(offer.error_code, || match &offer.mechanisms[..] {
            [] => format!("{address} does not use SASL; check security.protocol"),
            offered => format!(
                "{address} takes {}, not {mechanism}",
                offered.join(" or ").escape_debug()
            ),
        })?;
        let mut exchange = |message: String| {
            let answer = connection.call(&SaslAuthenticateRequest {
                auth_bytes: Bytes::from(message),
            })?;
            check_code!(answer, "{address} refused {}", self.title())?;
            connection.note_login(self, answer.session_lifetime_ms);
            Ok(String::from_utf8_lossy(&answer.auth_bytes).into_owned())
        };
        let (user, password) = match self {
            Self::Password { user, password, .. } => (user, password),
            Self::Tokens(source) => {
                let message = source.message();
                let message = message.map_err(|cause| Error::NoToken(format!("{cause:#}")))?;
                // Any answer is a complaint, which the byte 1 acknowledges.
                if !exchange(message)?.is_empty() {
                    exchange("\x01".into())?;
                }
                return Ok(());
            }
        };
        let Mechanism::Scram(hash) = mechanism else {
            return exchange(sasl::plain_message(user, password)).map(drop);
        };
        let impostor = || Error::Refused {
            code: ErrorCode::SASL_AUTHENTICATION_FAILED,
            message: format!("{address} did not prove that it knows the user {user:?}"),
        };
        let login = scram::Login::new(hash, user);
        let challenge = exchange(login.first_message())?;
        let (last, expected) = login.respond(&challenge, password).ok_or_else(impostor)?;
        if exchange(last)?.split(',').next() != Some(&expected) {
            return Err(impostor());
        }
        Ok(())
    }
}

//! A SASL login on an open connection. It ends with its credential, and with its lifetime unless the
//! client logs in again (KIP-368).

use std::cell::{Cell, RefCell};
use std::time::Instant;

use bytes::Bytes;

use super::exchange::{Exchange, Identity, SaslServer, Step};
use crate::host;
use crate::protocol::ApiKey;
use crate::protocol::messages::{SaslAuthenticateResponse, SaslHandshakeResponse};

/// Why a session has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SessionError {
    #[error("its user was removed or given another password")]
    Revoked,
    #[error("it did not log in again within connections.max.reauth.ms or its token's life")]
    Expired,
    #[error("it tried to log in again, and failed")]
    NotRenewed,
    #[error("its new login could not be checked just now")]
    Busy,
}

pub struct Session {
    identity: Identity,
    expires: Cell<Option<Instant>>,
    /// The count of changes to users at which the identity was last checked.
    checked: Cell<Option<u64>>,
    /// A later login that is under way.
    renewal: RefCell<Option<Exchange>>,
    error: Cell<Option<SessionError>>,
}

impl Session {
    pub fn new(identity: Identity) -> Self {
        Self {
            expires: expiry(&identity).into(),
            identity,
            checked: None.into(),
            renewal: None.into(),
            error: None.into(),
        }
    }

    /// Cheap unless users have changed since the last call.
    #[inline]
    pub fn check(&self, sasl: SaslServer) -> Result<(), SessionError> {
        let changes = Some(sasl.shard.user_changes.count());
        if self.checked.replace(changes) != changes && !sasl.upholds(&self.identity) {
            self.error.set(Some(SessionError::Revoked));
        }
        self.error.get().map_or(Ok(()), Err)
    }

    /// Whether a request may begin. As in Kafka, an expired connection stays open until it is used.
    #[inline]
    pub fn admit(&self, sasl: SaslServer, key: ApiKey) -> Result<(), SessionError> {
        self.check(sasl)?;
        let Some(expires) = self.expires.get() else {
            return Ok(());
        };
        match (key, self.is_renewing()) {
            (ApiKey::SaslHandshake, false) | (ApiKey::SaslAuthenticate, true) => Ok(()),
            (_, true) => Err(SessionError::NotRenewed),
            _ if host::now() > expires => Err(SessionError::Expired),
            _ => Ok(()),
        }
    }

    /// As in Kafka, only a session with a lifetime can be renewed.
    pub fn is_renewable(&self) -> bool {
        self.expires.get().is_some()
    }

    fn is_renewing(&self) -> bool {
        self.renewal.borrow().is_some()
    }

    pub fn begin_renewal(&self, sasl: SaslServer, mechanism: &str) -> SaslHandshakeResponse {
        let (chosen, response) = sasl.shake_hands(mechanism);
        match chosen {
            Some(mechanism) => *self.renewal.borrow_mut() = Some(Exchange::new(mechanism)),
            None => self.error.set(Some(SessionError::NotRenewed)),
        }
        response
    }

    /// `None` if no handshake has begun a renewal.
    pub async fn renew(
        &self,
        sasl: SaslServer<'_>,
        message: &Bytes,
    ) -> Option<SaslAuthenticateResponse> {
        let exchange = self.renewal.take()?;
        let reason = match exchange.step(sasl, message).await {
            Ok(Step::Challenged(exchange, response)) => {
                self.renewal.replace(Some(exchange));
                return Some(response);
            }
            Ok(Step::Proven(identity, response)) if self.is_same(&identity) => {
                self.expires.set(expiry(&identity));
                return Some(response);
            }
            Ok(Step::Proven(..)) => "re-authentication cannot change the user or the mechanism",
            Ok(Step::Refused) => "invalid credentials during re-authentication",
            Err(_) => {
                // Clients give up at a refusal, but connect again after a closed connection.
                self.error.set(Some(SessionError::Busy));
                return None;
            }
        };
        let refusal = sasl.refusal(reason).await;
        self.error.set(Some(SessionError::NotRenewed));
        Some(refusal)
    }

    fn is_same(&self, other: &Identity) -> bool {
        self.identity.user == other.user && self.identity.mechanism == other.mechanism
    }
}

fn expiry(identity: &Identity) -> Option<Instant> {
    host::now().checked_add(identity.lifetime?)
}

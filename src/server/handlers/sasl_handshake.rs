//! SaslHandshake (key 17), from a user who logs in again, from a node on a listener without SASL,
//! or else out of place. A user's first login happens in `connection::login`.

use uuid::Uuid;

use crate::host;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};
use crate::security::secret::{NODE_MECHANISM, NodeLogin};
use crate::server::Context;

const FIRST_WITH_AUTHENTICATE: i16 = 1;

pub fn challenge_a_node() -> (Uuid, SaslHandshakeResponse) {
    let challenge = host::random::uuid();
    let response = SaslHandshakeResponse {
        error_code: ErrorCode::NONE,
        mechanisms: vec![challenge.to_string()],
    };
    (challenge, response)
}

pub async fn handle(context: &Context, request: SaslHandshakeRequest) -> SaslHandshakeResponse {
    let channel = &context.channel;
    if let Some(session) = &channel.session {
        if session.is_renewable() && context.version >= FIRST_WITH_AUTHENTICATE {
            return session.begin_renewal(channel.sasl_server(), &request.mechanism);
        }
    } else if request.mechanism == NODE_MECHANISM
        && (channel.server.authenticators)
            .node_secret_on(context.config(), channel.listener)
            .is_some()
    {
        let (challenge, response) = challenge_a_node();
        channel.node_login.set(NodeLogin::Challenged(challenge));
        return response;
    }
    SaslHandshakeResponse {
        error_code: ErrorCode::ILLEGAL_SASL_STATE,
        mechanisms: Vec::new(),
    }
}

//! SaslAuthenticate (key 36), from a user who logs in again, from a node on a listener without
//! SASL, or else out of place. A user's first login happens in `connection::login`.

use crate::protocol::ErrorCode;
use crate::protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};
use crate::security::secret::NodeLogin;
use crate::server::Context;

pub fn answer_a_node(proof: Option<Vec<u8>>) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse {
        error_code: match proof {
            Some(_) => ErrorCode::NONE,
            None => ErrorCode::SASL_AUTHENTICATION_FAILED,
        },
        auth_bytes: proof.unwrap_or_default().into(),
        ..Default::default()
    }
}

pub async fn handle(
    context: &Context,
    request: SaslAuthenticateRequest,
) -> SaslAuthenticateResponse {
    let channel = &context.channel;
    if let Some(session) = &channel.session
        && let Some(response) = session
            .renew(channel.sasl_server(), &request.auth_bytes)
            .await
    {
        return response;
    }
    if let (NodeLogin::Challenged(challenge), Some(secret)) = (
        channel.node_login.get(),
        &channel.server.authenticators.node_secret,
    ) {
        let proof = secret.admit_follower(challenge, &request.auth_bytes);
        channel.node_login.set(match proof {
            Some(_) => NodeLogin::Proven,
            None => NodeLogin::NotBegun,
        });
        return answer_a_node(proof);
    }
    SaslAuthenticateResponse {
        error_code: ErrorCode::ILLEGAL_SASL_STATE,
        error_message: Some("This connection has logged in, or its listener has no SASL.".into()),
        ..Default::default()
    }
}

//! `/can-stop`: whether a node may be stopped now.

use futures_lite::future::block_on;
use hyper::StatusCode;

use super::http::Response;
use crate::controller::Controller;
use crate::ids::NodeId;
use crate::protocol::ErrorCode;

/// The error says why not.
pub fn answer(controller: &Controller, query: &str) -> Result<Response, String> {
    let (mut node, mut accepts_outage) = (controller.node_id(), false);
    for parameter in query.split('&').filter(|it| !it.is_empty()) {
        match parameter.split_once('=').unwrap_or((parameter, "true")) {
            ("node", id) if let Ok(id) = id.parse::<NodeId>() => node = id,
            ("accept-outage", flag) if let Ok(flag) = flag.parse() => accepts_outage = flag,
            _ => {
                let expected = "the parameters are node=ID and accept-outage";
                return Ok(Response::line(StatusCode::BAD_REQUEST, expected));
            }
        }
    }
    match block_on(controller.check_stop(node)).map(|it| it.obstacles(accepts_outage)) {
        Ok(obstacles) if obstacles.is_empty() => Ok(Response::line(StatusCode::OK, "ok")),
        Ok(obstacles) => Err(obstacles.join("; ")),
        Err(refusal) if refusal.code == ErrorCode::BROKER_ID_NOT_REGISTERED => {
            Ok(Response::line(StatusCode::NOT_FOUND, &refusal.message))
        }
        Err(refusal) => Err(refusal.message),
    }
}

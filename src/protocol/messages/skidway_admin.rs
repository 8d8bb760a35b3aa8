//! SkidwayAdmin (key 32000), which carries the admin requests that Kafka has no key for.
//!
//! ApiVersions leaves it out, so that no client meets a key that it has never heard of. A node that
//! serves it supports the feature `skidway.version`.

use std::ops::RangeInclusive;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::{ApiKey, ErrorCode, Refusal, Request, message};

/// One of Skidway's own requests. It travels as JSON, so a field that is added later needs a default.
pub trait AdminRequest: Serialize + DeserializeOwned {
    /// What it does, such as "list connections". It names the request on the wire and in errors.
    const NAME: &str;
    type Answer: Serialize + DeserializeOwned;
}

message! {
    pub struct SkidwayAdminRequest {
        name: String,
        body: Bytes,
    }

    pub struct SkidwayAdminResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        body: Bytes,
    }
}

impl Request for SkidwayAdminRequest {
    const KEY: ApiKey = ApiKey::SkidwayAdmin;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const FIRST_FLEXIBLE: i16 = 0;
    type Response = SkidwayAdminResponse;
}

impl SkidwayAdminRequest {
    pub fn of<R: AdminRequest>(request: &R) -> Result<Self, Refusal> {
        Ok(Self {
            name: R::NAME.into(),
            body: to_json(request)?,
        })
    }

    pub fn open<R: AdminRequest>(&self) -> Result<R, Refusal> {
        from_json(&self.body)
    }
}

impl SkidwayAdminResponse {
    pub fn of<R: AdminRequest>(answer: &R::Answer) -> Result<Self, Refusal> {
        Ok(Self {
            body: to_json(answer)?,
            ..Self::default()
        })
    }

    pub fn open<R: AdminRequest>(self) -> Result<R::Answer, Refusal> {
        if self.error_code.is_error() {
            let message = self.error_message.unwrap_or_default();
            return Err(Refusal::new(self.error_code, message));
        }
        from_json(&self.body)
    }
}

impl From<Result<Self, Refusal>> for SkidwayAdminResponse {
    fn from(outcome: Result<Self, Refusal>) -> Self {
        outcome.unwrap_or_else(|refusal| {
            let (error_code, error_message) = refusal.into_parts();
            Self {
                error_code,
                error_message,
                body: Bytes::new(),
            }
        })
    }
}

fn to_json(value: &impl Serialize) -> Result<Bytes, Refusal> {
    let json = serde_json::to_vec(value).map(Bytes::from);
    json.map_err(|error| Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, error))
}

fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(json).map_err(|error| {
        let reason = format!("the command and the node may be of different releases: {error}");
        Refusal::new(ErrorCode::INVALID_REQUEST, reason)
    })
}

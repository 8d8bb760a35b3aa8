//! ApiVersions (key 18).

use std::ops::RangeInclusive;

use crate::protocol::messages::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse, FinalizedFeatureKey, SupportedFeatureKey,
};
use crate::protocol::{ApiKey, ErrorCode};
use crate::server::Context;
use crate::server::dispatch::SERVED;

pub const VERSIONS: RangeInclusive<i16> = 0..=4;

/// Each feature with its level, which is fixed. Clients choose among protocols by these.
const FEATURES: &[(&str, i16)] = &[("group.version", 1)];

pub async fn handle(context: &Context, request: ApiVersionsRequest) -> ApiVersionsResponse {
    answer(context.version, &request)
}

pub fn answer(version: i16, request: &ApiVersionsRequest) -> ApiVersionsResponse {
    let names = [
        &request.client_software_name,
        &request.client_software_version,
    ];
    if version >= 3 && !names.into_iter().all(|name| is_valid(name)) {
        return ApiVersionsResponse {
            error_code: ErrorCode::INVALID_REQUEST,
            ..Default::default()
        };
    }
    let api_keys = SERVED
        .iter()
        .map(|(key, versions)| describe(*key, versions))
        .collect();
    let supported = FEATURES.iter().map(|&(name, level)| SupportedFeatureKey {
        name: name.to_owned(),
        min_version: level,
        max_version: level,
    });
    let finalized = FEATURES.iter().map(|&(name, level)| FinalizedFeatureKey {
        name: name.to_owned(),
        min_version_level: level,
        max_version_level: level,
    });
    ApiVersionsResponse {
        api_keys,
        supported_features: supported.collect(),
        finalized_features_epoch: 0,
        finalized_features: finalized.collect(),
        ..Default::default()
    }
}

/// The answer to a version that we do not know. It goes out in version 0, which every client reads.
pub fn unsupported() -> ApiVersionsResponse {
    ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        api_keys: vec![describe(ApiKey::ApiVersions, &VERSIONS)],
        ..Default::default()
    }
}

fn describe(key: ApiKey, versions: &RangeInclusive<i16>) -> ApiVersion {
    ApiVersion {
        api_key: key as i16,
        min_version: *versions.start(),
        max_version: *versions.end(),
    }
}

fn is_valid(name: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    name.starts_with(is_alphanumeric)
        && name.ends_with(is_alphanumeric)
        && name
            .chars()
            .all(|character| is_alphanumeric(character) || "-.".contains(character))
}

//! ApiVersions (key 18).

use crate::ids::NodeId;
use crate::metadata::{Feature, Image};
use crate::protocol::messages::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse, FinalizedFeatureKey, SupportedFeatureKey,
};
use crate::protocol::{ApiKey, ErrorCode};
use crate::server::Context;
use crate::server::dispatch::SERVED;

pub async fn handle(context: &Context, request: ApiVersionsRequest) -> ApiVersionsResponse {
    let response = answer(&context.image(), context.version, &request);
    // The client's metadata is old, and another broker now has the address that it gave.
    let is_misdirected = request.cluster_id.is_some_and(|cluster_id| {
        cluster_id != *context.image().cluster_id || request.node_id != context.config().node_id
    });
    if is_misdirected && !response.error_code.is_error() {
        return refuse(ErrorCode::REBOOTSTRAP_REQUIRED);
    }
    response
}

pub fn answer(image: &Image, version: i16, request: &ApiVersionsRequest) -> ApiVersionsResponse {
    let names = [
        &request.client_software_name,
        &request.client_software_version,
    ];
    let names_half_a_broker = request.cluster_id.is_some() != (request.node_id != NodeId::NONE);
    if names_half_a_broker || version >= 3 && !names.into_iter().all(|name| is_valid(name)) {
        return refuse(ErrorCode::INVALID_REQUEST);
    }
    let supported = Feature::ALL.into_iter().filter_map(|feature| {
        let (min_version, max_version) = feature.supported(image.config()).into_inner();
        // Older clients fail on a range that begins at 0, so Kafka leaves those out.
        (min_version > 0 || version >= 4).then(|| SupportedFeatureKey {
            name: feature.name().into(),
            min_version,
            max_version,
        })
    });
    let enabled = Feature::ALL.into_iter().filter(|it| image.level(*it) > 0);
    let finalized = enabled.map(|feature| FinalizedFeatureKey {
        name: feature.name().into(),
        min_version_level: image.level(feature),
        max_version_level: image.level(feature),
    });
    ApiVersionsResponse {
        api_keys: SERVED.iter().copied().map(describe).collect(),
        supported_features: supported.collect(),
        finalized_features_epoch: image.features.epoch,
        finalized_features: finalized.collect(),
        ..Default::default()
    }
}

/// The answer to a version that we do not know. It goes out in version 0, which every client reads.
pub fn unsupported() -> ApiVersionsResponse {
    ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        api_keys: vec![describe(ApiKey::ApiVersions)],
        ..Default::default()
    }
}

fn refuse(error_code: ErrorCode) -> ApiVersionsResponse {
    ApiVersionsResponse {
        error_code,
        ..Default::default()
    }
}

fn describe(key: ApiKey) -> ApiVersion {
    ApiVersion {
        api_key: key as i16,
        min_version: *key.versions().start(),
        max_version: *key.versions().end(),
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

//! UpdateFeatures (key 57). All the updates are made, or none.

use super::admin;
use crate::metadata::{Change, FeatureUpdate, Refusal};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    UpdatableFeatureResult, UpdateFeaturesRequest, UpdateFeaturesResponse,
};
use crate::server::Context;
use crate::server::access::Operation;

const UPGRADE: i8 = 1;
const UNSAFE_DOWNGRADE: i8 = 3;

pub async fn handle(
    context: &Context,
    request: UpdateFeaturesRequest,
) -> Result<UpdateFeaturesResponse, Refusal> {
    admin::require(context, Operation::Alter)?;
    let mut updates = Vec::new();
    for update in &request.feature_updates {
        if !(UPGRADE..=UNSAFE_DOWNGRADE).contains(&update.upgrade_type) {
            let reason = format!("The upgrade type {} is unknown.", update.upgrade_type);
            return Err(Refusal::new(ErrorCode::INVALID_UPDATE_VERSION, reason));
        }
        updates.push(FeatureUpdate {
            name: update.feature.clone(),
            level: update.max_version_level,
            may_downgrade: update.allow_downgrade || update.upgrade_type != UPGRADE,
        });
    }
    let decide = move |change: &mut Change| change.update_features(&updates);
    admin::change(context, request.validate_only, decide).await??;
    let results = (request.feature_updates.into_iter()).map(|update| UpdatableFeatureResult {
        feature: update.feature,
        ..Default::default()
    });
    Ok(UpdateFeaturesResponse {
        results: results.collect(),
        ..Default::default()
    })
}

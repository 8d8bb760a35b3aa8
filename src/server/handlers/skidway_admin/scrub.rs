//! Verifying a running node, and what replicas ask each other to compare and mend their copies.

use crate::metrics::Stage;
use crate::protocol::{ErrorCode, Refusal};
use crate::scrub::{self, CopiedBatches, Verified};
pub use crate::scrub::{CopyBatches, DigestBatches, FollowVerifying, StartVerifying};
use crate::server::Context;
use crate::storage::Digest;

/// These read records without a right on their topic.
fn require_node(context: &Context) -> Result<(), Refusal> {
    let reason = "Only another node of the cluster may ask that.";
    (context.may_be_a_node().then_some(()))
        .ok_or_else(|| Refusal::new(ErrorCode::CLUSTER_AUTHORIZATION_FAILED, reason))
}

pub async fn copy(context: &Context, request: CopyBatches) -> Result<CopiedBatches, Refusal> {
    require_node(context)?;
    Ok(scrub::answer_copy(context.shard(), request).await?)
}

pub async fn digest(context: &Context, request: DigestBatches) -> Result<Option<Digest>, Refusal> {
    require_node(context)?;
    let digest = scrub::answer_digest(context.shard(), request).await;
    // It is slow on purpose.
    context.lap(Stage::Wait);
    Ok(digest?)
}

pub async fn start(context: &Context, request: StartVerifying) -> Result<FollowVerifying, Refusal> {
    scrub::start_verifying(context.shard(), request).await
}

pub async fn follow(context: &Context, request: FollowVerifying) -> Result<Verified, Refusal> {
    scrub::follow_verifying(context.shard(), request).await
}

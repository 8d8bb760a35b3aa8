//! What nodes ask each other, and what the command line asks a node.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::ids::{LeaderEpoch, NodeId, Offset};
use crate::protocol::messages::{AdminRequest, SkidwayAdminRequest};
use crate::shard::Shard;
use crate::storage::Digest;
use crate::storage::verify::{Line, Remedy, Totals};

/// For the batches that the asker has lost. With no offsets it asks only how the copy is.
#[derive(Serialize, Deserialize)]
pub struct CopyBatches {
    pub topic: Uuid,
    pub partition: i32,
    pub offsets: Range<Offset>,
}

#[derive(Serialize, Deserialize)]
pub struct CopiedBatches {
    /// The copy serves, and no damage of it is known.
    pub is_sound: bool,
    /// In Base64.
    pub batches: String,
}

impl AdminRequest for CopyBatches {
    const NAME: &str = "copy batches";
    type Answer = CopiedBatches;
}

#[derive(Serialize, Deserialize)]
pub struct DigestBatches {
    pub topic: Uuid,
    pub partition: i32,
    pub leader_epoch: LeaderEpoch,
    /// The asker's own. A replica that has another looks into that.
    pub digest: Digest,
    /// In bytes a second.
    pub rate: Option<u64>,
}

impl AdminRequest for DigestBatches {
    const NAME: &str = "compare batches";
    /// Absent if they are not committed there, or are deleted, compacted or damaged.
    type Answer = Option<Digest>;
}

#[derive(Serialize, Deserialize)]
pub struct StartVerifying {
    pub topic: Option<String>,
    pub remedy: Remedy,
}

impl AdminRequest for StartVerifying {
    const NAME: &str = "verify the records";
    type Answer = FollowVerifying;
}

/// A verification ends when this has not come for a while.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FollowVerifying {
    pub id: Uuid,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Verified {
    /// Since the last answer.
    pub findings: Vec<Line>,
    pub totals: Totals,
    pub expected_bytes: u64,
    pub is_over: bool,
}

impl AdminRequest for FollowVerifying {
    const NAME: &str = "follow the verification";
    type Answer = Verified;
}

/// `None` if the node is down, refuses or does not answer.
pub(super) async fn ask<R: AdminRequest>(
    shard: &Shard,
    node: NodeId,
    request: &R,
) -> Option<R::Answer> {
    let image = shard.replicas.applied();
    (image.allows_mending() && image.is_active(node)).then_some(())?;
    let request = SkidwayAdminRequest::of(request).ok()?;
    let response = shard.peers.call(&image, node, 0, &request).await.ok()?;
    response.open::<R>().ok()
}

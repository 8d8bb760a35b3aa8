//! SkidwayAdmin (key 32000): the table of Skidway's own requests, each with a file in this directory.

pub mod connections;
pub mod moves;
pub mod safety;
mod scrub;

use crate::protocol::messages::{AdminRequest, SkidwayAdminRequest, SkidwayAdminResponse};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::{Operation, Target};

/// JSON may take many times its size once it is decoded.
const MAX_BODY_BYTES: usize = 1 << 20;

macro_rules! served {
    ($($right:ident $request:ty => $handler:path,)*) => {
        pub async fn handle(
            context: &Context,
            request: SkidwayAdminRequest,
        ) -> Result<SkidwayAdminResponse, Refusal> {
            $(if request.name == <$request>::NAME {
                let opened = admit::<$request>(context, Operation::$right, &request)?;
                return SkidwayAdminResponse::of::<$request>(&$handler(context, opened).await?);
            })*
            let reason = "the node is of a release that has no such request; upgrade it";
            Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, reason))
        }
    };
}

// The right that it needs on the cluster, the request, and its handler.
served! {
    Describe connections::ListConnections => connections::list,
    Alter connections::CloseConnections => connections::close,
    Describe safety::CheckStop => safety::check_stop,
    Describe safety::DescribeFaults => safety::describe_faults,
    ClusterAction scrub::CopyBatches => scrub::copy,
    ClusterAction scrub::DigestBatches => scrub::digest,
    Alter scrub::StartVerifying => scrub::start,
    Alter scrub::FollowVerifying => scrub::follow,
    Describe moves::PlanMoves => moves::plan,
    Alter moves::BeginMoves => moves::begin,
    Alter moves::Unpin => moves::unpin,
    Alter moves::Cordon => moves::cordon,
    Alter moves::Uncordon => moves::uncordon,
}

fn admit<R: AdminRequest>(
    context: &Context,
    right: Operation,
    request: &SkidwayAdminRequest,
) -> Result<R, Refusal> {
    context.access().require(right, Target::Cluster)?;
    if request.body.len() > MAX_BODY_BYTES {
        let reason = format!("the request is over {MAX_BODY_BYTES} bytes; ask for less at a time");
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
    }
    request.open()
}

//! The requests to a share coordinator (keys 83 to 87), which other nodes send.

use std::sync::Arc;

use super::share;
use crate::protocol::messages::{ShareStateRequest, ShareStateResponse, ShareStateTopic};
use crate::server::Context;
use crate::share::{Answer, Key, Operation};

macro_rules! handlers {
    ($($module:ident: $operation:ident,)*) => {$(
        pub mod $module {
            use super::*;
            use crate::protocol::messages::$operation;

            pub async fn handle(
                context: &Context,
                request: ShareStateRequest<$operation>,
            ) -> ShareStateResponse<<$operation as Operation>::Answer> {
                serve(context, request).await
            }
        }
    )*};
}

handlers! {
    initialize_share_group_state: InitializeState,
    read_share_group_state: ReadState,
    write_share_group_state: WriteState,
    delete_share_group_state: DeleteState,
    read_share_group_state_summary: ReadStateSummary,
}

async fn serve<O: Operation>(
    context: &Context,
    request: ShareStateRequest<O>,
) -> ShareStateResponse<O::Answer> {
    let permitted = share::check_node(context);
    // All are decided before any is awaited, so that they share their syncs.
    let (group, mut begun) = (Arc::<str>::from(request.group_id), Vec::new());
    for ShareStateTopic {
        topic_id,
        partitions,
    } in request.topics
    {
        let mut calls = Vec::new();
        for operation in partitions {
            let (group, topic, index) = (group.clone(), topic_id, operation.partition());
            let call = |()| {
                context.shard().serve_share_state(
                    Key {
                        group,
                        topic,
                        index,
                    },
                    operation,
                )
            };
            calls.push((index, permitted.clone().map(call)));
            crate::host::yield_if_needed().await;
        }
        begun.push((topic_id, calls));
    }
    let mut results = Vec::new();
    for (topic_id, calls) in begun {
        let mut partitions = Vec::new();
        for (index, call) in calls {
            partitions.push(O::Answer::of(index, async { call?.await }.await));
        }
        results.push(ShareStateTopic {
            topic_id,
            partitions,
        });
    }
    ShareStateResponse { results }
}

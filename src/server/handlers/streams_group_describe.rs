//! StreamsGroupDescribe (key 89).

use super::describe_modern_groups::{Described, describe};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DescribedStreamsGroup, StreamsGroupDescribeRequest, StreamsGroupDescribeResponse,
};
use crate::server::Context;

/// The status of a topology's description, which only a plug-in of Kafka's would keep.
const NOT_STORED: i8 = 1;

pub async fn handle(
    context: &Context,
    request: StreamsGroupDescribeRequest,
) -> StreamsGroupDescribeResponse {
    let described = describe(
        context,
        context.image().serves_streams_groups(),
        request.group_ids,
        request.include_authorized_operations,
        |id, groups, image, _| groups.describe_streams_group(id, image),
    );
    let mut groups = described.await;
    for group in groups.iter_mut().filter(|it| !it.error_code.is_error()) {
        if request.include_topology_description {
            group.topology_description_status = NOT_STORED;
        }
    }
    StreamsGroupDescribeResponse {
        groups,
        ..Default::default()
    }
}

impl Described for DescribedStreamsGroup {
    fn topics(&self) -> impl Iterator<Item = &String> {
        let parts = (self.topology.iter()).flat_map(|it| it.subtopologies.iter().flatten());
        parts.flat_map(|part| {
            let internal =
                (part.state_changelog_topics.iter()).chain(&part.repartition_source_topics);
            (part
                .source_topics
                .iter()
                .chain(&part.repartition_sink_topics))
            .chain(internal.map(|topic| &topic.name))
        })
    }

    fn authorized_operations(&mut self) -> &mut i32 {
        &mut self.authorized_operations
    }

    fn refused(group_id: String, error_code: ErrorCode, error_message: Option<String>) -> Self {
        Self {
            group_id,
            error_code,
            error_message,
            ..Default::default()
        }
    }
}

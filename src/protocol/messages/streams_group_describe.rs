//! StreamsGroupDescribe (key 89).

use super::{InternalTopic, KeyValue, TaskIds, TaskOffset, UserEndpoint};
use crate::protocol::{ErrorCode, message};

message! {
    pub struct StreamsGroupDescribeRequest {
        group_ids: Vec<String>,
        include_authorized_operations: bool,
        include_topology_description: bool [1..],
    }

    pub struct StreamsGroupDescribeResponse {
        throttle_time_ms: i32,
        groups: Vec<DescribedStreamsGroup>,
    }

    pub struct DescribedStreamsGroup {
        error_code: ErrorCode,
        error_message: Option<String>,
        group_id: String,
        group_state: String,
        group_epoch: i32,
        assignment_epoch: i32,
        topology: Option<DescribedTopology>,
        members: Vec<DescribedStreamsMember>,
        authorized_operations: i32 = i32::MIN,
        /// A null struct. Only a plug-in of Kafka's has one to give, and only when asked.
        topology_description: i8 [1..] = -1,
        topology_description_status: i8 [1..],
        assignor_name: Option<String> [1..],
    }

    pub struct DescribedTopology {
        epoch: i32,
        subtopologies: Option<Vec<DescribedSubtopology>>,
    }

    pub struct DescribedSubtopology {
        subtopology_id: String,
        source_topics: Vec<String>,
        repartition_sink_topics: Vec<String>,
        state_changelog_topics: Vec<InternalTopic>,
        repartition_source_topics: Vec<InternalTopic>,
    }

    pub struct DescribedStreamsMember {
        member_id: String,
        member_epoch: i32,
        instance_id: Option<String>,
        rack_id: Option<String>,
        client_id: String,
        client_host: String,
        topology_epoch: i32,
        process_id: String,
        user_endpoint: Option<UserEndpoint>,
        client_tags: Vec<KeyValue>,
        task_offsets: Vec<TaskOffset>,
        task_end_offsets: Vec<TaskOffset>,
        assignment: TaskAssignment,
        target_assignment: TaskAssignment,
        is_classic: bool,
    }

    /// A target is stored in this form too.
    pub struct TaskAssignment {
        active_tasks: Vec<TaskIds>,
        standby_tasks: Vec<TaskIds>,
        warmup_tasks: Vec<TaskIds>,
    }
}

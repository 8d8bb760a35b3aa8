//! StreamsGroupHeartbeat (key 88). A null field is one that has not changed.

use crate::protocol::{ErrorCode, message};

message! {
    pub struct StreamsGroupHeartbeatRequest {
        group_id: String,
        member_id: String,
        member_epoch: i32,
        endpoint_information_epoch: i32,
        instance_id: Option<String>,
        rack_id: Option<String>,
        rebalance_timeout_ms: i32 = -1,
        topology: Option<Topology>,
        active_tasks: Option<Vec<TaskIds>>,
        standby_tasks: Option<Vec<TaskIds>>,
        warmup_tasks: Option<Vec<TaskIds>>,
        process_id: Option<String>,
        user_endpoint: Option<UserEndpoint>,
        client_tags: Option<Vec<KeyValue>>,
        task_offsets: Option<Vec<TaskOffset>>,
        task_end_offsets: Option<Vec<TaskOffset>>,
        shutdown_application: bool,
    }

    /// It is stored in this form too.
    pub struct Topology {
        epoch: i32,
        subtopologies: Vec<Subtopology>,
    }

    pub struct Subtopology {
        subtopology_id: String,
        source_topics: Vec<String>,
        source_topic_regex: Vec<String>,
        state_changelog_topics: Vec<InternalTopic>,
        repartition_sink_topics: Vec<String>,
        repartition_source_topics: Vec<InternalTopic>,
        copartition_groups: Vec<CopartitionGroup>,
    }

    /// A count of 0 is left to the broker.
    pub struct InternalTopic {
        name: String,
        partitions: i32,
        replication_factor: i16,
        topic_configs: Vec<KeyValue>,
    }

    /// Places in its subtopology's lists of the same names.
    pub struct CopartitionGroup {
        source_topics: Vec<i16>,
        source_topic_regex: Vec<i16>,
        repartition_source_topics: Vec<i16>,
    }

    pub struct KeyValue {
        key: String,
        value: String,
    }

    pub struct TaskIds {
        subtopology_id: String,
        partitions: Vec<i32>,
    }

    pub struct UserEndpoint {
        host: String,
        port: u16,
    }

    pub struct TaskOffset {
        subtopology_id: String,
        partition: i32,
        offset: i64,
    }

    pub struct StreamsGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        member_id: String,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        acceptable_recovery_lag_legacy: i32 [0],
        task_offset_interval_ms: i32,
        acceptable_recovery_lag: i64 [1..] = -1,
        status: Option<Vec<StreamsStatus>> = Some(Vec::new()),
        active_tasks: Option<Vec<TaskIds>>,
        standby_tasks: Option<Vec<TaskIds>>,
        warmup_tasks: Option<Vec<TaskIds>>,
        topology_description_required: bool [1..],
        endpoint_information_epoch: i32,
        partitions_by_user_endpoint: Option<Vec<EndpointToPartitions>>,
    }

    pub struct StreamsStatus {
        status_code: i8,
        status_detail: String,
    }

    pub struct EndpointToPartitions {
        user_endpoint: UserEndpoint,
        active_partitions: Vec<EndpointPartitions>,
        standby_partitions: Vec<EndpointPartitions>,
    }

    pub struct EndpointPartitions {
        topic: String,
        partitions: Vec<i32>,
    }
}

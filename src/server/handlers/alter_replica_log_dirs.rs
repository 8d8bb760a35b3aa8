//! AlterReplicaLogDirs (key 34). A node has one directory, so a replica can only stay where it is.
//! The plans that `kafka-reassign-partitions` prints for a rollback ask for just that.

use std::collections::BTreeMap;
use std::path::Path;

use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult, AlterReplicaLogDirsRequest,
    AlterReplicaLogDirsResponse,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(
    context: &Context,
    request: AlterReplicaLogDirsRequest,
) -> AlterReplicaLogDirsResponse {
    let permitted = context.access().permit(Operation::Alter, Target::Cluster);
    let (image, config) = (context.image(), context.config());
    let own = std::path::absolute(&config.data_dir).unwrap_or_else(|_| config.data_dir.clone());
    let code = |is_own: bool, topic: &str, index| {
        let state = image.topic(topic).and_then(|it| it.partition(index));
        match (permitted, state) {
            (Err(code), _) => code,
            _ if !is_own => ErrorCode::LOG_DIR_NOT_FOUND,
            (_, None) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            (_, Some(state)) if state.replicas.contains(&config.node_id) => ErrorCode::NONE,
            // The tool asks again until a replica that is on its way has arrived.
            _ => ErrorCode::REPLICA_NOT_AVAILABLE,
        }
    };
    // As in Kafka, the last mention of a partition counts.
    let mut codes = BTreeMap::<&str, BTreeMap<i32, ErrorCode>>::new();
    for directory in &request.dirs {
        let is_own = Path::new(&directory.path) == own;
        for topic in directory
            .topics
            .iter()
            .filter(|it| !it.partitions.is_empty())
        {
            let each = (topic.partitions.iter()).map(|&it| (it, code(is_own, &topic.name, it)));
            codes.entry(&topic.name).or_default().extend(each);
        }
    }
    let partition = |(partition_index, error_code)| AlterReplicaLogDirPartitionResult {
        partition_index,
        error_code,
    };
    let results = (codes.into_iter()).map(|(name, codes)| AlterReplicaLogDirTopicResult {
        topic_name: name.into(),
        partitions: codes.into_iter().map(partition).collect(),
    });
    AlterReplicaLogDirsResponse {
        results: results.collect(),
        ..Default::default()
    }
}

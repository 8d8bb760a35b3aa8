//! DescribeLogDirs (key 35). It also carries the questions of `skidway profile`.

use std::collections::BTreeSet;

use crate::metrics::Stage;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DescribeLogDirsPartition, DescribeLogDirsRequest, DescribeLogDirsResponse,
    DescribeLogDirsResult, DescribeLogDirsTopic,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(
    context: &Context,
    request: DescribeLogDirsRequest,
) -> Result<DescribeLogDirsResponse, ErrorCode> {
    (context.access()).permit(Operation::Describe, Target::Cluster)?;
    if !request.profile_question.is_empty()
        && let Some(admin) = context.channel.server.admin.get()
    {
        let (profile_status, answer) = admin.clone().answer(request.profile_question).await;
        // Or a profile would list its own questions among the slowest requests.
        context.lap(Stage::Wait);
        return Ok(DescribeLogDirsResponse {
            profile_status,
            profile_answer: answer.into(),
            ..Default::default()
        });
    }
    let (shard, image) = (context.shard(), context.image());
    let asked: BTreeSet<_> = match &request.topics {
        Some(topics) => (topics.iter())
            .flat_map(|it| it.partitions.iter().map(|&index| (&*it.topic, index)))
            .collect(),
        None => (image.topics())
            .flat_map(|it| (0..it.partitions.len() as i32).map(|index| (&*it.name, index)))
            .collect(),
    };
    let items = (asked.iter()).map(|&(topic, index)| (shard.locate_by_name(topic, index), ()));
    let sizes = shard.scatter(
        items,
        |owner, id, ()| Ok(owner.replicas.replica(id)?.log.size()),
        |size| async move { Ok(size) },
    );
    let sizes = sizes.await;

    let mut topics: Vec<DescribeLogDirsTopic> = Vec::new();
    for ((name, partition_index), size) in asked.into_iter().zip(sizes) {
        let Ok(size) = size else { continue };
        let partition = DescribeLogDirsPartition {
            partition_index,
            partition_size: size as i64,
            ..Default::default()
        };
        match topics.last_mut().filter(|last| last.name == name) {
            Some(topic) => topic.partitions.push(partition),
            None => topics.push(DescribeLogDirsTopic {
                name: name.into(),
                partitions: vec![partition],
            }),
        }
    }
    let space = shard.replicas.store.measure_space().await.ok();
    let data_dir = &context.config().data_dir;
    let log_dir = std::path::absolute(data_dir).unwrap_or_else(|_| data_dir.clone());
    let result = DescribeLogDirsResult {
        error_code: space.map_or(ErrorCode::KAFKA_STORAGE_ERROR, |_| ErrorCode::NONE),
        log_dir: log_dir.display().to_string(),
        topics,
        total_bytes: space.map_or(-1, |space| space.total as i64),
        usable_bytes: space.map_or(-1, |space| space.available as i64),
        is_cordoned: false,
    };
    Ok(DescribeLogDirsResponse {
        results: vec![result],
        ..Default::default()
    })
}

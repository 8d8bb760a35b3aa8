//! DescribeLogDirs and AlterReplicaLogDirs.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::describe_log_dirs_response::DescribeLogDirsResult;
use kafka_protocol::messages::{AlterReplicaLogDirsRequest, DescribeLogDirsRequest};

use crate::support::client::text;
use crate::support::requests::outcome;
use crate::support::{Batch, Broker, Topic};

fn sizes(directory: &DescribeLogDirsResult, topic: &Topic) -> Vec<(i32, usize)> {
    let topics = directory
        .topics
        .iter()
        .filter(|listed| listed.name.as_str() == topic.name);
    let partitions = topics.flat_map(|topic| &topic.partitions);
    let mut sizes: Vec<_> = partitions
        .map(|partition| (partition.partition_index, partition.partition_size as usize))
        .collect();
    sizes.sort();
    sizes
}

#[test]
fn sizes_are_the_bytes_of_the_batches() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(3, &[("segment.bytes", "1048576")]);
    let (small, large) = (Batch::of(["a"]), Batch::filler(600_000));
    for (index, batch) in [(0, &small), (1, &large), (1, &large)] {
        client.produce(&topic.partition(index), batch);
    }
    let some = DescribableLogDirTopic::default()
        .with_topic(text(&topic.name))
        .with_partitions(vec![1, 9]);
    for version in client.versions::<DescribeLogDirsRequest>() {
        let all = client
            .call(
                version,
                &DescribeLogDirsRequest::default().with_topics(None),
            )
            .results;
        assert_eq!((all.len(), all[0].error_code), (1, 0));
        assert_eq!(
            sizes(&all[0], &topic),
            [(0, small.size()), (1, 2 * large.size()), (2, 0)]
        );

        let request = DescribeLogDirsRequest::default().with_topics(Some(vec![some.clone()]));
        assert_eq!(
            sizes(&client.call(version, &request).results[0], &topic),
            [(1, 2 * large.size())]
        );
    }
}

#[test]
fn the_directory_and_its_file_system_are_named() {
    let broker = Broker::start_with(&[]);
    let directory = &broker
        .client()
        .call(4, &DescribeLogDirsRequest::default())
        .results[0];
    assert_eq!(
        directory.log_dir.as_str(),
        broker.data_dir().to_str().unwrap()
    );
    let file_system = rustix::fs::statvfs(broker.data_dir()).unwrap();
    assert_eq!(
        directory.total_bytes as u64,
        file_system.f_blocks * file_system.f_frsize
    );
    assert!((1..directory.total_bytes).contains(&directory.usable_bytes));
}

pub fn move_to(path: &str, topic: &str, index: i32) -> AlterReplicaLogDirsRequest {
    let topic = AlterReplicaLogDirTopic::default()
        .with_name(text(topic))
        .with_partitions(vec![index]);
    let directory = AlterReplicaLogDir::default()
        .with_path(text(path))
        .with_topics(vec![topic]);
    AlterReplicaLogDirsRequest::default().with_dirs(vec![directory])
}

#[test]
fn a_replica_may_be_moved_only_to_where_it_is() {
    let broker = Broker::start_with(&[]);
    let (mut client, own) = (broker.client(), broker.data_dir());
    client.create_topic("a", 1, &[]);
    for (path, index, expected) in [
        (own.to_str().unwrap(), 0, Ok(())),
        (own.to_str().unwrap(), 1, Err(UnknownTopicOrPartition)),
        ("/elsewhere", 0, Err(LogDirNotFound)),
    ] {
        let answer = client.call(2, &move_to(path, "a", index));
        assert_eq!(
            outcome(answer.results[0].partitions[0].error_code),
            expected
        );
    }
}

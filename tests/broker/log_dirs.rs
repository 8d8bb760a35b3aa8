//! DescribeLogDirs.

use kafka_protocol::messages::DescribeLogDirsRequest;
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::describe_log_dirs_response::DescribeLogDirsResult;

use crate::support::client::text;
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

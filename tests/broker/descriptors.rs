//! More segments and connections than the process may have open files.

use kafka_protocol::messages::ApiVersionsRequest;
use rustix::process::Resource;

use crate::support::{Batch, Broker, Client, Record, wait_until};

const OPEN_FILES: usize = 256;

fn confined_broker() -> Broker {
    let mut broker = Broker::stopped();
    broker.limits.push((Resource::Nofile, OPEN_FILES as u64));
    broker.run();
    broker
}

/// With `segment.ms` at 1, each of these starts a segment.
fn rolling_batch(offset: i64) -> Batch {
    Batch::new(&[Record::new(offset.to_string()).at(1_000 + 10 * offset)])
}

const ROLLING: [(&str, &str); 2] = [("segment.ms", "1"), ("retention.ms", "-1")];

fn is_served(client: &mut Client) -> bool {
    client.try_call(0, &ApiVersionsRequest::default()).is_ok()
}

#[test]
fn more_segments_than_descriptors() {
    let mut broker = confined_broker();
    let partition = broker.client().new_partition(&ROLLING);
    let count = OPEN_FILES as i64 + 20;
    let mut client = broker.client();
    for offset in 0..count {
        client.produce(&partition, &rolling_batch(offset));
    }
    broker.kill_and_restart();
    assert_eq!(broker.segments(&partition).len() as i64, count);
    let expected: Vec<_> = (0..count).map(|offset| offset.to_string()).collect();
    assert_eq!(broker.client().read_values(&partition), expected);
}

#[test]
fn more_partitions_than_descriptors() {
    let mut broker = confined_broker();
    let count = OPEN_FILES as i32 + 20;
    let topic = broker.client().new_topic(count, &[]);
    let batch = Batch::of(["everywhere"]);
    let request = topic.produce_request(
        -1,
        &(0..count).map(|index| (index, &batch)).collect::<Vec<_>>(),
    );
    for (offset, restart) in (0..).zip([Broker::kill_and_restart, Broker::restart]) {
        let answers = &broker.client().call(9, &request).responses[0].partition_responses;
        assert_eq!(
            answers.iter().find(|answer| answer.base_offset != offset),
            None
        );
        restart(&mut broker);
    }
    let everything = topic.fetch_request(&(0..count).map(|index| (index, 0)).collect::<Vec<_>>());
    let answers = &broker.client().call(12, &everything).responses[0].partitions;
    let sizes: Vec<_> = answers
        .iter()
        .map(|data| data.records.as_ref().unwrap().len())
        .collect();
    assert_eq!(sizes, vec![2 * batch.size(); count as usize]);
}

#[test]
fn extra_connections_are_refused_and_leave_descriptors_for_the_log() {
    let broker = confined_broker();
    let mut client = broker.client();
    let partition = client.new_partition(&ROLLING);
    let mut crowd = Vec::new();
    for _ in 0..2 * OPEN_FILES {
        let mut extra = broker.client();
        if is_served(&mut extra) {
            crowd.push(extra);
        }
    }
    assert!(
        (10..OPEN_FILES).contains(&crowd.len()),
        "{} were served",
        crowd.len()
    );

    for offset in 0..20 {
        assert_eq!(client.produce(&partition, &rolling_batch(offset)), offset);
    }
    client.new_topic(4, &[]);
    assert_eq!(client.read_values(&partition).len(), 20);
    drop(crowd);
    wait_until("connections are accepted again", || {
        is_served(&mut broker.client())
    });
}

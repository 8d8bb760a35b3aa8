//! Well-formed requests, but too many: each flood meets a limit, and other clients are served.

use std::io::Write;

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;

use crate::support::Batch;
use crate::support::bystander::Bystander;
use crate::support::client::{frame, text};
use crate::support::requests::{FETCH_VERSION, PRODUCE_VERSION, outcome};

/// The least that the broker accepts, which allows this many partitions, and producers on a core.
const LITTLE_MEMORY: u64 = 16 << 20;
const LIMIT: usize = 2_048;
const REQUEST_ITEMS: usize = 20_000;

#[test]
fn producer_ids_beyond_the_limit_are_refused_and_known_ones_are_not_forgotten() {
    let mut bystander = Bystander::with_memory(LITTLE_MEMORY);
    let target = bystander.partition.topic.partition(1);
    let mut client = bystander.broker.client();
    let batch = Batch::of(["a"]);
    let batches: Vec<_> = (0..2 * LIMIT as i64)
        .map(|id| batch.sequenced(id, 0, 0))
        .collect();
    let entries: Vec<_> = batches.iter().map(|batch| (1, batch)).collect();
    let answer = client.call(PRODUCE_VERSION, &target.topic.produce_request(1, &entries));
    let answers = answer.responses[0].partition_responses.iter();
    let outcomes: Vec<_> = answers.map(|answer| outcome(answer.error_code)).collect();
    assert!(outcomes == [[Ok(()); LIMIT], [Err(ThrottlingQuotaExceeded); LIMIT]].concat());

    assert_eq!(client.produce(&target, &batches[0]), 0, "a duplicate");
    let next = client.produce(&target, &batch.sequenced(0, 0, 1));
    assert_eq!(next, LIMIT as i64);
    bystander.assert_unharmed();
}

#[test]
fn topics_beyond_the_limit_are_refused_until_one_is_deleted() {
    let mut bystander = Bystander::with_memory(LITTLE_MEMORY);
    let mut client = bystander.broker.client();
    let doomed = client.new_topic(1, &[]);
    let mut ask_for = |names: std::ops::Range<usize>| -> Vec<_> {
        let topic = |n| MetadataRequestTopic::default().with_name(Some(text(&format!("t{n}"))));
        let request = MetadataRequest::default().with_topics(Some(names.map(topic).collect()));
        let topics = client.call(12, &request).topics.into_iter();
        topics.map(|topic| outcome(topic.error_code)).collect()
    };
    let room = LIMIT - 3;
    let outcomes = ask_for(0..room + 1_000);
    assert!(outcomes == [vec![Ok(()); room], vec![Err(PolicyViolation); 1_000]].concat());
    bystander.assert_unharmed();
    bystander.client.delete_topic(&doomed);
    assert_eq!(ask_for(room..room + 2), [Ok(()), Err(PolicyViolation)]);
}

#[test]
fn wide_fetches_that_ask_to_wait_for_ever_take_turns() {
    let mut bystander = Bystander::with_memory(LITTLE_MEMORY);
    let idle = bystander.partition.topic.clone();
    let fetch = |items: usize| {
        let request = idle.fetch_request(&vec![(1, 0); items - 1]);
        request.with_min_bytes(1).with_max_wait_ms(i32::MAX)
    };
    let mut client = bystander.broker.client();
    let too_wide = client.encode(FETCH_VERSION, &fetch(REQUEST_ITEMS + 1)).0;
    client.stream.write_all(&frame(&too_wide)).unwrap();
    assert!(client.is_hung_up_on());

    let widest = frame(&client.encode(4, &fetch(REQUEST_ITEMS)).0);
    let mut crowd: Vec<_> = (0..24).map(|_| bystander.broker.client()).collect();
    std::thread::scope(|scope| {
        for client in &mut crowd {
            scope.spawn(|| {
                client.stream.write_all(&widest).unwrap();
                // Whoever holds memory for seconds while it is short is hung up on instead.
                if let Err(error) = client.read_frame() {
                    assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock);
                }
            });
        }
    });
    bystander.assert_unharmed();
}

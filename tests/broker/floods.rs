//! Well-formed requests, but too many: each flood meets a limit, and other clients are served.

use std::io::Write;

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ApiVersionsRequest, MetadataRequest};

use crate::support::bystander::Bystander;
use crate::support::client::{frame, text};
use crate::support::requests::{FETCH_VERSION, PRODUCE_VERSION, fetched_batches, outcome};
use crate::support::{Batch, Broker, Client, wait_until};

/// The least that the broker accepts, which allows this many partitions, and producers on a core.
const LITTLE_MEMORY: u64 = 16 << 20;
const LIMIT: usize = 2_048;
const REQUEST_ITEMS: usize = 4 * LIMIT;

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
    assert!(outcomes == [[Ok(()); LIMIT], [Err(NotEnoughReplicas); LIMIT]].concat());
    let message = &answer.responses[0].partition_responses[LIMIT].error_message;
    assert!(message.as_ref().unwrap().contains("skidway.max.producers"));

    assert_eq!(client.produce(&target, &batches[0]), 0, "a duplicate");
    let next = client.produce(&target, &batch.sequenced(0, 0, 1));
    assert_eq!(next, LIMIT as i64);
    bystander.assert_unharmed();
}

#[test]
fn a_batch_that_was_refused_at_the_limit_is_not_overtaken_once_there_is_room() {
    let mut broker = Broker::stopped();
    broker.cores.truncate(1);
    broker.set("skidway.max.producers", "1");
    broker.run();
    let mut client = broker.client();
    let [crowded, partition] = [(); 2].map(|()| client.new_partition(&[]));
    let batch = |id, sequence: i32| Batch::of([sequence.to_string()]).sequenced(id, 0, sequence);
    client.produce(&crowded, &batch(1, 0));

    let refused = Err(NotEnoughReplicas);
    assert_eq!(client.try_produce(&partition, &batch(0, 0)), refused);
    client.delete_topic(&crowded.topic);
    assert_eq!(client.try_produce(&partition, &batch(0, 1)), refused);
    for sequence in [0, 1] {
        client.produce(&partition, &batch(0, sequence));
    }
    assert_eq!(client.read_values(&partition), ["0", "1"]);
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
    let mut crowd: Vec<_> = (0..60).map(|_| bystander.broker.client()).collect();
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

#[test]
fn requests_queued_behind_an_endless_fetch_hold_up_nobody() {
    let mut bystander = Bystander::start();
    let idle = bystander.partition.topic.partition(1).fetch_request(0);
    let endless = idle.with_min_bytes(1).with_max_wait_ms(i32::MAX);
    let client = &mut bystander.client;
    let endless = frame(&client.encode(FETCH_VERSION, &endless).0);
    let queued = frame(&client.encode(0, &ApiVersionsRequest::default()).0).repeat(3_500);
    let bytes = [endless, queued].concat();
    for _ in 0..8 {
        bystander.broker.client().stream.write_all(&bytes).unwrap();
    }
    bystander.broker.wait_for_log("while memory was short");
    bystander.assert_unharmed();
}

#[test]
fn unread_answers_from_another_core_stay_inside_the_memory() {
    // Connections are dealt out in turn, so in one round all readers are off the partition's core.
    for first in 0..2 {
        let mut bystander = Bystander::start();
        let backlog = bystander
            .client
            .new_partition(&[("max.message.bytes", "9000000")]);
        bystander
            .client
            .produce(&backlog, &Batch::filler(8_000_000));
        // After a restart the answers come from the disk, so each one takes memory of its own.
        bystander.broker.restart();
        bystander.client = bystander.broker.client();
        let mut crowd: Vec<_> = (0..80).map(|_| bystander.broker.client()).collect();
        for client in crowd.iter_mut().skip(first).step_by(2) {
            client.send(FETCH_VERSION, &backlog.fetch_request(0));
        }
        bystander.broker.wait_for_log("while memory was short");
        drop(crowd);
        bystander.assert_unharmed();
    }
}

#[test]
fn a_few_slow_readers_of_large_answers_are_not_cut_off() {
    let mut bystander = Bystander::with_memory(512 << 20);
    let topic = bystander.client.new_topic(16, &[]);
    for index in 0..16 {
        bystander
            .client
            .produce(&topic.partition(index), &Batch::filler(900_000));
    }
    let request = topic.fetch_request(&Vec::from_iter((0..16).map(|index| (index, 0))));
    let mut readers: Vec<_> = (0..8).map(|_| bystander.broker.client()).collect();
    // Each has the start of its answer while all before it have yet to read theirs.
    let begin = |client: &mut Client| {
        let pending = client.send(FETCH_VERSION, &request);
        client.stream.peek(&mut [0]).unwrap();
        pending
    };
    let pending: Vec<_> = readers.iter_mut().map(begin).collect();
    for (client, pending) in readers.iter_mut().zip(pending) {
        let answer = client.receive(pending);
        assert_eq!(
            fetched_batches(&answer.responses[0].partitions[0])
                .unwrap()
                .len(),
            1
        );
    }
}

#[test]
fn beside_consumers_that_never_read_others_get_smaller_answers_and_lose_nothing() {
    const BATCHES: i64 = 20;
    let mut bystander = Bystander::with_memory(1 << 30);
    let topic = bystander.client.new_topic(16, &[]);
    let batch = Batch::filler(50_000);
    let to_each = Vec::from_iter((0..16).map(|index| (index, &batch)));
    for _ in 0..BATCHES {
        (bystander.client).call(PRODUCE_VERSION, &topic.produce_request(-1, &to_each));
    }
    let request = topic.fetch_request(&Vec::from_iter((0..16).map(|index| (index, 0))));
    let pipelined = frame(&bystander.client.encode(FETCH_VERSION, &request).0).repeat(20);
    let mut stuck: Vec<_> = (0..60).map(|_| bystander.broker.client()).collect();
    for client in &mut stuck {
        client.stream.write_all(&pipelined).unwrap();
    }
    wait_until("a newcomer gets a single batch", || {
        let answer = bystander.broker.client().call(FETCH_VERSION, &request);
        let partitions = answer.responses[0].partitions.iter();
        partitions
            .flat_map(|it| fetched_batches(it).unwrap())
            .count()
            == 1
    });
    let mut reader = bystander.broker.client();
    for index in 0..16 {
        let batches = reader.read_batches(&topic.partition(index));
        assert!(batches.iter().map(Batch::base_offset).eq(0..BATCHES));
    }
    bystander.assert_unharmed();
}

//! What consumers see of transactions.

use super::*;
use crate::cli::Cli;

#[test]
fn an_open_transaction_holds_back_all_that_follows_it() {
    let broker = start();
    let (router, partition, mut first) = stage(&broker, &[]);
    let (mut second, mut client) = (Producer::new(router), broker.client());
    client.produce(&partition, &Batch::of(["plain"]));
    first.send(&partition, "a1");
    second.send(&partition, "b1");
    first.send(&partition, "a2");
    second.commit();
    client.produce(
        &partition,
        &Batch::new(&[Record::new("late").at(crate::support::now() + 9000)]),
    );
    assert_eq!(client.offsets(&partition), 0..6);
    assert_eq!(router.committed_to(&partition, 1), "plain");
    let by_time = partition.list_offsets_request(crate::support::now() + 1000);
    for (isolation, offset) in [(0, 5), (1, -1)] {
        let request = by_time.clone().with_isolation_level(isolation);
        assert_eq!(client.call(7, &request).sole().offset, offset);
    }

    let waiting = partition.fetch_request(1).with_isolation_level(1);
    let waiting = client.send(
        FETCH_VERSION,
        &waiting.with_min_bytes(1).with_max_wait_ms(50_000),
    );
    first.abort();
    let answer = client.receive(waiting).sole();
    assert_eq!((answer.last_stable_offset, answer.high_watermark), (7, 7));
    let aborted = answer.aborted_transactions.unwrap().into_iter();
    assert_eq!(
        Vec::from_iter(aborted.map(|it| (it.producer_id, it.first_offset))),
        [(first.id, 1)]
    );

    first.send(&partition, "a3").commit();
    assert_eq!(router.committed_to(&partition, 9), "plain b1 late a3");
    assert_eq!(router.committed_from(&partition, 3), "late a3");
    assert_eq!(client.read_batches(&partition)[8].size(), 78);
}

#[test]
fn a_transaction_ends_in_every_partition_even_if_one_is_deleted() {
    let broker = start();
    let (router, doomed, mut producer) = stage(&broker, &[]);
    let topic = broker.client().new_topic(4, &[]);
    for (value, is_commit) in [("no", false), ("yes", true)] {
        for index in 0..4 {
            producer.send(&topic.partition(index), value);
        }
        if is_commit {
            producer.send(&doomed, value);
            broker.client().delete_topic(&doomed.topic);
        }
        producer.end(is_commit).unwrap();
    }
    producer.wait_for_state("CompleteCommit");
    for index in 0..4 {
        assert_eq!(router.committed_to(&topic.partition(index), 4), "yes");
    }
}

#[test]
fn deleting_the_start_of_a_transaction_does_not_show_the_rest() {
    let broker = start();
    let (router, partition, mut producer) = stage(&broker, &[]);
    producer.send(&partition, "a").send(&partition, "b");
    assert_eq!(broker.client().delete_records(&partition, 1), Ok(1));
    assert_eq!(router.stable_offset(&partition), 1);
    producer.abort();
    producer.send(&partition, "c").commit();
    assert_eq!(router.committed_from(&partition, 1), "c");
}

#[test]
fn the_command_line_reads_either_way_and_decodes_the_state() {
    let mut broker = start_with(&[]);
    let (_, partition, mut producer) = stage(&broker, &[]);
    producer.send(&partition, "aborted").abort();
    producer.send(&partition, "committed").commit();
    producer.send(&partition, "open");
    let consume = |topic: &str, options: &str| {
        Cli(&broker).ok(&format!(
            "consume --topic {topic} --from-beginning --exit-at-end{options}"
        ))
    };
    let name = &partition.topic.name;
    assert_eq!(consume(name, ""), "aborted\ncommitted\nopen\n");
    assert_eq!(
        consume(name, " --isolation-level read_committed"),
        "committed\n"
    );
    let (id, state) = (&producer.name, consume("__transaction_state", ""));
    assert!(
        state.contains(&format!("transactional_id={id:?}\tstate=PrepareAbort")),
        "{state}"
    );

    broker.terminate();
    let index = broker
        .partition_dir(&partition)
        .join(format!("{:020}.txnindex", 0));
    let mut dump = std::process::Command::new(env!("CARGO_BIN_EXE_skidway"));
    let dumped = String::from_utf8(dump.arg("dump").arg(index).output().unwrap().stdout).unwrap();
    let id = producer.id.0;
    let entry =
        format!("version: 0 producerId: {id} firstOffset: 0 lastOffset: 1 lastStableOffset: 2\n");
    assert!(dumped.ends_with(&entry), "{dumped}");
}

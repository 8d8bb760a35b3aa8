//! What Produce accepts, and what it stores.

use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::records::Compression;

use crate::support::batch::CODECS;
use crate::support::requests::{PRODUCE_VERSION, SolePartition, outcome};
use crate::support::{Batch, Broker, Record, now};

const LOG_APPEND_TIME_BIT: i16 = 1 << 3;

fn varied_records() -> Vec<Record> {
    let headers = vec![
        ("trace".to_owned(), Some(Bytes::from("é"))),
        ("null".to_owned(), None),
    ];
    vec![
        Record::keyed("key", "value"),
        Record::new(""),
        Record::tombstone("gone").at(now() - 5_000),
        Record {
            headers,
            ..Record::keyed("", [0, 255, 10])
        },
        Record::new("long ".repeat(20_000)),
    ]
}

#[test]
fn every_version_appends_at_the_next_offset() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    let versions = client.versions::<ProduceRequest>();
    assert!(versions.contains(&3) && versions.contains(&PRODUCE_VERSION));
    let mut sent = Vec::new();
    for version in versions {
        for acks in [1, -1] {
            let values = [format!("v{version}"), format!("acks={acks}")];
            let answer = client
                .call(
                    version,
                    &partition.produce_request(acks, &Batch::of(&values)),
                )
                .sole();
            assert_eq!(outcome(answer.error_code), Ok(()), "v{version}");
            assert_eq!(answer.base_offset, sent.len() as i64, "v{version}");
            assert_eq!(answer.log_append_time_ms, -1, "v{version}");
            assert_eq!(
                answer.log_start_offset,
                if version >= 5 { 0 } else { -1 },
                "v{version}"
            );
            sent.extend(values);
        }
    }
    assert_eq!(client.read_values(&partition), sent);
}

#[test]
fn a_batch_is_stored_as_sent_in_every_codec() {
    let broker = Broker::start();
    let mut client = broker.client();
    for codec in CODECS.into_iter().chain([Compression::None]) {
        let partition = client.new_partition(&[]);
        let records = varied_records();
        let batch = Batch::compressed(codec, &records);
        client.produce(&partition, &Batch::of(["first"]));
        assert_eq!(client.produce(&partition, &batch), 1);

        let stored = &client.read_batches(&partition)[1];
        assert!(stored.content() == batch.content(), "{codec:?} was changed");
        assert_eq!(stored.header().leader_epoch.get(), 0);
        assert_eq!(stored.records(), (1..).zip(records).collect::<Vec<_>>());
    }
}

#[test]
fn a_topic_with_a_codec_of_its_own_recompresses() {
    let broker = Broker::start();
    let mut client = broker.client();
    let names = ["gzip", "snappy", "lz4", "zstd", "uncompressed"];
    for (name, codec) in names
        .into_iter()
        .zip(CODECS.into_iter().chain([Compression::None]))
    {
        let partition = client.new_partition(&[("compression.type", name)]);
        let records = varied_records();
        for sent_as in [Compression::None, Compression::Lz4] {
            client.produce(&partition, &Batch::compressed(sent_as, &records));
        }
        let stored = client.read_batches(&partition);
        assert_eq!(
            stored.iter().map(Batch::compression).collect::<Vec<_>>(),
            [codec; 2]
        );
        assert_eq!(stored[1].records(), (5..).zip(records).collect::<Vec<_>>());
    }
}

#[test]
fn log_append_time_stamps_the_header_and_the_answer() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[("message.timestamp.type", "LogAppendTime")]);
    let batch = Batch::new(&[Record::new("old").at(1_000)]);
    let before = now();
    let answer = client
        .call(PRODUCE_VERSION, &partition.produce_request(-1, &batch))
        .sole();
    assert!(
        (before..=now()).contains(&answer.log_append_time_ms),
        "{answer:?}"
    );

    let stored = &client.read_batches(&partition)[0];
    assert_eq!(stored.header().attributes.get(), LOG_APPEND_TIME_BIT);
    assert_eq!(
        stored.header().max_timestamp.get(),
        answer.log_append_time_ms
    );
    assert_eq!(stored.payload(), batch.payload());
    assert_eq!(stored.records().len(), 1);
}

#[test]
fn a_wrong_largest_timestamp_is_corrected() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    let time = now();
    let honest = Batch::new(&[Record::new("a").at(time), Record::new("b").at(time - 7)]);
    client.produce(
        &partition,
        &honest.with_header(|header| header.max_timestamp = 5.into()),
    );
    let stored = &client.read_batches(&partition)[0];
    assert_eq!(stored.header().max_timestamp.get(), time);
    assert_eq!(stored.records(), honest.records());
}

#[test]
fn one_request_reaches_the_partitions_of_every_core() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(8, &[]);
    let batches: Vec<_> = (0..8)
        .map(|index| Batch::of([format!("for {index}")]))
        .collect();
    let request = topic.produce_request(-1, &(0..).zip(&batches).collect::<Vec<_>>());
    for offset in 0..3 {
        let answers = &client.call(PRODUCE_VERSION, &request).responses[0].partition_responses;
        let mut answers: Vec<_> = answers
            .iter()
            .map(|answer| (answer.index, answer.error_code, answer.base_offset))
            .collect();
        answers.sort();
        assert_eq!(
            answers,
            (0..8).map(|index| (index, 0, offset)).collect::<Vec<_>>()
        );
    }
    for index in 0..8 {
        assert_eq!(
            client.read_values(&topic.partition(index)),
            vec![format!("for {index}"); 3]
        );
    }
}

#[test]
fn concurrent_producers_each_get_the_offsets_of_their_own_records() {
    let broker = Broker::start();
    let partition = broker.client().new_partition(&[]);
    let produce = |producer: usize| {
        let mut client = broker.client();
        // Sizes on both sides of a block, and of what goes through the journal.
        let values = (0..40).map(|turn| {
            format!(
                "{producer}/{turn}/{}",
                "x".repeat([1, 4_000, 300_000][turn % 3])
            )
        });
        values
            .map(|value| (client.produce(&partition, &Batch::of([&value])), value))
            .collect::<Vec<_>>()
    };
    let mut acknowledged: Vec<_> = std::thread::scope(|scope| {
        let producers: Vec<_> = (0..4)
            .map(|producer| scope.spawn(move || produce(producer)))
            .collect();
        producers
            .into_iter()
            .flat_map(|producer| producer.join().unwrap())
            .collect()
    });
    acknowledged.sort();
    assert!(
        acknowledged
            == (0..)
                .zip(broker.client().read_values(&partition))
                .collect::<Vec<_>>()
    );
}

#[test]
fn snappy_is_read_raw_and_in_xerial_framing() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[("compression.type", "uncompressed")]);
    let records = [Record::new("spans several blocks ".repeat(5_000))];
    let plain = Batch::new(&records);
    let raw = snap::raw::Encoder::new()
        .compress_vec(plain.payload())
        .unwrap();
    let framed = Batch::compressed(Compression::Snappy, &records);
    assert!(framed.payload().starts_with(b"\x82SNAPPY"));
    client.produce(&partition, &plain.with_payload(Compression::Snappy, &raw));
    client.produce(&partition, &framed);
    assert!(client.read_records(&partition) == [(0, records[0].clone()), (1, records[0].clone())]);
}

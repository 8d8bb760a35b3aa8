use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::FromRawFd;
use std::process::Stdio;
use std::ptr::{null, null_mut};

use kafka_protocol::records::Compression;

use super::{Cli, assert_failure, stdout_of_success};
use crate::support::{Batch, Broker, Record, now, wait_until};

#[test]
fn lines_read_the_same_with_any_line_end_and_codec() {
    let broker = Broker::start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    for (input, flags, codec) in [
        ("one\n\ntwo\n", "--acks 0", Compression::None),
        (
            "one\r\n\r\ntwo\r\n",
            "--compression-codec",
            Compression::Gzip,
        ),
        (
            "\u{feff}one\r\n\ntwo",
            "--compression-codec lz4 --acks 1",
            Compression::Lz4,
        ),
    ] {
        let partition = client.new_partition(&[]);
        let topic = &partition.topic.name;
        stdout_of_success(cli.feed(
            &format!("produce --topic {topic} {flags}"),
            input.as_bytes(),
        ));
        wait_until("the records are there", || {
            client.offsets(&partition).end == 3
        });
        assert_eq!(client.read_values(&partition), ["one", "", "two"]);
        assert_eq!(client.read_batches(&partition)[0].compression(), codec);
        assert_eq!(
            cli.ok(&format!(
                "consume --topic {topic} --from-beginning --exit-at-end"
            )),
            "one\n\ntwo\n"
        );
    }
}

#[test]
fn keys_go_where_the_java_client_puts_them() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(7, &[]);
    let line = format!(
        "produce --topic {} --property parse.key=true --property key.separator==>",
        topic.name
    );
    stdout_of_success(Cli(&broker).feed(&line, b"21=>a=>b\nfoobar=>c\nabc=>d\n"));
    // The keys' hashes in Java, without their sign bits.
    for (hash, value) in [
        (1_173_551_340, "a=>b"),
        (1_357_151_166, "c"),
        (479_470_107, "d"),
    ] {
        assert!(
            client
                .read_values(&topic.partition(hash % 7))
                .contains(&value.into()),
            "{value}"
        );
    }
}

#[test]
fn bad_input_stops_at_its_line_and_keeps_what_came_before() {
    let broker = Broker::start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    let partition = client.new_partition(&[("max.message.bytes", "1000")]);
    let produce = format!("produce --topic {}", partition.topic.name);
    let keyed = format!("{produce} --key-separator :");
    assert_failure(
        cli.feed(&keyed, b"a:1\nno key\nb:2\n"),
        "1 record written: line 2",
    );
    assert_failure(cli.feed(&produce, &[b'x'; 2000]), "MESSAGE_TOO_LARGE");
    for damaged in [&b"\xff\xfe2\0\n\0x"[..], b"\xff\xfe3\0\n\0\0\xd8x\0\n\0"] {
        assert_failure(
            cli.feed(&produce, damaged),
            "1 record written: line 2: cannot read standard input: it is not valid UTF-16",
        );
    }
    cli.fails(&format!("{produce} --partition 1"), "has partitions 0 to 0");
    cli.fails(
        &format!("{produce} --property parse.kye=true"),
        "no property 'parse.kye'",
    );
    assert_eq!(client.read_values(&partition), ["1", "2", "3"]);
}

#[test]
fn utf_16_input_is_written_as_utf_8() {
    let broker = Broker::start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    // Reads end within some of these pairs of units. The last line holds the byte of a line feed.
    let long = "🪵".repeat(20_000);
    let text = format!("\u{feff}grüße\r\n\r\n{long}\nx{long}\n\u{10a}");
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let partition = client.new_partition(&[]);
        let input: Vec<_> = text.encode_utf16().flat_map(order).collect();
        let line = format!("produce --topic {}", partition.topic.name);
        stdout_of_success(cli.feed(&line, &input));
        assert_eq!(
            client.read_values(&partition),
            ["grüße", "", &long, &format!("x{long}"), "\u{10a}"]
        );
    }
}

#[test]
fn a_producer_outlives_its_broker_without_loss_or_repetition() {
    let mut broker = Broker::start_with(&[]);
    let mut producer = Cli(&broker)
        .command("produce --topic made --batch-size 200")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = Vec::from_iter((0..3000).map(|number| format!("{number}\n")));
    let mut input = producer.stdin.take().unwrap();
    input.write_all(lines[..2000].concat().as_bytes()).unwrap();
    let first = "consume --topic made --from-beginning --max-messages 1";
    wait_until("a record is written", || {
        Cli(&broker).feed(first, b"").stdout == b"0\n"
    });
    broker.kill_and_restart();
    input.write_all(lines[2000..].concat().as_bytes()).unwrap();
    drop(input);
    stdout_of_success(producer.wait_with_output().unwrap());
    assert_eq!(
        Cli(&broker).ok("consume --topic made --from-beginning --exit-at-end"),
        lines.concat()
    );
}

#[test]
fn reading_starts_and_stops_where_it_is_told() {
    let broker = Broker::start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    let topic = client.new_topic(2, &[]);
    let hours_ago = |(value, hours): (&str, i64)| Record::new(value).at(now() - hours * 3_600_000);
    client.produce(
        &topic.partition(1),
        &Batch::new(&[("a", 50), ("b", 30), ("c", 2), ("d", 0)].map(hours_ago)),
    );
    let consume = format!("consume --topic {}", topic.name);
    for (flags, expected) in [
        ("--exit-at-end", ""),
        ("--timeout-ms 1", ""),
        ("--from-beginning --max-messages 3", "a\nb\nc\n"),
        ("--offset 1 --partition 1 --exit-at-end", "b\nc\nd\n"),
        ("--offset 3 --exit-at-end", "d\n"),
        ("--offset earliest --partition 0 --exit-at-end", ""),
        ("--since 24h --exit-at-end", "c\nd\n"),
        ("--since 2001-02-03 --exit-at-end", "a\nb\nc\nd\n"),
        ("--since 2999-01-01 --exit-at-end", ""),
    ] {
        assert_eq!(cli.ok(&format!("{consume} {flags}")), expected, "{flags}");
    }
    cli.fails(&format!("{consume} --offset 5"), "beyond the end");
    cli.fails(&format!("{consume} --since lately"), "expected a duration");
    cli.fails(&format!("{consume}-missing"), "does not exist");

    client.delete_records(&topic.partition(1), 2).unwrap();
    let output = cli.feed(&format!("{consume} --offset 0 --exit-at-end"), b"");
    assert!(String::from_utf8_lossy(&output.stderr).contains("has no offset 0: continuing from 2"));
    assert_eq!(stdout_of_success(output), "c\nd\n");
}

#[test]
fn headers_nulls_and_binary_values_are_shown() {
    let broker = Broker::start();
    let cli = Cli(&broker);
    let topic = broker.client().new_topic(1, &[]).name;
    let properties =
        "--property parse.headers=true --property parse.key=true --property null.marker=~";
    stdout_of_success(cli.feed(
        &format!("produce --topic {topic} {properties}"),
        b"h:1,h:~\tk\t~\n~\t~\t\xff\n",
    ));
    let consume = format!("consume --topic {topic} --from-beginning");
    let properties =
        "--property print.key=true --property print.headers=true --property print.offset=true";
    assert_eq!(
        cli.ok(&format!("{consume} --max-messages 1 {properties}")),
        "Offset:0\th:1,h:null\tk\tnull\n"
    );
    let json = cli.ok(&format!("{consume} --exit-at-end --json"));
    let records = json
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let fields = records
        .map(|record| ["offset", "key", "value", "headers"].map(|name| record[name].to_string()));
    assert_eq!(
        Vec::from_iter(fields),
        [
            [
                "0",
                r#""k""#,
                "null",
                r#"[{"key":"h","value":"1"},{"key":"h","value":null}]"#
            ],
            ["1", "null", r#"{"base64":"/w=="}"#, "[]"],
        ]
    );
}

#[test]
fn a_terminal_gets_escapes_and_a_pipe_gets_bytes() {
    let broker = Broker::start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    let partition = client.new_partition(&[]);
    client.produce(&partition, &Batch::of(["\x1b[2J\nx"]));
    let consume = format!(
        "consume --topic {} --from-beginning --exit-at-end",
        partition.topic.name
    );
    assert_eq!(cli.ok(&consume), "\x1b[2J\nx\n");

    let (mut screen, mut terminal) = (0, 0);
    // SAFETY: the two pointers are to live integers, and the others may be null.
    let result = unsafe { libc::openpty(&mut screen, &mut terminal, null_mut(), null(), null()) };
    assert_eq!(result, 0);
    // SAFETY: both descriptors were just opened, and nothing else owns them.
    let (screen, terminal) = unsafe { (File::from_raw_fd(screen), File::from_raw_fd(terminal)) };
    stdout_of_success(cli.command(&consume).stdout(terminal).output().unwrap());
    let mut shown = String::new();
    BufReader::new(screen).read_line(&mut shown).unwrap();
    assert_eq!(shown, "\\u001b[2J\\nx\r\n");
}

#[test]
fn a_closed_pipe_ends_the_consumer_quietly() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    client.produce(&partition, &Batch::of(vec!["x".repeat(1000); 500]));
    let consume = format!("consume --topic {} --from-beginning", partition.topic.name);
    let mut consumer = Cli(&broker).command(&consume).spawn().unwrap();
    consumer
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0])
        .unwrap();
    let output = consumer.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stderr[..]),
        (Some(0), &b""[..])
    );
}

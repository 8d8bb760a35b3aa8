//! Choosing and formatting records, and copying them as JSON. These also run against Kafka.

use bytes::Bytes;

use super::{Cli, assert_failure, stdout_of_success};
use crate::support::{Batch, Broker, Record, now};

fn sorted(text: String) -> String {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort();
    lines.concat()
}

#[test]
fn the_last_records_and_those_before_a_bound_come_from_all_partitions() {
    let broker = Broker::start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    let (one, other) = (client.new_topic(3, &[]), client.new_topic(1, &[]));
    // A record an hour, with `a` the oldest and `h` half an hour old.
    for (partition, values) in [
        (one.partition(0), "abdg"),
        (one.partition(1), "ch"),
        (other.partition(0), "ef"),
    ] {
        let at = |value: u8| now() - i64::from(b'h' - value) * 3_600_000 - 1_800_000;
        let records = values.bytes().map(|it| Record::new([it]).at(at(it)));
        client.produce(&partition, &Batch::new(&Vec::from_iter(records)));
    }
    let both = format!("consume --topic {},{}", one.name, other.name);
    for (flags, expected) in [
        ("--last 0", ""),
        ("--last 3", "fgh"),
        ("--last 18446744073709551615", "abcdefgh"),
        ("--last 3 --partition 0", "efg"),
        ("--last 3 --follow --max-messages 3", "fgh"),
        ("--until 1", "ace"),
        ("--until 99", "abcdefgh"),
        ("--until 3h", "abcde"),
        ("--since 6h --until 3h", "cde"),
        ("--last 2 --until 3h", "de"),
    ] {
        let printed = cli.ok(&format!("{both} {flags}"));
        assert_eq!(sorted(printed), expected, "{flags}");
    }
    let soon = jiff::Timestamp::from_millisecond(now() + 500).unwrap();
    let printed = cli.ok(&format!("{both} --from-beginning --until {soon}"));
    assert_eq!(sorted(printed), "abcdefgh");
    cli.fails(&format!("{both} --since 1h --until 2h"), "before the start");
    cli.fails(&format!("{both},absent --last 1"), "topics --list");
}

fn awkward_records() -> Vec<Record> {
    let mut binary = Record::keyed(b"\xff\x00", b"\x00\xfe\r\n").at(1_700_000_000_123);
    binary.headers = vec![
        ("raw".into(), Some(Bytes::from_static(b"\x80"))),
        ("null".into(), None),
        ("text".into(), Some("ü".into())),
    ];
    vec![
        binary,
        Record::tombstone("gone").at(5),
        Record::keyed("", "").at(0),
        Record::new("{\"base64\":\"AA==\"}\n\u{feff}\u{2028}"),
    ]
}

#[test]
fn what_consume_writes_as_json_is_produced_again_intact() {
    let broker = Broker::start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    let [from, to] = [(); 2].map(|()| client.new_topic(3, &[("retention.ms", "-1")]));
    client.produce(&from.partition(2), &Batch::new(&awkward_records()));
    let original = client.read_records(&from.partition(2));
    let saved = cli.ok(&format!("consume --topic {} --last 9 --json", from.name));

    let copy = format!("produce --json --keep-partitions --topic {}", to.name);
    let from_windows = format!("\u{feff}{}\r\n", saved.replace('\n', "\r\n"));
    stdout_of_success(cli.feed(&copy, from_windows.as_bytes()));
    assert_eq!(client.read_records(&to.partition(2)), original);
    stdout_of_success(cli.feed("produce --json --keep-partitions", saved.as_bytes()));
    assert_eq!(client.offsets(&from.partition(2)), 0..8);

    let repeated = r#""headers":[{"key":"a","value":"1"},{"key":"a","value":null}]}"#;
    let line = format!(r#"{{"value":null,"partition":1,{repeated}"#);
    stdout_of_success(cli.feed(&copy, line.as_bytes()));
    let read = cli.ok(&format!(
        "consume --topic {} --partition 1 --last 1 --json",
        to.name
    ));
    assert!(read.trim_end().ends_with(repeated), "{read}");

    let wrong = [
        (r#"{"partition":0}"#, "missing field `value`"),
        (r#"{"value":"a","kye":"b"}"#, "unknown field `kye`"),
        (r#"{"value":{"a":1}}"#, "expected a string, null or"),
        (r#"{"value":{"base64":"?"}}"#, "bad base64"),
        (r#"{"value":"a","partition":3}"#, "topic "),
        (
            r#"{"value":"a","partition":0,"timestamp":-2}"#,
            "a timestamp is",
        ),
        ("{", "expected one whole JSON object"),
    ];
    for (line, cause) in wrong {
        let input = format!("{}\n{line}\n", r#"{"value":"good","partition":0}"#);
        let cause = format!("stopped with 1 record written: line 2: {cause}");
        assert_failure(cli.feed(&copy, input.as_bytes()), &cause);
    }
    assert_eq!(client.offsets(&to.partition(0)).end, wrong.len() as i64);
}

#[test]
fn a_pattern_formats_each_record() {
    let broker = Broker::start();
    let (cli, mut client) = (Cli(&broker), broker.client());
    let partition = client.new_partition(&[("retention.ms", "-1")]);
    client.produce(&partition, &Batch::new(&awkward_records()));
    let name = &partition.topic.name;
    let consume = format!("consume --topic {name} --until 2 --format");
    assert_eq!(
        cli.ok(&format!(
            r"{consume} %t/%p@%o\t%T|%d|%k{{hex}}|%s{{base64}}|%K,%S|%H{{text}}%%\n"
        )),
        format!(
            "{name}/0@0\t1700000000123|2023-11-14T22:13:20.123Z|ff00|AP4NCg==|2,4|ü%\n\
             {name}/0@1\t5|1970-01-01T00:00:00.005Z|676f6e65||4,-1|%\n"
        )
    );
    let output = cli.feed(&format!("{consume} %h[%k{{json}},%v{{json}}]"), b"");
    let expected = b"raw=\x80,null=NULL,text=\xc3\xbc[{\"base64\":\"/wA=\"},{\"base64\":\"AP4NCg==\"}][\"gone\",null]";
    assert_eq!(output.stdout, expected);
    cli.fails(&format!("{consume} %x"), "%x means nothing");
    cli.fails(&format!("{consume} %s{{hax}}"), "{hax} is not");
}

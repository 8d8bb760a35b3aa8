//! The values are what Kafka 4.4's own classes write for the same fields.

use super::*;
use crate::group::record::Record;

const TOPIC: &str = "00000000000000000000000000000001";

#[test]
fn kafkas_records_are_read_shown_and_written_back_unchanged() {
    let member = "00000269000263032f680202740272000000090672616e6765";
    let shown = r#"instance_id="i" rack=null client_id="c" host="/h" topics=["t"] pattern="r" assignor="range" rebalance_timeout_ms=9"#;
    let partitions = "{AAAAAAAAAAAAAAAAAAAAAQ:[3]}";
    let current =
        format!("epoch=5 previous_epoch=4 state=revoking assigned={partitions} revoking={{}}");
    let five_and_six = "0000000000050100080000000000000006";
    #[rustfmt::skip]
    let cases = [
        (3, "epoch", five_and_six.to_owned(), "epoch=5 topics_hash=6".to_owned()),
        (5, r#"member="m""#, format!("{member}01000100"), format!("protocol=consumer {shown}")),
        (5, r#"member="m""#, format!("{member}01000c010000000702027002050000"), format!("protocol=classic {shown}")),
        (6, "target_epoch", five_and_six.to_owned(), "epoch=5 timestamp=6".to_owned()),
        (7, r#"target_of="m""#, format!("000002{TOPIC}02000000030000"), partitions.to_owned()),
        (8, r#"assignment_of="m""#, format!("000000000005000000040102{TOPIC}0200000003000100"), current.clone()),
        (8, r#"assignment_of="m""#, format!("000000000005000000040102{TOPIC}020000000301000502000000020100"), current),
        (16, r#"pattern="m""#, "00000202740000000000000001000000000000000200".to_owned(), r#"topics=["t"] timestamp=2"#.to_owned()),
    ];
    for (key_type, shown_key, hex, shown_value) in cases {
        let mut key = vec![0, key_type, 0, 1, b'g'];
        if shown_key.contains('=') {
            key.extend([0, 1, b'm']);
        }
        let digits = (0..hex.len()).step_by(2).map(|at| &hex[at..at + 2]);
        let value: Bytes = digits
            .map(|it| u8::from_str_radix(it, 16).unwrap())
            .collect();
        let record = Record::decode(&key, Some(&value)).unwrap().unwrap();
        assert_eq!(record.encode(), (key.clone().into(), Some(value.clone())));
        assert_eq!(
            display_record(&key, Some(&value)),
            Some((format!(r#"group="g" {shown_key}"#), shown_value))
        );
        for length in 0..value.len() {
            assert!(Record::decode(&key, Some(&value[..length])).is_err());
        }
    }
}

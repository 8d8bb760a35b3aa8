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
    #[rustfmt::skip]
    let of_share_and_streams = [
        (10, r#"member="m""#, "000002720263032f6802027400", r#"protocol=share rack="r" client_id="c" host="/h" topics=["t"]"#),
        (11, "epoch", "000000000005000000000000000600", "epoch=5 topics_hash=6"),
        (12, "target_epoch", "0000000000050100080000000000000006", "epoch=5 timestamp=6"),
        (13, r#"target_of="m""#, "0000020000000000000000000000000000000102000000030000", "{AAAAAAAAAAAAAAAAAAAAAQ:[3]}"),
        (14, r#"assignment_of="m""#, "0000000000050000000400020000000000000000000000000000000102000000030000", "epoch=5 previous_epoch=4 assigned={AAAAAAAAAAAAAAAAAAAAAQ:[3]}"),
        (15, "share_partitions", "00000200000000000000000000000000000001027402000000030001020000000000000000000000000000000102750000", r#"initializing={"t":[3]} initialized={} deleting=["u"]"#),
        (17, "epoch", "000000000005000000000000000603000400000000010602026b027600020400000007", "epoch=5 topics_hash=6"),
        (19, r#"member="m""#, "00000269000263032f680000000900000002027001026500500002026b02760000", r#"protocol=streams instance_id="i" rack=null client_id="c" host="/h" process_id="p" topology_epoch=2 endpoint="e:80" tags={"k":"v"} rebalance_timeout_ms=9"#),
        (20, "target_epoch", "0000000000050100080000000000000006", "epoch=5 timestamp=6"),
        (21, r#"target_of="m""#, "00000202300200000003000202310200000004000100", r#"active={"0":[3]} standby={"1":[4]} warmup={}"#),
        (22, r#"assignment_of="m""#, "0000000000050000000402020230020000000301000502000000020101010202310200000004000100", r#"epoch=5 previous_epoch=4 state=revoking active={"0":[3]} standby={} warmup={} revoking=(active={} standby={"1":[4]} warmup={})"#),
        (23, "topology", "0000000000020202300202740102026300000000000302026b0276000002027302027200000004000001000202000001020000000000", r#"epoch=2 subtopologies={"0":(sources=["t"] repartition_sources=["r"] repartition_sinks=["s"] changelogs=["c"])}"#),
    ];
    let others = of_share_and_streams.map(|it| (it.0, it.1, it.2.to_owned(), it.3.to_owned()));
    for (key_type, shown_key, hex, shown_value) in cases.into_iter().chain(others) {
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

use super::*;
use crate::batch::Codec;
use crate::tools::loadgen::check::Ledger;

const STAMP: Stamp = Stamp {
    producer: 3,
    sequence: 0,
    due: 123_456_789,
};

fn payload(compression: Codec, batch_records: u32, keys: u32) -> Payload {
    Payload::new(&Workload {
        compression,
        batch_records,
        keys,
        ..Workload::default()
    })
}

fn faults(payload: &Payload, batches: &[u8]) -> Option<String> {
    let (mut partial, mut arrivals) = (None, Arrivals::default());
    for batch in batch::batches(batches) {
        payload.read(5, batch, &mut partial, &mut arrivals, drop);
    }
    let mut ledger = Ledger::default();
    ledger.acknowledge(STAMP, Offset(0));
    arrivals.verdict(&ledger, true).0.describe("batches")
}

#[test]
fn a_patched_batch_is_the_one_that_would_be_built() {
    for (compression, batch_records, keys) in Codec::ALL
        .into_iter()
        .flat_map(|codec| [(codec, 1, 0), (codec, 200, 0), (codec, 9, 4)])
    {
        let mut payload = payload(compression, batch_records, keys);
        assert_eq!(
            payload.template.is_some(),
            keys == 0 && compression != Codec::Gzip,
            "{compression} × {batch_records}"
        );
        let first = payload_batch(&mut payload);
        assert_eq!(faults(&payload, &first), None);

        let stamp = Stamp {
            sequence: u32::MAX,
            ..STAMP
        };
        let identity = Some((ProducerId(77), ProducerEpoch(2)));
        let [sent, built] = [
            payload.batch(5, stamp, identity).into_bytes(),
            payload.build(5, stamp, identity),
        ];
        assert!(batch::crc_matches(&sent));
        assert_eq!(
            sent[CRC.end..batch::HEADER_SIZE],
            built[CRC.end..batch::HEADER_SIZE]
        );
        let [sent, built] = [&sent, &built].map(|batch| batch::Records::decode(batch).unwrap());
        let contents =
            |records: &batch::Records| format!("{:?}", records.iter().take(2).collect::<Vec<_>>());
        assert_eq!(contents(&sent), contents(&built));
    }
}

fn payload_batch(payload: &mut Payload) -> Bytes {
    payload.batch(5, STAMP, None).into_bytes()
}

#[test]
fn any_changed_byte_of_a_value_is_noticed_even_under_a_good_checksum() {
    let mut payload = payload(Codec::None, 3, 0);
    let sent = payload_batch(&mut payload);
    let stamp_position = payload.template.as_ref().unwrap().stamp_position();
    for position in [
        stamp_position,
        stamp_position + 15,
        stamp_position + 16,
        sent.len() - 2,
    ] {
        let mut changed = sent.to_vec();
        changed[position] ^= 1;
        assert!(faults(&payload, &changed).is_some());
        batch::seal(&mut changed);
        assert!(faults(&payload, &changed).is_some());
    }
}

#[test]
fn a_broker_may_cut_batches_up_and_compress_them() {
    let mut payload = payload(Codec::None, 3, 0);
    let sent = payload_batch(&mut payload);
    let mut pieces = Vec::new();
    let mut builder = BatchBuilder::new(Codec::Lz4);
    for record in batch::Records::decode(&sent).unwrap().iter() {
        assert!(faults(&payload, &pieces).is_some());
        builder.push(Timestamp(0), None, record.unwrap().value);
        builder.finish_into(&mut pieces);
    }
    assert_eq!(faults(&payload, &pieces), None);
}

#[test]
fn the_built_in_compressed_workloads_are_patched_and_shrink_to_about_a_quarter() {
    for name in ["zstd", "lz4"] {
        let mut payload = Payload::new(&Workload::load(name.as_ref()).unwrap());
        assert!(payload.template.is_some(), "{name}");
        let share = payload_batch(&mut payload).len() as f64 / payload.values.len() as f64;
        assert!((0.25..0.29).contains(&share), "{name}: {share}");
    }
}

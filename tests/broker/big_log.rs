//! Finding an offset or a time reads the indexes and a few blocks, never the log.

use crate::support::requests::{
    FETCH_VERSION, LARGEST_TIMESTAMP, PRODUCE_VERSION, SolePartition, fetched_batches,
};
use crate::support::{Batch, Broker, Record};

const RECORDS: i64 = 10_000_000;
const PER_BATCH: i64 = 2_000;
/// Room for read-ahead and an index. The log is 80 MB.
const READ_LIMIT: u64 = 2 << 20;

#[test]
fn a_lookup_among_ten_million_records_reads_little() {
    let mut broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let partition = client.new_partition(&[("retention.ms", "-1"), ("segment.bytes", "30000000")]);
    let batch = Batch::new(&vec![Record::new("").at(0); PER_BATCH as usize]);
    // Each batch's timestamp is its first offset.
    for window in (0..RECORDS).step_by(50 * PER_BATCH as usize) {
        let offsets = (0..50).map(|turn| window + turn * PER_BATCH);
        let send = |offset: i64| {
            let stamped = batch.with_header(|header| {
                (header.base_timestamp, header.max_timestamp) = (offset.into(), offset.into());
            });
            (
                offset,
                client.send(PRODUCE_VERSION, &partition.produce_request(1, &stamped)),
            )
        };
        for (offset, pending) in offsets.map(send).collect::<Vec<_>>() {
            assert_eq!(client.receive(pending).sole().base_offset, offset);
        }
    }

    broker.restart();
    let mut client = broker.client();
    assert_eq!(client.offsets(&partition), 0..RECORDS);
    // `rchar` would miss io_uring's reads; this counts all that reach the disk.
    let bytes_read = || broker.statistic("io", "read_bytes");
    assert!(
        bytes_read() < 8 * READ_LIMIT,
        "starting read {} bytes",
        bytes_read()
    );
    let mut before = bytes_read();
    let mut cost = |what: &str| {
        let bytes = bytes_read() - std::mem::replace(&mut before, bytes_read());
        assert!(bytes < READ_LIMIT, "{what} read {bytes} bytes");
        bytes
    };
    for offset in [7_000_001, 1_234_567, 9_500_999] {
        let base = offset - offset % PER_BATCH;
        let fetch = partition.fetch_request(offset).with_max_bytes(1);
        let batches = fetched_batches(&client.call(FETCH_VERSION, &fetch).sole()).unwrap();
        assert_eq!(batches[0].base_offset(), base);
        assert!(
            cost("finding an offset") > 0,
            "the kernel counts no reads here"
        );

        assert_eq!(
            client.list_offset(&partition, offset - 1_000_000).offset,
            base - 1_000_000 + PER_BATCH
        );
        cost("finding a time");
    }
    assert_eq!(
        client.list_offset(&partition, LARGEST_TIMESTAMP).offset,
        RECORDS - PER_BATCH
    );
    cost("finding the largest timestamp");
}

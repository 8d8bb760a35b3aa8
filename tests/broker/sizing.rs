//! Settings that cannot work on this machine, and defaults that follow it. Control groups and small
//! volumes need root, so `tests/clients/test_small_machines.py` has those.

use crate::startup::assert_refuses_to_start;
use crate::support::{Batch, Broker};

/// What the machine or its control group allows, as a refusal tells it.
pub fn usable_memory() -> u64 {
    let mut broker = Broker::stopped();
    broker.set("skidway.memory.bytes", "900T");
    let output = broker.command().output().unwrap();
    let refusal = String::from_utf8(output.stderr).unwrap();
    let mut words = refusal.split_once(" of memory").unwrap().0.rsplit(' ');
    let shift = if words.next() == Some("GiB") { 30 } else { 20 };
    (words.next().unwrap().parse::<f64>().unwrap() * (1_u64 << shift) as f64) as u64
}

#[test]
fn a_setting_that_cannot_work_is_named_before_anything_is_written() {
    for (name, value) in [
        ("skidway.memory.bytes", "900T"),
        ("skidway.disk.reserve.bytes", "9000T"),
        ("skidway.journal.bytes", "9000T"),
        ("message.max.bytes", "50000000"),
        ("num.partitions", "50000"),
        ("connections.max.idle.ms", "0"),
    ] {
        let mut broker = Broker::stopped();
        broker.set("skidway.memory.bytes", "64M");
        broker.set(name, value);
        assert_refuses_to_start(broker.command(), &[name]);
        assert!(!broker.data_dir().exists());
    }
}

#[test]
fn the_largest_batch_that_a_start_accepts_can_be_written_and_read() {
    let mut broker = Broker::stopped();
    broker.set("skidway.memory.bytes", "64M");
    broker.set("message.max.bytes", "4720000");
    assert_refuses_to_start(broker.command(), &["message.max.bytes", "--memory"]);
    broker.set("message.max.bytes", "4717000");
    broker.run();
    let mut client = broker.client();
    let (partition, batch) = (client.new_partition(&[]), Batch::filler(4_716_900));
    client.produce(&partition, &batch);
    assert!(client.fetch(&partition, 0).unwrap()[0].content() == batch.content());
}

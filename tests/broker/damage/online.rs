//! A lone broker finds its damage by itself, and is repaired while it runs.

use serde_json::{Value, json};

use super::*;
use crate::monitoring::{admin_of, metric};
use crate::support::verify::{flip_bit, verify_running};

fn figure(broker: &Broker, name: &str) -> f64 {
    metric(admin_of(broker), &format!("skidway_{name}"), &[])
}

#[track_caller]
fn assert_has_all_but(broker: &Broker, partition: &Partition, gone: &[i64]) {
    let mut client = broker.client();
    let kept = (0..RECORDS).filter(|offset| !gone.contains(offset));
    assert!(client.read_values(partition) == Vec::from_iter(kept.map(value)));
    assert_eq!(client.produce(partition, &batch(RECORDS)), RECORDS);
    assert_says(&verify_running(broker, &[], 0), "on node 0: no damage");
}

fn run_again(broker: &mut Broker) {
    let starts = broker.stderr().matches("http://").count();
    broker.run();
    wait_until("the log has this start", || {
        broker.stderr().matches("http://").count() > starts
    });
}

#[test]
fn the_scrubber_reports_damage_that_nothing_reads_and_a_repair_needs_no_stop() {
    let (mut broker, partition) = stopped();
    broker.set("skidway.scrub.period.ms", "300");
    run_again(&mut broker);
    let stored = (RECORDS as usize * batch(0).size()) as f64;
    wait_until("two passes are over", || {
        figure(&broker, "scrub_read_bytes_total") > 2.0 * stored
    });
    assert_eq!(figure(&broker, "damaged_segments_total"), 0.0);

    let path = broker.segment_file(&partition, 10, "log");
    flip_bit(&path, position(14) + 100);
    let damaged = fs::read(&path).unwrap();
    let complaint = format!("{} is damaged at position {}", path.display(), position(14));
    broker.wait_for_log(&complaint);
    assert_eq!(figure(&broker, "damaged_partitions"), 1.0);
    assert_eq!(figure(&broker, "damaged_segments_total"), 1.0);

    // The next run knows of the damage and of the last pass, although it scrubs nothing.
    wait_until("the damage is on record", || {
        broker.files(&partition).contains_key("skidway-damaged")
    });
    broker.terminate();
    let stopped = std::time::Instant::now();
    broker.set("skidway.scrub.period.ms", "1000000000");
    run_again(&mut broker);
    wait_until("it is counted", || {
        figure(&broker, "damaged_partitions") == 1.0
    });
    let least = stopped.elapsed().as_secs_f64();
    assert!(figure(&broker, "scrub_age_seconds") + 0.002 >= least);

    let report: Value = serde_json::from_str(&verify_running(&broker, &["--json"], 1)).unwrap();
    assert_eq!(report["nodes"][0]["damaged"], 1);
    let finding = &report["findings"][0];
    assert_eq!(finding["kind"], "damage");
    assert_eq!(finding["topic"], *partition.topic.name);
    assert_eq!(finding["offsets"], json!([[14, 14]]));
    assert_says(finding["text"].as_str().unwrap(), &complaint);
    assert!(fs::read(&path).unwrap() == damaged);

    let text = verify_running(&broker, &["--repair", "--topic", &partition.topic.name], 0);
    assert_says(&text, "gone: offset 14 of");
    assert_says(&text, "1 partition repaired");
    let aside = named(&broker.partition_dir(&partition), ".damaged");
    let bad_batch = &damaged[position(14) as usize..][..batch(0).size()];
    assert!(aside.len() == 1 && fs::read(&aside[0]).unwrap() == bad_batch);
    assert_eq!(figure(&broker, "damaged_partitions"), 0.0);
    assert_has_all_but(&broker, &partition, &[14]);
    verify_running(&broker, &["--topic", "none-such"], 1);

    broker.kill_and_restart();
    assert_eq!(broker.client().offsets(&partition), 0..RECORDS + 1);
}

#[test]
fn a_partition_that_a_start_left_offline_is_repaired_without_another() {
    let (mut broker, partition) = stopped();
    flip_bit(
        &broker.segment_file(&partition, 20, "log"),
        position(29) + 100,
    );
    fs::remove_file(broker.segment_file(&partition, 10, "log")).unwrap();
    broker.run();
    assert_offline(&broker, &partition);
    let text = verify_running(&broker, &[], 1);
    assert_says(&text, "a repair loses offsets 10 to 19");
    assert_says(&text, "a repair loses offset 29");
    verify_running(&broker, &["--repair"], 0);
    assert_has_all_but(&broker, &partition, &Vec::from_iter((10..20).chain([29])));
}

#[test]
fn a_partition_that_has_failed_while_it_ran_is_repaired_without_a_restart() {
    let (mut broker, partition) = stopped();
    run_again(&mut broker);
    // The journal has this one, and none of the earlier run.
    assert_eq!(broker.client().offsets(&partition), 0..RECORDS);
    let late = Batch::new(&[Record::new(value(RECORDS)).at(1_000 + RECORDS - 1)]);
    assert_eq!(broker.client().produce(&partition, &late), RECORDS);
    let path = broker.segment_file(&partition, 20, "log");
    wait_until("it is stored", || {
        Batch::split(fs::read(&path).unwrap().into()).len() == 11
    });
    resize(&path, position(28));
    broker.wait_for_log("offline until");
    assert_offline(&broker, &partition);

    let text = verify_running(&broker, &[], 1);
    assert_says(&text, "a repair loses offsets 28 to 29");
    assert_offline(&broker, &partition);
    let text = verify_running(&broker, &["--repair"], 0);
    assert_says(&text, "gone: offsets 28 to 29");
    let next = broker.client().produce(&partition, &batch(RECORDS + 1));
    assert_eq!(next, RECORDS + 1);
    let kept = Vec::from_iter((0..28).chain([RECORDS, RECORDS + 1]).map(value));
    assert!(broker.client().read_values(&partition) == kept);
    broker.kill_and_restart();
    assert!(broker.client().read_values(&partition) == kept);
}

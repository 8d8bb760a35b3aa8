//! Runs with share groups.

use super::real_work::{assert_whole, count, groups_of, outcome};
use super::{HOLD, Running, bench, results, skidway};
use crate::support::{Broker, Topic};

const SETTINGS: [(&str, &str); 3] = [
    ("offsets.topic.num.partitions", "1"),
    ("share.coordinator.state.topic.num.partitions", "2"),
    ("group.share.assignment.interval.ms", "0"),
];

#[test]
fn a_queue_stays_within_its_lag_and_every_record_is_accepted_once() {
    let broker = Broker::start_with(&SETTINGS);
    let name = Topic::unknown().name;
    let arguments = format!(
        "queue --topic {name} --partitions 2 --consumers 3 --max-lag 1000 --warmup 0 --duration 500ms"
    );
    let run = results(&mut bench(&broker, &arguments));
    let produced = count(&run["all_produced_records"]);
    assert_eq!(run["check"]["records_read"], produced);
    assert_eq!(run["all_consumed_records"], produced);
    let [written, accepted] = ["produced", "consumed"].map(|it| count(&run[it]["records"]));
    assert!(written <= accepted + 1000, "{run}");
    assert_eq!(run["check"]["redelivered_records"], 0);
    assert!(groups_of(&broker, &name).is_empty());

    // The batch is larger than the most that may be in flight, so it goes out in parts.
    let arguments = "--share --consumers 2 --groups 2 --partitions 1 --producers 1 --record-size 16 \
                     --batch-records 40000 --backlog 640000 --duration 1m";
    let run = results(&mut bench(&broker, arguments));
    assert!(count(&run["queue"]["acknowledge_latency"]["records"]) > 0);
    assert_eq!(run["check"]["records_read"], 80_000);
}

#[test]
fn a_queue_rides_out_a_restart() {
    let mut broker = Broker::start_with(&SETTINGS);
    let name = Topic::unknown().name;
    let arguments = format!(
        "--topic {name} --share --consumers 2 --linger 1ms --distinct-values 9 --acks all --idempotent \
         --rate 300 --warmup 0 --duration 2s"
    );
    let mut running = Running::until(
        bench(&broker, &arguments).args(["--before", HOLD]),
        "waiting",
    );
    running.go_on();
    let first = format!(
        "consume --bootstrap-server {} --topic {name} --from-beginning --max-messages 1",
        broker.address
    );
    assert!(skidway(&first).output().unwrap().status.success());
    broker.kill_and_restart();
    assert_whole(&outcome(&running.finish(), 0), 600, 1);
}

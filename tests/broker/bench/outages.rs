//! Runs that meet restarts, changes of leader and failures.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::real_work::{assert_whole, count, groups_of, outcome};
use super::{HOLD, QUICK_GROUPS, Running, bench, errors, number, refusal, results, skidway};
use crate::support::broker::usable_cores;
use crate::support::{Broker, Cluster, Topic, scratch_directory, wait_until};

fn wait_for_records(broker: &Broker, topic: &str) {
    let mut arguments = skidway(&format!(
        "consume --bootstrap-server {} --topic {topic} --from-beginning --max-messages 1",
        broker.address
    ));
    assert!(arguments.output().unwrap().status.success());
}

#[test]
fn a_restart_is_an_outage_and_every_record_is_still_checked() {
    let mut broker = Broker::start_with(&[QUICK_GROUPS]);
    let shapes = [
        "--batch-records 1",
        "--linger 1ms --distinct-values 9 --acks all --idempotent",
    ];
    let names = shapes.map(|_| Topic::unknown().name);
    let start = |index: usize| {
        let arguments = format!(
            "--topic {} {} --consumers 2 --rate 300 --warmup 0 --duration 4s",
            names[index], shapes[index]
        );
        Running::until(
            bench(&broker, &arguments).args(["--before", HOLD]),
            "waiting",
        )
    };
    let mut runs = [0, 1].map(start);
    runs.iter_mut().for_each(Running::go_on);
    names
        .iter()
        .for_each(|name| wait_for_records(&broker, name));
    broker.kill_and_restart();
    for running in runs {
        let run = outcome(&running.finish(), 0);
        assert_whole(&run, 1200, 1);
        let outages = run["outages"].as_array().unwrap();
        assert!(
            outages
                .iter()
                .any(|it| it["service"] == "reads" && it["is_over"] == true),
            "{run}"
        );
    }
}

#[test]
fn partitions_get_equal_load_and_outlive_their_leader() {
    let mut cluster = Cluster::start(3, &[QUICK_GROUPS]);
    // Neither the nodes nor the threads have equal numbers of partitions.
    let arguments = format!(
        "--partitions 7 --cores {0},{0} --batch-records 1 --rate 2800 --warmup 0 --duration 100ms",
        usable_cores()[0]
    );
    let run = results(&mut bench(cluster.any_node(), &arguments));
    let [fewest, most] = [0, 1].map(|index| count(&run["records_per_partition"][index]));
    assert!(
        run["unsent_records"] != 0 || (38 <= fewest && most <= 42),
        "{fewest} to {most}"
    );

    // Flat out, a leader may be ahead by four times `in_flight` requests, a round and a hundredth.
    let arguments = "--partitions 4 --producers 1 --batch-records 1 --record-size 16 --warmup 0 --duration 300ms";
    let run = results(&mut bench(cluster.any_node(), arguments));
    let [fewest, most] = [0, 1].map(|index| count(&run["records_per_partition"][index]));
    assert!(most <= fewest + 22 + most / 100, "{fewest} to {most}");
    assert_eq!(run["check"]["records_read"], run["all_produced_records"]);

    let name = Topic::unknown().name;
    let arguments = format!(
        "--topic {name} --replication-factor 3 --acks all --transaction-interval 100ms --abort-share 0.2 --producers 2 \
         --key-space 100 --consumers 2 --commit-interval 0 --distinct-values 9 --rate 300 --warmup 0 --duration 4s"
    );
    let running = Running::until(&mut bench(cluster.node(0), &arguments), "Measuring");
    wait_for_records(cluster.node(0), &name);
    cluster.kill(0);
    let run = outcome(&running.finish(), 0);
    assert_whole(&run, 1200, 1);
    let outages = run["outages"].as_array().unwrap();
    assert!(
        outages
            .iter()
            .any(|it| it["broker"] == 0 && it["is_over"] == true),
        "{run}"
    );
}

#[test]
fn a_run_that_fails_saves_its_results_and_removes_its_topics() {
    let mut broker = Broker::start_with(&[QUICK_GROUPS]);
    let (directory, name) = (scratch_directory(), Topic::unknown().name);
    let endless = format!(
        "--topic {name} --consumers 1 --rate 200 --batch-records 1 --warmup 0 --duration 1h"
    );
    let mut command = bench(&broker, &format!("{endless} --output run.json"));
    let running = Running::until(command.current_dir(&directory), "Measuring");
    wait_for_records(&broker, &name);
    kill_process(Pid::from_child(&running.0), Signal::INT).unwrap();
    outcome(&running.finish(), 1);
    let run: Value =
        serde_json::from_slice(&fs::read(directory.path().join("run.json")).unwrap()).unwrap();
    assert!(
        run["error"] == "interrupted" && run["check"].is_null(),
        "{run}"
    );
    assert!(number(&run["seconds"]) > 0.0 && number(&run["seconds"]) < 3600.0);
    assert_eq!(groups_of(&broker, &name), [""; 0]);

    let arguments = format!("--topic {name} --topics 2 --topic-config max.message.bytes=1000");
    let run = outcome(&bench(&broker, &arguments).output().unwrap(), 1);
    assert!(
        run["error"].to_string().contains("MESSAGE_TOO_LARGE"),
        "{run}"
    );
    for topic in [name.clone(), format!("{name}-0"), format!("{name}-1")] {
        wait_until("the topic is gone", || {
            broker.client().describe_topic(&topic).error_code != 0
        });
    }
    // Of several topics, it removes those that it made and spares the one that was there.
    broker.client().create_topic(&format!("{name}-1"), 1, &[]);
    assert!(refusal(&mut bench(&broker, &arguments)).contains("already exists"));
    let exists = |number| {
        broker
            .client()
            .describe_topic(&format!("{name}-{number}"))
            .error_code
            == 0
    };
    assert_eq!([0, 1].map(exists), [false, true]);

    let arguments = format!(
        "{endless} --join-groups=false --delivery-timeout 2s --command-property default.api.timeout.ms=1000"
    );
    let running = Running::until(&mut bench(&broker, &arguments), "Measuring");
    wait_for_records(&broker, &name);
    broker.kill();
    let output = running.finish();
    assert!(
        errors(&output).contains("is left behind"),
        "{}",
        errors(&output)
    );
    let run = outcome(&output, 1);
    assert!(
        run["outages"][0]["is_over"] == false && run["error"].is_string(),
        "{run}"
    );
}

//! `skidway transactions`.

use std::process::Command;

use serde_json::json;

use super::*;
use crate::cli::Cli;

#[test]
fn an_open_transaction_is_shown_and_aborted_only_as_a_whole() {
    let broker = start();
    let (router, partition, mut producer) = stage(&broker, &[]);
    producer.send(&partition, "kept").commit();
    producer.send(&partition, "open");
    let (cli, id, topic) = (Cli(&broker), producer.name.clone(), &partition.topic.name);

    let list = format!("transactions list --transactional-id-pattern {id}");
    let open = &cli.json(&format!("{list} --state ongoing"))[0];
    assert_eq!(
        open["partitions"],
        json!([{"topic": topic, "partition": 0}])
    );
    assert_eq!(
        cli.json(&format!("{list} --duration-filter 3600000")),
        json!([])
    );
    let producers = cli.json(&format!("transactions describe-producers --topic {topic}"));
    assert_eq!(producers[0]["transaction_start_offset"], 2);
    let search = format!("transactions find-hanging --topic {topic} --max-transaction-timeout 0");
    assert_eq!(cli.json(&search), json!([]));
    let part = format!("transactions abort --topic {topic} --partition 0 --start-offset");
    cli.fails(&format!("{part} 2"), &format!("--transactional-id '{id}'"));
    cli.fails(
        &format!("{part} 0"),
        "no open transaction starts at offset 0",
    );
    cli.fails(
        "transactions describe --transactional-id absent",
        "transactions list",
    );

    let abort = format!("transactions abort --transactional-id {id}");
    cli.ok(&format!("{abort} --dry-run"));
    assert_eq!(router.stable_offset(&partition), 2);
    cli.ok(&abort);
    assert_eq!(router.committed_to(&partition, 4), "kept");
    assert!(producer.end(true).is_err());
    cli.fails(&abort, "no transaction to abort");

    // Markers and aborted records take offsets, and are not counted.
    let last = format!("consume --topic {topic} --last 1");
    assert_eq!(cli.ok(&last), "open\n");
    assert_eq!(
        cli.ok(&format!("{last} --isolation-level read_committed")),
        "kept\n"
    );
}

#[test]
fn a_transaction_that_its_coordinator_has_lost_is_found_and_aborted() {
    let mut broker = start_with(&[]);
    let (router, partition, mut producer) = stage(&broker, &[]);
    let data = broker.data_dir();
    let shell = |script: &str| {
        let status = Command::new("sh")
            .args(["-ec", script])
            .current_dir(&data)
            .status();
        assert!(status.unwrap().success());
    };
    broker.terminate();
    shell("mkdir ../old; cp -a __transaction_state-* ../old");
    broker.run();
    producer.send(&partition, "hanging");
    broker.terminate();
    shell("rm -r __transaction_state-*; mv ../old/* .");
    let mut repair = Command::new(env!("CARGO_BIN_EXE_skidway"));
    let repaired = repair
        .args(["verify", "--repair", "--data-dir"])
        .arg(&data)
        .output();
    assert!(repaired.as_ref().unwrap().status.success(), "{repaired:?}");
    broker.run();

    let (cli, topic) = (Cli(&broker), &partition.topic.name);
    assert_eq!(cli.json("transactions find-hanging"), json!([]));
    let search = "transactions find-hanging --broker-id 0 --max-transaction-timeout 0";
    let found = cli.json(search);
    assert_eq!(found[0]["producer_id"], producer.id.0);
    let abort = format!("transactions abort --topic {topic} --partition 0 --start-offset 0");
    assert_eq!(cli.json(&format!("{abort} --dry-run")), found);
    assert_eq!(cli.json(&abort), found);
    assert_eq!(router.committed_to(&partition, 2), "");
    assert_eq!(cli.json(search), json!([]));
}

#[test]
fn a_transaction_that_the_user_may_not_see_is_not_taken_for_hanging() {
    let authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let broker = start_with(&[
        ("authorizer.class.name", authorizer),
        ("allow.everyone.if.no.acl.found", "true"),
    ]);
    let (router, partition, mut producer) = stage(&broker, &[]);
    producer.send(&partition, "live");
    let (cli, id, topic) = (Cli(&broker), producer.name.clone(), &partition.topic.name);
    let abort = format!("transactions abort --topic {topic} --partition 0 --start-offset 0");
    let search = "transactions find-hanging --max-transaction-timeout 0";
    let prefixed = format!("{} --resource-pattern-type prefixed", &id[..3]);
    for pattern in [id.as_str(), prefixed.as_str(), "*"] {
        let acl =
            format!("--allow-principal User:other --operation All --transactional-id {pattern}");
        cli.ok(&format!("acls --add {acl}"));
        cli.fails(&abort, "Describe on every transactional id");
        cli.fails(search, "Describe on every transactional id");
        cli.ok(&format!("acls --remove --force {acl}"));
    }
    producer.commit();
    assert_eq!(router.committed_to(&partition, 2), "live");
}

#[test]
fn an_offline_partition_is_named_and_an_offline_coordinator_proves_nothing() {
    let mut broker = start_with(&[("transaction.state.log.num.partitions", "1")]);
    let (_, partition, mut producer) = stage(&broker, &[]);
    producer.send(&partition, "live");
    broker.client().create_topic("broken", 1, &[]);
    broker.terminate();
    for name in ["broken-0", "__transaction_state-0"] {
        std::fs::write(broker.data_dir().join(name).join("skidway-lost"), "gone").unwrap();
    }
    broker.run();
    broker.wait_for_log("broken-0 is offline");

    let (cli, topic) = (Cli(&broker), &partition.topic.name);
    assert_eq!(cli.complaint("transactions find-hanging --json"), "[]\n");
    cli.fails(
        "transactions find-hanging",
        "all but __transaction_state-0, broken-0",
    );
    let abort = format!("transactions abort --topic {topic} --partition 0 --start-offset 0");
    let impatient = format!("{abort} --command-property default.api.timeout.ms=300");
    cli.fails(&impatient, "cannot list the transactions of broker 0");
}

//! `skidway cluster recover`, after most voters are gone.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::cli::Cli;
use crate::support::{Batch, Broker, Cluster, wait_until};

/// What it prints, or else its complaint.
fn recover(node: &Broker, flags: &[&str], typed: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command.args(["cluster", "recover"]).args(flags);
    command.args(node.command().get_args().skip(1));
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    // One that refuses reads nothing.
    let _ = child.stdin.take().unwrap().write_all(typed.as_bytes());
    let output = child.wait_with_output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

#[track_caller]
fn assert_refused(outcome: Result<String, String>, cause: &str) {
    assert!(
        outcome.as_ref().is_err_and(|it| it.contains(cause)),
        "{outcome:?}"
    );
}

/// What `skidway dump` finds in the directories that the node has set aside.
fn dump_strays(node: &Broker) -> String {
    let entries = |path| {
        std::fs::read_dir(path)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let ends_in = |path: &PathBuf, end| path.to_str().unwrap().ends_with(end);
    let strays = entries(node.data_dir()).filter(|path| ends_in(path, "-stray"));
    let files = strays.flat_map(entries);
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command.args(["dump", "--print-data-log"]);
    command.args(files.filter(|path| ends_in(path, ".log") || ends_in(path, "unreplayed")));
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn survivors_with_old_metadata_go_on_and_the_old_voters_return_as_copies() {
    let mut cluster = Cluster::start(4, &[("min.insync.replicas", "1")]);
    let shared = cluster.new_topic(&[&[0, 2, 3]], &[]).partition(0);
    let theirs = cluster.new_topic(&[&[1]], &[]).partition(0);
    cluster.client(0).produce(&shared, &Batch::of(["kept"]));
    cluster.client(1).produce(&theirs, &Batch::of(["theirs"]));
    assert_refused(recover(cluster.node(2), &["--yes"], ""), "that is stopped");
    cluster.kill(2);
    assert_refused(
        recover(cluster.node(2), &["--yes"], ""),
        "just start this node",
    );

    // Only node 3 hears of this topic, and neither survivor of what follows.
    let newer = cluster.new_topic(&[&[3]], &[]).partition(0);
    cluster.client(3).produce(&newer, &Batch::of(["newer"]));
    cluster.kill(3);
    cluster.wait_for_isr(&shared, &[0]);
    cluster.client(0).produce(&shared, &Batch::of(["given up"]));
    let unheard = cluster.new_topic(&[&[0]], &[]).partition(0);
    cluster.client(0).produce(&unheard, &Batch::of(["unheard"]));
    let old_id = cluster.client(0).new_producer_id();
    cluster.kill(0);
    cluster.kill(1);

    cluster.node(3).spawn();
    let mut plan = Value::Null;
    wait_until("the node that waits for a quorum is found", || {
        let printed = recover(cluster.node(2), &["--dry-run", "--json"], "");
        plan = serde_json::from_str(&printed.unwrap()).unwrap();
        plan["metadata_from"] == 3
    });
    assert_eq!(
        plan["without_copy"],
        json!([format!("{}-0", theirs.topic.name)])
    );
    assert_eq!(
        (&plan["voters"], &plan["may_lack_changes"]),
        (&json!([0, 2, 3]), &json!(true))
    );
    assert_refused(recover(cluster.node(2), &[], ""), "not confirmed");
    let shown = recover(cluster.node(2), &[], "recover\r\n").unwrap();
    assert!(
        shown.contains("Node 1 counts as lost") && shown.contains("No copy is left"),
        "{shown}"
    );
    assert_refused(
        recover(cluster.node(2), &["--yes"], ""),
        "just start this node",
    );

    cluster.start_nodes(&[2]);
    cluster.node(3).wait_until_ready();
    let leader = cluster.wait_for_isr(&shared, &[2, 3]).leader;
    cluster
        .client(leader)
        .produce(&shared, &Batch::of(["after"]));
    cluster.wait_for_isr(&newer, &[3]);
    assert_eq!(cluster.client(3).read_values(&newer), ["newer"]);
    assert!(cluster.client(2).new_producer_id() > old_id + 1_000_000_000);

    cluster.start_nodes(&[0, 1]);
    cluster.node(0).wait_for_log("so it joins as a copy");
    Cli(cluster.node(2)).ok("cluster wait --timeout 60s");
    assert_eq!(cluster.client(1).read_values(&theirs), ["theirs"]);
    let leader = cluster.wait_for_isr(&shared, &[0, 2, 3]).leader;
    assert_eq!(
        cluster.client(leader).read_values(&shared),
        ["kept", "after"]
    );
    let strays = dump_strays(cluster.node(0));
    for given_up in ["given up", "unheard"] {
        assert!(strays.contains(&format!("payload: {given_up}")), "{strays}");
    }
    wait_until("it has three voters again", || {
        cluster.quorum().voters == [0, 2, 3]
    });
}

#[test]
fn a_running_survivor_stops_and_nodes_with_empty_disks_join() {
    let mut cluster = Cluster::start(4, &[]);
    let partition = cluster.new_topic(&[&[0, 1, 3]], &[]).partition(0);
    cluster.client(0).produce(&partition, &Batch::of(["kept"]));
    for id in [2, 1, 0] {
        cluster.pause(id);
    }
    (0..3).for_each(|id| cluster.kill(id));
    (0..2).for_each(|id| cluster.wipe(id));
    recover(cluster.node(2), &["--yes"], "").unwrap();
    assert_eq!(cluster.node(3).wait_for_exit().code(), Some(1));
    cluster.node(3).wait_for_log("start it again");

    cluster.start_all();
    let leader = cluster.wait_for_isr(&partition, &[0, 1, 3]).leader;
    assert_eq!(cluster.client(leader).read_values(&partition), ["kept"]);
}

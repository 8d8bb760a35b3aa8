//! Listing and closing connections, and electing leaders.

use kafka_protocol::messages::ApiVersionsRequest;
use serde_json::{Value, json};

use super::Cli;
use crate::support::{Batch, Broker, Cluster, wait_for, wait_until};

fn rows(json: Value) -> Vec<Value> {
    json.as_array().unwrap().clone()
}

#[test]
fn a_connection_is_counted_and_closed_even_while_it_waits() {
    let broker = Broker::start_with(&[]);
    let (cli, mut busy) = (Cli(&broker), broker.client());
    let partition = busy.new_partition(&[]);
    busy.produce(&partition, &Batch::filler(50_000));
    let mut bystander = broker.client();
    bystander.call(0, &ApiVersionsRequest::default());
    let listed = wait_for("only these two are open", || {
        let listed = rows(cli.json("connections --interval 1ms --sort age"));
        (listed.len() == 2 && listed[0]["bytes_in_per_second"] == 0.0).then_some(listed)
    });
    let (busy_row, other) = match listed[0]["id"].as_u64() < listed[1]["id"].as_u64() {
        true => (&listed[0], &listed[1]),
        false => (&listed[1], &listed[0]),
    };
    assert!(busy_row["bytes_in"].as_u64() > Some(50_000), "{busy_row}");
    assert_eq!(
        [&other["requests"], &other["user"]],
        [&json!(1), &json!("ANONYMOUS")]
    );
    assert!(other["bytes_out"].as_u64() > Some(0) && other["client_id"] != "");

    let poll = partition.fetch_request(1).with_min_bytes(1);
    let _waiting = busy.send(12, &poll.with_max_wait_ms(i32::MAX));
    let close = format!(
        "connections --close --address {}",
        busy_row["address"].as_str().unwrap()
    );
    cli.fails("connections --close", "--client-id");
    cli.fails(&format!("{close} --user other"), "no connection matches");
    cli.fails(&format!("{close} --idle 1h"), "no connection matches");
    assert!(
        cli.ok(&format!("{close} --dry-run"))
            .ends_with("Would close 1 connection.\n")
    );
    assert!(cli.ok(&close).ends_with("Closed 1 connection.\n"));
    assert!(busy.is_hung_up_on());
    bystander.call(0, &ApiVersionsRequest::default());
}

#[test]
fn a_list_longer_than_a_page_is_whole() {
    let broker = Broker::start_with(&[]);
    let _idle = Vec::from_iter((0..501).map(|_| broker.client()));
    wait_until("all are listed", || {
        rows(Cli(&broker).json("connections --interval 0")).len() == 501
    });
}

#[test]
fn every_node_is_asked_and_leaders_return_to_their_first_replica() {
    let mut cluster = Cluster::start(3, &[("auto.leader.rebalance.enable", "false")]);
    let topic = cluster.new_topic(&[&[2, 0, 1], &[0, 1, 2]], &[]);
    let (partition, elect) = (topic.partition(0), "cluster elect");
    cluster.node(2).terminate();
    let leader = cluster.wait_for_isr(&partition, &[0, 1]).leader;
    Cli(cluster.node(0)).fails(elect, "cannot lead 1 partition");
    cluster.start_nodes(&[2]);
    cluster.wait_for_isr(&partition, &[0, 1, 2]);
    let _clients = [0, 1, 2].map(|id| cluster.client(id));

    let cli = Cli(cluster.node(0));
    let plan = json!([{
        "topic": topic.name, "partition": 0, "old_leader": leader, "preferred_leader": 2, "error": null,
    }]);
    assert_eq!(cli.json(&format!("{elect} --dry-run")), plan);
    assert_eq!(
        cli.json(&format!("{elect} --topic {} --partition 1", topic.name)),
        json!([])
    );
    assert_eq!(cli.json(elect), plan);
    wait_until("each node has a client, and a follower", || {
        let all = rows(cli.json("connections --interval 0 --include-nodes"));
        let has = |id: i32| {
            all.iter()
                .any(|it| it["node_id"] == id && it["is_node"] == false)
        };
        (0..3).all(has) && all.iter().any(|it| it["is_node"] == true)
    });
    let clients = rows(cli.json("connections --interval 0"));
    assert!(clients.iter().all(|it| it["is_node"] == false));
    cluster.wait_for_state("node 2 leads", &partition, |state| state.leader == 2);
}

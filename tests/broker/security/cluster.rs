//! The traffic between the nodes of a secured cluster.

use std::fs;
use std::path::Path;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::ReplicaState;
use kafka_protocol::messages::{BrokerId, SaslAuthenticateRequest};

use super::tls::Authority;
use super::{AUTHORIZER, begin_login, broker_with, run_as, sasl_properties, skidway};
use crate::cli::Cli;
use crate::monitoring::{admin_of, metric};
use crate::support::requests::outcome;
use crate::support::{Broker, Cluster, scratch_directory, wait_until};

const SECRET_FILE: &str = "skidway.cluster.secret.file";

fn secret_in(directory: &Path, name: &str, text: &str) -> String {
    fs::write(directory.join(name), text).unwrap();
    directory.join(name).to_str().unwrap().into()
}

#[track_caller]
fn assert_does_not_start(node: &mut Broker, cause: &str) {
    node.spawn();
    assert_eq!(node.wait_for_exit().code(), Some(1));
    assert!(node.stderr().contains(cause), "{}", node.stderr());
}

/// Two replicas must have the record before it is acknowledged.
#[track_caller]
fn assert_replicates(cluster: &mut Cluster, properties: &str) {
    let run = |node: &Broker, line: &str, input| run_as(node, properties, line, input).unwrap();
    let create = "topics --create --topic t --replication-factor 2 --config min.insync.replicas=2";
    run(cluster.node(1), create, "");
    run(cluster.node(0), "produce --topic t", "copied\n");
    let consume = "consume --topic t --from-beginning --max-messages 1";
    assert_eq!(run(cluster.node(1), consume, ""), "copied\n");

    // Whichever node coordinates the group must ask the other for one partition.
    let create = "topics --create --topic apart --replica-assignment 0,1";
    run(cluster.node(0), create, "");
    for partition in [0, 1] {
        let produce = format!("produce --topic apart --partition {partition}");
        run(cluster.node(0), &produce, "unread\n");
    }
    let commit = "groups --reset-offsets --group g --topic apart --to-earliest --execute";
    run(cluster.node(0), commit, "");
    wait_until("the lag covers both leaders", || {
        let lag = |id| metric(admin_of(cluster.node(id)), "skidway_group_lag_records", &[]);
        [0, 1].map(lag).iter().sum::<f64>() == 2.0
    });
    let profile = run(
        cluster.node(0),
        "profile --node-id 1 --duration 1ms --json",
        "",
    );
    assert!(profile.contains("\"node_id\": 1"), "{profile}");
}

#[test]
fn nodes_replicate_over_tls_with_certificates() {
    let (authority, directory) = (Authority::new(), scratch_directory());
    let mut cluster = Cluster::of(vec![authority.node(), authority.node()], &[]);
    assert_does_not_start(cluster.node(0), "a secured cluster needs");
    // The same secret, as two editors save it.
    for (id, text) in [
        (0, "0123456789abcdef\n"),
        (1, "\u{feff}0123456789abcdef\r\n"),
    ] {
        let path = secret_in(directory.path(), &id.to_string(), text);
        cluster.node(id).set(SECRET_FILE, &path);
    }
    cluster.start_nodes(&[0, 1]);
    assert_replicates(
        &mut cluster,
        &(authority.trusting() + &authority.identity("app")),
    );
}

#[test]
fn nodes_may_share_a_certificate_if_they_check_no_names() {
    let (authority, directory) = (Authority::new(), scratch_directory());
    let shared = authority.issue("kafka").concat();
    let settings = [
        (
            "ssl.keystore.location",
            &*secret_in(directory.path(), "pem", &shared),
        ),
        (
            SECRET_FILE,
            &secret_in(directory.path(), "secret", "0123456789abcdef"),
        ),
        ("ssl.endpoint.identification.algorithm", ""),
        ("ssl.protocol", "TLSv1.2"),
    ];
    let mut cluster = Cluster::of(vec![authority.node(), authority.node()], &settings);
    cluster.start_nodes(&[0, 1]);
    let client = authority.trusting() + &authority.identity("app");
    assert_replicates(
        &mut cluster,
        &(client + "ssl.endpoint.identification.algorithm="),
    );
}

#[test]
fn the_founders_users_log_in_everywhere_and_nodes_need_no_rights() {
    let directory = scratch_directory();
    let secret = secret_in(directory.path(), "secret", "0123456789abcdef");
    let settings = [
        (SECRET_FILE, &*secret),
        ("authorizer.class.name", AUTHORIZER),
        ("super.users", "User:admin"),
    ];
    let nodes = [(); 2].map(|()| broker_with("SASL_PLAINTEXT"));
    let mut cluster = Cluster::of(nodes.into(), &settings);
    let data_dir = cluster.node(1).data_dir();
    let create = format!(
        "users --alter --add-config SCRAM-SHA-256 --user admin --node-id 1 --data-dir {}",
        data_dir.display()
    );
    skidway(&create, "secret\n").unwrap();
    cluster.start_nodes(&[0, 1]);
    let properties = sasl_properties("SASL_PLAINTEXT", "SCRAM-SHA-256", "admin", "secret")
        .replace("plain.Plain", "scram.Scram");
    assert_replicates(&mut cluster, &properties);

    let mut impostor = begin_login(cluster.node(0), "SKIDWAY-NODE");
    let guess = SaslAuthenticateRequest::default().with_auth_bytes(vec![0; 48].into());
    assert_eq!(
        outcome(impostor.call(2, &guess).error_code),
        Err(ResponseError::SaslAuthenticationFailed)
    );
    assert!(impostor.is_hung_up_on());
}

#[test]
fn without_the_secret_nobody_joins_or_follows() {
    let directory = scratch_directory();
    let secret = secret_in(directory.path(), "secret", "0123456789abcdef");
    let cluster = Cluster::start(2, &[(SECRET_FILE, &secret)]);
    let partition = cluster.new_topic(&[&[0, 1]], &[]).partition(0);
    let as_follower = ReplicaState::default().with_replica_id(BrokerId(1));
    let fetch = partition.fetch_request(0).with_replica_state(as_follower);
    let mut impostor = begin_login(cluster.any_node(), "SKIDWAY-NODE");
    let guess = SaslAuthenticateRequest::default().with_auth_bytes(vec![0; 48].into());
    assert_eq!(
        outcome(impostor.call(2, &guess).error_code),
        Err(ResponseError::SaslAuthenticationFailed)
    );
    let code = impostor.call(15, &fetch).responses[0].partitions[0].error_code;
    assert_eq!(outcome(code), Err(ResponseError::TopicAuthorizationFailed));

    let mut stranger = Broker::stopped();
    cluster.configure(&mut stranger, 2);
    for (text, cause) in [
        ("short", "shorter than 16 bytes"),
        ("fedcba9876543210", "does not hold the same secret"),
    ] {
        stranger.set(SECRET_FILE, &secret_in(directory.path(), "other", text));
        assert_does_not_start(&mut stranger, cause);
    }
    wait_until("the refusal is logged", || {
        cluster.any_node().stderr().contains("the same secret")
    });
}

#[test]
fn the_brokers_account_stands_in_for_the_secret_on_their_listener_alone() {
    let node = |password: &str| {
        let mut node = broker_with("SASL_PLAINTEXT,OUTSIDE:SASL_PLAINTEXT");
        let module = super::PLAIN_MODULE;
        let line = format!(r#"{module} required username="b" password="{password}" user_app="a";"#);
        node.set("listener.name.plaintext.plain.sasl.jaas.config", &line);
        node.set("sasl.enabled.mechanisms", "PLAIN");
        node.set("skidway.cluster.trust", "listeners");
        node
    };
    let mut third = node("word");
    let outside = crate::support::cluster::quorum_address(&third);
    let listeners = format!("PLAINTEXT://{},OUTSIDE://{outside}", third.address);
    let mut cluster = Cluster::of(vec![node("word"), node("word")], &[]);
    cluster.start_nodes(&[0, 1]);
    let properties = sasl_properties("SASL_PLAINTEXT", "PLAIN", "app", "a");
    assert_replicates(&mut cluster, &properties);

    let mut stranger = node("another");
    cluster.configure(&mut stranger, 2);
    assert_does_not_start(&mut stranger, "does not hold the same secret");

    cluster.configure(&mut third, 2);
    third.set("listeners", &listeners);
    third.spawn();
    wait_until("it is ready", || third.stdout().contains("is ready"));
    let handshake = kafka_protocol::messages::SaslHandshakeRequest::default()
        .with_mechanism(crate::support::client::text("SKIDWAY-NODE"));
    third.address = outside;
    let answer = third.client().call(1, &handshake);
    let refusal = ResponseError::UnsupportedSaslMechanism;
    assert_eq!(outcome(answer.error_code), Err(refusal));
}

#[test]
fn a_partition_that_acls_hide_is_still_a_problem() {
    let directory = scratch_directory();
    let secret = secret_in(directory.path(), "secret", "0123456789abcdef");
    let settings = [
        (SECRET_FILE, &*secret),
        ("authorizer.class.name", AUTHORIZER),
        ("allow.everyone.if.no.acl.found", "true"),
        ("min.insync.replicas", "1"),
    ];
    let mut cluster = Cluster::start(4, &settings);
    let partition = cluster.new_topic(&[&[3, 1]], &[]).partition(0);
    cluster.node(1).terminate();
    cluster.wait_for_isr(&partition, &[3]);
    cluster.node(3).terminate();
    cluster.start_nodes(&[1]);
    let (cli, name) = (Cli(cluster.node(0)), &partition.topic.name);
    cli.ok(&format!(
        "acls --add --allow-principal User:other --operation All --topic {name}"
    ));
    wait_until("node 1 tells of it", || {
        cli.complaint("cluster")
            .contains(&format!("may not describe: {name}-0"))
    });
}

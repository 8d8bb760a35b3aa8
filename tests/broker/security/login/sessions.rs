//! What ends a login: its user's removal, a lost right, and its lifetime.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use kafka_protocol::ResponseError::{SaslAuthenticationFailed, TopicAuthorizationFailed};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::{
    ApiVersionsRequest, FindCoordinatorRequest, JoinGroupRequest, SaslAuthenticateResponse,
    SaslHandshakeRequest,
};
use ring::{digest, hmac, pbkdf2};

use crate::security::{AUTHORIZER, await_log, begin_login, broker_with, log_in, run_as};
use crate::security::{sasl_properties, say, skidway};
use crate::support::client::text;
use crate::support::requests::{SolePartition, fetched_batches, outcome};
use crate::support::{Batch, Broker, Client, Cluster, scratch_directory, wait_until};

const SHA_256: &str = "SCRAM-SHA-256";
const SET_SECRET: &str = "--add-config SCRAM-SHA-256=[password=secret]";

/// Not yet running. It has the users `admin` and `app`, whose password is `secret`.
fn broker_with_users() -> Broker {
    let mut broker = broker_with("SASL_PLAINTEXT");
    broker.set("sasl.enabled.mechanisms", "SCRAM-SHA-256,PLAIN");
    broker.set("offsets.topic.num.partitions", "1");
    for user in ["admin", "app"] {
        let directory = broker.data_dir();
        let line = format!(
            "users --alter --user {user} {SET_SECRET} --data-dir {}",
            directory.display()
        );
        skidway(&line, "").unwrap();
    }
    broker
}

#[track_caller]
fn as_user(broker: &Broker, user: &str, line: &str) {
    let properties = sasl_properties("SASL_PLAINTEXT", "PLAIN", user, "secret");
    run_as(broker, &properties, line, "").unwrap();
}

#[track_caller]
fn alter_app(broker: &Broker, change: &str) {
    as_user(
        broker,
        "admin",
        &format!("users --alter --user app {change}"),
    );
}

/// Sends SCRAM's first message, and gives the last one.
fn prove(client: &mut Client, header: &str, user: &str) -> String {
    let first = format!("n={user},r=nonce");
    let challenge = say(client, &format!("{header}{first}")).auth_bytes;
    let challenge = str::from_utf8(&challenge).unwrap();
    let fields: Vec<_> = challenge.split(',').collect();
    let (salt, mut salted) = (BASE64.decode(&fields[1][2..]).unwrap(), [0; 32]);
    let rounds = fields[2][2..].parse().unwrap();
    pbkdf2::derive(
        pbkdf2::PBKDF2_HMAC_SHA256,
        rounds,
        &salt,
        b"secret",
        &mut salted,
    );
    let sign = |key: &[u8], text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
    };
    let (key, unproven) = (sign(&salted, "Client Key"), format!("c=biws,{}", fields[0]));
    let stored = digest::digest(&digest::SHA256, key.as_ref());
    let signature = sign(stored.as_ref(), &format!("{first},{challenge},{unproven}"));
    let proof = key.as_ref().iter().zip(signature.as_ref());
    let proof: Vec<u8> = proof.map(|(left, right)| left ^ right).collect();
    format!("{unproven},p={}", BASE64.encode(proof))
}

fn finish_scram(client: &mut Client, header: &str, user: &str) -> SaslAuthenticateResponse {
    let last = prove(client, header, user);
    say(client, &last)
}

fn log_in_by_scram(broker: &Broker) -> Client {
    let mut client = begin_login(broker, SHA_256);
    assert_eq!(finish_scram(&mut client, "n,,", "app").error_code, 0);
    client
}

fn shake_hands(client: &mut Client, mechanism: &str) -> i16 {
    let request = SaslHandshakeRequest::default().with_mechanism(text(mechanism));
    client.call(1, &request).error_code
}

fn is_served(client: &mut Client) -> bool {
    client.try_call(0, &ApiVersionsRequest::default()).is_ok()
}

#[test]
fn connections_end_with_the_credential_that_they_rest_on() {
    let mut broker = broker_with_users();
    broker.set("group.initial.rebalance.delay.ms", "600000");
    broker.run();
    let mut admin = log_in(&broker, "admin");
    let partition = admin.new_partition(&[]);
    admin.call(
        0,
        &FindCoordinatorRequest::default().with_key(text("group")),
    );

    let (mut idle, mut fetching) = (log_in_by_scram(&broker), log_in(&broker, "app"));
    let fetch = partition.fetch_request(0).with_min_bytes(1);
    fetching.send(11, &fetch.with_max_wait_ms(600_000));
    let mut joining = log_in(&broker, "app");
    let join = JoinGroupRequest::default()
        .with_group_id(text("group"))
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(600_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![
            JoinGroupRequestProtocol::default().with_name(text("range")),
        ]);
    let mut halfway = begin_login(&broker, SHA_256);
    alter_app(&broker, "--add-config SCRAM-SHA-512=[password=secret]");
    assert!(is_served(&mut idle), "another mechanism's is no concern");
    joining.send(2, &join);
    let last = prove(&mut halfway, "n,,", "app");

    alter_app(&broker, "--delete-config SCRAM-SHA-256");
    for client in [&mut idle, &mut fetching, &mut joining] {
        assert!(client.is_hung_up_on());
    }
    await_log(&broker, "its user was removed");
    alter_app(&broker, SET_SECRET);
    let refusal = say(&mut halfway, &last).error_code;
    assert_eq!(outcome(refusal), Err(SaslAuthenticationFailed));

    // The command's own connection ends too, but not before its answer.
    let mut other = log_in_by_scram(&broker);
    let change = "users --alter --user app --add-config SCRAM-SHA-256=[password=new]";
    as_user(&broker, "app", change);
    assert!(other.is_hung_up_on());
    assert!(is_served(&mut admin));
}

#[test]
fn a_removal_reaches_every_node() {
    let directory = scratch_directory();
    let secret = directory.path().join("secret");
    std::fs::write(&secret, "0123456789abcdef").unwrap();
    let settings = [
        ("skidway.cluster.secret.file", secret.to_str().unwrap()),
        ("sasl.enabled.mechanisms", "SCRAM-SHA-256,PLAIN"),
    ];
    let nodes = vec![broker_with_users(), broker_with("SASL_PLAINTEXT")];
    let mut cluster = Cluster::of(nodes, &settings);
    cluster.start_nodes(&[0, 1]);
    let mut clients = [0, 1].map(|id| log_in_by_scram(cluster.node(id)));
    alter_app(cluster.node(0), "--delete-config SCRAM-SHA-256");
    assert!(clients.iter_mut().all(Client::is_hung_up_on));
}

#[test]
fn a_waiting_fetch_brings_nothing_after_its_right_has_ended() {
    let mut broker = broker_with_users();
    broker.set("authorizer.class.name", AUTHORIZER);
    broker.set("super.users", "User:admin");
    broker.run();
    let (mut admin, mut app) = (log_in(&broker, "admin"), log_in(&broker, "app"));
    let partition = admin.new_partition(&[]);
    let acl = |verb: &str, host: &str| {
        let entry = "--allow-principal User:app --operation Read --topic * --allow-host";
        as_user(&broker, "admin", &format!("acls {verb} {entry} {host}"));
    };
    let fetch = partition.fetch_request(0);
    acl("--add", "::/0");
    let answer = app.call(11, &fetch).sole();
    assert_eq!(outcome(answer.error_code), Err(TopicAuthorizationFailed));
    acl("--add", "0.0.0.0/0");
    assert_eq!(app.call(11, &fetch).sole().error_code, 0);

    let waiting = app.send(11, &fetch.with_min_bytes(1).with_max_wait_ms(600_000));
    acl("--remove --force", "0.0.0.0/0");
    admin.produce(&partition, &Batch::of(["secret"]));
    let answer = app.receive(waiting).sole();
    assert_eq!(
        fetched_batches(&answer).err(),
        Some(TopicAuthorizationFailed)
    );
    assert!(answer.records.unwrap_or_default().is_empty());
}

#[test]
fn scram_takes_an_authorization_id_that_is_the_user() {
    let mut broker = broker_with_users();
    broker.run();
    let mut client = begin_login(&broker, SHA_256);
    let welcome = finish_scram(&mut client, "n,a=app,", "app");
    assert_eq!((welcome.error_code, welcome.session_lifetime_ms), (0, 0));
    assert_eq!(shake_hands(&mut client, SHA_256), 34, "nothing to renew");
    let refusal = say(
        &mut begin_login(&broker, SHA_256),
        "n,a=admin,n=app,r=nonce",
    );
    assert_eq!(outcome(refusal.error_code), Err(SaslAuthenticationFailed));
    let plain = say(&mut begin_login(&broker, "PLAIN"), "app\0app\0secret");
    assert_eq!(plain.error_code, 0);
}

#[test]
fn a_login_lasts_its_lifetime_and_is_renewed_only_by_the_same_user() {
    const PREFIX: &str = "listener.name.plaintext";
    let mut broker = broker_with_users();
    broker.set("connections.max.reauth.ms", "5");
    broker.set(&format!("{PREFIX}.connections.max.reauth.ms"), "600000");
    broker.set(
        &format!("{PREFIX}.scram-sha-256.connections.max.reauth.ms"),
        "1500",
    );
    broker.run();
    let mut plain = begin_login(&broker, "PLAIN");
    assert_eq!(
        say(&mut plain, "\0app\0secret").session_lifetime_ms,
        600_000
    );

    let mut resting = log_in_by_scram(&broker);
    let (began, mut busy) = (Instant::now(), log_in_by_scram(&broker));
    wait_until("the login has expired", || !is_served(&mut busy));
    assert!(began.elapsed() >= Duration::from_millis(1500));
    await_log(&broker, "connections.max.reauth.ms");
    assert_eq!(shake_hands(&mut resting, SHA_256), 0);
    let welcome = finish_scram(&mut resting, "n,,", "app");
    assert_eq!((welcome.error_code, welcome.session_lifetime_ms), (0, 1500));
    assert!(is_served(&mut resting) && is_served(&mut plain));

    for message in ["\0admin\0secret", "\0app\0wrong"] {
        let mut client = log_in(&broker, "app");
        assert_eq!(shake_hands(&mut client, "PLAIN"), 0);
        assert_eq!(
            outcome(say(&mut client, message).error_code),
            Err(SaslAuthenticationFailed)
        );
        assert!(client.is_hung_up_on());
    }
    assert_eq!(shake_hands(&mut resting, "PLAIN"), 0);
    assert_eq!(say(&mut resting, "\0app\0secret").error_code, 58);
    assert_eq!(shake_hands(&mut plain, "PLAIN"), 0);
    assert!(!is_served(&mut plain), "a renewal must be finished first");
}

#[test]
fn the_commands_log_in_again_by_themselves() {
    let mut broker = broker_with_users();
    broker.set("connections.max.reauth.ms", "3000");
    broker.run();
    as_user(&broker, "app", "topics --create --topic quiet");
    let properties = sasl_properties("SASL_PLAINTEXT", "PLAIN", "app", "secret");
    let run = |line: &str| run_as(&broker, &properties, line, "").unwrap();
    let bench = |flags: &str| {
        let common = "--partitions 1 --producers 1 --rate 50 --warmup 0 --duration 4s --json";
        let results = run(&format!("bench {common} {flags}"));
        let results: serde_json::Value = serde_json::from_str(&results).unwrap();
        assert!(results["produced"]["records"].as_u64().unwrap() > 0);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| bench("--consumers 1 --join-groups=false"));
        scope.spawn(|| bench("--acks 0 --no-check"));
        assert_eq!(run("consume --topic quiet --timeout-ms 4000"), "");
    });
    assert!(!broker.stderr().contains("closed the connection"));
}

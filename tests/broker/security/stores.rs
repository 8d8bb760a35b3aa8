//! Key stores and trust stores that a client changes while the broker runs.

use std::fs;
use std::path::Path;

use super::tls::Authority;
use super::{assert_refused, run_as};
use crate::support::{Broker, Cluster, scratch_directory};

const KEYS: &str = "listener.name.plaintext.ssl.keystore.location";
const TRUST: &str = "listener.name.plaintext.ssl.truststore.location";

fn alter(broker: &Broker, client: &str, id: i32, change: &str) -> Result<String, String> {
    let line = format!("configs --alter --broker {id} {change}");
    run_as(broker, client, &line, "")
}

/// Writes the file, and gives the flag that sets it.
fn store(setting: &str, path: &Path, pem: &str) -> String {
    fs::write(path, pem).unwrap();
    format!("--add-config {setting}={}", path.display())
}

#[test]
fn a_key_store_is_replaced_or_read_again_and_a_bad_one_is_refused() {
    let [first, second, third] = [(); 3].map(|()| Authority::new());
    let mut broker = first.broker();
    broker.run();
    let (host, path) = (broker.address.ip().to_string(), second.store());
    let set = |broker: &Broker, trusted: &Authority, pem: &str| {
        alter(broker, &trusted.trusting(), 0, &store(KEYS, &path, pem))
    };
    let describe = |broker: &Broker, trusted: &Authority| {
        run_as(
            broker,
            &trusted.trusting(),
            "configs --describe --broker 0",
            "",
        )
    };
    assert_refused(set(&broker, &first, "no key"), "not in JKS, PKCS12 or PEM");
    let stranger = second.issue("elsewhere.example").concat();
    assert_refused(set(&broker, &first, &stranger), "ssl.allow.dn.changes");
    assert!(!describe(&broker, &first).unwrap().contains(KEYS));

    set(&broker, &first, &second.issue(&host).concat()).unwrap();
    assert_refused(describe(&broker, &first), "invalid peer certificate");
    assert_refused(set(&broker, &second, "no key"), "keeps its stores");
    set(&broker, &second, &third.issue(&host).concat()).unwrap();
    let password = "--add-config listener.name.plaintext.ssl.key.password=hunter2";
    let levels = |rest| run_as(&broker, &third.trusting(), &format!("configs {rest}"), "");
    levels("--alter --broker-logger 0 --add-config root=TRACE").unwrap();
    let described = levels("--describe --entity-type broker-loggers").unwrap();
    assert!(described.contains("skidway.storage=TRACE"), "{described}");
    let hidden = password.replace("hunter2", "${env:SECRET}");
    assert_refused(
        alter(&broker, &third.trusting(), 0, &hidden),
        "holds a placeholder",
    );
    alter(&broker, &third.trusting(), 0, password).unwrap();

    broker.kill_and_restart();
    let described = describe(&broker, &third).unwrap();
    assert!(described.contains(&format!("{KEYS}={}", path.display())));
    assert!(described.contains("ssl.key.password=null sensitive=true"));
    assert!(!(described + &broker.stderr()).contains("hunter2"));
    alter(
        &broker,
        &third.trusting(),
        0,
        &format!("--delete-config {KEYS}"),
    )
    .unwrap();
    describe(&broker, &first).unwrap();

    set(&broker, &first, &second.issue(&host).concat()).unwrap();
    broker.terminate();
    fs::remove_file(&path).unwrap();
    broker.spawn();
    assert_eq!(broker.wait_for_exit().code(), Some(1));
    assert!(broker.stderr().contains("must be put back"));
    fs::write(&path, third.issue(&host).concat()).unwrap();
    broker.run();
    describe(&broker, &third).unwrap();
}

#[test]
fn a_cluster_moves_to_another_authority_without_a_restart() {
    let (old, new, directory) = (Authority::new(), Authority::new(), scratch_directory());
    let file = |name: &str| directory.path().join(name);
    fs::write(file("secret"), "0123456789abcdef").unwrap();
    let secret = file("secret");
    let settings = [("skidway.cluster.secret.file", secret.to_str().unwrap())];
    let mut cluster = Cluster::of(vec![old.node(), old.node()], &settings);
    cluster.start_nodes(&[0, 1]);
    let both = store(TRUST, &file("both"), &(old.pem() + &new.pem()));
    let trusting = format!(
        "security.protocol=SSL\nssl.truststore.location={}\n",
        file("both").display()
    );
    let [before, after] = [&old, &new].map(|it| trusting.clone() + &it.identity("app"));
    let keys = [0, 1].map(|id| {
        let pem = new
            .issue(&cluster.node(id).address.ip().to_string())
            .concat();
        store(KEYS, &file(&id.to_string()), &pem)
    });
    let only_new = store(TRUST, &file("new"), &new.pem());
    for too_soon in [&keys[0], &only_new] {
        assert_refused(
            alter(cluster.node(0), &before, 0, too_soon),
            "would not trust",
        );
    }
    for (client, changes) in [
        (&before, [&both; 2]),
        (&before, [&keys[0], &keys[1]]),
        (&after, [&only_new; 2]),
    ] {
        for id in [0, 1] {
            alter(cluster.node(id), client, id, changes[id as usize]).unwrap();
        }
    }
    assert!(run_as(cluster.node(0), &before, "topics --list", "").is_err());
    // The first replicated topic makes the nodes call each other afresh.
    let create = "topics --create --topic t --replication-factor 2 --config min.insync.replicas=2";
    run_as(cluster.node(0), &after, create, "").unwrap();
    run_as(cluster.node(0), &after, "produce --topic t", "copied\n").unwrap();
}

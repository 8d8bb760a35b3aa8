//! What an orchestrator counts on: `/in-sync`, names whose addresses change, and a given cluster id.

use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use crate::cli::Cli;
use crate::monitoring::{admin_of, get};
use crate::support::{Batch, Broker, Cluster, wait_until};

/// Stands in for a name: each new connection to it goes to the address that it has at that time.
struct Name {
    port: u16,
    target: Arc<Mutex<Option<SocketAddr>>>,
}

impl Name {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, target) = (listener.local_addr().unwrap().port(), Arc::default());
        let name = Self { port, target };
        let target = name.target.clone();
        std::thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let address = *target.lock().unwrap();
                if let Some(Ok(called)) = address.map(TcpStream::connect) {
                    relay(&caller, &called);
                    relay(&called, &caller);
                }
            }
        });
        name
    }

    fn point_at(&self, node: &Broker) {
        *self.target.lock().unwrap() = Some(node.address);
    }
}

fn relay(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}

/// What `skidway health` prints, or else its complaint.
pub fn health(node: &Broker, flags: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command.env("SKIDWAY_ADMIN_LISTENER", admin_of(node).to_string());
    let output = command.arg("health").args(flags).output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

/// Its log also names the admin listeners of its earlier runs.
fn wait_until_serving(node: &Broker, runs: usize) {
    wait_until("the log names the admin listener", || {
        node.stderr().matches("http://").count() == runs
    });
}

#[test]
fn a_follower_is_not_in_sync_while_its_leaders_name_leads_to_another_node() {
    let (mut cluster, name) = (Cluster::stopped(3, &[]), Name::new());
    let advertised = format!("PLAINTEXT://localhost:{}", name.port);
    cluster.node(0).set("advertised.listeners", &advertised);
    cluster.start_all();
    name.point_at(cluster.node(0));
    let topic = cluster.new_topic(&[&[0, 1]], &[]);
    let partition = topic.partition(0);
    cluster.node(1).terminate();
    cluster.wait_for_isr(&partition, &[0]);
    cluster.client(0).produce(&partition, &Batch::of(["a"]));

    name.point_at(cluster.node(2));
    cluster.start_nodes(&[1]);
    let follower = cluster.node(1);
    wait_until_serving(follower, 2);
    follower.wait_for_log("its name leads to another broker");
    wait_until("it serves, and says what it lacks", || {
        let lack = format!("out of sync in {}-0", topic.name);
        health(follower, &[]).is_ok_and(|answer| answer == "ok\n")
            && health(follower, &["--in-sync"]).is_err_and(|it| it.contains(&lack))
    });

    name.point_at(cluster.node(0));
    wait_until("it has caught up", || {
        health(cluster.node(1), &["--in-sync"]).is_ok()
    });
    cluster.wait_for_isr(&partition, &[0, 1]);
}

#[test]
fn a_node_with_a_new_disk_is_in_sync_only_once_the_quorum_can_spare_another() {
    let mut cluster = Cluster::start(3, &[("skidway.cluster.id", "given")]);
    cluster.node(1).terminate();
    cluster.wipe(1);
    cluster.start_nodes(&[1]);
    wait_until_serving(cluster.node(1), 2);
    let admin = admin_of(cluster.node(1));
    wait_until("it is in sync", || get(admin, "/in-sync").0 == 200);
    cluster.kill(0);
    wait_until("the other two find it gone", || {
        cluster.client(1).broker_ids() == [1, 2]
    });
    assert_eq!(Cli(cluster.node(1)).ok("cluster id"), "Cluster ID: given\n");
}

#[test]
fn a_node_that_is_given_another_clusters_id_stops() {
    let assert_stops = |node: &mut Broker, cause: &str| {
        node.set("skidway.cluster.id", "other");
        node.spawn();
        assert_eq!(node.wait_for_exit().code(), Some(1));
        let log = node.stderr();
        let is_named = |line: &str| line.contains(cause) && line.contains("CLUSTER_ID");
        assert!(log.lines().any(is_named), "{log}");
    };
    let cluster = Cluster::start(2, &[("skidway.cluster.id", "given")]);
    let mut newcomer = Broker::stopped();
    cluster.configure(&mut newcomer, 2);
    assert_stops(&mut newcomer, "belongs to cluster given");
    newcomer.set("skidway.cluster.id", "given");
    newcomer.run();
    newcomer.terminate();
    assert_stops(&mut newcomer, "the data directory");
}

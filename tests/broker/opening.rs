//! After a clean stop, the broker serves while it opens its partitions.

use std::fs::{self, File};
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

use kafka_protocol::ResponseError::{KafkaStorageError, NotLeaderOrFollower};
use kafka_protocol::messages::DeleteTopicsRequest;
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Signal, kill_process};

use crate::monitoring::{admin_of, get, metric};
use crate::support::client::text;
use crate::support::requests::{
    FETCH_VERSION, LATEST, LIST_OFFSETS_VERSION, PRODUCE_VERSION, SolePartition, fetched_batches,
    outcome,
};
use crate::support::{Batch, Broker, Partition, Topic, wait_until};

/// More than two cores open at once.
const MANY: i32 = 20;

/// A pipe in the place of one of a partition's files. Opening the partition waits at it.
struct Gate {
    path: PathBuf,
    content: Vec<u8>,
}

impl Gate {
    fn before(broker: &Broker, partition: &Partition) -> Self {
        let path = (broker.partition_dir(partition)).join("leader-epoch-checkpoint");
        let content = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        Self { path, content }
    }

    /// For as long as the file is kept. The broker finds the pipe empty, and rebuilds the file.
    fn open(&self) -> File {
        let pipe = File::options().read(true).write(true).open(&self.path);
        pipe.unwrap()
    }

    /// Puts the file back. Says whether the broker had left the pipe alone.
    fn remove(self) -> bool {
        let is_pipe = fs::metadata(&self.path).unwrap().file_type().is_fifo();
        fs::remove_file(&self.path).unwrap();
        fs::write(&self.path, self.content).unwrap();
        is_pipe
    }
}

/// Each partition holds one record, with its index.
fn stopped_with(partitions: i32) -> (Broker, Topic) {
    let mut broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let topic = client.new_topic(partitions, &[]);
    for index in 0..partitions {
        client.produce(&topic.partition(index), &Batch::of([index.to_string()]));
    }
    broker.terminate();
    (broker, topic)
}

fn gates_before_all(broker: &Broker, topic: &Topic) -> Vec<Gate> {
    Vec::from_iter((0..MANY).map(|index| Gate::before(broker, &topic.partition(index))))
}

fn wait_for_unopened(broker: &Broker, count: i32) {
    wait_until("the log has the second start", || {
        broker.stderr().matches("http://").count() == 2
    });
    wait_until("so many partitions are unopened", || {
        metric(admin_of(broker), "skidway_unopened_partitions", &[]) == f64::from(count)
    });
}

#[test]
fn requests_wait_for_their_own_partition_and_appends_keep_their_order() {
    let (mut broker, topic) = stopped_with(4);
    let [late, other] = [0, 1].map(|index| topic.partition(index));
    let gate = Gate::before(&broker, &late);
    broker.run();

    let (mut producer, mut consumer, mut lister) =
        (broker.client(), broker.client(), broker.client());
    let appends = [(&late, "a"), (&other, "b"), (&late, "c"), (&late, "d")].map(|(to, value)| {
        producer.send(PRODUCE_VERSION, &to.produce_request(1, &Batch::of([value])))
    });
    let fetch = consumer.send(FETCH_VERSION, &late.fetch_request(0));
    let end = lister.send(LIST_OFFSETS_VERSION, &late.list_offsets_request(LATEST));
    assert_eq!(broker.client().read_values(&topic.partition(2)), ["2"]);
    wait_for_unopened(&broker, 1);
    let admin = admin_of(&broker);
    assert_eq!(get(admin, "/readyz").0, 200);
    assert_eq!(metric(admin, "skidway_topic_size_bytes", &[]), 0.0);

    let _open = gate.open();
    let offsets = appends.map(|pending| producer.receive(pending).sole().base_offset);
    assert_eq!(offsets, [1, 1, 2, 3]);
    let fetched = fetched_batches(&consumer.receive(fetch).sole()).unwrap();
    assert_eq!(fetched[0].base_offset(), 0);
    assert!((1..=4).contains(&lister.receive(end).sole().offset));
    assert_eq!(producer.read_values(&late), ["0", "a", "c", "d"]);
    wait_for_unopened(&broker, 0);
    assert_eq!(metric(admin, "skidway_topic_partitions", &[]), 4.0);
}

#[test]
fn damage_is_reported_for_every_partition_although_nobody_asks() {
    // More lines than the log allows of one kind.
    let (mut broker, topic) = stopped_with(30);
    let directories = (0..30).map(|index| broker.partition_dir(&topic.partition(index)));
    let directories = Vec::from_iter(directories);
    for directory in &directories {
        fs::remove_dir_all(directory).unwrap();
    }
    broker.run();
    for directory in directories {
        broker.wait_for_log(&format!("{} is offline", directory.display()));
    }
}

#[test]
fn a_stop_or_a_crash_forgets_nothing_of_unopened_partitions() {
    for is_clean in [true, false] {
        let (mut broker, topic) = stopped_with(MANY);
        let gates = gates_before_all(&broker, &topic);
        broker.run();
        if is_clean {
            let mut client = broker.client();
            client.describe_topic(&topic.name);
            let request = topic.partition(0).list_offsets_request(LATEST);
            let waiting = client.send(LIST_OFFSETS_VERSION, &request);
            kill_process(broker.pid(), Signal::TERM).unwrap();
            let answer = client.receive(waiting).sole();
            assert_eq!(outcome(answer.error_code), Err(NotLeaderOrFollower));
            // The other core has begun to stop too.
            let request = topic.partition(1).list_offsets_request(LATEST);
            let answer = client.call(LIST_OFFSETS_VERSION, &request).sole();
            assert_eq!(outcome(answer.error_code), Err(NotLeaderOrFollower));
            let _open = Vec::from_iter(gates.iter().map(Gate::open));
            assert!(broker.wait_for_exit().success());
        } else {
            broker.kill();
        }
        let were_unopened = Vec::from_iter(gates.into_iter().map(Gate::remove));
        let lost = were_unopened.iter().position(|&it| it).unwrap() as i32;
        // Only its entry in a checkpoint now tells it from a new partition.
        fs::remove_dir_all(broker.partition_dir(&topic.partition(lost))).unwrap();
        if is_clean {
            // A clean stop leaves it in its core's checkpoint as well, so that alone must do.
            let [own, shared] = ["skidway-checkpoint-0", "skidway-checkpoint"]
                .map(|name| broker.data_dir().join(name));
            fs::copy(own, shared).unwrap();
        }

        broker.run();
        let mut client = broker.client();
        let refusal = client.try_produce(&topic.partition(lost), &Batch::of(["x"]));
        assert_eq!(refusal, Err(KafkaStorageError));
        for index in (0..MANY).filter(|&index| index != lost) {
            let values = client.read_values(&topic.partition(index));
            assert_eq!(values, [index.to_string()]);
        }
    }
}

#[test]
fn a_partition_opens_with_the_settings_that_were_changed_meanwhile() {
    let (mut broker, topic) = stopped_with(MANY);
    let gates = gates_before_all(&broker, &topic);
    broker.set("log.retention.check.interval.ms", "20");
    broker.run();
    let mut client = broker.client();
    client.set_topic_config(&topic, "retention.bytes", "0");
    let fresh = client.new_partition(&[]);
    assert_eq!(client.produce(&fresh, &Batch::of(["new"])), 0);
    wait_for_unopened(&broker, MANY);

    let _open = Vec::from_iter(gates.iter().map(Gate::open));
    for index in 0..MANY {
        wait_until("retention has removed the record", || {
            client.offsets(&topic.partition(index)) == (1..1)
        });
    }
}

#[test]
fn a_topic_that_is_deleted_while_unopened_leaves_nothing_to_its_namesake() {
    let (mut broker, topic) = stopped_with(MANY);
    let gates = gates_before_all(&broker, &topic);
    broker.run();
    let mut client = broker.client();
    let request = DeleteTopicsRequest::default().with_topic_names(vec![text(&topic.name)]);
    let log = broker.data_dir().join("skidway-metadata.log");
    let deleting = client.send(5, &request);
    wait_until("the deletion is decided", || {
        fs::read_to_string(&log).unwrap().contains("topic_deleted")
    });

    let _open = Vec::from_iter(gates.iter().map(Gate::open));
    assert_eq!(client.receive(deleting).responses[0].error_code, 0);
    let is_left = |index| broker.partition_dir(&topic.partition(index)).exists();
    assert!(!(0..MANY).any(is_left));
    let namesake = client.create_topic(&topic.name, MANY, &[]);
    broker.restart();
    for index in 0..MANY {
        assert_eq!(broker.client().offsets(&namesake.partition(index)), 0..0);
    }
}

#[test]
fn opening_a_partition_that_was_closed_changes_none_of_its_files() {
    let (mut broker, topic) = stopped_with(1);
    let partition = topic.partition(0);
    let closed = broker.files(&partition);
    broker.run();
    assert_eq!(broker.client().read_values(&partition), ["0"]);
    assert_eq!(broker.files(&partition), closed);
}

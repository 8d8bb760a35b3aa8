//! Incremental fetches: what they leave out, and what must still reach an idle partition.

use std::thread;
use std::time::Duration;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::ForgottenTopic;

use crate::monitoring::{admin_of, metric};
use crate::support::client::text;
use crate::support::requests::{FETCH_VERSION, SolePartition, fetched_batches, outcome};
use crate::support::{Batch, Broker, Client, PATIENCE, Topic, wait_until};

/// A partition's index, and its number of batches or its error.
type Part = (i32, Result<usize, ResponseError>);

struct Session {
    client: Client,
    topic: Topic,
    version: i16,
    id: i32,
    epoch: i32,
}

impl Session {
    /// Holds the first `partitions` of the topic, each at offset 0.
    fn open(broker: &Broker, version: i16, topic: &Topic, partitions: i32) -> Self {
        let mut session = Self {
            client: broker.client(),
            topic: topic.clone(),
            version,
            id: 0,
            epoch: 0,
        };
        let all = Vec::from_iter((0..partitions).map(|index| (index, 0)));
        let answered = session.fetch(&all).into_iter().map(|(index, _)| index);
        assert!(answered.eq(0..partitions) && session.id != 0);
        session
    }

    fn request(&self, offsets: &[(i32, i64)]) -> FetchRequest {
        let mut request = self.topic.fetch_request(offsets);
        request.topics.retain(|topic| !topic.partitions.is_empty());
        request
            .with_session_id(self.id)
            .with_session_epoch(self.epoch)
    }

    fn forgetting(&self, partitions: Vec<i32>) -> FetchRequest {
        let forgotten = ForgottenTopic::default()
            .with_topic(text(&self.topic.name))
            .with_topic_id(self.topic.id)
            .with_partitions(partitions);
        (self.request(&[])).with_forgotten_topics_data(vec![forgotten])
    }

    /// Does `meanwhile` between the request and its answer.
    fn exchange(&mut self, request: &FetchRequest, meanwhile: impl FnOnce()) -> Vec<Part> {
        let pending = self.client.send(self.version, request);
        meanwhile();
        let answer = self.client.receive(pending);
        assert_eq!(outcome(answer.error_code), Ok(()));
        (self.id, self.epoch) = (answer.session_id, self.epoch + 1);
        let partitions = answer.responses.iter().flat_map(|topic| &topic.partitions);
        let parts =
            partitions.map(|it| (it.partition_index, fetched_batches(it).map(|it| it.len())));
        parts.collect()
    }

    fn fetch(&mut self, offsets: &[(i32, i64)]) -> Vec<Part> {
        self.exchange(&self.request(offsets), || ())
    }

    /// Outlasts the test's patience unless `meanwhile` ends its wait.
    fn wait(
        &mut self,
        offsets: &[(i32, i64)],
        min_bytes: i32,
        meanwhile: impl FnOnce(),
    ) -> Vec<Part> {
        let request = (self.request(offsets))
            .with_min_bytes(min_bytes)
            .with_max_wait_ms(2 * PATIENCE.as_millis() as i32);
        self.exchange(&request, meanwhile)
    }

    fn verdict(&mut self, version: i16, request: &FetchRequest) -> Result<(), ResponseError> {
        outcome(self.client.call(version, request).error_code)
    }
}

fn append(client: &mut Client, topic: &Topic, index: i32) {
    client.produce(&topic.partition(index), &Batch::filler(1_000));
}

#[test]
fn every_version_answers_only_for_partitions_with_news() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in client.versions::<FetchRequest>().filter(|&it| it >= 7) {
        let topic = client.new_topic(4, &[]);
        let mut session = Session::open(&broker, version, &topic, 4);
        assert_eq!(session.fetch(&[]), [], "v{version}");
        append(&mut client, &topic, 2);
        // Until the client says that it has moved on.
        for _ in 0..2 {
            assert_eq!(session.fetch(&[]), [(2, Ok(1))], "v{version}");
        }
        assert_eq!(session.fetch(&[(2, 1)]), [], "v{version}");
        assert_eq!(session.fetch(&[(2, 0)]), [(2, Ok(1))], "v{version}");
    }
}

#[test]
fn an_append_to_any_idle_partition_ends_the_wait() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(8, &[]);
    let mut session = Session::open(&broker, FETCH_VERSION, &topic, 8);
    let (mut ends, mut moved) = ([0; 8], Vec::new());
    // Each run on one partition lets the other cores fall idle.
    for index in (0..8).flat_map(|index| [index; 4]) {
        let parts = session.wait(&moved, 1, || append(&mut client, &topic, index));
        assert_eq!(parts, [(index, Ok(1))]);
        ends[index as usize] += 1;
        moved = vec![(index, ends[index as usize])];
    }
}

#[test]
fn a_wait_that_another_core_ends_does_not_count_as_the_hop() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let topic = client.new_topic(2, &[]);
    let mut session = Session::open(&broker, FETCH_VERSION, &topic, 2);
    for index in 0..2 {
        assert_eq!(session.fetch(&[]), []);
        let append_later = || {
            thread::sleep(Duration::from_millis(600));
            append(&mut client, &topic, index);
        };
        assert_eq!(session.wait(&[], 1, append_later), [(index, Ok(1))]);
        assert_eq!(session.fetch(&[(index, 1)]), []);
    }
    let admin = admin_of(&broker);
    let [hop, wait] =
        ["hop", "wait"].map(|stage| metric(admin, "skidway_stage_seconds_sum", &["Fetch", stage]));
    assert!(hop > 0.0 && hop < wait * 0.75, "{hop} and {wait}");
}

#[test]
fn min_bytes_adds_up_over_idle_partitions() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(4, &[]);
    let mut session = Session::open(&broker, FETCH_VERSION, &topic, 4);
    let append_to_each = || (0..4).for_each(|index| append(&mut client, &topic, index));
    let parts = session.wait(&[], 4_000, append_to_each);
    assert_eq!(parts, [0, 1, 2, 3].map(|index| (index, Ok(1))));
}

#[test]
fn partitions_take_turns_under_a_limit_on_bytes() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(4, &[]);
    let mut session = Session::open(&broker, FETCH_VERSION, &topic, 4);
    (0..8).for_each(|turn| append(&mut client, &topic, turn % 4));
    let mut moved = Vec::new();
    for turn in 0..8 {
        let mut parts = session.exchange(&session.request(&moved).with_max_bytes(1), || ());
        parts.retain(|(_, batches)| *batches != Ok(0));
        assert_eq!(parts, [(turn % 4, Ok(1))]);
        moved = vec![(turn % 4, i64::from(turn / 4 + 1))];
    }
    assert_eq!(session.fetch(&moved), []);
}

#[test]
fn a_forgotten_partition_is_left_out_and_the_last_one_closes_the_session() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in [12, 13] {
        let topic = client.new_topic(2, &[]);
        let mut session = Session::open(&broker, version, &topic, 2);
        append(&mut client, &topic, 1);
        assert_eq!(session.exchange(&session.forgetting(vec![1]), || ()), []);
        assert_eq!(session.fetch(&[]), []);
        assert_eq!(session.fetch(&[(1, 0)]), [(1, Ok(1))]);
        assert_eq!(session.exchange(&session.forgetting(vec![0, 1]), || ()), []);
        assert_eq!(session.id, 0);
    }
}

#[test]
fn a_wrong_request_is_refused_and_only_a_full_one_ends_the_session() {
    let broker = Broker::start();
    let topic = broker.client().new_topic(1, &[]);
    for full_epoch in [-1, 0] {
        let mut session = Session::open(&broker, 12, &topic, 1);
        let next = session.request(&[]);
        for (version, request, error) in [
            (
                12,
                next.clone().with_session_epoch(2),
                InvalidFetchSessionEpoch,
            ),
            (
                12,
                next.clone().with_session_id(session.id ^ 1),
                FetchSessionIdNotFound,
            ),
            (13, next, FetchSessionTopicIdError),
        ] {
            assert_eq!(session.verdict(version, &request), Err(error));
        }
        assert_eq!(session.verdict(12, &topic.fetch_request(&[(0, 0)])), Ok(()));
        assert_eq!(session.fetch(&[]), []);

        let full = session.request(&[(0, 0)]).with_session_epoch(full_epoch);
        assert_eq!(session.verdict(12, &full), Ok(()));
        let next = session.request(&[]);
        assert_eq!(session.verdict(12, &next), Err(FetchSessionIdNotFound));
    }
}

#[test]
fn a_new_log_start_reaches_an_idle_partition() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(2, &[]);
    append(&mut client, &topic, 1);
    let mut session = Session::open(&broker, FETCH_VERSION, &topic, 2);
    for moved in [&[(1, 1)][..], &[], &[]] {
        assert_eq!(session.fetch(moved), []);
    }
    client.delete_records(&topic.partition(1), 1).unwrap();
    let request = session.request(&[]);
    let data = session.client.call(FETCH_VERSION, &request).sole();
    assert_eq!((data.partition_index, data.log_start_offset), (1, 1));
}

#[test]
fn an_idle_partition_follows_its_topic_through_deletion_and_creation() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let [mut by_name, mut by_id] =
        [12, 13].map(|version| Session::open(&broker, version, &topic, 1));
    let unknown = [(0, Err(UnknownTopicOrPartition))];
    assert_eq!(
        by_name.wait(&[], 1, || client.delete_topic(&topic)),
        unknown
    );
    assert_eq!(by_name.fetch(&[]), unknown);

    let successor = client.create_topic(&topic.name, 1, &[]);
    append(&mut client, &successor, 0);
    assert_eq!(by_name.fetch(&[]), [(0, Ok(1))]);
    assert_eq!(by_id.fetch(&[]), [(0, Err(UnknownTopicId))]);
}

#[test]
fn a_session_that_does_not_fit_the_memory_is_declined_or_closed() {
    let broker = Broker::start_with(&[("skidway.memory.bytes", "16777216")]);
    let topic = broker.client().new_topic(1, &[]);
    let wide = Vec::from_iter((0..2_000).map(|index| (index, 0)));
    let mut session = Session::open(&broker, FETCH_VERSION, &topic, 1);
    let growing = session.request(&wide);
    assert_eq!(
        session.verdict(FETCH_VERSION, &growing),
        Err(FetchSessionIdNotFound)
    );
    (session.id, session.epoch) = (0, 0);
    assert_eq!((session.fetch(&wide).len(), session.id), (2_000, 0));

    // Together these would not fit, so each must give its memory back. Nor would one fit if
    // its own request counted against it.
    for _ in 0..20 {
        wait_until("a session is granted", || {
            let request = topic.fetch_request(&wide[..280]).with_session_epoch(0);
            broker.client().call(FETCH_VERSION, &request).session_id != 0
        });
    }
}

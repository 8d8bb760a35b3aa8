//! Transactions. The tests that call `start` also run against a real Kafka.

mod admin;
mod cluster;
mod commands;
mod fencing;
mod offsets;
mod reading;
mod repair;
mod restart;
mod version_2;

use std::collections::{HashMap, HashSet};
use std::net::{SocketAddr, TcpStream};

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;

use crate::support::client::text;
use crate::support::requests::{FETCH_VERSION, LATEST, SolePartition, fetched_batches, outcome};
use crate::support::{
    Batch, Broker, Client, Partition, Record, Topic, broker, wait_for, wait_until,
};

const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const FEW_PARTITIONS: [(&str, &str); 3] = [
    ("transaction.state.log.num.partitions", "3"),
    ("offsets.topic.num.partitions", "3"),
    ("group.initial.rebalance.delay.ms", "0"),
];

type Outcome<T = ()> = Result<T, ResponseError>;

fn start() -> Broker {
    match broker::peer() {
        Some(_) => Broker::start(),
        None => start_with(&[]),
    }
}

fn start_with(overrides: &[(&str, &str)]) -> Broker {
    Broker::start_with(&[&FEW_PARTITIONS, overrides].concat())
}

/// Routes requests as a client does, and tries again while leaders and coordinators change.
#[derive(Clone, Copy)]
struct Router(SocketAddr);

impl Router {
    fn reach(host: &str, port: i32) -> Option<Client> {
        let address = format!("{host}:{port}").parse().ok()?;
        TcpStream::connect(address).ok()?;
        Some(Client::connect(address))
    }

    fn settle<T>(
        connect: impl Fn() -> Option<Client>,
        ask: impl Fn(&mut Client) -> Outcome<T>,
    ) -> Outcome<T> {
        wait_for("the answer is final", || match ask(&mut connect()?) {
            Err(
                NotCoordinator
                | CoordinatorNotAvailable
                | CoordinatorLoadInProgress
                | ConcurrentTransactions
                | NotLeaderOrFollower
                | NotEnoughReplicas
                | OffsetNotAvailable,
            ) => None,
            answer => Some(answer),
        })
    }

    fn find(self, key_type: i8, key: &str) -> FindCoordinatorResponse {
        let request = FindCoordinatorRequest::default().with_key(text(key));
        let request = request.with_key_type(key_type);
        wait_for("there is a coordinator", || {
            Some(Client::connect(self.0).call(3, &request)).filter(|found| found.error_code == 0)
        })
    }

    fn coordinator<T>(
        self,
        key_type: i8,
        key: &str,
        ask: impl Fn(&mut Client) -> Outcome<T>,
    ) -> Outcome<T> {
        let connect = || {
            let found = self.find(key_type, key);
            Self::reach(&found.host, found.port)
        };
        Self::settle(connect, ask)
    }

    fn leader<T>(
        self,
        partition: &Partition,
        ask: impl Fn(&mut Client) -> Outcome<T>,
    ) -> Outcome<T> {
        let connect = || {
            let mut client = Client::connect(self.0);
            let leader = client.state(partition)?.leader;
            let nodes = client.call(12, &MetadataRequest::default()).brokers;
            let node = nodes.iter().find(|node| node.node_id == leader)?;
            Self::reach(&node.host, node.port)
        };
        Self::settle(connect, ask)
    }

    fn stable_offset(self, partition: &Partition) -> i64 {
        let request = partition
            .list_offsets_request(LATEST)
            .with_isolation_level(1);
        let found = self.leader(partition, |client| {
            let found = client.call(7, &request).sole();
            outcome(found.error_code).map(|()| found.offset)
        });
        found.unwrap()
    }

    /// The values that a `read_committed` consumer gets, with one batch in each fetch and with all.
    fn committed_from(self, partition: &Partition, offset: i64) -> String {
        let end = self.stable_offset(partition);
        let [singly, at_once] = [1, 1 << 20].map(|max_bytes| {
            let read =
                |client: &mut Client| read_committed(client, partition, offset..end, max_bytes);
            self.leader(partition, read).unwrap().join(" ")
        });
        assert_eq!(singly, at_once);
        singly
    }

    /// Waits for the markers that make `end` the stable offset.
    #[track_caller]
    fn committed_to(self, partition: &Partition, end: i64) -> String {
        wait_until("the markers are written", || {
            self.stable_offset(partition) >= end
        });
        assert_eq!(self.stable_offset(partition), end);
        self.committed_from(partition, 0)
    }

    fn group_offset(self, group: &str, partition: &Partition, is_stable: bool) -> Outcome<i64> {
        let topic = OffsetFetchRequestTopic::default()
            .with_name(text(&partition.topic.name))
            .with_partition_indexes(vec![partition.index]);
        let request = OffsetFetchRequest::default()
            .with_group_id(text(group))
            .with_topics(Some(vec![topic]))
            .with_require_stable(is_stable);
        self.coordinator(GROUP, group, |client| {
            let answer = client.call(7, &request);
            outcome(answer.error_code)?;
            let found = &answer.topics[0].partitions[0];
            outcome(found.error_code).map(|()| found.committed_offset)
        })
    }

    fn stable_group_offset(self, group: &str, partition: &Partition) -> i64 {
        wait_for("the offset is stable", || {
            self.group_offset(group, partition, true).ok()
        })
    }
}

fn read_committed(
    client: &mut Client,
    partition: &Partition,
    mut offsets: std::ops::Range<i64>,
    max_bytes: i32,
) -> Outcome<Vec<String>> {
    let mut values = Vec::new();
    while !offsets.is_empty() {
        let request = partition
            .fetch_request(offsets.start)
            .with_isolation_level(1);
        let answer = (client.call(FETCH_VERSION, &request.with_max_bytes(max_bytes))).sole();
        let batches = fetched_batches(&answer)?;
        assert!(!batches.is_empty(), "stuck at {offsets:?}");
        let (mut aborted, mut aborting) = (answer.aborted_transactions.unwrap(), HashSet::new());
        for batch in batches
            .iter()
            .filter(|batch| batch.base_offset() < offsets.end)
        {
            assert!(batch.next_offset() <= answer.last_stable_offset);
            let begun = aborted.extract_if(.., |it| it.first_offset < batch.next_offset());
            aborting.extend(begun.map(|it| it.producer_id.0));
            let header = batch.header();
            if header.attributes.get() & CONTROL != 0 {
                aborting.remove(&header.producer_id.get());
            } else if !aborting.contains(&header.producer_id.get()) {
                let records = batch.records().into_iter();
                let records = records.filter(|(offset, _)| *offset >= offsets.start);
                values.extend(records.map(|(_, record)| record.value.unwrap()));
            }
            offsets.start = batch.next_offset();
        }
    }
    let as_text = |value: bytes::Bytes| String::from_utf8(value.into()).unwrap();
    Ok(values.into_iter().map(as_text).collect())
}

#[derive(Clone)]
struct Producer {
    router: Router,
    name: String,
    id: ProducerId,
    epoch: i16,
    sequences: HashMap<(String, i32), i32>,
}

impl Producer {
    fn new(router: Router) -> Self {
        Self::named(router, &Topic::unknown().name, 60_000).unwrap()
    }

    fn named(router: Router, name: &str, timeout_ms: i32) -> Outcome<Self> {
        Self::init(router, name, timeout_ms, (ProducerId(-1), -1))
    }

    fn init(
        router: Router,
        name: &str,
        timeout_ms: i32,
        (id, epoch): (ProducerId, i16),
    ) -> Outcome<Self> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(name)))
            .with_transaction_timeout_ms(timeout_ms)
            .with_producer_id(id)
            .with_producer_epoch(epoch);
        router.coordinator(TRANSACTION, name, |client| {
            let answer = client.call(4, &request);
            outcome(answer.error_code).map(|()| Self {
                router,
                name: name.into(),
                id: answer.producer_id,
                epoch: answer.producer_epoch,
                sequences: HashMap::new(),
            })
        })
    }

    fn ask<T>(&self, ask: impl Fn(&mut Client) -> Outcome<T>) -> Outcome<T> {
        self.router.coordinator(TRANSACTION, &self.name, ask)
    }

    fn add_request(&self, partitions: &[&Partition]) -> AddPartitionsToTxnRequest {
        let topics = partitions.iter().map(|partition| {
            AddPartitionsToTxnTopic::default()
                .with_name(text(&partition.topic.name))
                .with_partitions(vec![partition.index])
        });
        AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&self.name))
            .with_v3_and_below_producer_id(self.id)
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(topics.collect())
    }

    fn add(&self, partition: &Partition) -> Outcome {
        self.ask(|client| added(client.call(3, &self.add_request(&[partition]))).remove(0))
    }

    /// A record whose key is the first letter of its value.
    fn produce_request(&self, partition: &Partition, value: &str, sequence: i32) -> ProduceRequest {
        let batch = Batch::new(&[Record::keyed(&value[..1], value)])
            .sequenced(self.id.0, self.epoch, sequence)
            .with_header(|header| header.attributes = TRANSACTIONAL.into());
        (partition.produce_request(-1, &batch)).with_transactional_id(Some(text(&self.name)))
    }

    fn write(&mut self, partition: &Partition, value: &str) -> Outcome<i64> {
        self.write_in(9, partition, value)
    }

    fn write_in(&mut self, version: i16, partition: &Partition, value: &str) -> Outcome<i64> {
        let place = (partition.topic.name.clone(), partition.index);
        let sequence = self.sequences.get(&place).copied().unwrap_or(0);
        let request = self.produce_request(partition, value, sequence);
        let offset = self.router.leader(partition, |client| {
            let answer = client.call(version, &request).sole();
            outcome(answer.error_code).map(|()| answer.base_offset)
        })?;
        self.sequences.insert(place, sequence + 1);
        Ok(offset)
    }

    #[track_caller]
    fn send(&mut self, partition: &Partition, value: &str) -> &mut Self {
        self.add(partition).unwrap();
        self.write(partition, value).unwrap();
        self
    }

    fn end_request(&self, is_commit: bool) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(text(&self.name))
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_committed(is_commit)
    }

    fn end(&self, is_commit: bool) -> Outcome {
        self.ask(|client| outcome(client.call(3, &self.end_request(is_commit)).error_code))
    }

    #[track_caller]
    fn commit(&self) {
        self.finish(true, "CompleteCommit");
    }

    #[track_caller]
    fn abort(&self) {
        self.finish(false, "CompleteAbort");
    }

    #[track_caller]
    fn finish(&self, is_commit: bool, state: &str) {
        self.end(is_commit).unwrap();
        self.wait_for_state(state);
    }

    fn describe(&self) -> Outcome<TransactionState> {
        let request =
            DescribeTransactionsRequest::default().with_transactional_ids(vec![text(&self.name)]);
        self.ask(|client| {
            let described = client.call(0, &request).transaction_states.remove(0);
            outcome(described.error_code).map(|()| described)
        })
    }

    #[track_caller]
    fn wait_for_state(&self, state: &str) {
        wait_until(state, || {
            *self.describe().unwrap().transaction_state == *state
        });
    }

    fn add_group(&self, group: &str) -> Outcome {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(&self.name))
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_group_id(text(group));
        self.ask(|client| outcome(client.call(3, &request).error_code))
    }

    fn offset_request(
        &self,
        group: &str,
        partition: &Partition,
        offset: i64,
    ) -> TxnOffsetCommitRequest {
        let committed = TxnOffsetCommitRequestPartition::default()
            .with_partition_index(partition.index)
            .with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(text(&partition.topic.name))
            .with_partitions(vec![committed]);
        TxnOffsetCommitRequest::default()
            .with_transactional_id(text(&self.name))
            .with_group_id(text(group))
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_topics(vec![topic])
    }

    fn commit_offset(&self, request: &TxnOffsetCommitRequest) -> Outcome {
        self.router.coordinator(GROUP, &request.group_id, |client| {
            outcome(client.call(3, request).topics[0].partitions[0].error_code)
        })
    }

    #[track_caller]
    fn send_offset(&self, group: &str, partition: &Partition, offset: i64) -> &Self {
        self.add_group(group).unwrap();
        (self.commit_offset(&self.offset_request(group, partition, offset))).unwrap();
        self
    }
}

fn added(answer: AddPartitionsToTxnResponse) -> Vec<Outcome> {
    let topics = answer.results_by_topic_v3_and_below.into_iter();
    let partitions = topics.flat_map(|topic| topic.results_by_partition);
    Vec::from_iter(partitions.map(|it| outcome(it.partition_error_code)))
}

/// A new partition, and a producer with a new transactional id.
fn stage(broker: &Broker, configs: &[(&str, &str)]) -> (Router, Partition, Producer) {
    let router = Router(broker.address);
    (
        router,
        broker.client().new_partition(configs),
        Producer::new(router),
    )
}

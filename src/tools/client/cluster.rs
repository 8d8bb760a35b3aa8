//! Finding the right broker for a request, and trying again while that changes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use super::{Connection, Error, Options, Result, check_code};
use crate::ids::NodeId;
use crate::protocol::messages::{
    FindCoordinatorRequest, MetadataRequest, MetadataRequestTopic, MetadataResponse,
    MetadataResponseTopic,
};
use crate::protocol::{ErrorCode, Request};

const BACKOFF_FIRST: Duration = Duration::from_millis(10);
const BACKOFF_MAX: Duration = Duration::from_millis(500);

/// A topic that is being created and one that never will be look the same to a client.
const AUTO_CREATION_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct TopicPartition {
    pub topic: String,
    pub partition: i32,
}

impl TopicPartition {
    pub fn new(topic: &str, partition: i32) -> Self {
        Self {
            topic: topic.into(),
            partition,
        }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.partition)
    }
}

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    /// Each partition's leader, by partition number; -1 while it has none. Never empty.
    pub leaders: Vec<NodeId>,
}

impl Topic {
    fn new(name: &str, found: &MetadataResponseTopic) -> Self {
        let mut partitions = Vec::from_iter(&found.partitions);
        partitions.sort_by_key(|it| it.partition_index);
        Self {
            name: name.into(),
            leaders: partitions.iter().map(|it| it.leader_id).collect(),
        }
    }

    pub fn partitions(&self) -> impl Iterator<Item = TopicPartition> {
        (0..self.leaders.len() as i32).map(|partition| TopicPartition::new(&self.name, partition))
    }

    /// Fails if it has no such partition.
    pub fn partition(&self, index: i32) -> Result<TopicPartition> {
        let wanted = TopicPartition::new(&self.name, index);
        match self.leaders.len() as i32 - 1 {
            last if (0..=last).contains(&index) => Ok(wanted),
            last => Err(Error::NoSuchPartition { wanted, last }),
        }
    }
}

/// An error that [`Cluster::retry`] got over, or tried to.
pub struct Setback {
    /// When the attempt that failed began.
    pub since: Instant,
    /// When the last attempt began. One that succeeds may wait for other things, as a join does.
    pub until: Instant,
    pub cause: String,
}

pub struct Cluster {
    options: Options,
    /// Whether fetches and the ends of logs are those of `read_committed`.
    pub reads_committed: bool,
    /// The first since this was last taken.
    pub setback: Option<Setback>,
    /// For requests that any broker can answer.
    any: Option<Connection>,
    addresses: BTreeMap<NodeId, String>,
    connections: BTreeMap<NodeId, Connection>,
    ever_reached: BTreeSet<NodeId>,
    topics: BTreeMap<String, Topic>,
    /// By the type of key and the key.
    coordinators: BTreeMap<(i8, String), NodeId>,
}

impl Cluster {
    /// Fails at once, without retries, when no bootstrap server answers.
    pub fn connect(options: &Options) -> Result<Self> {
        let mut cluster = Self::unconnected(options);
        cluster.any = Some(cluster.connect_to_any()?);
        Ok(cluster)
    }

    /// Connects with its first request.
    pub fn unconnected(options: &Options) -> Self {
        Self {
            options: options.clone(),
            reads_committed: false,
            setback: None,
            any: None,
            addresses: BTreeMap::new(),
            connections: BTreeMap::new(),
            ever_reached: BTreeSet::new(),
            topics: BTreeMap::new(),
            coordinators: BTreeMap::new(),
        }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Repeats `attempt` while it fails with a retriable error, for a bounded time. Leaders
    /// and coordinators are looked up afresh after each failure.
    pub fn retry<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + self.options.retry_timeout;
        let mut backoff = BACKOFF_FIRST;
        loop {
            let since = Instant::now();
            match attempt(self) {
                Err(error) if error.is_retriable() && Instant::now() < deadline => {
                    // A transaction that follows another closely meets this as a rule.
                    if error.code() != Some(ErrorCode::CONCURRENT_TRANSACTIONS) {
                        let cause = error.to_string();
                        let until = Instant::now() + backoff;
                        let first = Setback {
                            since,
                            until,
                            cause,
                        };
                        self.setback.get_or_insert(first).until = until;
                    }
                }
                result => return result,
            }
            self.forget_leaders();
            thread::sleep(backoff);
            backoff = BACKOFF_MAX.min(backoff * 2);
        }
    }

    /// The next request connects again.
    pub fn disconnect(&mut self) {
        self.any = None;
        self.connections.clear();
    }

    /// Leaders and coordinators are then looked up afresh.
    pub fn forget_leaders(&mut self) {
        self.topics.clear();
        self.coordinators.clear();
    }

    /// One attempt, on any broker. Brokers pass administrative requests to their controller.
    pub fn call_any<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        let mut connection = self.any.take().map_or_else(|| self.connect_to_any(), Ok)?;
        let response = connection.call(request);
        if matches!(response, Err(Error::Disconnected { .. }))
            && self.addresses.is_empty()
            && self.options.security.account.is_none()
        {
            self.connect_to_any()?.check_needs_no_login()?;
        }
        let response = response?;
        self.any = Some(connection);
        Ok(response)
    }

    /// As [`Self::with_broker`], for the connection that [`Self::call_any`] uses.
    pub fn with_any<T>(&mut self, action: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connection = self.any.take().map_or_else(|| self.connect_to_any(), Ok)?;
        let result = action(&mut connection)?;
        self.any = Some(connection);
        Ok(result)
    }

    /// One attempt, on the broker with this id.
    pub fn call<R: Request>(&mut self, broker: NodeId, request: &R) -> Result<R::Response> {
        self.with_broker(broker, |connection| connection.call(request))
    }

    /// Lends the connection to a broker, and closes it if `action` fails.
    pub fn with_broker<T>(
        &mut self,
        broker: NodeId,
        action: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let mut connection = match self.connections.remove(&broker) {
            Some(connection) => connection,
            None => self.open(broker)?,
        };
        let result = action(&mut connection)?;
        self.connections.insert(broker, connection);
        Ok(result)
    }

    /// A new connection, which is the caller's to keep, to the broker with this id.
    pub fn open(&mut self, broker: NodeId) -> Result<Connection> {
        if !self.addresses.contains_key(&broker) {
            self.metadata(Some(&[]), false)?;
        }
        let address = self.addresses.get(&broker).ok_or_else(|| Error::Refused {
            code: ErrorCode::BROKER_NOT_AVAILABLE,
            message: format!("the cluster has no live broker {broker}"),
        })?;
        // A lone broker that has just answered on another address is not going to fail over.
        let hopeless = self.addresses.len() == 1 && !self.ever_reached.contains(&broker);
        let connection =
            Connection::connect(address, &self.options).map_err(|error| match error {
                Error::Unreachable { address, cause } if hopeless => {
                    Error::BadAdvertisedAddress { address, cause }
                }
                error => error,
            })?;
        self.ever_reached.insert(broker);
        Ok(connection)
    }

    /// What a broker advertised in the last metadata.
    pub fn address(&self, broker: NodeId) -> Option<&str> {
        self.addresses.get(&broker).map(String::as_str)
    }

    /// What all brokers advertised in the last metadata.
    pub fn addresses(&self) -> Vec<(NodeId, String)> {
        self.addresses.clone().into_iter().collect()
    }

    /// The ids of the live brokers.
    pub fn brokers(&mut self) -> Result<Vec<NodeId>> {
        self.retry(|cluster| cluster.metadata(Some(&[]), false))?;
        Ok(self.addresses.keys().copied().collect())
    }

    /// One attempt to describe the named topics, or all of them. Their errors are the caller's.
    pub fn metadata(&mut self, topics: Option<&[&str]>, create: bool) -> Result<MetadataResponse> {
        let named = |&name: &&str| MetadataRequestTopic {
            name: Some(name.into()),
            ..Default::default()
        };
        let response = self.call_any(&MetadataRequest {
            topics: topics.map(|names| names.iter().map(named).collect()),
            allow_auto_topic_creation: create,
            ..Default::default()
        })?;
        let brokers = response.brokers.iter();
        self.addresses = brokers
            .map(|broker| (broker.node_id, address(&broker.host, broker.port)))
            .collect();
        Ok(response)
    }

    /// The topic as it is now, or `None` if it does not exist.
    pub fn topic(&mut self, name: &str) -> Result<Option<Topic>> {
        self.retry(|cluster| match cluster.look_up(name, false) {
            Err(error) if error.is_unknown_topic() => Ok(None),
            result => result.map(Some),
        })
    }

    pub fn existing_topic(&mut self, name: &str) -> Result<Topic> {
        let topic = self.topic(name)?;
        topic.ok_or_else(|| Error::NoSuchTopic(name.into()))
    }

    /// Every topic, by name. Their errors are the caller's.
    pub fn all_topics(&mut self) -> Result<BTreeMap<String, MetadataResponseTopic>> {
        let topics = self.retry(|cluster| cluster.metadata(None, false))?.topics;
        // So that a command on every topic does not look each one up again.
        for found in topics.iter().filter(|it| !it.error_code.is_error()) {
            if let Some(name) = found.name.as_ref().filter(|_| !found.partitions.is_empty()) {
                self.topics.insert(name.clone(), Topic::new(name, found));
            }
        }
        let named = |mut topic: MetadataResponseTopic| Some((topic.name.take()?, topic));
        Ok(topics.into_iter().filter_map(named).collect())
    }

    /// Like [`Self::topic`], but lets the broker create it and waits for that.
    pub fn topic_or_create(&mut self, name: &str) -> Result<Option<Topic>> {
        let deadline = Instant::now() + AUTO_CREATION_WAIT;
        self.retry(|cluster| match cluster.look_up(name, true) {
            Err(error) if error.is_unknown_topic() && Instant::now() > deadline => Ok(None),
            result => result.map(Some),
        })
    }

    /// One attempt to name a partition's leader.
    pub fn leader(&mut self, partition: &TopicPartition) -> Result<NodeId> {
        if !self.topics.contains_key(&partition.topic) {
            self.look_up(&partition.topic, false)?;
        }
        let leaders = &self.topics[&partition.topic].leaders;
        let (code, problem) = match leaders.get(partition.partition as usize) {
            Some(&leader @ NodeId(0..)) => return Ok(leader),
            Some(_) => (ErrorCode::LEADER_NOT_AVAILABLE, "has no leader"),
            None => (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "does not exist"),
        };
        Err(Error::Refused {
            code,
            message: format!("partition {partition} {problem}"),
        })
    }

    /// One attempt to name a group's coordinator.
    pub fn coordinator(&mut self, group: &str) -> Result<NodeId> {
        self.find_coordinator(0, "group", group)
    }

    /// One attempt to name a transactional id's coordinator.
    pub(super) fn transaction_coordinator(&mut self, id: &str) -> Result<NodeId> {
        self.find_coordinator(1, "transactional id", id)
    }

    fn find_coordinator(&mut self, key_type: i8, kind: &str, key: &str) -> Result<NodeId> {
        let known_as = (key_type, key.to_owned());
        if let Some(&broker) = self.coordinators.get(&known_as) {
            return Ok(broker);
        }
        let request = FindCoordinatorRequest {
            key: key.into(),
            key_type,
            ..Default::default()
        };
        let response = self.call_any(&request)?;
        check_code!(response needs Describe, "cannot find the coordinator of {kind} '{key}'")?;
        let advertised = address(&response.host, response.port);
        if self.addresses.get(&response.node_id) != Some(&advertised) {
            self.metadata(Some(&[]), false)?;
        }
        if !self.addresses.contains_key(&response.node_id) {
            return Err(Error::Refused {
                code: ErrorCode::COORDINATOR_NOT_AVAILABLE,
                message: format!("the coordinator of {kind} '{key}' is not live"),
            });
        }
        self.coordinators.insert(known_as, response.node_id);
        Ok(response.node_id)
    }

    /// One attempt, on a group's coordinator.
    pub fn call_coordinator<R: Request>(
        &mut self,
        group: &str,
        request: &R,
    ) -> Result<R::Response> {
        let coordinator = self.coordinator(group)?;
        self.call(coordinator, request)
    }

    /// One attempt to describe a topic.
    pub(super) fn look_up(&mut self, name: &str, create: bool) -> Result<Topic> {
        let mut topics = self.metadata(Some(&[name]), create)?.topics;
        let mut found = topics.pop().unwrap_or_default();
        if found.partitions.is_empty() && !found.error_code.is_error() {
            found.error_code = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
        }
        check_code!(found needs Describe, "cannot use topic '{name}'")?;
        let topic = Topic::new(name, &found);
        self.topics.insert(name.into(), topic.clone());
        Ok(topic)
    }

    fn connect_to_any(&self) -> Result<Connection> {
        let bootstrap = &self.options.bootstrap_servers;
        let learned = self
            .addresses
            .values()
            .filter(|address| !bootstrap.contains(address));
        let mut failures = Vec::new();
        for address in bootstrap.iter().chain(learned) {
            match Connection::connect(address, &self.options) {
                Ok(connection) => return Ok(connection),
                Err(error) => failures.push(error),
            }
        }
        // A refused login or certificate is no outage. An address that is no broker's may hide one.
        let is_outage = failures.iter().any(Error::is_retriable);
        let is_final =
            |it: &Error| !(it.is_retriable() || is_outage && matches!(it, Error::Malformed { .. }));
        if let Some(index) = failures.iter().position(is_final) {
            return Err(failures.swap_remove(index));
        }
        let cause = match failures.pop() {
            Some(only) if failures.is_empty() => return Err(only),
            Some(Error::Unreachable { cause, .. }) => cause,
            Some(last) => std::io::Error::other(last),
            None => std::io::Error::other("no address was given"),
        };
        Err(Error::Unreachable {
            address: bootstrap.join(" or "),
            cause,
        })
    }
}

fn address(host: &str, port: i32) -> String {
    if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

#[test]
fn a_setback_is_over_when_the_attempt_that_succeeds_begins() {
    let mut cluster = Cluster::unconnected(&Options::new(Vec::new()));
    let mut attempts = Vec::new();
    let retried = cluster.retry(|_| {
        attempts.push(Instant::now());
        let codes = [ErrorCode::NOT_COORDINATOR, ErrorCode::NONE];
        super::check(codes[attempts.len() / 3], String::new)
    });
    retried.unwrap();
    let Setback { since, until, .. } = cluster.setback.unwrap();
    assert!(since <= attempts[0] && attempts[1] < until && until <= attempts[2]);
}

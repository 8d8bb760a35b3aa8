//! A member of a share group that takes records from one broker at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use uuid::Uuid;

use super::acquired::Acquired;
use super::{ShareAssignment, ShareMember, SharePartition, ShareSession};
use crate::ids::NodeId;
use crate::protocol::ErrorCode;
use crate::protocol::messages::acknowledge_type::RENEW;
use crate::protocol::messages::{RECORD_LIMIT_MODE, ShareAcknowledgeRequest};
use crate::tools::client::{Cluster, Connection, Error, Result, TopicPartition, check_reason};

const IDLE_WAIT_MS: i32 = 250;
const FIRST_RENEWING_VERSION: i16 = 2;

pub struct ShareConsumer {
    group: String,
    member: String,
    topics: Vec<String>,
    names: BTreeMap<Uuid, String>,
    assigned: Vec<SharePartition>,
    news: mpsc::Receiver<Result<ShareAssignment>>,
    stop: mpsc::Sender<()>,
    heartbeats: JoinHandle<()>,
    lines: BTreeMap<NodeId, Line>,
    turn: usize,
    /// While there is a backlog, no fetch waits on a broker that has none.
    busy: bool,
}

/// A session and its connection. Dropping it gives its records back.
struct Line {
    connection: Connection,
    session: ShareSession,
}

/// What one fetch has acquired. It must be given to [`ShareConsumer::acknowledge`], or be dropped,
/// which releases all of it.
pub struct Delivery {
    pub partitions: Vec<Acquired>,
    broker: NodeId,
    line: Line,
    lock_duration: Duration,
}

impl ShareConsumer {
    /// A thread of its own joins the group and keeps it there.
    pub fn new(cluster: &Cluster, group: &str, topics: Vec<String>) -> Self {
        let member = ShareMember::new(group, topics.clone());
        let ((stop, stopped), (post, news)) = (mpsc::channel(), mpsc::channel());
        let mut own = Cluster::unconnected(cluster.options());
        Self {
            group: group.into(),
            member: member.id().into(),
            topics,
            names: BTreeMap::new(),
            assigned: Vec::new(),
            news,
            stop,
            heartbeats: thread::spawn(move || {
                let outcome = member.run(&mut own, &stopped, |it| drop(post.send(Ok(it))));
                outcome.unwrap_or_else(|error| drop(post.send(Err(error))));
            }),
            lines: BTreeMap::new(),
            turn: 0,
            busy: false,
        }
    }

    pub fn has_partitions(&self) -> bool {
        !self.assigned.is_empty()
    }

    /// Acquires at most `most` records, waiting briefly if no broker has any.
    pub fn poll(&mut self, cluster: &mut Cluster, most: i32) -> Result<Option<Delivery>> {
        let patience = if self.has_partitions() {
            0
        } else {
            IDLE_WAIT_MS
        };
        let first = self
            .news
            .recv_timeout(Duration::from_millis(patience as u64));
        if let Some(latest) = first.into_iter().chain(self.news.try_iter()).last() {
            self.assigned = latest?.partitions;
            // A topic that is deleted just leaves the assignment.
            (self.topics.iter()).try_for_each(|name| cluster.existing_topic(name).map(drop))?;
        }
        let delivery = cluster.retry(|cluster| self.ask_leaders(cluster, most))?;
        self.busy = delivery.is_some();
        Ok(delivery)
    }

    /// One attempt. It fails only if no broker has records, so that none holds up the others.
    fn ask_leaders(&mut self, cluster: &mut Cluster, most: i32) -> Result<Option<Delivery>> {
        self.learn_names(cluster)?;
        let (mut leaders, mut trouble) = (BTreeMap::<_, BTreeSet<_>>::new(), None);
        let mut note = |error: Error| {
            if !error.is_retriable() {
                return Err(error);
            }
            trouble = Some(error);
            Ok(())
        };
        for &id in &self.assigned {
            match self.named(id).map(|it| cluster.leader(&it)) {
                Some(Ok(leader)) => _ = leaders.entry(leader).or_default().insert(id),
                Some(Err(error)) => note(error)?,
                None => {}
            }
        }
        self.lines.retain(|broker, _| leaders.contains_key(broker));
        let mut leaders = Vec::from_iter(leaders);
        let count = leaders.len().max(1);
        self.turn += 1;
        leaders.rotate_left(self.turn % count);
        let wait_ms = if self.busy {
            0
        } else {
            IDLE_WAIT_MS / count as i32
        };
        let mut delivery = None;
        for (broker, wanted) in leaders {
            let mut failures = Vec::new();
            match self.fetch(cluster, broker, (wanted, most, wait_ms), &mut failures) {
                Ok(found) => delivery = found,
                Err(error) => failures.push(error),
            }
            failures.into_iter().try_for_each(&mut note)?;
            if delivery.is_some() {
                break;
            }
        }
        match trouble {
            Some(error) if delivery.is_none() => return Err(error),
            Some(_) => cluster.forget_leaders(),
            None => {}
        }
        Ok(delivery)
    }

    fn learn_names(&mut self, cluster: &mut Cluster) -> Result<()> {
        if self
            .assigned
            .iter()
            .any(|it| !self.names.contains_key(&it.0))
        {
            let names = Vec::from_iter(self.topics.iter().map(String::as_str));
            let topics = cluster.metadata(Some(&names), false)?.topics.into_iter();
            (self.names).extend(topics.filter_map(|it| Some((it.topic_id, it.name?))));
        }
        Ok(())
    }

    fn named(&self, (topic, index): SharePartition) -> Option<TopicPartition> {
        Some(TopicPartition::new(self.names.get(&topic)?, index))
    }

    /// Adds the errors of single partitions to `failures`. Any other ends the session.
    fn fetch(
        &mut self,
        cluster: &mut Cluster,
        broker: NodeId,
        (wanted, most, wait_ms): (BTreeSet<SharePartition>, i32, i32),
        failures: &mut Vec<Error>,
    ) -> Result<Option<Delivery>> {
        let mut line = match self.lines.remove(&broker) {
            Some(known) => known,
            None => Line {
                connection: cluster.open(broker)?,
                session: ShareSession::new(&self.group, &self.member),
            },
        };
        let mut request = line.session.fetch(wanted, most, wait_ms);
        // A record that is acquired and released has used up one of its deliveries.
        request.share_acquire_mode = RECORD_LIMIT_MODE;
        let response = line.connection.call(&request)?;
        check_reason!(response needs Read, "cannot fetch for share group '{}'", self.group)?;
        let mut partitions = Vec::new();
        for topic in response.responses {
            for answer in topic.partitions {
                let id = (topic.topic_id, answer.partition_index);
                let partition = self.named(id).ok_or(Error::Incomplete)?;
                failures.extend(check_reason!(answer needs Read, "cannot read {partition}").err());
                if !answer.acquired_records.is_empty() {
                    let batches = answer.records.into_bytes();
                    partitions.push(Acquired::new(
                        id,
                        partition,
                        batches,
                        answer.acquired_records,
                    ));
                }
            }
        }
        if partitions.is_empty() {
            self.lines.insert(broker, line);
            return Ok(None);
        }
        let lock_ms = response.acquisition_lock_timeout_ms.max(1000) as u64;
        Ok(Some(Delivery {
            partitions,
            broker,
            line,
            lock_duration: Duration::from_millis(lock_ms),
        }))
    }

    /// Sends what was said of the records, and releases the rest. After a failure they may come again.
    pub fn acknowledge(&mut self, delivery: Delivery) -> Result<()> {
        let Delivery {
            partitions,
            broker,
            mut line,
            ..
        } = delivery;
        for acquired in partitions {
            for (offsets, kind) in acquired.acknowledgements() {
                line.session.acknowledge(acquired.id, offsets, kind);
            }
        }
        line.send_acknowledgements()?;
        self.lines.insert(broker, line);
        Ok(())
    }

    /// Ends its sessions, and returns once it has left the group.
    pub fn close(self) {
        for Line {
            mut connection,
            session,
        } in self.lines.into_values()
        {
            // Hanging up ends the session too.
            let _ = connection.call(&session.close());
        }
        drop(self.stop);
        let _ = self.heartbeats.join();
    }

    /// Whether a failed acknowledgement leaves the member able to go on.
    pub fn outlives(error: &Error) -> bool {
        error.is_retriable() || error.code() == Some(ErrorCode::INVALID_RECORD_STATE)
    }
}

impl Delivery {
    /// Renews the locks for as long as `work` takes, if the broker and the group allow that.
    pub fn hold_during<T>(&mut self, work: impl FnOnce(&mut [Acquired]) -> T) -> T {
        let held = Vec::from_iter(self.partitions.iter().map(|it| (it.id, it.ranges.clone())));
        let (line, period) = (&mut self.line, self.lock_duration / 3);
        let version = line.connection.version::<ShareAcknowledgeRequest>();
        let mut may_renew = version.is_ok_and(|version| version >= FIRST_RENEWING_VERSION);
        thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                while may_renew && done.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                    for (id, ranges) in &held {
                        for it in ranges {
                            line.session
                                .acknowledge(*id, it.first_offset..=it.last_offset, RENEW);
                        }
                    }
                    // If the locks are lost, the acknowledgement will say so.
                    may_renew = line.send_acknowledgements().is_ok();
                }
            });
            work(&mut self.partitions)
        })
    }
}

impl Line {
    fn send_acknowledgements(&mut self) -> Result<()> {
        let response = self.connection.call(&self.session.acknowledgements())?;
        check_reason!(response needs Read, "cannot acknowledge records")?;
        let mut answers = response
            .responses
            .iter()
            .flat_map(|topic| &topic.partitions);
        answers
            .try_for_each(|answer| check_reason!(answer needs Read, "cannot acknowledge records"))
    }
}

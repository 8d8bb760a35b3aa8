//! What one core has seen of the current second.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use uuid::Uuid;

use super::stalls::{StallWatch, Times};
use super::usage::ROWS;
use super::{Breakdown, CoreActivity, Frame, Usage};
use crate::host::clock::system_ms;
use crate::host::hash::HashMap;
use crate::ids::NodeId;
use crate::metrics::histogram::Recording;
use crate::metrics::recorder::{self, Recorder};
use crate::metrics::slowest::{Client, LISTED, Slow};
use crate::metrics::{Counter, Kind, Stage, Timeline};

/// Beyond these in one second, connections and partitions count among the others. The busy ones
/// come early, so they are seldom among those.
const MAX_CONNECTIONS: usize = 8192;
const MAX_PARTITIONS: usize = 7000;

/// One connection's part of the second.
#[derive(Default)]
pub struct Account {
    pub usage: Usage,
    /// Its slowest request that does not move records or offsets, and its slowest that does.
    slowest: [u64; 2],
}

/// Records that a request has brought to a partition, or has taken from it.
pub struct Moved {
    /// The request's number on its connection.
    pub sequence: u64,
    pub partition: (Uuid, i32),
    pub bytes: u64,
}

pub struct Tally {
    stalls: StallWatch,
    disk: Recording,
    connections: Vec<Rc<Client>>,
    other_connections: Usage,
    partitions: HashMap<(Uuid, i32), Usage>,
    other_partitions: Usage,
    followers: BTreeMap<NodeId, Usage>,
    /// Slowest first, and one for each connection and kind, so that one client hides no other.
    /// The urgent ones have the second list, so that no others hide them.
    slowest: [Vec<Slow>; 2],
    /// As of the last part.
    times: Times,
    counters: [u64; Counter::ALL.len()],
    core: usize,
}

pub fn begin_on_this_core(core: usize) {
    let stalls = StallWatch::on_this_thread(core);
    recorder::with(|recorder| {
        // What recovery did is no part of the first second.
        recorder.stalls.take_new();
        recorder.tally = Some(Box::new(Tally {
            times: stalls.times(),
            stalls,
            disk: Recording::default(),
            connections: Vec::new(),
            other_connections: Usage::default(),
            partitions: HashMap::default(),
            other_partitions: Usage::default(),
            followers: BTreeMap::new(),
            slowest: Default::default(),
            counters: Counter::ALL.map(Counter::read),
            core,
        }));
    });
}

/// This core's part of a frame: all since the last one.
pub fn take_part(topic_name: impl Fn(Uuid) -> Option<String>) -> Option<Frame> {
    recorder::with(|recorder| {
        let mut tally = recorder.tally.take()?;
        let part = tally.take(recorder, topic_name);
        recorder.tally = Some(tally);
        Some(part)
    })
}

impl Tally {
    pub fn tick(&mut self, stall: Option<u64>) {
        self.stalls.tick(stall);
    }

    pub fn record_disk_operation(&mut self, nanoseconds: u64) {
        self.disk.record(nanoseconds);
    }

    #[inline]
    pub fn record(&mut self, kind: Kind, total: u64, timeline: &Timeline, client: &Rc<Client>) {
        let account = &mut *client.account.borrow_mut();
        let is_listed = account.usage.requests > 0 || self.list(client);
        account.usage.count(total);
        account.usage.check += timeline.stages[Stage::Check as usize];
        account.usage.disk_read += timeline.stages[Stage::DiskRead as usize];
        let slowest = &mut account.slowest[usize::from(kind.is_urgent())];
        if total > *slowest {
            *slowest = total;
            self.offer(kind, total, timeline, client);
        }
        if let Some(follower) = timeline.follower {
            let waited = timeline.stages[Stage::Replicas as usize];
            self.followers.entry(follower).or_default().count(waited);
        }
        if !is_listed {
            self.other_connections.add(&std::mem::take(account).usage);
        }
    }

    #[inline]
    pub fn record_moved(&mut self, kind: Kind, total: u64, moved: &Moved) {
        let has_room = self.partitions.len() < MAX_PARTITIONS;
        let usage = match self.partitions.get_mut(&moved.partition) {
            Some(usage) => usage,
            None if has_room => self.partitions.entry(moved.partition).or_default(),
            None => &mut self.other_partitions,
        };
        usage.count(total);
        match kind == Kind::PRODUCE {
            true => usage.bytes_in += moved.bytes,
            false => usage.bytes_out += moved.bytes,
        }
    }

    fn list(&mut self, client: &Rc<Client>) -> bool {
        let has_room = self.connections.len() < MAX_CONNECTIONS;
        self.connections.extend(has_room.then(|| client.clone()));
        has_room
    }

    fn offer(&mut self, kind: Kind, total: u64, timeline: &Timeline, client: &Rc<Client>) {
        let slowest = &mut self.slowest[usize::from(kind.is_urgent())];
        if (slowest.get(LISTED - 1)).is_some_and(|last| last.timeline.total() >= total) {
            return;
        }
        let is_same = |slow: &Slow| slow.kind == kind && Rc::ptr_eq(&slow.client, client);
        slowest.push(Slow {
            kind,
            timeline: timeline.clone(),
            client: client.clone(),
        });
        slowest.sort_by_key(|slow| Reverse(slow.timeline.total()));
        let mut has_one = false;
        slowest.retain(|slow| !is_same(slow) || !std::mem::replace(&mut has_one, true));
        slowest.truncate(LISTED);
    }

    fn take(&mut self, recorder: &mut Recorder, name: impl Fn(Uuid) -> Option<String>) -> Frame {
        let mut frame = Frame {
            end_ms: system_ms(),
            requests: recorder.take_new_requests(),
            disk: self.disk.take_new(),
            stalls: std::mem::take(&mut self.stalls.longest),
            followers: Breakdown::of(std::mem::take(&mut self.followers), ROWS, |id| {
                Some(id.to_string())
            }),
            ..Frame::default()
        };
        let describe = |slow: Slow| slow.describe(self.core, &name).rounded();
        let slowest = self.slowest.iter_mut().flat_map(|list| list.drain(..));
        frame.slowest.extend(slowest.map(describe));
        (frame.clients, frame.users) = self.take_connections();
        (frame.topics, frame.partitions) = self.take_partitions(&name);

        let (times, counters) = (self.stalls.times(), Counter::ALL.map(Counter::read));
        let spent = times.since(std::mem::replace(&mut self.times, times));
        let before = std::mem::replace(&mut self.counters, counters);
        let increase = |it: Counter| (it, counters[it as usize] - before[it as usize]);
        let activity = CoreActivity {
            elapsed_us: spent.at / 1000,
            ran_us: spent.ran / 1000,
            waited_us: spent.waited.unwrap_or(0) / 1000,
            stolen_us: 0,
            cpu: rustix::thread::sched_getcpu(),
            connections: Counter::ConnectionsOpened.read() - Counter::ConnectionsClosed.read(),
            requests: frame.requests.values().map(|it| it.total.count()).sum(),
            counters: (Counter::ALL.map(increase).into_iter().filter(|it| it.1 > 0)).collect(),
            stalls: recorder.stalls.take_new(),
        };
        frame.cores.insert(self.core, activity);
        frame
    }

    fn take_connections(&mut self) -> (Breakdown, Breakdown) {
        let connections = std::mem::take(&mut self.connections);
        let (mut clients, mut users) = (HashMap::<&str, Usage>::default(), HashMap::default());
        for client in &connections {
            let usage = client.account.take().usage;
            clients.entry(&client.id).or_default().add(&usage);
            Usage::add(users.entry(&*client.user).or_default(), &usage);
        }
        let others = std::mem::take(&mut self.other_connections);
        let named = |all| {
            let mut named = Breakdown::of(all, ROWS, |name: &str| Some(name.into()));
            named.others.add(&others);
            named
        };
        (named(clients), named(users))
    }

    fn take_partitions(&mut self, name: impl Fn(Uuid) -> Option<String>) -> (Breakdown, Breakdown) {
        let mut topics = HashMap::<Uuid, Usage>::default();
        for ((topic, _), usage) in &self.partitions {
            topics.entry(*topic).or_default().add(usage);
        }
        let count = self.partitions.len();
        let mut topics = Breakdown::of(topics, ROWS, &name);
        let mut partitions = Breakdown::of(self.partitions.drain(), ROWS, |(id, index)| {
            Some(format!("{}-{index}", name(id)?))
        });
        self.partitions.shrink_to(2 * count);
        let others = std::mem::take(&mut self.other_partitions);
        for breakdown in [&mut topics, &mut partitions] {
            breakdown.others.add(&others);
        }
        (topics.rows.values_mut()).for_each(|topic| topic.is_partial = others.requests > 0);
        (topics, partitions)
    }
}

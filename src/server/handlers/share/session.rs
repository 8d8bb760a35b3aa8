//! A member's share session. It lives on its connection, and gives its records back when it ends.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use crate::host;
use crate::protocol::messages::{ShareFetchRequest, next_session_epoch};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::{Context, Server};
use crate::shard::{Charge, Class, Location, Shard};
use crate::share::Holder;
use crate::storage::PartitionId;

pub const OPEN: i32 = 0;
pub const CLOSE: i32 = -1;
/// Estimates of the memory behind a session, and behind each of its partitions during a fetch.
const SESSION_BYTES: usize = 512;
const PARTITION_BYTES: usize = 256;

/// Those of one connection. A request takes its session out while it runs.
#[derive(Default)]
pub struct Sessions(RefCell<Vec<Session>>);

pub struct Session {
    shard: Rc<Shard>,
    server: Arc<Server>,
    pub group: Arc<str>,
    member: String,
    pub holder: Holder,
    next_epoch: i32,
    pub partitions: BTreeSet<PartitionId>,
    /// When it last gained one of those.
    pub since: Instant,
    /// Where the member has acquired records, with the core of each.
    sources: BTreeMap<PartitionId, usize>,
    /// Says which partition comes first in a fetch.
    pub turn: usize,
    charge: Charge,
}

fn limit_reached(reason: &str) -> Refusal {
    Refusal::new(ErrorCode::SHARE_SESSION_LIMIT_REACHED, reason)
}

impl Sessions {
    /// A member that opens its session anew keeps the records that it holds.
    pub fn take(
        &self,
        context: &Context,
        (group, member): (&str, &str),
        epoch: i32,
    ) -> Result<Session, Refusal> {
        let mut sessions = self.0.borrow_mut();
        let place = (sessions.iter()).position(|it| *it.group == *group && it.member == member);
        let mut session = match place {
            Some(place) if [OPEN, CLOSE, sessions[place].next_epoch].contains(&epoch) => {
                sessions.swap_remove(place)
            }
            Some(_) => return Err(ErrorCode::INVALID_SHARE_SESSION_EPOCH.into()),
            None if epoch == OPEN => Session::new(context, group, member)?,
            None => return Err(ErrorCode::SHARE_SESSION_NOT_FOUND.into()),
        };
        if epoch == OPEN {
            session.partitions.clear();
        }
        session.next_epoch = next_session_epoch(epoch);
        Ok(session)
    }

    /// Keeps the session for the next request, unless this one closes it.
    pub async fn put_back(&self, mut session: Session, epoch: i32) {
        match epoch {
            CLOSE => drop(session.release().await),
            _ => self.0.borrow_mut().push(session),
        }
    }
}

impl Session {
    fn new(context: &Context, group: &str, member: &str) -> Result<Self, Refusal> {
        let (shard, server) = (context.shard(), &context.channel.server);
        let has_room = |count| (count < shard.config.share_sessions_max).then_some(count + 1);
        (server
            .share_sessions
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, has_room))
        .map_err(|_| {
            limit_reached(
                "The broker has as many share sessions as group.share.max.share.sessions allows.",
            )
        })?;
        shard.shares.sessions.update(|count| count + 1);
        Ok(Self {
            shard: shard.clone(),
            server: server.clone(),
            group: group.into(),
            member: member.into(),
            holder: Holder(host::random::u64()),
            next_epoch: OPEN,
            partitions: BTreeSet::new(),
            since: host::now(),
            sources: BTreeMap::new(),
            turn: host::random::u64() as u32 as usize,
            charge: shard.consumer_sessions.charge(0),
        })
    }

    /// Adds the partitions that a fetch names, and takes out those that it forgets.
    pub fn update(&mut self, request: &ShareFetchRequest) -> Result<(), Refusal> {
        for named in &request.topics {
            for partition in &named.partitions {
                let (topic, index) = (named.topic_id, partition.partition_index);
                if self.partitions.insert(PartitionId { topic, index }) {
                    self.since = host::now();
                }
            }
        }
        for named in &request.forgotten_topics_data {
            for &index in &named.partitions {
                let topic = named.topic_id;
                self.partitions.remove(&PartitionId { topic, index });
            }
        }
        let count = self.partitions.len().max(self.sources.len());
        let bytes = SESSION_BYTES + self.group.len() + PARTITION_BYTES * count;
        if bytes.saturating_sub(self.charge.bytes()) > self.charge.pool().left(Class::Small) {
            return Err(limit_reached(
                "The broker has no memory for this share session; see --memory.",
            ));
        }
        self.charge.resize(bytes);
        Ok(())
    }

    pub fn note_source(&mut self, at: Location) {
        self.sources.insert(at.id, at.core);
    }

    fn release(&mut self) -> impl Future<Output = Vec<()>> + use<> {
        let sources = std::mem::take(&mut self.sources).into_iter();
        let sources = Vec::from_iter(sources.map(|(id, core)| Location { core, id }));
        self.shard.share_release(&self.group, self.holder, &sources)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.release());
        self.server.share_sessions.fetch_sub(1, Ordering::AcqRel);
        self.shard.shares.sessions.update(|count| count - 1);
    }
}

//! What a handler knows of its request, its connection and the broker.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use futures_lite::future::poll_fn;

use super::Server;
use super::connection::drain::Drain;
use super::connection::exchange::SaslServer;
use super::connection::session::{Session, SessionError};
use super::connection::throttle::{Allowance, Throttle};
use super::handlers::ShareSessions;
use super::handlers::fetch::OpenSession;
use crate::config::BrokerConfig;
use crate::controller::Controller;
use crate::host::Notify;
use crate::metadata::Image;
use crate::metrics::{self, Meter, Stage, Timeline};
use crate::protocol::{ClientId, Writer};
use crate::security::authorizer::Caller;
use crate::security::secret::NodeLogin;
use crate::shard::{Location, MemoryPool, Shard};

/// The state that a connection shares with its requests.
pub struct Channel {
    pub shard: Rc<Shard>,
    pub server: Arc<Server>,
    pub address: SocketAddr,
    /// `None` if no ACL applies to the client.
    pub limited_caller: Option<Arc<Caller>>,
    /// `None` without SASL, and for another node.
    pub session: Option<Session>,
    pub node_login: Cell<NodeLogin>,
    /// An index into the configured listeners.
    pub listener: usize,
    /// Answers, in request order, that the connection has yet to collect.
    pub output: RefCell<Writer>,
    /// How many requests are answered, and how many have let their successor begin.
    pub answered: Cell<u64>,
    pub passed: Cell<u64>,
    /// The client will send nothing more, so no request should wait for its sake.
    pub has_hung_up: Cell<bool>,
    pub hangup: Notify,
    /// The client has fetched as one of a partition's replicas.
    pub is_follower: Cell<bool>,
    /// A fetch takes it out while it runs.
    pub fetch_session: RefCell<Option<Box<OpenSession>>>,
    pub share_sessions: ShareSessions,
    pub drain: Drain,
    pub throttle: Throttle,
    pub meter: Meter,
}

impl Channel {
    /// What its wide requests and its fetch session are charged to.
    pub fn wide_pool(&self) -> &Rc<MemoryPool> {
        match self.is_follower.get() {
            true => &self.shard.follower_requests,
            false => &self.shard.wide_requests,
        }
    }

    pub fn sasl_server(&self) -> SaslServer<'_> {
        SaslServer {
            shard: &self.shard,
            authenticators: &self.server.authenticators,
            listener: self.listener,
            client: self.address,
        }
    }

    #[inline]
    pub fn check_session(&self) -> Result<(), SessionError> {
        (self.session.as_ref()).map_or(Ok(()), |session| session.check(self.sasl_server()))
    }
}

pub struct Context {
    pub version: i16,
    pub client_id: ClientId,
    pub frame_size: usize,
    /// The request's number on its connection, from 0.
    pub sequence: u64,
    /// `None` while no client has a quota, and for another node.
    pub allowance: Option<Rc<Allowance>>,
    pub channel: Rc<Channel>,
}

impl Context {
    pub fn shard(&self) -> &Rc<Shard> {
        &self.channel.shard
    }

    pub fn image(&self) -> Arc<Image> {
        self.shard().image()
    }

    pub fn config(&self) -> &BrokerConfig {
        &self.shard().config
    }

    pub fn controller(&self) -> &Controller {
        &self.channel.server.controller
    }

    pub fn listener_name(&self) -> &str {
        &self.config().listeners[self.channel.listener].name
    }

    /// Gives `stage` the request's time since its last lap. It reads the clock.
    pub fn lap(&self, stage: Stage) {
        self.timeline(|timeline| {
            timeline.lap(stage, metrics::now());
        });
    }

    pub fn timeline(&self, change: impl FnOnce(&mut Timeline)) {
        self.channel.meter.with(self.sequence, change);
    }

    /// Tells the flight recorder of records that the request brings or takes, before it passes.
    #[inline]
    pub fn note_moved(&self, at: Location, bytes: usize) {
        (self.channel.meter).moved(self.sequence, (at.id.topic, at.id.index), bytes);
    }

    /// Waits until every earlier request of the connection is answered.
    pub async fn turn(&self) {
        // It needs no waker: the connection polls a request when it becomes the oldest.
        poll_fn(|_| {
            if self.channel.answered.get() == self.sequence {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }

    /// For pipelined handlers, once their work is queued in order: lets the next request begin,
    /// and waits for this one's turn.
    pub async fn pass(&self) {
        (self.channel.passed).update(|passed| passed.max(self.sequence + 1));
        self.turn().await;
    }

    pub async fn hangup(&self) {
        let has_hung_up = || self.channel.has_hung_up.get();
        self.channel.hangup.until_true(has_hung_up).await;
    }
}

//! One client connection: it reads ahead while earlier requests wait, and answers in order.

mod admission;
pub mod buffers;
mod certificate;
pub mod drain;
pub mod exchange;
mod inbound;
mod login;
mod outbound;
pub mod quotas;
pub mod registry;
pub mod session;
pub mod throttle;

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_lite::future::poll_fn;

use super::Server;
use super::context::Channel;
use super::dispatch::{RequestError, Serving, dispatch};
use crate::host::{self, Listener, Sleep};
use crate::metrics::{self, Meter};
use crate::protocol::ApiKey;
use crate::security::tls::Transport;
use crate::shard::{Charge, Class, MemoryPool, Shard, Waiting};
use admission::Admitted;
pub use admission::start;
use certificate::ShownCertificate;
use drain::Drain;
use inbound::Inbound;
use outbound::Outbound;
use quotas::ConnectionSlot;
use session::SessionError;
use throttle::Throttle;

/// What one connection may have under way before it stops reading.
const MAX_REQUESTS: usize = 1024;
const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_UNSENT_BYTES: usize = 256 << 10;
/// After this much a connection lets the reactor run, which starts the writes that it has queued.
const READ_BYTES_PER_TURN: usize = 256 << 10;
/// A request of more items is wide. An item may be two bytes on the wire, but takes about
/// `ITEM_BYTES` once it is decoded and answered.
const FEW_ITEMS: usize = 256;
const ITEM_BYTES: usize = 512;
/// While memory is short, a connection that sits on some for this long is closed.
const MAX_HOLDING: Duration = Duration::from_secs(3);
/// What a waiting request, and those behind it, may hold for as long as it likes.
const LINGERING_BYTES: usize = 16 << 10;
const HOLDING_CHECK: Duration = Duration::from_secs(1);

pub struct Accepted {
    pub stream: host::net::Connection,
    pub address: SocketAddr,
    pub listener: usize,
    pub slot: ConnectionSlot,
    pub server: Arc<Server>,
}

#[derive(Debug, thiserror::Error)]
enum CloseReason {
    #[error("the client hung up")]
    HungUp,
    #[error("it was idle")]
    Idle,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a frame of {announced} bytes is outside the limit of {limit} that {setting} sets")]
    FrameSize {
        announced: i32,
        limit: usize,
        setting: &'static str,
    },
    #[error(
        "it held memory with an unfinished request or an unread answer for {MAX_HOLDING:?} while memory was short; see --memory"
    )]
    Stalled,
    #[error("the trust store no longer vouches for its certificate")]
    Distrusted,
    #[error("an operator asked for that")]
    Ordered,
    #[error(transparent)]
    Refused(#[from] RequestError),
}

struct InFlight {
    serving: Serving,
    may_linger: bool,
    alters_users: bool,
    charge: Charge,
    _items: Option<Charge>,
}

struct Connection {
    channel: Rc<Channel>,
    socket: Transport,
    certificate: Option<ShownCertificate>,
    registration: registry::Registration,
    inbound: Inbound,
    outbound: Outbound,
    /// Oldest first. Only the oldest, and the newest until it passes, are polled.
    in_flight: VecDeque<InFlight>,
    in_flight_bytes: usize,
    /// Why nothing more is read. The requests before that point are still served.
    close_reason: Option<CloseReason>,
    waiting: Waiting,
    /// The next frame is known to be wide, and waits for memory.
    is_next_wide: bool,
    lingering_since: Option<Instant>,
    last_active: Instant,
    timer: Sleep,
    is_timer_short: bool,
    /// Wakes a connection with a session when users change.
    user_changes: Option<Listener>,
    /// The session has ended, and only the answer that says why is still to be sent.
    is_closing: bool,
}

fn serve(shard: Rc<Shard>, admitted: Admitted) {
    let (address, slot) = (admitted.address, admitted.slot);
    let limited_caller = super::access::limited_caller(&shard.config, &admitted.user, address.ip());
    let mut connection = Connection {
        registration: (admitted.server.connections).add(address, admitted.listener, &admitted.user),
        socket: admitted.socket,
        certificate: admitted.certificate,
        inbound: Inbound::new(
            shard.requests.clone(),
            shard.config.socket_request_max_bytes,
            shard.config.is_clustered(),
        ),
        outbound: Outbound::new(shard.responses.charge(0, false)),
        in_flight: VecDeque::new(),
        in_flight_bytes: 0,
        close_reason: None,
        waiting: Waiting::default(),
        is_next_wide: false,
        lingering_since: None,
        last_active: host::now(),
        timer: host::sleep(Duration::ZERO),
        is_timer_short: false,
        user_changes: None,
        is_closing: false,
        channel: Rc::new(Channel {
            limited_caller,
            shard,
            server: admitted.server,
            address,
            listener: admitted.listener,
            output: Default::default(),
            answered: 0.into(),
            passed: 0.into(),
            has_hung_up: false.into(),
            hangup: Default::default(),
            session: admitted.session,
            node_login: admitted.node_login.into(),
            is_follower: false.into(),
            fetch_session: None.into(),
            share_sessions: Default::default(),
            drain: Drain::new(host::now()),
            throttle: Throttle::new(&admitted.user),
            meter: Meter::new(address, &admitted.user),
        }),
    };
    if admitted.was_held {
        connection.channel.meter.was_held();
    }
    host::spawn(async move {
        match poll_fn(|context| connection.take_turn(context)).await {
            CloseReason::HungUp | CloseReason::Idle | CloseReason::Io(_) => {}
            close_reason => tracing::warn!("closed the connection from {address}: {close_reason}"),
        }
        let (channel, in_flight) = connection.close();
        drop(slot);
        // Requests are never cancelled: they may hold locks, and their memory is still in use.
        for request in in_flight {
            let _ = request.serving.await;
            channel.answered.set(channel.answered.get() + 1);
            channel.output.take();
        }
    });
}

impl Connection {
    fn close(self) -> (Rc<Channel>, VecDeque<InFlight>) {
        self.hang_up();
        (self.channel, self.in_flight)
    }

    fn hang_up(&self) {
        self.channel.has_hung_up.set(true);
        self.channel.hangup.notify();
    }

    fn take_turn(&mut self, context: &mut Context<'_>) -> Poll<CloseReason> {
        self.channel.throttle.begin_turn();
        let polled = self.poll(context);
        self.channel.throttle.end_turn();
        polled
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<CloseReason> {
        let mut read = 0;
        let mut is_active = false;
        metrics::now();
        if self.registration.must_close(context.waker()) {
            return Poll::Ready(CloseReason::Ordered);
        }
        if self.channel.session.is_some() && self.user_changes.is_none() {
            self.user_changes = Some(self.channel.shard.user_changes.listen(context.waker()));
        }
        loop {
            if let Some(certificate) = &mut self.certificate
                && !certificate.is_trusted(
                    &self.channel.server.authenticators.by_listener[self.channel.listener],
                    &self.socket,
                )
            {
                return Poll::Ready(CloseReason::Distrusted);
            }
            if let Err(error) = self.channel.check_session()
                && !self.end_session(error)
            {
                return Poll::Ready(RequestError::from(error).into());
            }
            let throttle = &self.channel.throttle;
            if throttle.is_held() && throttle.poll_release(context).is_ready() {
                self.channel.meter.was_held();
            }
            let mut progressed = !throttle.is_held() && self.read(context, &mut read);
            match self.serve(context) {
                Ok(served) => progressed |= served,
                Err(refusal) => {
                    self.inbound.frames.clear();
                    self.close_reason = Some(refusal.into());
                    progressed = true;
                }
            }
            self.outbound.is_proven =
                self.channel.drain.is_proven() || self.channel.is_follower.get();
            self.outbound.collect(&mut self.channel.output.borrow_mut());
            let unsent = self.outbound.len();
            match self.outbound.poll_write(context, &mut self.socket) {
                Poll::Ready(Ok(())) => progressed = true,
                Poll::Ready(Err(error)) => return Poll::Ready(error.into()),
                Poll::Pending => {}
            }
            let sent = unsent.saturating_sub(self.outbound.len());
            self.channel
                .meter
                .sent(sent, self.channel.is_follower.get());
            self.channel.drain.note_sent(sent);
            // A request that is not done may have begun a hold, whose end has to wake this task.
            if !progressed && !self.channel.throttle.lacks_timer() {
                break;
            }
            is_active = true;
        }
        if is_active {
            self.last_active = host::now();
            (self.registration).note_activity(&self.channel, read, self.last_active);
            host::note_activity();
        }
        let is_done =
            self.in_flight.is_empty() && self.inbound.frames.is_empty() && self.outbound.len() == 0;
        match self.close_reason.take_if(|_| is_done) {
            Some(close_reason) => Poll::Ready(close_reason),
            None => self.poll_timer(context),
        }
    }

    /// Takes no more requests, and says whether an answer is still owed: to a login that has failed,
    /// or to a user who has changed their own password.
    #[cold]
    fn end_session(&mut self, error: SessionError) -> bool {
        let is_altering = (self.in_flight.front()).is_some_and(|oldest| oldest.alters_users);
        self.is_closing |= is_altering || error == SessionError::NotRenewed;
        self.inbound.frames.clear();
        self.close_reason = Some(RequestError::from(error).into());
        self.is_closing
    }

    /// Says whether anything happened.
    fn read(&mut self, context: &mut Context<'_>, read: &mut usize) -> bool {
        if self.close_reason.is_some() || !self.inbound.frames.is_empty() {
            return false;
        }
        if *read >= READ_BYTES_PER_TURN {
            self.socket.pause_reading();
        }
        if self.channel.is_follower.get() {
            self.inbound.pool = self.channel.shard.follower_requests.clone();
        }
        let most = self.channel.meter.begin_read();
        match self.inbound.poll_read(context, &mut self.socket, most) {
            Poll::Pending => return false,
            Poll::Ready(Ok(count)) => {
                *read += count;
                let has_frames = !self.inbound.frames.is_empty();
                self.channel
                    .meter
                    .received(count, has_frames, self.inbound.is_mid_frame());
            }
            Poll::Ready(Err(close_reason)) => {
                self.close_reason = Some(close_reason);
                self.hang_up();
            }
        }
        true
    }

    /// Finishes and begins what requests it can, and says whether there were any.
    fn serve(&mut self, context: &mut Context<'_>) -> Result<bool, RequestError> {
        let mut progressed = false;
        while self.has_room_to_answer()
            && let Some(oldest) = self.in_flight.front_mut()
            && let Poll::Ready(result) = oldest.serving.as_mut().poll(context)
        {
            self.in_flight_bytes -= oldest.charge.bytes();
            self.in_flight.pop_front();
            self.channel.meter.answered(self.unsent());
            let answered = self.channel.answered.get() + 1;
            self.channel.answered.set(answered);
            self.channel.passed.update(|passed| passed.max(answered));
            progressed = true;
            result?;
        }
        loop {
            let begun = self.channel.answered.get() + self.in_flight.len() as u64;
            if self.channel.passed.get() < begun && self.in_flight.len() > 1 {
                let newest = self.in_flight.len() - 1;
                let polled = self.in_flight[newest].serving.as_mut().poll(context);
                assert!(polled.is_pending(), "a request ends only in its turn");
            }
            let has_room = self.in_flight.len() < MAX_REQUESTS
                && self.in_flight_bytes < MAX_REQUEST_BYTES
                && !self.channel.throttle.is_held();
            if self.channel.passed.get() < begun || !has_room || self.inbound.frames.is_empty() {
                return Ok(progressed);
            }
            // So a client that does not read holds one fetch's answer at most.
            let is_fetch = self.is_fetch_next();
            if is_fetch && self.unsent() > 0 {
                return Ok(progressed);
            }
            let (shard, wide) = (&self.channel.shard, self.channel.wide_pool());
            let mut is_spent = |pool: &Rc<MemoryPool>| {
                (pool.poll_room(context, Class::Small, &mut self.waiting)).is_pending()
            };
            if is_spent(shard.responses.unsent()) || self.is_next_wide && is_spent(wide) {
                return Ok(progressed);
            }
            let Some(frame) = self.inbound.frames.pop_front() else {
                return Ok(progressed);
            };
            let (serving, items) = dispatch(&self.channel, begun, &frame.bytes)?;
            self.is_next_wide = items > FEW_ITEMS && !wide.has_room(Class::Small);
            if self.is_next_wide {
                self.inbound.frames.push_front(frame);
                continue;
            }
            if is_fetch {
                self.channel.drain.is_pipelining.set(self.is_fetch_next());
            }
            self.in_flight_bytes += frame.charge.bytes();
            self.in_flight.push_back(InFlight {
                serving,
                may_linger: frame.may_linger(),
                alters_users: frame.is(ApiKey::AlterUserScramCredentials),
                charge: frame.charge,
                _items: (items > FEW_ITEMS).then(|| wide.charge(items * ITEM_BYTES)),
            });
            progressed = true;
        }
    }

    fn is_fetch_next(&self) -> bool {
        (self.inbound.frames.front())
            .is_some_and(|frame| frame.is(ApiKey::Fetch) || frame.is(ApiKey::ShareFetch))
    }

    fn has_room_to_answer(&self) -> bool {
        self.unsent() < MAX_UNSENT_BYTES
    }

    fn unsent(&self) -> usize {
        self.outbound.len() + self.channel.output.borrow().len()
    }

    /// Whether a request that may wait for days holds up memory worth taking back.
    fn is_lingering(&self) -> bool {
        let queued = self.inbound.frames.iter().map(|frame| frame.charge.bytes());
        self.in_flight
            .front()
            .is_some_and(|oldest| oldest.may_linger && !self.channel.is_follower.get())
            && self.in_flight_bytes + queued.sum::<usize>() > LINGERING_BYTES
    }

    /// The timer is moved only when it fires, so that a busy connection pays nothing for it.
    fn poll_timer(&mut self, context: &mut Context<'_>) -> Poll<CloseReason> {
        self.lingering_since = self
            .is_lingering()
            .then(|| self.lingering_since.unwrap_or_else(host::now));
        let shard = &self.channel.shard;
        let holding = [
            self.inbound.holding_since(),
            self.outbound.stalled_since,
            self.lingering_since,
        ];
        let is_holding = holding.iter().any(Option::is_some);
        if is_holding && !self.is_timer_short {
            self.timer = host::sleep(Duration::ZERO);
        }
        while Pin::new(&mut self.timer).poll(context).is_ready() {
            let is_old = |since: &Instant| host::since(*since) > MAX_HOLDING;
            if shard.is_short_for_requests() && holding.iter().flatten().any(is_old)
                || shard.responses.is_short(self.outbound.is_proven)
                    && self.outbound.stalled_since.iter().any(is_old)
            {
                return Poll::Ready(CloseReason::Stalled);
            }
            let max_idle = u64::try_from(shard.config.connections_max_idle_ms)
                .map_or(Duration::MAX, Duration::from_millis);
            let is_serving = !self.in_flight.is_empty() && self.outbound.len() == 0;
            let left = if is_serving {
                max_idle.max(HOLDING_CHECK)
            } else {
                max_idle.saturating_sub(host::since(self.last_active))
            };
            if left.is_zero() {
                return Poll::Ready(CloseReason::Idle);
            }
            self.is_timer_short = is_holding;
            let longest = if is_holding { HOLDING_CHECK } else { left };
            self.timer = host::sleep(left.min(longest));
        }
        Poll::Pending
    }
}

//! A connection's part in quotas. A request is served and then charged. If that puts its client
//! over a quota, the answer says for how long, and the connection begins no request until then.
//! A new connection has waited for nothing, so its first produce and fetch have rules of their own.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_lite::FutureExt;

use crate::host::{self, Sleep};
use crate::metrics::Stage;
use crate::peer;
use crate::protocol::{Request, Wire, Writer, write_response};
use crate::quota::{Bucket, Kind, Quotas};
use crate::security::secret::NodeLogin;
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::shard::Class;

/// The keys of Fetch and ShareFetch.
const FETCHES: [i16; 2] = [1, 78];
/// The longest that a connection's first produce waits. It is well within clients' timeouts.
const FIRST_PRODUCE_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
#[error("its client's new connections bring more than its producer_byte_rate")]
pub struct NoTurn;

/// The buckets of one user and client id, under one state of the quotas.
pub struct Allowance {
    client_id: Box<[u8]>,
    quotas: Weak<Quotas>,
    buckets: [Option<Arc<Bucket>>; Kind::ALL.len()],
    /// False if it has had to share a bucket for lack of room.
    is_lasting: bool,
}

pub struct Throttle {
    user: String,
    /// That of the latest request.
    allowance: RefCell<Option<Rc<Allowance>>>,
    held_until: Cell<Option<Instant>>,
    timer: RefCell<Option<Box<Sleep>>>,
    has_fetched: Cell<bool>,
    /// The number of the latest. A request that has had to wait for memory is decoded again.
    charged_produce: Cell<Option<u64>>,
    /// Whether its time on the core is measured, since when, and what is not yet charged of it.
    is_timed: Cell<bool>,
    running_since: Cell<Option<Instant>>,
    uncharged: Cell<Duration>,
}

impl Throttle {
    pub fn new(user: &str) -> Self {
        Self {
            user: user.into(),
            allowance: None.into(),
            held_until: None.into(),
            timer: None.into(),
            has_fetched: false.into(),
            charged_produce: None.into(),
            is_timed: false.into(),
            running_since: None.into(),
            uncharged: Duration::ZERO.into(),
        }
    }

    #[inline]
    pub fn is_held(&self) -> bool {
        self.held_until.get().is_some()
    }

    #[inline]
    pub fn lacks_timer(&self) -> bool {
        self.is_held() && self.timer.borrow().is_none()
    }

    /// For a connection that is held. It is ready when that has ended.
    #[cold]
    pub fn poll_release(&self, context: &mut std::task::Context<'_>) -> Poll<()> {
        if let Some(until) = self.held_until.get().filter(|&until| until > host::now()) {
            let mut timer = self.timer.borrow_mut();
            let timer = timer.get_or_insert_with(|| Box::new(host::sleep_until(until)));
            std::task::ready!(timer.poll(context));
        }
        self.held_until.set(None);
        self.timer.take();
        Poll::Ready(())
    }

    /// Comes before each of the connection's turns on its core.
    #[inline]
    pub fn begin_turn(&self) {
        if self.is_timed.get() {
            self.running_since.set(Some(host::now()));
        }
    }

    #[inline]
    pub fn end_turn(&self) {
        if let Some(since) = self.running_since.take() {
            self.uncharged.update(|time| time + host::since(since));
        }
    }

    fn take_time(&self, now: Instant) -> Duration {
        let since = self.running_since.replace(Some(now)).unwrap_or(now);
        self.uncharged.take() + now.saturating_duration_since(since)
    }
}

impl Context {
    /// Finds the request's quotas.
    #[inline]
    pub fn meet_quotas(&mut self) {
        if self.shard().limits_clients() {
            self.allowance = self.find_allowance();
        }
        let is_timed = self.bucket(Kind::RequestPercentage).is_some();
        self.channel.throttle.is_timed.set(is_timed);
    }

    #[inline(never)]
    fn find_allowance(&self) -> Option<Rc<Allowance>> {
        if self.is_from_a_node() {
            return None;
        }
        let (image, throttle) = (self.image(), &self.channel.throttle);
        let mut known = throttle.allowance.borrow_mut();
        let is_current = |known: &Rc<Allowance>| {
            known.is_lasting
                && known.quotas.as_ptr() == Arc::as_ptr(&image.quotas)
                && *known.client_id == *self.client_id.as_bytes()
        };
        if !known.as_ref().is_some_and(is_current) {
            let mut allowance = Allowance {
                client_id: self.client_id.as_bytes().into(),
                quotas: Arc::downgrade(&image.quotas),
                buckets: Default::default(),
                is_lasting: true,
            };
            for rule in (image.quotas).of_client(&throttle.user, &self.client_id.to_string()) {
                let usage = &self.channel.server.quota_usage;
                let (bucket, is_own) = usage.bucket(&rule, self.config(), host::now());
                allowance.buckets[rule.kind as usize] = Some(bucket);
                allowance.is_lasting &= is_own;
            }
            *known = Some(allowance.into());
        }
        known.clone()
    }

    /// Where nodes have no secret, anybody with their rights is taken for one, as in a fetch.
    fn is_from_a_node(&self) -> bool {
        self.channel.node_login.get() == NodeLogin::Proven
            || self.client_id.as_bytes() == peer::CLIENT_ID.as_bytes()
                && self.config().is_clustered()
                && self.may_be_a_node()
                && (self.access()).may(Operation::ClusterAction, Target::Cluster)
    }

    #[inline]
    pub fn bucket(&self, kind: Kind) -> Option<&Bucket> {
        self.allowance.as_ref()?.buckets[kind as usize].as_deref()
    }

    /// Comes before the request is served, so that nothing more is read of a client that it puts over.
    #[inline]
    pub fn charge_produce(&self) {
        let (charged, sequence) = (&self.channel.throttle.charged_produce, Some(self.sequence));
        if charged.replace(sequence) != sequence && self.allowance.is_some() {
            self.charge(Kind::ProducerByteRate, self.frame_size as f64);
            self.charge_time();
        }
    }

    /// Whether [`Self::admit_first_produce`] takes the place of [`Self::charge_produce`].
    #[inline]
    pub fn is_first_produce_under_quota(&self) -> bool {
        self.bucket(Kind::ProducerByteRate).is_some()
            && self.channel.throttle.charged_produce.get().is_none()
    }

    /// Waits before the request is served, or a client could escape its quota by connecting again.
    pub async fn admit_first_produce(&self) -> Result<(), NoTurn> {
        let (memory, now) = (&self.shard().requests, host::now());
        // Those that wait must leave other clients room for their requests.
        let may_wait = memory.used() < memory.limit(Class::Large) / 2;
        let patience = FIRST_PRODUCE_PATIENCE * u32::from(may_wait);
        let turn = (self.bucket(Kind::ProducerByteRate))
            .and_then(|bucket| bucket.take_turn(self.frame_size as f64, patience, now));
        let Some(wait) = turn else {
            self.turn().await;
            return Err(NoTurn);
        };
        if !wait.is_zero() {
            self.hold(Kind::ProducerByteRate, wait, now);
            host::sleep(wait).await;
            self.lap(Stage::Wait);
        }
        self.charge_produce();
        Ok(())
    }

    /// Holds the connection if this goes over a quota.
    fn charge(&self, kind: Kind, amount: f64) {
        if let Some(bucket) = self.bucket(kind) {
            let now = host::now();
            self.hold(kind, bucket.charge(amount, now), now);
        }
    }

    /// Of several waits the longest holds.
    pub fn hold(&self, kind: Kind, wait: Duration, now: Instant) {
        let throttle = &self.channel.throttle;
        let (earlier, until) = (
            throttle.held_until.get().unwrap_or(now).max(now),
            now + wait,
        );
        if until > earlier {
            throttle.held_until.set(Some(until));
            throttle.timer.take();
            self.shard().throttled.note(kind, until - earlier);
        }
    }

    /// Charges the connection's time on its core since the last such charge.
    fn charge_time(&self) {
        if self.bucket(Kind::RequestPercentage).is_some() {
            let time = self.channel.throttle.take_time(host::now());
            self.charge(Kind::RequestPercentage, time.as_secs_f64());
        }
    }

    /// A window's worth, so that a consumer's waits stay short.
    #[inline]
    pub fn most_to_fetch(&self) -> usize {
        (self.bucket(Kind::ConsumerByteRate)).map_or(usize::MAX, |bucket| {
            (bucket.per_second() * self.config().quota_window_seconds as f64) as usize
        })
    }

    /// A connection's first fetch has waited for nothing. So it gets no records while its client is
    /// over the quota, or a client could escape that by connecting again.
    #[inline]
    pub fn must_wait_to_fetch(&self) -> bool {
        self.bucket(Kind::ConsumerByteRate).is_some_and(|bucket| {
            !self.channel.throttle.has_fetched.replace(true) && !bucket.wait(host::now()).is_zero()
        })
    }

    /// Charges what is known only by now, and tells the client how long it is still held.
    #[inline]
    pub fn settle<R: Request>(&self, response: &mut R::Response) {
        if self.allowance.is_none() {
            return;
        }
        if FETCHES.contains(&(R::KEY as i16)) && self.bucket(Kind::ConsumerByteRate).is_some() {
            // Records are referenced, and not copied.
            let mut trial = Writer::new();
            write_response::<R>(&mut trial, self.version, 0, response);
            self.charge(Kind::ConsumerByteRate, trial.len() as f64);
        }
        self.charge_time();
        if let Some(until) = self.channel.throttle.held_until.get() {
            let left = until.saturating_duration_since(host::now());
            let milliseconds = left.as_nanos().div_ceil(1_000_000);
            response.set_throttle_time(milliseconds.try_into().unwrap_or(i32::MAX));
        }
    }
}

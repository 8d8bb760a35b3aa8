//! The issuer that a listener believes. A thread of its own keeps its keys fresh.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_channel::oneshot;

use super::endpoint::Endpoint;
use super::keys::KeySet;
use super::validator::{Grant, Rejection, Validator};
use crate::config::{JWKS_URL, Listener};
use crate::host::side::lock;
use crate::security::jaas;

/// However many tokens name unknown keys, the issuer is asked no more often.
const LEAST_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
const WAITING_LOGINS_MAX: usize = 4096;

/// Is told whether the keys could be read.
type Waiter = oneshot::Sender<bool>;

pub struct KeySource {
    endpoint: Endpoint,
    interval: Duration,
}

impl KeySource {
    /// Checks all the listener's settings for OAUTHBEARER, and asks nobody.
    pub fn of(listener: &Listener) -> Result<Self> {
        let settings = &listener.security;
        Validator::new(settings)?;
        let url = settings.get(JWKS_URL).unwrap_or_default();
        let endpoint = Endpoint::new(url, &jaas::oauth_server_options(listener)?);
        let interval = settings.get_or_default("sasl.oauthbearer.jwks.endpoint.refresh.ms");
        let source = Self {
            endpoint: endpoint.context(JWKS_URL)?,
            interval: Duration::from_millis(interval.parse()?),
        };
        // An issuer may be down for now, but a bad file stays bad.
        if source.endpoint.is_file() {
            source.count_keys()?;
        }
        Ok(source)
    }

    fn fetch(&self) -> Result<KeySet> {
        let keys = self.endpoint.get().and_then(|text| KeySet::parse(&text));
        keys.with_context(|| format!("cannot read the keys at {}", self.endpoint))
    }

    /// Blocks, and fails if there are none.
    pub fn count_keys(&self) -> Result<usize> {
        let count = self.fetch()?.len();
        ensure!(count > 0, self.lack_of_keys());
        Ok(count)
    }

    fn lack_of_keys(&self) -> String {
        format!("{} has no public key for signatures", self.endpoint)
    }

    pub fn warning(&self) -> Option<String> {
        let risk = "has no TLS, so whoever can change that traffic can log in as anybody";
        (self.endpoint.is_exposed()).then(|| format!("{} {risk}", self.endpoint))
    }

    fn keep_fresh(self, keys: &Mutex<Arc<KeySet>>, requests: &Receiver<Waiter>) {
        let (mut waiters, mut was_read) = (Vec::<Waiter>::new(), true);
        loop {
            // Those that come during a fetch may need a key that is newer than its answer.
            waiters.extend(requests.try_iter().take(WAITING_LOGINS_MAX));
            let (began, fetched) = (Instant::now(), self.fetch());
            let is_read = fetched.is_ok();
            match fetched {
                Ok(fresh) => {
                    if fresh.len() == 0 {
                        tracing::warn!("{}", self.lack_of_keys());
                    } else if !was_read {
                        tracing::info!("the keys at {} can be read again", self.endpoint);
                    }
                    *lock(keys) = fresh.into();
                }
                Err(error) => {
                    let count = lock(keys).len();
                    tracing::warn!("{error:#}; the {count} that are known stay in use");
                }
            }
            was_read = is_read;
            for waiter in waiters.drain(..) {
                let _ = waiter.send(is_read);
            }
            let rest = match is_read {
                true => self.interval,
                false => self.interval.min(RETRY_INTERVAL),
            };
            match requests.recv_timeout(rest) {
                Ok(waiter) => waiters.push(waiter),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            std::thread::sleep(LEAST_INTERVAL.saturating_sub(began.elapsed()));
        }
    }
}

pub struct Issuer {
    validator: Validator,
    keys: Arc<Mutex<Arc<KeySet>>>,
    requests: SyncSender<Waiter>,
}

impl Issuer {
    /// It does not wait for the keys, so that an issuer that is down keeps no broker from starting.
    pub fn start(listener: &Listener) -> Result<Self> {
        let source = KeySource::of(listener)?;
        if let Some(warning) = source.warning() {
            tracing::warn!("{warning}");
        }
        let (requests, received) = mpsc::sync_channel(WAITING_LOGINS_MAX);
        let issuer = Self {
            validator: Validator::new(&listener.security)?,
            keys: Arc::default(),
            requests,
        };
        let keys = issuer.keys.clone();
        let thread = std::thread::Builder::new().name("jwks".into());
        thread.spawn(move || source.keep_fresh(&keys, &received))?;
        Ok(issuer)
    }

    pub fn reload(&self) {
        // A full queue brings that about too.
        let _ = self.requests.try_send(oneshot::channel().0);
    }

    /// A token that no known key has signed waits for the keys to be read again. It is an error,
    /// and no rejection, if they cannot be.
    pub async fn check(&self, token: &str) -> Result<Result<Grant, Rejection>> {
        let check = || {
            let keys = lock(&self.keys).clone();
            self.validator.check(token, &keys)
        };
        let verdict = check();
        if verdict != Err(Rejection::UnknownSigner) {
            return Ok(verdict);
        }
        let (waiter, outcome) = oneshot::channel();
        let is_queued = self.requests.try_send(waiter).is_ok();
        ensure!(is_queued, "too many logins are waiting");
        ensure!(
            outcome.await?,
            "no known key has signed its token, and the issuer's keys cannot be read"
        );
        Ok(check())
    }
}

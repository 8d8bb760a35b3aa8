//! What a worker must not wait for: new connections, leaders and coordinators.
//!
//! Threads do it with the blocking client, and post the results. They start when first needed,
//! and so on the worker's core, where their cost counts as the generator's.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mio::{Registry, Token, Waker};
use rustix::io::Errno;

use super::consumer::MemberNews;
use super::link::{Link, Lost};
use super::outage::{Service, Trouble};
use super::renewal::Watch;
use super::{pacing, topics};
use crate::ids::NodeId;
use crate::protocol::Request;
use crate::tools::client::{self, Cluster, Connection, Options, ShareAssignment, Topic};

pub const POST: Token = Token(usize::MAX - 1);
/// Leaders are looked up this often while any partition waits for one.
const REFRESH_PERIOD: Duration = Duration::from_millis(50);
/// A broker that is cut off from the others may answer for ever with what it last knew.
const REFRESHES_FROM_ONE_BROKER: usize = 20;

/// `usize`s are the numbers of a worker's producers and consumers, which are its clients.
pub enum News {
    /// The topics, or none if the lookup failed, and the brokers' addresses.
    Leaders(Vec<Topic>, Vec<(NodeId, String)>),
    Dialed(Token, Result<Connection>),
    /// A transaction coordinator has done as it was asked, and the producer now has this identity.
    Transaction(usize, super::payload::Identity),
    Member(usize, MemberNews),
    Shares(usize, ShareAssignment),
    /// With the time at which it was over.
    Setback(Service, Trouble, u64),
    Failure(anyhow::Error),
}

#[derive(Clone)]
pub struct Post {
    sender: mpsc::Sender<News>,
    waker: Arc<Waker>,
}

pub struct Network {
    /// A broker is known by its place here.
    brokers: Vec<Broker>,
    pub post: Post,
    pub inbox: mpsc::Receiver<News>,
    pub options: Options,
    registry: Arc<Registry>,
    topics: Vec<String>,
    refresher: Option<mpsc::Sender<()>>,
    is_refreshing: bool,
}

struct Broker {
    id: NodeId,
    address: String,
    dialer: Option<mpsc::Sender<Token>>,
}

/// A client's connection to one broker, which is made again when it is needed.
pub struct Line<R> {
    pub link: Option<Link<R>>,
    is_dialing: bool,
    /// When the broker last answered, or was asked with no answer owing.
    pub heard_at: u64,
}

pub fn token(client: usize, broker: usize) -> Token {
    Token(client << 16 | broker)
}

pub fn client_and_broker(token: Token) -> (usize, usize) {
    (token.0 >> 16, token.0 & 0xffff)
}

impl Post {
    pub fn send(&self, news: News) {
        // The worker is gone once the run is over.
        if self.sender.send(news).is_ok() {
            let _ = self.waker.wake();
        }
    }

    /// Runs `call`, and reports the outage if it had to be repeated.
    pub fn noting_setback<T>(
        &self,
        service: Service,
        cluster: &mut Cluster,
        call: impl FnOnce(&mut Cluster) -> client::Result<T>,
    ) -> client::Result<T> {
        cluster.setback = None;
        let result = call(cluster);
        if let Some(setback) = cluster.setback.take() {
            let [since, until] = [setback.since, setback.until]
                .map(|it| pacing::now().saturating_sub(it.elapsed().as_nanos() as u64));
            let trouble = Trouble {
                since,
                broker: None,
                cause: setback.cause,
            };
            self.send(News::Setback(service, trouble, until));
        }
        result
    }

    /// Starts a thread whose failure ends the run.
    pub fn spawn(
        &self,
        job: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> Result<JoinHandle<()>> {
        let post = self.clone();
        let run = move || job(&post).unwrap_or_else(|error| post.send(News::Failure(error)));
        thread::Builder::new()
            .spawn(run)
            .context("cannot start a thread")
    }
}

impl Network {
    pub fn new(registry: &Registry, options: Options, topics: Vec<String>) -> Result<Self> {
        let (sender, inbox) = mpsc::channel();
        let waker = Arc::new(Waker::new(registry, POST)?);
        Ok(Self {
            brokers: Vec::new(),
            post: Post { sender, waker },
            inbox,
            options,
            registry: registry.try_clone()?.into(),
            topics,
            refresher: None,
            is_refreshing: false,
        })
    }

    pub fn learn(&mut self, id: NodeId, address: String) {
        let dialer = None;
        match self.find(id) {
            Some(known) if self.brokers[known].address == address => {}
            Some(moved) => {
                self.brokers[moved] = Broker {
                    id,
                    address,
                    dialer,
                }
            }
            None => self.brokers.push(Broker {
                id,
                address,
                dialer,
            }),
        }
    }

    pub fn find(&self, id: NodeId) -> Option<usize> {
        self.brokers.iter().position(|broker| broker.id == id)
    }

    pub fn id(&self, broker: usize) -> NodeId {
        self.brokers[broker].id
    }

    pub fn trouble(&self, broker: Option<usize>, since: u64, cause: impl ToString) -> Trouble {
        Trouble {
            since,
            broker: broker.map(|broker| self.id(broker)),
            cause: cause.to_string(),
        }
    }

    /// Asks for [`News::Leaders`], unless it is on its way.
    pub fn refresh(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_refreshing, true) {
            return Ok(());
        }
        if self.refresher.is_none() {
            let (sender, wishes) = mpsc::channel();
            let (options, topics) = (self.options.clone(), self.topics.clone());
            self.post
                .spawn(move |post| refresh(options, &topics, &wishes, post))?;
            self.refresher = Some(sender);
        }
        let _ = self.refresher.as_ref().map(|refresher| refresher.send(()));
        Ok(())
    }

    /// Every trouble begins with that.
    pub fn has_refreshed(&self) -> bool {
        self.refresher.is_some()
    }

    pub fn refreshed(&mut self) {
        self.is_refreshing = false;
    }

    /// Asks for [`News::Dialed`], unless it is on its way.
    pub fn dial<R>(&mut self, line: &mut Line<R>, token: Token) -> Result<()> {
        if std::mem::replace(&mut line.is_dialing, true) {
            return Ok(());
        }
        let broker = &mut self.brokers[client_and_broker(token).1];
        if broker.dialer.is_none() {
            let (sender, tokens) = mpsc::channel();
            let (address, options) = (broker.address.clone(), self.options.clone());
            self.post
                .spawn(move |post| dial(&address, &options, &tokens, post))?;
            broker.dialer = Some(sender);
        }
        let _ = broker.dialer.as_ref().map(|dialer| dialer.send(token));
        Ok(())
    }

    /// Fails with [`Lost`] if another attempt may do better.
    pub fn attach<R: Request>(
        &self,
        line: &mut Line<R>,
        token: Token,
        dialed: Result<Connection>,
    ) -> Result<()> {
        line.is_dialing = false;
        let registry = self.registry.clone();
        line.link = Some(Link::new(dialed?, Watch { registry, token })?);
        Ok(())
    }
}

impl<R> Default for Line<R> {
    fn default() -> Self {
        Self {
            link: None,
            is_dialing: false,
            heard_at: 0,
        }
    }
}

fn refresh(
    mut options: Options,
    names: &[String],
    wishes: &mpsc::Receiver<()>,
    post: &Post,
) -> Result<()> {
    // Any broker will do, so a silent one is soon passed over.
    options.request_timeout = options.request_timeout.min(options.connect_timeout);
    let mut cluster = Cluster::unconnected(&options);
    let mut next = Instant::now();
    for (round, ()) in (1..).zip(wishes) {
        thread::sleep(next.saturating_duration_since(Instant::now()));
        let topics = topics::look_up(&mut cluster, names).ok();
        next = Instant::now() + REFRESH_PERIOD;
        let addresses = cluster.addresses();
        if topics.is_none() || round % REFRESHES_FROM_ONE_BROKER == 0 {
            options.bootstrap_servers.rotate_left(1);
            cluster = Cluster::unconnected(&options);
        }
        post.send(News::Leaders(topics.unwrap_or_default(), addresses));
    }
    Ok(())
}

fn dial(
    address: &str,
    options: &Options,
    tokens: &mpsc::Receiver<Token>,
    post: &Post,
) -> Result<()> {
    for token in tokens {
        match Connection::connect(address, options) {
            Ok(connection) => post.send(News::Dialed(token, Ok(connection))),
            Err(error) if is_passing(&error) => {
                // The others would only wait for the same, one after another.
                for token in [token].into_iter().chain(tokens.try_iter()) {
                    post.send(News::Dialed(token, Err(Lost(error.to_string()).into())));
                }
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn is_passing(error: &client::Error) -> bool {
    let is_ours = |cause| {
        matches!(
            Errno::from_io_error(cause),
            Some(Errno::MFILE | Errno::NFILE)
        )
    };
    error.is_retriable()
        && !matches!(error, client::Error::Unreachable { cause, .. } if is_ours(cause))
}

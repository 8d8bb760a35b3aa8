//! One broker as a value on a host. It is opened, joined to its cluster, started, served and stopped.

mod recovery;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures_lite::future;

use crate::config::BrokerConfig;
use crate::controller::{self, Controller, DataDir, Metadata, Publisher, Quorum};
use crate::host::side;
use crate::metadata::Image;
use crate::peer::Credentials;
use crate::security::tls::Occasion;
use crate::server::{self, Acceptor, Authenticators, Reconfiguration, Server};
use crate::shard::{Shard, Shards};
use crate::storage::startup;
use crate::{host, replication};

/// What the node may use of its machine.
pub struct Resources {
    pub cpus: Vec<usize>,
    /// File descriptors.
    pub segments: usize,
    pub connections: usize,
    /// All that the process may have, which a recovery must stay inside.
    pub memory: u64,
    /// For sockets' buffers, beyond the least for each. `None` leaves them to the kernel.
    pub socket_bytes: Option<usize>,
}

/// A node that has its keys, its ports and its data directory, and runs nothing yet.
pub struct Opened {
    resources: Resources,
    authenticators: Arc<Authenticators>,
    /// `None` for a node alone.
    credentials: Option<Arc<Credentials>>,
    acceptor: Acceptor,
    data_dir: Arc<DataDir>,
}

impl Opened {
    /// Completes `config` with the limits that fit the memory, and the ports that were chosen.
    pub fn new(config: &mut BrokerConfig, mut resources: Resources) -> Result<Self> {
        let authenticators = Authenticators::open(config)?;
        let credentials = config.is_clustered().then(|| Credentials::load(config));
        let credentials = credentials.transpose()?.map(Arc::new);
        config.fit_limits_to_memory(resources.cpus.len());
        if config.is_clustered() {
            // So that clients cannot take the last descriptors from the quorum.
            resources.connections -=
                controller::QUORUM_CONNECTIONS_MAX.min(resources.connections / 4);
        }
        let acceptor = Acceptor::bind(config, resources.connections, resources.socket_bytes)?;
        let data_dir = Arc::new(DataDir::open(config)?);
        startup::release_ballast(&*host::fs(), data_dir.path())?;
        Ok(Self {
            resources,
            authenticators,
            credentials,
            acceptor,
            data_dir,
        })
    }

    /// In a cluster this waits for the quorum. It may be cancelled.
    pub async fn metadata(&self, config: &Arc<BrokerConfig>) -> Result<Metadata> {
        let stopped_cleanly = startup::was_shut_down_cleanly(&*host::fs(), self.data_dir.path())?;
        if let Some(credentials) = self.credentials.clone() {
            let node = config.node_id;
            let port = server::listen(&config.quorum_listener()?.bind, "--voters")
                .with_context(|| format!("cannot take the place of node {node} in the quorum"))?;
            let quorum = Quorum::join(&self.data_dir, config, credentials, port, stopped_cleanly);
            return quorum.await.map(Metadata::Shared);
        }
        let mut store = controller::Store::open(&self.data_dir, config)?;
        if !stopped_cleanly {
            // Records that consumers have read may be gone, and a new epoch is how they learn of it.
            store.commit(store.image().raise_leader_epochs())?;
        }
        Ok(Metadata::Alone(store))
    }

    /// Starts the cores and recovers the logs. After a clean stop, most open while the node serves.
    pub async fn start(self, config: &Arc<BrokerConfig>, metadata: Metadata) -> Result<Node> {
        let (image, path) = (metadata.image(), self.data_dir.path());
        let Resources {
            cpus,
            segments,
            memory,
            ..
        } = self.resources;
        let (authenticators, credentials) = (self.authenticators.clone(), self.credentials.clone());
        let listeners = Reconfiguration::new(authenticators, &self.acceptor, credentials);
        // The trust store that the node was started with may let in more than the operator means to.
        (listeners.follow(image.config(), Occasion::Start)).context(
            "a store that was set while this node ran must be put back; if it is lost, put a PEM \
             file in its place, which needs no password",
        )?;
        let shards = Shards::start(&cpus, config, &image, self.credentials.as_ref(), segments)?;
        (recovery::recover(&shards, path, &image, memory).await)
            .with_context(|| format!("cannot open the logs in {}", path.display()))?;
        (shards.on_each(|shard| async move { shard.load_coordinators() })).await;
        self.authenticators.warn(config, &image);
        let publish = publisher(shards.clone(), listeners.clone(), image);
        let controller = Controller::start(metadata, publish)?;
        let (reporter, throttle) = (controller.clone(), Arc::default());
        let replicating = shards.on_each(|shard| {
            let (replicas, peers) = (shard.replicas.clone(), shard.peers.clone());
            replication::start(replicas, reporter, peers, throttle)
        });
        replicating.await;
        shards.on_each(Shard::start_delivering_markers).await;
        let creator = controller.clone();
        (shards.on_each(|shard| async move { shard.start_shares(creator) })).await;
        recovery::open_deferred(&shards);
        (shards.on_each(|shard| async { crate::scrub::start(shard) })).await;
        Ok(Node {
            server: Server::new(controller, listeners),
            shards,
            acceptor: self.acceptor,
            data_dir: self.data_dir,
        })
    }
}

/// A topic is announced only once its partitions exist on every core.
fn publisher(shards: Shards, listeners: Reconfiguration, mut last: Arc<Image>) -> Publisher {
    Box::new(move |image| {
        let has_new_settings = !std::ptr::eq(last.config(), image.config());
        last = image.clone();
        let changed = has_new_settings.then(|| (listeners.clone(), image.clone()));
        let (shards, applied) = (shards.clone(), image.clone());
        let applying = shards.on_each(move |shard| shard.apply(applied));
        Box::pin(async move {
            applying.await;
            (shards.on_each(move |shard| async move { shard.announce(image) })).await;
            if let Some((listeners, image)) = changed {
                let follow = move || listeners.follow(image.config(), Occasion::Reload);
                if let Ok(Err(error)) = side::compute(follow).await {
                    tracing::error!("{error:#}");
                }
            }
        })
    })
}

pub struct Node {
    server: Arc<Server>,
    shards: Shards,
    acceptor: Acceptor,
    data_dir: Arc<DataDir>,
}

pub enum Phase<'a> {
    Serving(&'a Shards),
    Stopping,
}

impl Node {
    pub fn server(&self) -> &Server {
        &self.server
    }

    pub fn shards(&self) -> &Shards {
        &self.shards
    }

    /// Serves until `stop` ends or the cluster expels the node, and then shuts down cleanly.
    pub async fn serve(self, stop: impl Future<Output = ()>, enter: impl Fn(Phase)) -> Result<()> {
        let (shards, controller) = (&self.shards, &self.server.controller);
        let stopped = async {
            stop.await;
            Ok(())
        };
        let expelled = async {
            match controller.quorum() {
                Some(quorum) => bail!(quorum.expulsion().await),
                None => future::pending().await,
            }
        };
        let failed = async {
            if let Some(quorum) = controller.quorum() {
                quorum.begin_serving().await;
            }
            enter(Phase::Serving(shards));
            let accepting = self.acceptor.run(shards, &self.server);
            accepting.await.context("cannot accept connections")
        };
        let outcome = future::or(future::or(expelled, stopped), failed).await;

        enter(Phase::Stopping);
        if let Some(quorum) = controller.quorum() {
            quorum.hand_over().await;
        }
        controller.stop().await;
        let closed = shards.on_each(|shard| shard.stop()).await;
        (closed.into_iter().collect::<std::io::Result<()>>())
            .context("the shutdown was not clean, so the next start will recover")?;
        startup::mark_clean_shutdown(&*host::fs(), self.data_dir.path())?;
        tracing::info!("shut down cleanly");
        outcome
    }
}

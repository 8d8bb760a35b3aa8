//! A node's way from its data directory to a registration with the cluster.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures_util::future::{join, try_join};

use super::formation::{self, Outcome, VoterProbe, WaitLog};
use super::messages::{ControllerRequest, History, NodeInfo, Registration, node_of};
use super::node::{ATTEMPT_TIMEOUT, RaftNode};
use super::recovered;
use super::rejoining::{Rejoin, decide_rejoin};
use super::runs::Runs;
use super::service::Service;
use super::storage::Storage;
use super::transport::Transport;
use crate::config::{Address, BrokerConfig};
use crate::controller::data_dir::Identity;
use crate::controller::{DataDir, Store};
use crate::host::net::Port;
use crate::host::side::{self, lock, sleep};
use crate::metadata::{Broker, Image, Refusal, Startup, id};
use crate::peer::Credentials;
use crate::protocol::ErrorCode;

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const DUPLICATE_RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Joiner {
    config: Arc<BrokerConfig>,
    identity: Identity,
    storage: Storage,
    runs: Runs,
    transport: Arc<Transport>,
    service: Arc<Service>,
    /// Those that the log named at the start, before it may have been given up.
    former_voters: Vec<Address>,
    /// The metadata from running alone, until the node is in a cluster.
    alone: Option<Arc<Image>>,
}

impl Joiner {
    pub async fn new(
        data_dir: &DataDir,
        config: &Arc<BrokerConfig>,
        credentials: Arc<Credentials>,
        mut port: Port,
    ) -> Result<Self> {
        let identity = data_dir.identity.clone();
        if identity.is_member && data_dir.has_earlier_format()? {
            formation::check_release_of_voters(config, credentials.clone()).await?;
        }
        data_dir.raise_format()?;
        let mut storage = Storage::open(data_dir.path(), config.node_id)?;
        let runs = Runs::open(data_dir.path(), &storage)?;
        if storage.voters().is_empty() && (runs.is_new || runs.is_copy()) {
            // The original may have gone on to vote under this id.
            storage.reset_identity().await?;
            runs.save().await?;
        }
        // A founder may have stopped between storing its first snapshot and noting that.
        let is_member = identity.is_member || storage.snapshot().is_some();
        let alone = match is_member {
            true => None,
            false => Some(Store::open(data_dir, config)?),
        };
        let listener = config.quorum_listener()?;
        let mut address = listener.advertised;
        if address.port == 0 {
            // The others know a member by its last port. They may need it to elect a leader, or
            // to find it for a recovery.
            let last = storage.members().addresses.remove(&storage.raft_id);
            let again = last.and_then(|last| Port::bind(&listener.bind.host, last.port).ok());
            port = again.filter(|_| listener.bind.port == 0).unwrap_or(port);
            address.port = port.address()?.port();
        }
        let former_voters = storage.voters().into_values().collect();
        if let Some(later) = storage.successor() {
            recovered::leave_old_quorum(&mut storage, data_dir.path(), later).await?;
        }
        let info = NodeInfo {
            raft_id: storage.raft_id,
            address,
            cluster_id: is_member.then(|| identity.cluster_id.clone()),
            history: match &alone {
                Some(store) if store.image().topics().next().is_some() => History::Topics,
                Some(store) if store.log.length() > 0 => History::Settings,
                _ => History::Nothing,
            },
            voters: config.voters.clone(),
            leads: false,
            broker: (!is_member).then(|| Broker {
                directory: identity.directory_id,
                raft_id: storage.raft_id,
                ..Broker::local(config)
            }),
            lineage: storage.lineage(),
        };
        let mut transport = Transport::new(credentials, info);
        transport.stored_voters = storage.voters().into_keys().map(node_of).collect();
        let transport = Arc::new(transport);
        let service = Service::start(transport.clone(), storage.clone(), port)?;
        *lock(&service.directory) = (!runs.is_old()).then_some(identity.directory_id);
        Ok(Self {
            config: config.clone(),
            identity,
            runs,
            service,
            former_voters,
            storage,
            transport,
            alone: alone.map(|store| store.image()),
        })
    }

    /// Returns the node and its broker epoch, once its image is at least as new as its registration.
    pub async fn join(mut self, stopped_cleanly: bool) -> Result<(Arc<RaftNode>, i64, Runs)> {
        let (transport, service) = (self.transport.clone(), self.service.clone());
        let empty = Image::new(&self.identity.cluster_id, &self.config);
        let is_copy = self.runs.is_copy() && self.storage.snapshot().is_some();
        let copied = is_copy.then(|| self.storage.image(&empty));
        let mut rejoin = Rejoin::Resume { may_campaign: true };
        let (mut member, mut is_founder) = (None, false);
        match self.alone.take() {
            Some(alone) => {
                member = self.enter(&service, &alone).await?;
                is_founder = member.is_none();
            }
            None if self.storage.voters().is_empty() => drop(VoterProbe::take(&transport).await?),
            None => {
                let decided = decide_rejoin(&service, &mut self.runs, self.identity.directory_id);
                let greeted = recovered::greet_learners(&transport, &self.storage);
                let probed = async { join(VoterProbe::take(&transport), greeted).await.0 };
                tokio::select! {
                    biased;
                    _ = transport.until_replaced() => {}
                    both = try_join(decided, probed) => rejoin = both?.0,
                    refusal = watch_the_voters(&transport) => return Err(refusal),
                }
            }
        }
        if self.follow_recovery(is_founder).await? {
            rejoin = Rejoin::Resume {
                may_campaign: false,
            };
        }
        let may_campaign = match rejoin {
            Rejoin::Resume { may_campaign } => may_campaign,
            Rejoin::JoinAsLearner { leader } => {
                self.storage.reset_identity().await?;
                service.is_in_doubt.store(false, Ordering::Relaxed);
                member = Some(leader);
                false
            }
        };
        let node = self.start_raft(member).await?;
        service.node.get_or_init(|| node.clone());
        node.raft.runtime_config().elect(may_campaign);
        if may_campaign {
            side::spawn(node.clone().call_first_election());
        }
        if is_founder {
            let (id, voters) = (&self.identity.cluster_id, &self.config.voters);
            tracing::info!("founded cluster {id} with the voters {voters}");
        }
        let storage = self.storage.clone();
        let epoch = tokio::select! {
            biased;
            why = recovered::until_replaced(&transport, &storage) => return Err(anyhow!(why)),
            epoch = self.apply(&node, stopped_cleanly, copied.as_ref()) => epoch?,
            refusal = watch_the_voters(&transport) => return Err(refusal),
        };
        node.raft.runtime_config().elect(true);
        service.is_in_doubt.store(false, Ordering::Relaxed);
        side::spawn(warn_of_differing_settings(node.clone()));
        if self.config.quorum_auto_join {
            side::spawn(auto_join(node.clone()));
        }
        Ok((node, epoch, self.runs))
    }

    /// Says whether the node has heard of a recovered quorum, which it is then about to join.
    async fn follow_recovery(&mut self, is_founder: bool) -> Result<bool> {
        let (transport, cluster_id) = (&self.transport, &self.identity.cluster_id);
        (transport.info).send_modify(|info| info.cluster_id = Some(cluster_id.clone()));
        let Some(later) = transport.successor().filter(|_| !is_founder) else {
            transport.forget_successor();
            return Ok(false);
        };
        recovered::leave_old_quorum(&mut self.storage, &self.config.data_dir, later).await?;
        let (id, lineage) = (self.storage.raft_id, self.storage.lineage());
        (transport.info).send_modify(|info| (info.raft_id, info.lineage) = (id, lineage));
        self.service.is_in_doubt.store(false, Ordering::Relaxed);
        Ok(true)
    }

    async fn record_identity(&self) -> Result<()> {
        let identity = self.identity.clone();
        side::on_disk(|_| identity.record_membership()).await?
    }

    async fn start_raft(&self, member: Option<Address>) -> Result<Arc<RaftNode>> {
        if !self.identity.is_member {
            self.record_identity().await?;
        }
        let (cluster_id, transport) = (&self.identity.cluster_id, self.transport.clone());
        (transport.info).send_modify(|it| (it.raft_id, it.broker) = (self.storage.raft_id, None));
        let own = transport.info.borrow().address.clone();
        let listed = self.config.voters.0.iter().map(|(_, at)| at.clone());
        let founder = self.storage.lineage().last().map(|it| it.address.clone());
        let stored = self.former_voters.iter().cloned().chain(founder);
        let mut seeds = Vec::new();
        // A list without ids may name only the voters that the cluster began with.
        // And they may all have been retired while this node was away, in favour of its learners.
        let learners = self.storage.members().addresses.into_values();
        for address in listed.chain(member).chain(stored).chain(learners) {
            if address != own && !seeds.contains(&address) {
                seeds.push(address);
            }
        }
        let (config, storage) = (self.config.clone(), self.storage.clone());
        RaftNode::start(config, cluster_id, storage, transport, seeds).await
    }

    /// Registers this run, and returns its broker epoch. `copied` is the metadata that the
    /// directory came with, if it is a copy.
    async fn apply(
        &mut self,
        node: &Arc<RaftNode>,
        stopped_cleanly: bool,
        copied: Option<&Image>,
    ) -> Result<i64> {
        let recall = ControllerRequest::Recall(self.config.node_id);
        let recall = node.ask::<Option<Broker>>(recall, ATTEMPT_TIMEOUT);
        let answer = recall.await.map_err(refused)?;
        let (earlier, directory) = (answer.value.as_ref(), self.identity.directory_id);
        let (lineage, predates_recovery) = (self.storage.lineage(), self.runs.predates_recovery());
        let mut former = None;
        if predates_recovery {
            let empty = Image::new(&self.identity.cluster_id, &self.config);
            let path = self.config.data_dir.clone();
            former = recovered::prepare_first_run(&lineage, path, empty).await?;
        }
        let copied = former.as_ref().or(copied);
        ensure!(
            predates_recovery || !self.runs.is_ahead_of(answer.version, earlier),
            "the cluster's metadata is older than this node's, so its voters were started from old \
             copies; this node's partitions are untouched, and it can join with an empty --data-dir"
        );
        if let Some(earlier) = earlier {
            self.runs.compare(earlier, directory).await?;
        }
        let is_first_run = earlier.is_some_and(|earlier| lineage.began_after(earlier.epoch));
        let vote = recovered::awaited_vote(node, &lineage, is_first_run).await?;
        let mut epoch = self.register_run(node, stopped_cleanly).await?;
        let (id, image) = (self.config.node_id, node.current().image);
        if copied.is_some_and(|copied| image.counts_on_new_replica(id, copied)) {
            let evidence = "it lacks a partition that this node held";
            self.runs.note_age(evidence).await?;
            epoch = self.register_run(node, stopped_cleanly).await?;
        }
        let version = node.current().version;
        self.runs.note_registration(epoch, version).await?;
        if let Some(recovery) = vote {
            side::spawn(recovered::take_vote(node.clone(), recovery));
        }
        Ok(epoch)
    }

    async fn register_run(&mut self, node: &Arc<RaftNode>, stopped_cleanly: bool) -> Result<i64> {
        if self.runs.is_old() {
            // The cluster then takes it for a new disk.
            self.identity.directory_id = id::random();
            self.record_identity().await?;
            *lock(&self.service.directory) = Some(self.identity.directory_id);
        }
        let incarnation = self.runs.attempt().await?;
        let registration = Registration {
            broker: Broker {
                incarnation,
                directory: self.identity.directory_id,
                raft_id: self.storage.raft_id,
                remembers_runs: true,
                ..Broker::local(&self.config)
            },
            address: self.transport.info.borrow().address.clone(),
            startup: Startup {
                stopped_cleanly,
                is_copy: self.runs.is_copy(),
            },
        };
        register(node, registration).await
    }

    /// Founds the cluster, or takes on its id. In that case it returns the address of a member.
    async fn enter(&mut self, service: &Service, alone: &Image) -> Result<Option<Address>> {
        let own = self.transport.info.borrow().clone();
        match formation::find_or_found(service).await? {
            Outcome::Join(cluster_id, through) => {
                (self.config).check_cluster_id(&cluster_id, &format!("{through} belongs"))?;
                if own.history == History::Settings {
                    tracing::warn!(
                        "the settings and users that this node had alone give way to the cluster's"
                    );
                }
                self.identity.cluster_id = cluster_id;
                Ok(Some(through))
            }
            Outcome::Found(voters) => {
                let whose = "the data directory belongs";
                (self.config).check_cluster_id(&self.identity.cluster_id, whose)?;
                let snapshot = formation::first_snapshot(&own, &voters, alone)?;
                self.storage.save_snapshot(snapshot).await?;
                Ok(None)
            }
        }
    }
}

fn refused(refusal: Refusal) -> anyhow::Error {
    anyhow!("the cluster refuses this node: {}", refusal.message)
}

/// The node's previous run may have died so lately that the cluster takes it for a twin.
async fn register(node: &Arc<RaftNode>, registration: Registration) -> Result<i64> {
    let ask = ControllerRequest::Register(Box::new(registration));
    // Time without a quorum does not count.
    let mut refused_for = Duration::ZERO;
    loop {
        let refusal = match node.ask(ask.clone(), ATTEMPT_TIMEOUT).await {
            Ok(answer) => {
                node.reach(answer.version).await;
                return Ok(answer.value);
            }
            Err(refusal) => refusal,
        };
        refused_for += DUPLICATE_RETRY_PAUSE;
        if refusal.code != ErrorCode::DUPLICATE_BROKER_REGISTRATION
            || refused_for > 3 * node.session_timeout()
        {
            return Err(refused(refusal));
        }
        sleep(DUPLICATE_RETRY_PAUSE).await;
    }
}

/// Says why joining takes long, and returns if it can never succeed.
async fn watch_the_voters(transport: &Transport) -> anyhow::Error {
    let mut wait_log = WaitLog::new();
    let address = transport.info.borrow().address.clone();
    loop {
        sleep(PROBE_INTERVAL).await;
        match VoterProbe::take(transport).await {
            Ok(probe) => wait_log.say(&format!(
                "most of the voters to run, and to reach this node at {address}{}",
                probe.failures()
            )),
            Err(refusal) => return refusal,
        }
    }
}

/// It is refused until the node is serving and has caught up.
async fn auto_join(node: Arc<RaftNode>) {
    let ask = ControllerRequest::SetVoter {
        node: node.config.node_id,
        is_voter: true,
    };
    while node.ask::<()>(ask.clone(), ATTEMPT_TIMEOUT).await.is_err() {
        sleep(PROBE_INTERVAL).await;
    }
}

async fn warn_of_differing_settings(node: Arc<RaftNode>) {
    let mut known = Vec::new();
    loop {
        let applied = node.current();
        let differences = applied.image.differing_settings();
        if differences != known && differences.is_empty() {
            tracing::info!("this node's settings no longer differ from the cluster's");
        } else if differences != known {
            tracing::warn!(
                "this node's settings differ from the cluster's, which hold until every node has \
                 the new value: {}",
                differences.join("; ")
            );
        }
        known = differences;
        let next = applied.version + 1;
        drop(applied);
        node.reach(next).await;
    }
}

//! What each listener asks of a new connection, and the reloading of certificates.

use std::collections::BTreeMap;
use std::net::ToSocketAddrs;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use futures_channel::oneshot;
use tokio::sync::mpsc;

use crate::config::{BrokerConfig, JWKS_URL, Listener, SecuritySettings, Settings};
use crate::host;
use crate::host::side::{self, lock};
use crate::metadata::{Image, Users};
use crate::security::jaas;
use crate::security::listed_users::ListedUsers;
use crate::security::oauth::{Issuer, KeySource};
use crate::security::sasl::Mechanism;
use crate::security::scram::{Credential, Hash};
use crate::security::secret::Secret;
use crate::security::tls::{self, MappingRules, Occasion};

const WAITING_PASSWORDS_MAX: usize = 4096;

type PasswordCheck = (Credential, String, oneshot::Sender<bool>);

pub struct Authenticators {
    /// In the order of the configured listeners.
    pub by_listener: Vec<Authenticator>,
    pub node_secret: Option<Secret>,
    pub listed_users: ListedUsers,
    passwords: mpsc::Sender<PasswordCheck>,
    hashing: side::Thread,
}

pub struct Authenticator {
    listener: Listener,
    tls: Option<Mutex<tls::Server>>,
    /// What `tls` is read from. Clients may change the stores. Readings take turns on this lock.
    stores: Mutex<SecuritySettings>,
    reloads: AtomicU64,
    pub mapping_rules: MappingRules,
    /// Empty without SASL.
    pub mechanisms: Vec<Mechanism>,
    /// If OAUTHBEARER is among them.
    pub issuer: Option<Issuer>,
    /// From the listener's JAAS line or file. If there are any, PLAIN admits no others.
    plain_users: BTreeMap<String, Credential>,
}

impl Authenticators {
    /// Reads every key, and from then on reads them again at each SIGHUP.
    pub fn open(config: &BrokerConfig) -> Result<Arc<Self>> {
        let open = |listener: &Listener| {
            Authenticator::new(listener)
                .with_context(|| format!("cannot secure listener {}", listener.name))
        };
        let (passwords, mut checks) = mpsc::channel(WAITING_PASSWORDS_MAX);
        let authenticators = Arc::new(Self {
            by_listener: config.listeners.iter().map(open).collect::<Result<_>>()?,
            node_secret: Secret::load(config)?,
            listed_users: ListedUsers::load(config)?,
            passwords,
            hashing: side::Thread::start_without_sockets("passwords")?,
        });
        let reloaded = authenticators.clone();
        host::on_reload(move || reloaded.by_listener.iter().for_each(Authenticator::reload))?;
        authenticators.hashing.spawn(async move {
            while let Some((credential, password, verdict)) = checks.recv().await {
                if !verdict.is_canceled() {
                    let _ = verdict.send(credential.matches_password(&password));
                }
            }
        });
        Ok(authenticators)
    }

    /// A secret that is a password may be weak, so it counts only where Kafka would take it.
    pub fn node_secret_on(&self, config: &BrokerConfig, listener: usize) -> Option<&Secret> {
        let is_for_nodes = config.listeners[listener].name == config.replication_listener().name;
        (self.node_secret.as_ref()).filter(|_| is_for_nodes || !config.is_account_the_secret())
    }

    /// Of the certificates in use, by the name of each listener that has TLS.
    pub fn expiries(&self) -> impl Iterator<Item = (&str, Arc<[tls::Expiry]>)> {
        (self.by_listener.iter()).filter_map(|it| Some((&*it.listener.name, it.tls()?.expiries)))
    }

    /// One thread hashes for all cores, so that a flood of logins slows only logins.
    pub async fn check_password(&self, credential: Credential, password: &str) -> Result<bool> {
        let (verdict, answer) = oneshot::channel();
        let queued = (self.passwords).try_send((credential, password.into(), verdict));
        ensure!(queued.is_ok(), "too many logins are waiting");
        Ok(answer.await?)
    }

    /// Logs what the operator may not have meant.
    pub fn warn(&self, config: &BrokerConfig, image: &Image) {
        let users = &image.users;
        if config.authorizer.is_none()
            && (!config.super_users.is_empty() || image.acls.iter().next().is_some())
        {
            tracing::warn!(
                "everyone may do everything: ACLs and super.users count only with authorizer.class.name"
            );
        }
        let has_sasl = |authenticator: &Authenticator| !authenticator.mechanisms.is_empty();
        if !self.listed_users.is_empty() && !self.by_listener.iter().any(has_sasl) {
            tracing::warn!("skidway.users.dir has no effect, since no listener has SASL");
        }
        for authenticator in &self.by_listener {
            let Listener { name, bind, .. } = &authenticator.listener;
            let client_auth = authenticator.listener.security.get("ssl.client.auth");
            let resolved = (bind.host.as_str(), bind.port).to_socket_addrs();
            let is_local = resolved
                .is_ok_and(|mut all| all.all(|address| address.ip().to_canonical().is_loopback()));
            let needs_certificate = authenticator.tls.is_some() && client_auth == Some("required");
            if authenticator.mechanisms.is_empty() {
                if !is_local && !needs_certificate {
                    tracing::warn!(
                        "listener {name} is open beyond this machine without authentication; \
                         use SASL_SSL, or SSL with ssl.client.auth=required"
                    );
                }
            } else if users.names().next().is_none()
                && authenticator.issuer.is_none()
                && self.listed_users.is_empty()
                && authenticator.plain_users.is_empty()
            {
                tracing::warn!(
                    "nobody can log in on listener {name} yet; create a user with `skidway users`"
                );
            }
            let is_readable = !is_local && authenticator.tls.is_none();
            for mechanism in authenticator.mechanisms.iter().filter(|_| is_readable) {
                let secrets = match mechanism {
                    Mechanism::Plain => "PLAIN passwords",
                    Mechanism::OAuthBearer => "tokens",
                    Mechanism::Scram(_) => continue,
                };
                tracing::warn!(
                    "listener {name} takes {secrets} without TLS, so the network can read them"
                );
            }
        }
    }
}

impl Authenticator {
    fn new(listener: &Listener) -> Result<Self> {
        let settings = &listener.security;
        let hash = |(user, password): (String, String)| {
            (user, Credential::from_password(Hash::Sha256, &password))
        };
        let tls =
            (listener.protocol.has_tls()).then(|| tls::server_config(settings, Occasion::Start));
        Ok(Self {
            listener: listener.clone(),
            tls: tls.transpose()?.map(Mutex::new),
            stores: settings.clone().into(),
            reloads: AtomicU64::new(0),
            mapping_rules: mapping_rules(listener)?,
            mechanisms: mechanisms(listener)?,
            issuer: (listener.takes_tokens().then(|| Issuer::start(listener))).transpose()?,
            plain_users: plain_users(listener)?.into_iter().map(hash).collect(),
        })
    }

    /// Everything that would keep the listener from opening.
    pub fn faults(listener: &Listener) -> Vec<anyhow::Error> {
        let mut faults = match listener.protocol.has_tls() {
            true => tls::server_faults(&listener.security),
            false => Vec::new(),
        };
        faults.extend(mapping_rules(listener).err());
        faults.extend(plain_users(listener).err());
        if listener.takes_tokens() {
            faults.extend(KeySource::of(listener).err());
        }
        faults
    }

    /// How often [`Self::tls`] has changed.
    #[inline]
    pub fn reloads(&self) -> u64 {
        self.reloads.load(Ordering::Acquire)
    }

    pub fn tls(&self) -> Option<tls::Server> {
        Some(lock(self.tls.as_ref()?).clone())
    }

    /// A decoy, if the user is unknown.
    pub fn plain_credential(&self, user: &str, users: &Users) -> Credential {
        if self.plain_users.is_empty() {
            return users.credential_or_decoy(user, None);
        }
        let decoy = Credential::decoy(Hash::Sha256, user, &[], None);
        self.plain_users.get(user).unwrap_or(&decoy).clone()
    }

    fn reload(&self) {
        self.issuer.iter().for_each(Issuer::reload);
        self.reload_stores();
    }

    pub(super) fn reload_stores(&self) {
        if let Err(error) = self.read_stores(&lock(&self.stores), Occasion::Reload) {
            tracing::error!("{error:#}");
        }
    }

    /// Reads the stores if their settings have changed.
    pub(super) fn follow(&self, settings: &SecuritySettings, occasion: Occasion) -> Result<()> {
        let mut stores = lock(&self.stores);
        match std::mem::replace(&mut *stores, settings.clone()) == *settings {
            true => Ok(()),
            false => self.read_stores(settings, occasion),
        }
    }

    fn read_stores(&self, settings: &SecuritySettings, occasion: Occasion) -> Result<()> {
        let Some(current) = &self.tls else {
            return Ok(());
        };
        let name = &self.listener.name;
        let fresh = tls::server_config(settings, occasion).with_context(|| match occasion {
            Occasion::Start => format!("cannot secure listener {name}"),
            Occasion::Reload => format!("listener {name} keeps its old certificates"),
        })?;
        *lock(current) = fresh;
        self.reloads.fetch_add(1, Ordering::Release);
        tracing::info!("listener {name} has reloaded its certificates");
        Ok(())
    }
}

fn mapping_rules(listener: &Listener) -> Result<MappingRules> {
    const NAME: &str = "ssl.principal.mapping.rules";
    MappingRules::parse(listener.security.get_or_default(NAME)).context(NAME)
}

fn mechanisms(listener: &Listener) -> Result<Vec<Mechanism>> {
    if !listener.protocol.has_sasl() {
        return Ok(Vec::new());
    }
    let enabled = listener.security.get_or_default("sasl.enabled.mechanisms");
    let mut mechanisms = Vec::from_iter(enabled.split(',').filter_map(Mechanism::named));
    mechanisms.retain(|&it| it != Mechanism::OAuthBearer || listener.takes_tokens());
    ensure!(
        !mechanisms.is_empty(),
        "sasl.enabled.mechanisms is {enabled:?}, and Skidway has only SCRAM-SHA-256, SCRAM-SHA-512, \
         PLAIN and, with {JWKS_URL}, OAUTHBEARER"
    );
    Ok(mechanisms)
}

fn plain_users(listener: &Listener) -> Result<Settings> {
    let mut users = Settings::new();
    for mechanism in mechanisms(listener)? {
        match mechanism {
            Mechanism::Plain => users = jaas::plain_users(listener)?,
            Mechanism::Scram(_) => jaas::check_scram_line(&listener.security, mechanism)?,
            Mechanism::OAuthBearer => {}
        }
    }
    Ok(users)
}

//! What this node shows to the others: the cluster's secret, and its certificate.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use rustls::{ClientConfig, ServerConfig};

use crate::config::{BrokerConfig, SecuritySettings};
use crate::host;
use crate::host::side::lock;
use crate::security::secret::Secret;
use crate::security::tls::{self, Occasion};

#[derive(Clone)]
pub struct Tls {
    pub client: Arc<ClientConfig>,
    pub server: Arc<ServerConfig>,
}

impl Tls {
    fn read(settings: &SecuritySettings, occasion: Occasion) -> Result<Self> {
        Ok(Self {
            client: tls::client_config(settings)?,
            server: tls::server_config(settings, occasion)?.config,
        })
    }
}

/// Those of the listener that followers fetch from.
struct Stores {
    /// Readings take turns on this lock.
    settings: Mutex<SecuritySettings>,
    tls: Mutex<Tls>,
}

impl Stores {
    fn reload(&self, occasion: Occasion) {
        let settings = lock(&self.settings);
        match Tls::read(&settings, occasion) {
            Ok(fresh) => *lock(&self.tls) = fresh,
            Err(error) => {
                tracing::error!("the traffic between nodes keeps its old certificates: {error:#}")
            }
        }
    }
}

pub struct Credentials {
    pub secret: Option<Secret>,
    stores: Option<Arc<Stores>>,
}

impl Credentials {
    pub fn load(config: &BrokerConfig) -> Result<Self> {
        let listener = config.replication_listener();
        let read = || Tls::read(&listener.security, Occasion::Start);
        let tls = listener.protocol.has_tls().then(read).transpose();
        let tls = tls.context("cannot secure the traffic between nodes")?;
        let stores = tls.map(|tls| {
            let (settings, tls) = (listener.security.clone().into(), tls.into());
            Arc::new(Stores { settings, tls })
        });
        if let Some(stores) = stores.as_ref().map(Arc::downgrade) {
            host::on_reload(move || {
                (stores.upgrade().iter()).for_each(|it| it.reload(Occasion::Reload))
            })?;
        }
        Ok(Self {
            secret: Secret::load(config)?,
            stores,
        })
    }

    pub(super) fn tls(&self) -> Option<Tls> {
        Some(lock(&self.stores.as_ref()?.tls).clone())
    }

    /// Reads the stores if their settings have changed.
    pub fn follow(&self, config: &BrokerConfig, occasion: Occasion) {
        let settings = &config.replication_listener().security;
        let Some(stores) = &self.stores else { return };
        let earlier = std::mem::replace(&mut *lock(&stores.settings), settings.clone());
        if earlier != *settings {
            stores.reload(occasion);
        }
    }

    pub fn reload(&self) {
        (self.stores.iter()).for_each(|stores| stores.reload(Occasion::Reload));
    }
}

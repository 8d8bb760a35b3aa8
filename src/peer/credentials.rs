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

pub struct Credentials {
    pub secret: Option<Secret>,
    /// Those of the listener that followers fetch from.
    tls: Option<Arc<Mutex<Tls>>>,
}

impl Credentials {
    pub fn load(config: &BrokerConfig) -> Result<Self> {
        let listener = config.replication_listener();
        let read = || Tls::read(&listener.security, Occasion::Start);
        let tls = listener.protocol.has_tls().then(read).transpose();
        let tls = tls.context("cannot secure the traffic between nodes")?;
        let tls = tls.map(|tls| Arc::new(Mutex::new(tls)));
        if let Some(tls) = &tls {
            let (tls, settings) = (Arc::downgrade(tls), listener.security.clone());
            host::on_reload(move || tls.upgrade().iter().for_each(|tls| reload(tls, &settings)))?;
        }
        Ok(Self {
            secret: Secret::load(config)?,
            tls,
        })
    }

    pub(super) fn tls(&self) -> Option<Tls> {
        Some(lock(self.tls.as_ref()?).clone())
    }
}

fn reload(tls: &Mutex<Tls>, settings: &SecuritySettings) {
    match Tls::read(settings, Occasion::Reload) {
        Ok(fresh) => *lock(tls) = fresh,
        Err(error) => {
            tracing::error!("the traffic between nodes keeps its old certificates: {error:#}")
        }
    }
}

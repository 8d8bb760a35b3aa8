//! Keeps the listeners in step with the settings that change while the node runs: the limits on
//! connections, and the key and trust stores. It reads files and resolves names, so it blocks.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::connection::quotas::{ConnectionQuotas, Limits};
use super::{Acceptor, Authenticators};
use crate::config::{BrokerConfig, Listener};
use crate::peer::Credentials;
use crate::security::tls::{self, Occasion};

#[derive(Clone)]
pub struct Reconfiguration {
    pub(super) authenticators: Arc<Authenticators>,
    quotas: Arc<ConnectionQuotas>,
    /// `None` for a node alone.
    credentials: Option<Arc<Credentials>>,
}

impl Reconfiguration {
    pub fn new(
        authenticators: Arc<Authenticators>,
        acceptor: &Acceptor,
        credentials: Option<Arc<Credentials>>,
    ) -> Self {
        Self {
            authenticators,
            quotas: acceptor.quotas.clone(),
            credentials,
        }
    }

    /// Puts `config` in force. A listener whose stores cannot be read keeps those that it has.
    pub fn follow(&self, config: &BrokerConfig, occasion: Occasion) -> Result<()> {
        let (limits, resolved) = Limits::of(config);
        if let Err(error) = resolved {
            tracing::error!("a host has no limit of its own: {error:#}");
        }
        self.quotas.set_limits(limits);
        (self.credentials.iter()).for_each(|it| it.follow(config, occasion));
        let listeners = (self.authenticators.by_listener.iter()).zip(&config.listeners);
        let outcomes = listeners.map(|(it, listener)| it.follow(&listener.security, occasion));
        Vec::from_iter(outcomes).into_iter().collect()
    }

    /// Tries a change before it is stored. The client has named stores of the `named` listeners.
    pub(super) fn check(
        &self,
        before: &BrokerConfig,
        after: &BrokerConfig,
        named: &[&str],
    ) -> Result<()> {
        if before.max_connections_per_ip_overrides != after.max_connections_per_ip_overrides {
            Limits::of(after).1?;
        }
        for (index, listener) in after.listeners.iter().enumerate() {
            if is_among(listener, named) || listener.security != before.listeners[index].security {
                (self.check_stores(index, after))
                    .with_context(|| format!("listener {} keeps its stores", listener.name))?;
            }
        }
        Ok(())
    }

    fn check_stores(&self, index: usize, after: &BrokerConfig) -> Result<()> {
        let Some(current) = self.authenticators.by_listener[index].tls() else {
            return Ok(());
        };
        let listener = &after.listeners[index];
        let settings = &listener.security;
        for name in ["ssl.keystore.location", "ssl.truststore.location"] {
            // Opening a pipe could hold up every later change.
            let found = settings.get(name).map(std::fs::metadata);
            let is_special = found.is_some_and(|it| it.is_ok_and(|it| !it.is_file()));
            ensure!(!is_special, "{name} is not a regular file");
        }
        tls::server_config(settings, Occasion::Reload)?.check_succeeds(&current, settings)?;
        // Even a listener that asks for no certificate must not be given a bad trust store.
        tls::check_trust_store(settings)?;
        if after.is_clustered() && listener.name == after.replication_listener().name {
            // As in Kafka, the node's own trust store stands for the others'.
            tls::check_as_peer(settings, &listener.advertised.host)
                .context("the nodes would not trust this node's certificate")?;
        }
        Ok(())
    }

    /// As in Kafka, setting a store to what it is already reads its file again.
    pub(super) fn reload(&self, before: &BrokerConfig, after: &BrokerConfig, named: &[&str]) {
        for (index, listener) in after.listeners.iter().enumerate() {
            if is_among(listener, named) && listener.security == before.listeners[index].security {
                self.authenticators.by_listener[index].reload_stores();
                if listener.name == after.replication_listener().name {
                    self.credentials.iter().for_each(|it| it.reload());
                }
            }
        }
    }
}

fn is_among(listener: &Listener, names: &[&str]) -> bool {
    names.iter().any(|name| listener.is_named(name))
}

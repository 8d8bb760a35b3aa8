//! The limits on connections: how many may be open, and how fast new ones may come.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::buffers::BufferShare;
use crate::config::{BrokerConfig, Listener};
use crate::host;
use crate::host::hash::HashMap;

pub struct ConnectionQuotas {
    descriptors: usize,
    max: usize,
    max_rate: usize,
    max_per_address: usize,
    overrides: HashMap<IpAddr, usize>,
    /// In the order of the configured listeners.
    listeners: Vec<ListenerLimits>,
    open: Mutex<Open>,
}

struct ListenerLimits {
    name: String,
    max: Option<usize>,
    max_rate: Option<usize>,
    /// As in Kafka, the broker's limits spare a listener that the nodes have to themselves.
    is_spared: bool,
}

struct Open {
    total: usize,
    by_listener: Vec<usize>,
    by_address: HashMap<IpAddr, usize>,
}

/// One connection's place within the limits.
pub struct ConnectionSlot {
    quotas: Arc<ConnectionQuotas>,
    listener: usize,
    address: IpAddr,
    pub buffers: Option<BufferShare>,
}

impl ConnectionQuotas {
    /// Resolves the hosts that have limits of their own.
    pub fn new(config: &BrokerConfig, descriptors: usize) -> Result<Self> {
        let mut overrides = HashMap::default();
        for (host, max) in config.connection_overrides()? {
            let addresses = (host, 0).to_socket_addrs().with_context(|| {
                format!("cannot resolve {host:?} in max.connections.per.ip.overrides")
            })?;
            overrides.extend(addresses.map(|address| (address.ip().to_canonical(), max)));
        }
        let limits = |listener: &Listener| ListenerLimits {
            name: listener.name.to_lowercase(),
            max: config.max_connections_on(listener),
            max_rate: config.max_connection_rate_on(listener),
            is_spared: config.is_clustered()
                && config.listeners.len() > 1
                && config.inter_broker_listener_name.is_some()
                && config.replication_listener().name == listener.name,
        };
        Ok(Self {
            descriptors,
            max: config.max_connections,
            max_rate: config.max_connection_rate,
            max_per_address: config.max_connections_per_ip,
            overrides,
            listeners: config.listeners.iter().map(limits).collect(),
            open: Mutex::new(Open {
                total: 0,
                by_listener: vec![0; config.listeners.len()],
                by_address: HashMap::default(),
            }),
        })
    }

    pub fn admit(self: &Arc<Self>, listener: usize, address: IpAddr) -> Option<ConnectionSlot> {
        let open = &mut *self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(reason) = self.objection(open, listener, address) {
            tracing::warn!("refused a connection from {address}: {reason}");
            return None;
        }
        open.total += 1;
        open.by_listener[listener] += 1;
        *open.by_address.entry(address).or_default() += 1;
        Some(ConnectionSlot {
            quotas: self.clone(),
            listener,
            address,
            buffers: None,
        })
    }

    fn objection(&self, open: &Open, listener: usize, address: IpAddr) -> Option<String> {
        let (total, own) = (open.total, &self.listeners[listener]);
        let (per_address, setting) = match self.overrides.get(&address) {
            Some(&max) => (max, "max.connections.per.ip.overrides"),
            None => (self.max_per_address, "max.connections.per.ip"),
        };
        Some(if total >= self.max && !own.is_spared {
            format!("{total} are open, and max.connections is {}", self.max)
        } else if total >= self.descriptors {
            format!(
                "{total} are open, which is all that the limit on open files allows; see `ulimit -n`"
            )
        } else if let Some(max) = own.max.filter(|&max| open.by_listener[listener] >= max) {
            format!("listener.name.{}.max.connections is {max}", own.name)
        } else if open.by_address.get(&address).copied().unwrap_or(0) >= per_address {
            format!("it has reached {setting}, which is {per_address}")
        } else {
            return None;
        })
    }

    pub fn rates(&self) -> Rates {
        const SETTING: &str = "max.connection.creation.rate";
        let own = |limits: &ListenerLimits| {
            let setting = format!("listener.name.{}.{SETTING}", limits.name);
            let rate = Rate::new(limits.max_rate.unwrap_or(usize::MAX), setting);
            (rate, limits.is_spared)
        };
        Rates {
            broker: Rate::new(self.max_rate, SETTING.into()),
            listeners: self.listeners.iter().map(own).collect(),
        }
    }
}

impl ConnectionSlot {
    /// Whether the nodes have its listener to themselves.
    pub fn is_for_nodes(&self) -> bool {
        self.quotas.listeners[self.listener].is_spared
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let open = &mut *(self.quotas.open.lock()).unwrap_or_else(PoisonError::into_inner);
        open.total -= 1;
        open.by_listener[self.listener] -= 1;
        if let Some(count @ 2..) = open.by_address.remove(&self.address) {
            open.by_address.insert(self.address, count - 1);
        }
    }
}

/// As in Kafka, connections beyond a rate wait in the kernel's queue.
pub struct Rates {
    broker: Rate,
    /// Each with whether it is spared the broker's.
    listeners: Vec<(Rate, bool)>,
}

impl Rates {
    /// How long the listener must accept nothing, if at all.
    pub fn wait(&self, listener: usize) -> Option<Duration> {
        let (own, is_spared) = &self.listeners[listener];
        own.wait().max(self.broker.wait().filter(|_| !is_spared))
    }

    pub fn count(&mut self, listener: usize) {
        let (own, is_spared) = &mut self.listeners[listener];
        own.count();
        if !*is_spared {
            self.broker.count();
        }
    }
}

/// It lets a second's worth come at once.
struct Rate {
    per_second: u32,
    setting: String,
    /// When the connections so far would have ended, had they come evenly.
    due: Instant,
}

impl Rate {
    const SECOND: Duration = Duration::from_secs(1);

    /// Kafka never makes a connection wait longer than a second, so 0 means 1.
    fn new(per_second: usize, setting: String) -> Self {
        Self {
            per_second: u32::try_from(per_second.max(1)).unwrap_or(u32::MAX),
            setting,
            due: host::now(),
        }
    }

    fn wait(&self) -> Option<Duration> {
        let burst = Self::SECOND - Self::SECOND / self.per_second;
        self.due.checked_duration_since(host::now() + burst)
    }

    fn count(&mut self) {
        self.due = self.due.max(host::now()) + Self::SECOND / self.per_second;
        if self.wait().is_some() {
            let (setting, rate) = (&self.setting, self.per_second);
            tracing::info!("new connections must wait, since {setting} is {rate}");
        }
    }
}

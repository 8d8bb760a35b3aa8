//! The limits on connections: how many may be open, and how fast new ones may come.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::buffers::BufferShare;
use crate::config::{BrokerConfig, Listener};
use crate::host;
use crate::host::hash::HashMap;
use crate::host::side::lock;

pub struct ConnectionQuotas {
    descriptors: usize,
    state: Mutex<State>,
}

struct State {
    limits: Limits,
    rates: Rates,
    open: Open,
}

#[derive(PartialEq)]
pub struct Limits {
    max: usize,
    max_rate: usize,
    max_per_address: usize,
    overrides: HashMap<IpAddr, usize>,
    /// In the order of the configured listeners.
    listeners: Vec<ListenerLimits>,
}

#[derive(PartialEq)]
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
    is_for_nodes: bool,
    address: IpAddr,
    pub buffers: Option<BufferShare>,
}

impl Limits {
    /// Resolves the hosts that have limits of their own. Also says why any are left out.
    pub fn of(config: &BrokerConfig) -> (Self, Result<()>) {
        let (mut overrides, mut outcome) = (HashMap::default(), Ok(()));
        // The list was checked when it was set.
        for (host, max) in config.connection_overrides().unwrap_or_default() {
            match (host, 0).to_socket_addrs() {
                Ok(all) => overrides.extend(all.map(|address| (address.ip().to_canonical(), max))),
                Err(error) => {
                    outcome = Err(error).with_context(|| {
                        format!("cannot resolve {host:?} in max.connections.per.ip.overrides")
                    })
                }
            }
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
        let limits = Self {
            max: config.max_connections,
            max_rate: config.max_connection_rate,
            max_per_address: config.max_connections_per_ip,
            overrides,
            listeners: config.listeners.iter().map(limits).collect(),
        };
        (limits, outcome)
    }

    fn objection(
        &self,
        open: &Open,
        descriptors: usize,
        listener: usize,
        address: IpAddr,
    ) -> Option<String> {
        let (total, own) = (open.total, &self.listeners[listener]);
        let (per_address, setting) = match self.overrides.get(&address) {
            Some(&max) => (max, "max.connections.per.ip.overrides"),
            None => (self.max_per_address, "max.connections.per.ip"),
        };
        Some(if total >= self.max && !own.is_spared {
            format!("{total} are open, and max.connections is {}", self.max)
        } else if total >= descriptors {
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

    fn rates(&self) -> Rates {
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

impl ConnectionQuotas {
    pub fn new(config: &BrokerConfig, descriptors: usize) -> Result<Self> {
        let (limits, resolved) = Limits::of(config);
        let state = State {
            rates: limits.rates(),
            limits,
            open: Open {
                total: 0,
                by_listener: vec![0; config.listeners.len()],
                by_address: HashMap::default(),
            },
        };
        let state = state.into();
        resolved.map(|()| Self { descriptors, state })
    }

    /// As in Kafka, a lower limit closes no connection that is open.
    pub fn set_limits(&self, limits: Limits) {
        let state = &mut *lock(&self.state);
        if state.limits != limits {
            (state.rates, state.limits) = (limits.rates(), limits);
        }
    }

    /// How long the listener must accept nothing, if at all.
    pub fn wait(&self, listener: usize) -> Option<Duration> {
        lock(&self.state).rates.wait(listener)
    }

    pub fn admit(self: &Arc<Self>, listener: usize, address: IpAddr) -> Option<ConnectionSlot> {
        let State {
            limits,
            rates,
            open,
        } = &mut *lock(&self.state);
        rates.count(listener);
        if let Some(reason) = limits.objection(open, self.descriptors, listener, address) {
            tracing::warn!("refused a connection from {address}: {reason}");
            return None;
        }
        open.total += 1;
        open.by_listener[listener] += 1;
        *open.by_address.entry(address).or_default() += 1;
        let (name, total) = (&limits.listeners[listener].name, open.total);
        tracing::debug!("accepted a connection from {address} on {name}; {total} are open");
        Some(ConnectionSlot {
            quotas: self.clone(),
            listener,
            is_for_nodes: limits.listeners[listener].is_spared,
            address,
            buffers: None,
        })
    }
}

impl ConnectionSlot {
    /// Whether the nodes have its listener to themselves.
    pub fn is_for_nodes(&self) -> bool {
        self.is_for_nodes
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let open = &mut lock(&self.quotas.state).open;
        open.total -= 1;
        open.by_listener[self.listener] -= 1;
        if let Some(count @ 2..) = open.by_address.remove(&self.address) {
            open.by_address.insert(self.address, count - 1);
        }
    }
}

/// As in Kafka, connections beyond a rate wait in the kernel's queue.
struct Rates {
    broker: Rate,
    /// Each with whether it is spared the broker's.
    listeners: Vec<(Rate, bool)>,
}

impl Rates {
    fn wait(&self, listener: usize) -> Option<Duration> {
        let (own, is_spared) = &self.listeners[listener];
        own.wait().max(self.broker.wait().filter(|_| !is_spared))
    }

    fn count(&mut self, listener: usize) {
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

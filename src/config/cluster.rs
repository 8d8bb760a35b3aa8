//! The settings that make a node one of several.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::broker::text;
use super::listener::{advertised_address, is_controller, named_addresses, protocol};
use super::setting::list_items;
use super::{Address, BrokerConfig, CLUSTER_ID, ConfigError, Listener, SecurityProtocol};
use crate::ids::NodeId;

/// The nodes that form the quorum, and that later nodes join through. Sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voters(pub Vec<(Option<NodeId>, Address)>);

impl Voters {
    pub fn address_of(&self, node: NodeId) -> Option<&Address> {
        let found = self.0.iter().find(|(id, _)| *id == Some(node));
        found.map(|(_, address)| address)
    }

    /// From `HOST:PORT,...`. Each voter tells its id when it is reached.
    pub(super) fn without_ids(list: &str) -> Result<Self, &'static str> {
        let mut voters = Vec::new();
        for item in list_items(list) {
            // Kafka's parser lets a listener's name stand before the address.
            let address = item.split_once("://").map_or(item, |(_, address)| address);
            voters.push((None, address.parse::<Address>()?));
        }
        voters.sort_by_key(|(_, address)| address.to_string());
        voters.dedup();
        Ok(Self(voters))
    }
}

impl FromStr for Voters {
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "Expected ID@HOST:PORT,... such as 0@one:9093,1@two:9093,2@three:9093";
        let mut voters = Vec::<(Option<NodeId>, Address)>::new();
        for item in list_items(list) {
            let (id, address) = item.split_once('@').ok_or(EXPECTED)?;
            let id = id.parse().ok().filter(|id| *id >= 0).ok_or(EXPECTED)?;
            let (id, address) = (Some(NodeId(id)), address.parse::<Address>()?);
            if (voters.iter()).any(|other| other.0 == id || other.1 == address) {
                return Err("Each voter must have an id and an address of its own");
            }
            voters.push((id, address));
        }
        voters.sort_by_key(|(id, _)| *id);
        Ok(Self(voters))
    }
}

impl fmt::Display for Voters {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let items = self.0.iter().map(|(id, address)| match id {
            Some(id) => format!("{id}@{address}"),
            None => address.to_string(),
        });
        formatter.write_str(&Vec::from_iter(items).join(","))
    }
}

/// Where a node listens for the quorum's traffic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumListener {
    pub bind: Address,
    /// Its port is 0 when the bound port is meant.
    pub advertised: Address,
}

pub(super) fn is_loopback(address: &Address) -> bool {
    let ip = address.host.parse::<IpAddr>();
    address.host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback())
}

impl BrokerConfig {
    pub fn is_clustered(&self) -> bool {
        !self.voters.0.is_empty()
    }

    /// The listener that followers fetch from.
    pub fn replication_listener(&self) -> &Listener {
        let wanted = self
            .inter_broker_listener_name
            .as_deref()
            .unwrap_or_default();
        let listeners = || self.listeners.iter();
        let named = listeners().find(|listener| listener.name.eq_ignore_ascii_case(wanted));
        let by_protocol = || listeners().find(|listener| self.suits_nodes(listener));
        named.or_else(by_protocol).unwrap_or(&self.listeners[0])
    }

    fn suits_nodes(&self, listener: &Listener) -> bool {
        self.inter_broker_protocol.as_ref().is_none_or(|name| {
            SecurityProtocol::named(&name.trim().to_uppercase()) == Some(listener.protocol)
        })
    }

    /// The first controller listener in `listeners` or in `advertised.listeners`.
    pub(super) fn controller_listener(
        &self,
        setting: &str,
    ) -> Result<Option<(String, Address)>, ConfigError> {
        let mut all = named_addresses(&self.given, setting)?.into_iter();
        Ok(all.find(|(name, _)| is_controller(&self.given, name)))
    }

    /// A controller listener, or else the node's place among the voters, or else any free port
    /// beside the listener that followers use.
    pub fn quorum_listener(&self) -> Result<QuorumListener, ConfigError> {
        let controllers = |setting| {
            let found = self.controller_listener(setting)?;
            Ok::<_, ConfigError>(found.map(|(_, address)| address))
        };
        let as_voter = self.voters.address_of(self.node_id).cloned();
        let advertised = as_voter.clone().or(controllers("advertised.listeners")?);
        let beside = self.replication_listener();
        let on_port = |address: &Address, port| Address {
            host: address.host.clone(),
            port,
        };
        Ok(match controllers("listeners")?.or(as_voter) {
            Some(bind) if advertised.is_none() && bind.is_wildcard() => QuorumListener {
                advertised: on_port(&beside.advertised, bind.port),
                bind,
            },
            Some(bind) => QuorumListener {
                advertised: advertised_address(&bind, advertised)?,
                bind,
            },
            None => QuorumListener {
                bind: on_port(&beside.bind, 0),
                advertised: on_port(&beside.advertised, 0),
            },
        })
    }

    /// Whether the nodes know each other by the account with which Kafka's brokers log in.
    pub fn is_account_the_secret(&self) -> bool {
        self.is_clustered()
            && self.cluster_secret_file.is_none()
            && self.cluster_trust == "listeners"
            && self.replication_listener().protocol.has_sasl()
    }

    /// Refuses to be part of another cluster than the settings name.
    pub fn check_cluster_id(&self, found: &str, whose: &str) -> Result<(), ConfigError> {
        match &self.cluster_id {
            Some(wanted) if wanted != found => Err(ConfigError(format!(
                "{whose} to cluster {found}, and CLUSTER_ID ({CLUSTER_ID}) is {wanted}; \
                 correct that setting or remove it"
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn check_cluster(&self, notices: &mut Vec<String>) -> Result<(), ConfigError> {
        // It is written into a properties file as it is.
        let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'\\';
        if let Some(id) = &self.cluster_id
            && (id.len() > 255 || !id.bytes().all(is_plain))
        {
            let reason =
                "A CLUSTER_ID is up to 255 characters of ASCII, without a blank or a backslash";
            return Err(ConfigError::invalid(CLUSTER_ID, id, reason));
        }
        if !self.is_clustered() {
            return Ok(());
        }
        let listener = self.replication_listener();
        if let Some(name) = &self.inter_broker_listener_name
            && !listener.name.eq_ignore_ascii_case(name)
        {
            let reason = "No listener has this name";
            return Err(ConfigError::invalid(
                "inter.broker.listener.name",
                name,
                reason,
            ));
        }
        if self.broker_session_timeout_ms < 2 * self.broker_heartbeat_interval_ms {
            return Err(ConfigError(
                "broker.session.timeout.ms must be at least twice broker.heartbeat.interval.ms"
                    .into(),
            ));
        }
        let mut voters = self.voters.0.iter();
        if is_loopback(&listener.advertised) && voters.any(|(_, address)| !is_loopback(address)) {
            notices.push(format!(
                "other nodes are told to fetch from {}, which only this machine can reach; \
                 if they run elsewhere, set --listen",
                listener.advertised
            ));
        }
        self.check_security_between_nodes(notices)?;
        self.quorum_listener().map(drop)
    }

    /// Refuses settings under which the traffic between nodes would be more open than it seems.
    fn check_security_between_nodes(&self, notices: &mut Vec<String>) -> Result<(), ConfigError> {
        let checks_clients = |listener: &Listener| {
            let demand = listener.security.get_or_default("ssl.client.auth");
            listener.protocol.has_sasl() || (listener.protocol.has_tls() && demand != "none")
        };
        let controllers = text(&self.given, "controller.listener.names").to_uppercase();
        let for_the_quorum =
            list_items(&controllers).filter_map(|name| protocol(&self.given, name).ok());
        let for_the_quorum = Vec::from_iter(for_the_quorum);
        let used = self.replication_listener();
        if !self.suits_nodes(used)
            || (for_the_quorum.iter().any(|protocol| protocol.has_tls())
                && !used.protocol.has_tls())
        {
            return Err(ConfigError(format!(
                "all traffic between nodes is secured as listener {} is, which is not as \
                 security.inter.broker.protocol or the controller listener asks; set inter.broker.listener.name",
                used.name
            )));
        }
        let is_secured = self.authorizer.is_some()
            || self.listeners.iter().any(checks_clients)
            || for_the_quorum
                .iter()
                .any(|protocol| *protocol != SecurityProtocol::Plaintext);
        if !is_secured || self.cluster_secret_file.is_some() {
            return Ok(());
        }
        // The ways in which Kafka's nodes trust each other that we can match.
        let is_open = |protocol: &SecurityProtocol| *protocol == SecurityProtocol::Plaintext;
        let protocols = || for_the_quorum.iter();
        if self.is_account_the_secret() && protocols().all(|it| is_open(it) || *it == used.protocol)
        {
            return Ok(());
        } else if self.cluster_trust == "listeners"
            && self.authorizer.is_none()
            && !for_the_quorum.is_empty()
            && protocols().all(is_open)
        {
            notices.push(
                "the nodes have no secret, so as in Kafka the controller listener must be kept from \
                 clients, and a client that has logged in can pose as a follower; \
                 skidway.cluster.secret.file closes both"
                    .into(),
            );
            return Ok(());
        }
        Err(ConfigError(
            "a secured cluster needs skidway.cluster.secret.file, or a client could pose as a node"
                .into(),
        ))
    }
}

//! How the voters would take a node with these settings, found out without disturbing them.

use std::sync::Arc;

use futures_util::future::join_all;

use super::lineage::Lineage;
use super::messages::{History, NodeInfo, new_raft_id, node_of};
use super::transport::{Transport, is_misunderstood};
use crate::config::{Address, BrokerConfig};
use crate::controller::DataDir;
use crate::ids::NodeId;
use crate::peer::Credentials;

/// Each says so in words.
pub enum Greeted {
    Welcome(String),
    Unreachable(String),
    Refused(String),
}

impl Transport {
    /// As a node of no cluster, whose greeting the others forget.
    pub fn of_nobody(config: &BrokerConfig, credentials: Arc<Credentials>) -> Self {
        let nobody = NodeInfo {
            raft_id: new_raft_id(config.node_id),
            address: Address::default(),
            cluster_id: None,
            history: History::Nothing,
            voters: config.voters.clone(),
            leads: false,
            broker: None,
            lineage: Lineage::default(),
        };
        Self::new(credentials, nobody)
    }
}

/// All the listed voters but this node.
pub async fn greet_voters(config: &BrokerConfig, credentials: Arc<Credentials>) -> Vec<Greeted> {
    let transport = Transport::of_nobody(config, credentials);
    let own_cluster = DataDir::cluster_of(&config.data_dir).or(config.cluster_id.clone());
    let own_address = config.quorum_listener().ok().map(|it| it.advertised);
    let greet = async |(listed, address): &(Option<NodeId>, Address)| {
        let peer = match transport.connect(address).await {
            Ok(connection) => connection.peer,
            Err(error) if is_misunderstood(&error) => {
                return Greeted::Refused(format!("{address}: {error}"));
            }
            Err(error) => return Greeted::Unreachable(format!("{address}: {error}")),
        };
        let node = node_of(peer.raft_id);
        let seen = format!("node {node} at {address}");
        match (listed, &peer.cluster_id, &own_cluster) {
            (Some(listed), ..) if *listed != node => Greeted::Refused(format!(
                "{address} is node {node}, and --voters has it as node {listed}"
            )),
            (_, Some(theirs), Some(ours)) if theirs != ours => Greeted::Refused(format!(
                "{seen} belongs to cluster {theirs}, and this node to cluster {ours}"
            )),
            (_, Some(theirs), _) => Greeted::Welcome(format!("{seen} is in cluster {theirs}")),
            (_, None, None) if peer.voters != config.voters => Greeted::Refused(format!(
                "{seen} has other --voters, so the two would found no cluster"
            )),
            (_, None, _) => Greeted::Welcome(format!("{seen} waits for its cluster")),
        }
    };
    let others = (config.voters.0.iter()).filter(|(_, at)| Some(at) != own_address.as_ref());
    join_all(others.map(greet)).await
}

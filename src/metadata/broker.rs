//! A node, as the cluster knows it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Feature;
use crate::config::{Address, BrokerConfig, Settings};
use crate::ids::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    pub id: NodeId,
    /// Rises with each start of the node's process.
    pub epoch: i64,
    pub rack: Option<String>,
    /// Advertised addresses, by listener name.
    pub endpoints: BTreeMap<String, Address>,
    /// It is starting or has fallen silent: it leads nothing, and is in no in-sync set.
    pub is_fenced: bool,
    /// It has handed its partitions over, and stays fenced until its next start.
    pub is_shutting_down: bool,
    /// Tells one run of the process from another.
    pub incarnation: Uuid,
    /// Tells one data directory from another, and so a node that lost its disk.
    pub directory: Uuid,
    /// Its name in the quorum, which is new whenever it has lost its share of the quorum's state.
    pub raft_id: u64,
    /// Whether it syncs what it acknowledges, and so keeps that through an unclean stop.
    pub syncs: bool,
    /// Its directory keeps track of its runs, which one of format 1 does not.
    #[serde(default)]
    pub remembers_runs: bool,
    /// The shared settings that it started with. `None` for a node of format 1.
    #[serde(default)]
    pub settings: Option<Settings>,
    /// The levels that it supports, by feature.
    #[serde(default)]
    pub features: BTreeMap<String, RangeInclusive<i16>>,
}

impl Broker {
    /// This node, whose listeners are already bound, before any quorum has heard of it.
    pub fn local(config: &BrokerConfig) -> Self {
        let listeners = config.listeners.iter();
        let endpoints =
            listeners.map(|listener| (listener.name.clone(), listener.advertised.clone()));
        Self {
            id: config.node_id,
            epoch: 0,
            rack: config.broker_rack.clone(),
            endpoints: endpoints.collect(),
            is_fenced: false,
            is_shutting_down: false,
            incarnation: Uuid::nil(),
            directory: Uuid::nil(),
            raft_id: 0,
            syncs: config.acks_all_sync,
            remembers_runs: false,
            settings: Some(config.shared_settings()),
            features: Feature::ALL
                .map(|it| (it.name().into(), it.supported(config)))
                .into(),
        }
    }

    /// Whether it may be elected, or join an in-sync set.
    pub fn is_active(&self) -> bool {
        !self.is_fenced && !self.is_shutting_down
    }
}

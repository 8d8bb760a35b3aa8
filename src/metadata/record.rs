//! The records of the metadata log.
//!
//! They are stored as JSON under these names, so nothing here may be renamed. A new field needs
//! `#[serde(default)]`; an older build drops it, and refuses a new kind of record. So both wait
//! for a feature level.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::cordons::Cordon;
use super::defaults::Defaults;
use super::features::FinalizedFeatures;
use super::topics::bad_assignment;
use super::{Broker, PartitionState, Refusal, check_topic_name};
use crate::config::{self, Settings};
use crate::ids::{NodeId, ProducerId};
use crate::quota::{Entity, Rates};
use crate::security::acl::Acl;
use crate::security::scram::{Credential, Hash};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    TopicCreated {
        id: Uuid,
        name: String,
        partitions: Vec<PartitionState>,
        overrides: Settings,
    },
    TopicDeleted {
        id: Uuid,
    },
    PartitionsAdded {
        id: Uuid,
        partitions: Vec<PartitionState>,
    },
    TopicSettingsReplaced {
        id: Uuid,
        overrides: Settings,
    },
    /// For one node, or for all of them.
    BrokerSettingsReplaced {
        node: Option<NodeId>,
        settings: Settings,
    },
    /// None at all forgets the group.
    GroupSettingsReplaced {
        group: String,
        settings: Settings,
    },
    AclCreated {
        acl: Acl,
    },
    AclDeleted {
        acl: Acl,
    },
    /// All of an entity's, which may be none.
    QuotasReplaced {
        entity: Entity,
        rates: Rates,
    },
    CredentialSet {
        user: String,
        credential: Credential,
    },
    CredentialRemoved {
        user: String,
        hash: Hash,
    },
    /// The secret from which unknown users get their salts.
    DecoySeedChosen {
        seed: Uuid,
    },
    /// Any producer id below `end` may have been issued.
    ProducerIdsReserved {
        end: ProducerId,
    },
    /// By one, for every partition that this node leads.
    LeaderEpochsRaised {
        leader: NodeId,
    },
    /// New states, by partition index.
    PartitionsChanged {
        id: Uuid,
        partitions: Vec<(i32, PartitionState)>,
    },
    /// A node has registered, or its standing has changed.
    BrokerChanged(Broker),
    BrokerRemoved {
        id: NodeId,
    },
    CordonChanged {
        id: NodeId,
        cordon: Option<Cordon>,
    },
    DefaultsAgreed(Defaults),
    FeaturesFinalized(FinalizedFeatures),
}

impl Record {
    /// For a record from another node: refuses what no decision makes and no node could act on.
    pub fn check(&self) -> Result<(), Refusal> {
        let is_sound = |state: &PartitionState| {
            state.replication_factor() > 0 && state.removing.len() < state.replicas.len()
        };
        let are_sound = match self {
            Self::TopicCreated {
                name, partitions, ..
            } => {
                check_topic_name(name)?;
                partitions.iter().all(is_sound)
            }
            Self::PartitionsAdded { partitions, .. } => partitions.iter().all(is_sound),
            Self::PartitionsChanged { partitions, .. } => {
                partitions.iter().all(|(_, state)| is_sound(state))
            }
            _ => true,
        };
        let unsound = || bad_assignment("A partition must have a replica.");
        are_sound.then_some(()).ok_or_else(unsound)
    }

    /// The settings in this record that are stored but do nothing.
    pub fn settings_without_effect(&self) -> Vec<&'static str> {
        let rows: Vec<_> = match self {
            Self::TopicCreated { overrides, .. }
            | Self::TopicSettingsReplaced { overrides, .. } => {
                Vec::from_iter(overrides.keys().flat_map(|it| config::topic_setting(it)))
            }
            Self::BrokerSettingsReplaced { settings, .. } => {
                Vec::from_iter(settings.keys().filter_map(|it| config::broker_setting(it)))
            }
            _ => Vec::new(),
        };
        Vec::from_iter(rows.iter().filter(|row| !row.has_effect).map(|it| it.name))
    }
}

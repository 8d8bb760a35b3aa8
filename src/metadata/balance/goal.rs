//! What a plan is for, and the goals that cannot be had.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::ids::NodeId;
use crate::metadata::topics::StateTopic;
use crate::metadata::{Image, Refusal};
use crate::protocol::ErrorCode;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    Even {
        /// The only ones that may move. Empty is all.
        topics: BTreeSet<String>,
        /// Partitions that were placed by hand may move too.
        unpins: bool,
    },
    /// No replica on these nodes.
    Drain(Vec<NodeId>),
    /// The same, and the internal topics get fewer replicas if fewer nodes are left.
    Retire(Vec<NodeId>),
    Resize {
        topic: String,
        factor: usize,
    },
}

impl Goal {
    pub const EVEN: Self = Self::Even {
        topics: BTreeSet::new(),
        unpins: false,
    };

    pub(super) fn leaving(&self) -> &[NodeId] {
        match self {
            Self::Drain(nodes) | Self::Retire(nodes) => nodes,
            _ => &[],
        }
    }

    pub(super) fn unpins(&self) -> bool {
        matches!(self, Self::Even { unpins: true, .. })
    }

    pub(super) fn is_about(&self, name: &str) -> bool {
        match self {
            Self::Even { topics, .. } => topics.is_empty() || topics.contains(name),
            Self::Resize { topic, .. } => topic == name,
            _ => true,
        }
    }

    pub(super) fn check(&self, image: &Image) -> Result<(), Refusal> {
        // A client would try again after the usual code.
        let exists = |name: &String| {
            let invalid = |it: Refusal| Refusal::new(ErrorCode::INVALID_REQUEST, it.message);
            image.existing_topic(name).map(drop).map_err(invalid)
        };
        match self {
            Self::Even { topics, .. } => topics.iter().try_for_each(exists),
            Self::Drain(nodes) | Self::Retire(nodes) => {
                if nodes.is_empty() || nodes.len() > image.brokers().len() {
                    let reason = "name at least one node, and no more than the cluster has";
                    return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
                }
                nodes.iter().try_for_each(|id| image.check_knows(*id))
            }
            Self::Resize { topic, factor } => {
                exists(topic)?;
                let refuse =
                    |reason| Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, reason));
                factor_fault(image, topic, *factor).map_or(Ok(()), refuse)
            }
        }
    }
}

fn factor_fault(image: &Image, name: &str, factor: usize) -> Option<String> {
    let (topic, nodes) = (image.topic(name)?, image.uncordoned().count());
    let factors = || topic.partitions.iter().map(|state| state.target().len());
    let lowers = factors().any(|present| factor < present);
    let min_isr = topic.config.min_insync_replicas;
    let least = StateTopic::named(name, &image.config).map(|it| it.replication_factor.min(nodes));
    if factor == 0 {
        Some("a partition must have a replica".into())
    } else if factor > nodes && factors().any(|present| factor > present) {
        Some(format!(
            "'{name}' cannot have {factor} replicas on the {nodes} node(s) that may take one; add a node"
        ))
    } else if let Some(least) = least.filter(|least| lowers && factor < *least) {
        Some(format!(
            "the nodes' settings give '{name}' {least} replicas, so it would grow again; lower its replication.factor setting first"
        ))
    } else if lowers && factor < min_isr && !topic.has_implied_min_isr {
        Some(format!(
            "'{name}' has min.insync.replicas={min_isr}, which {factor} replica(s) cannot honour; lower that first"
        ))
    } else {
        None
    }
}

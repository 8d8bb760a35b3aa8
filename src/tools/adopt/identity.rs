//! `meta.properties`, which says whose a directory is.

use std::path::Path;

use anyhow::{Context, Result, bail};
use uuid::Uuid;

use crate::config::properties;
use crate::controller::handover::{IDENTITY_FILE, IDENTITY_VERSION, identity_text};
use crate::host::disk::Fs;
use crate::ids::NodeId;
use crate::metadata::id;

const KRAFT_VERSION: &str = "1";
const ZOOKEEPER_VERSION: &str = "0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Kafka,
    Skidway,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub owner: Owner,
    pub cluster_id: String,
    pub node_id: NodeId,
    /// Kafka has given directories ids since 3.7. For one without, this is new.
    pub(super) directory_id: Uuid,
}

impl Identity {
    pub fn read(fs: &dyn Fs, directory: &Path) -> Result<Self> {
        Self::read_if_present(fs, directory)?.with_context(|| {
            format!("{directory:?} is not a broker's directory: it has no {IDENTITY_FILE}")
        })
    }

    pub(super) fn read_if_present(fs: &dyn Fs, directory: &Path) -> Result<Option<Self>> {
        let path = directory.join(IDENTITY_FILE);
        let bytes = fs.read(&path, 1 << 20);
        let Some(bytes) = bytes.with_context(|| format!("cannot read {path:?}"))? else {
            return Ok(None);
        };
        let fields = properties::parse(&bytes).with_context(|| format!("{path:?} is damaged"))?;
        let field = |name: &str| fields.get(name).map(String::as_str);
        let (owner, node_id) = match field("version") {
            Some(IDENTITY_VERSION) => (Owner::Skidway, field("node.id")),
            Some(KRAFT_VERSION) => (Owner::Kafka, field("node.id")),
            Some(ZOOKEEPER_VERSION) | None => (Owner::Kafka, field("broker.id")),
            Some(version) => bail!("{path:?} has the unknown version {version}"),
        };
        let cluster_id = field("cluster.id").filter(|id| {
            (1..=255).contains(&id.len()) && !id.contains(|c: char| c.is_control() || c == '\\')
        });
        let node_id = node_id.and_then(|id| id.parse().ok());
        let (Some(cluster_id), Some(node_id @ NodeId(0..))) = (cluster_id, node_id) else {
            bail!("{path:?} is damaged: it needs a cluster.id and a node.id");
        };
        let directory_id = field("directory.id").and_then(id::from_text);
        Ok(Some(Self {
            owner,
            cluster_id: cluster_id.into(),
            node_id,
            directory_id: (directory_id.filter(|id| !id.is_nil())).unwrap_or_else(id::random),
        }))
    }

    /// What the directory holds is durable before it changes hands, and that is before this returns.
    pub(super) fn give_to(&self, owner: Owner, fs: &dyn Fs, directory: &Path) -> Result<()> {
        let version = match owner {
            Owner::Kafka => KRAFT_VERSION,
            Owner::Skidway => IDENTITY_VERSION,
        };
        let text = identity_text(version, &self.cluster_id, self.node_id, self.directory_id);
        let path = directory.join(IDENTITY_FILE);
        fs.sync_directory(directory)
            .and_then(|()| fs.replace(&path, text.as_bytes()))
            .and_then(|()| fs.sync_directory(directory))
            .with_context(|| format!("cannot write {path:?}"))
    }

    pub(super) fn is_same_node(&self, other: &Self) -> bool {
        (&self.cluster_id, self.node_id) == (&other.cluster_id, other.node_id)
    }
}

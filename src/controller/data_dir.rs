//! The data directory: its lock, its format version and whose it is.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use uuid::Uuid;

use super::{metadata_log, quorum};
use crate::config::{BrokerConfig, properties};
use crate::host::disk::{File, Lock, LockError, Sharing, if_found};
use crate::host::fs;
use crate::ids::NodeId;
use crate::metadata::id;

pub(super) const LOCK_FILE: &str = ".lock";
pub const IDENTITY_FILE: &str = "meta.properties";
/// Kafka stops at a version that it does not know, before it can take our partitions for strays.
pub const IDENTITY_VERSION: &str = "skidway";
const MEMBER_KEY: &str = "skidway.quorum.member";
pub(super) const FORMAT_FILE: &str = "skidway-format";
pub(super) const FORMAT_VERSION: u32 = 2;

/// A data directory that no other process can use until this is dropped.
#[derive(Debug)]
pub struct DataDir {
    pub(super) identity: Identity,
    _lock: Lock,
}

#[derive(Clone, Debug)]
pub(super) struct Identity {
    path: PathBuf,
    pub cluster_id: String,
    pub node_id: NodeId,
    pub directory_id: Uuid,
    /// Once it has been in a cluster, the node may neither run alone nor found another.
    pub is_member: bool,
}

impl Identity {
    pub fn record_membership(mut self) -> Result<()> {
        self.is_member = true;
        let written = self.write();
        written.with_context(|| format!("cannot write {:?}", self.path.join(IDENTITY_FILE)))
    }

    fn write(&self) -> io::Result<()> {
        let mut text = identity_text(
            IDENTITY_VERSION,
            &self.cluster_id,
            self.node_id,
            self.directory_id,
        );
        if self.is_member {
            text += &format!("{MEMBER_KEY}=true\n");
        }
        replace_file(&self.path, IDENTITY_FILE, text.as_bytes())?;
        fs().sync_directory(&self.path)
    }
}

pub fn identity_text(
    version: &str,
    cluster_id: &str,
    node_id: NodeId,
    directory_id: Uuid,
) -> String {
    let directory_id = id::to_text(directory_id);
    format!(
        "version={version}\ncluster.id={cluster_id}\nnode.id={node_id}\ndirectory.id={directory_id}\n"
    )
}

impl DataDir {
    /// Creates the directory and its identity if they are missing.
    pub fn open(config: &BrokerConfig) -> Result<Self> {
        let path = &config.data_dir;
        let unwritable = |error: io::Error| {
            anyhow!(
                "cannot write to the data directory {path:?}: {error}; make it writable or choose another with --data-dir"
            )
        };
        create_directories(path).map_err(unwritable)?;
        // Before the lock, so that a directory which is not ours stays untouched.
        check_format(path)?;
        let lock = match Lock::take(&path.join(LOCK_FILE), Sharing::Writer) {
            Err(LockError::Open(error)) => return Err(unwritable(error)),
            lock => lock.map_err(|error| unlockable(path, error))?,
        };
        if !fs().exists(&path.join(IDENTITY_FILE)) {
            let is_empty = |name: &String| {
                let size = fs().open(&path.join(name)).and_then(|log| log.size());
                matches!(if_found(size), Ok(None | Some(0)))
            };
            let logs = [metadata_log::FILE, quorum::FILE].map(metadata_log::names);
            ensure!(
                logs.iter().flatten().all(is_empty),
                "the data directory {path:?} has lost its {IDENTITY_FILE}; restore that file"
            );
            format(path, config).map_err(unwritable)?;
        }
        let directory = Self::read_identity(path, lock)?;
        let (theirs, ours) = (directory.identity.node_id, config.node_id);
        ensure!(
            theirs == ours,
            "the data directory {path:?} belongs to node {theirs}, not node {ours}; \
             start with --node-id {theirs} or choose another --data-dir"
        );
        // One that has yet to join a cluster takes on that cluster's id, which is checked then.
        if directory.identity.is_member || !config.is_clustered() {
            let whose = format!("the data directory {path:?} belongs");
            config.check_cluster_id(&directory.identity.cluster_id, &whose)?;
        }
        Ok(directory)
    }

    /// Locks the directory of a stopped broker. Writes nothing in it, unless its lock file is missing.
    pub fn open_stopped(path: &Path) -> Result<Self> {
        let has_format = check_format(path)?.is_some();
        ensure!(
            has_format,
            "{path:?} is not a Skidway data directory: it has no {FORMAT_FILE} file"
        );
        Self::read_identity(path, lock_to_read(path)?)
    }

    /// The cluster that a directory's node is a member of. The node may be running.
    pub(super) fn cluster_of(path: &Path) -> Option<String> {
        let bytes = fs().read_whole(&path.join(IDENTITY_FILE)).ok()?;
        let mut identity = properties::parse(&bytes).ok()?;
        (identity.remove(MEMBER_KEY)).and(identity.remove("cluster.id"))
    }

    pub(super) fn has_earlier_format(&self) -> Result<bool> {
        Ok(check_format(self.path())? != Some(FORMAT_VERSION))
    }

    /// It must come before anything is written that an earlier Skidway would misread.
    pub(super) fn raise_format(&self) -> Result<()> {
        if self.has_earlier_format()? {
            let (path, version) = (self.path(), format!("{FORMAT_VERSION}\n"));
            replace_file(path, FORMAT_FILE, version.as_bytes())
                .and_then(|_| fs().sync_directory(path))
                .with_context(|| format!("cannot write {:?}", path.join(FORMAT_FILE)))?;
            tracing::info!("the data directory now has format version {FORMAT_VERSION}");
        }
        Ok(())
    }

    pub fn node_id(&self) -> NodeId {
        self.identity.node_id
    }

    pub fn path(&self) -> &Path {
        &self.identity.path
    }

    fn read_identity(path: &Path, lock: Lock) -> Result<Self> {
        let file = path.join(IDENTITY_FILE);
        let bytes = fs()
            .read_whole(&file)
            .with_context(|| format!("cannot read {file:?}"))?;
        let identity = properties::parse(&bytes).with_context(|| format!("{file:?} is damaged"))?;
        let cluster_id = identity
            .get("cluster.id")
            .filter(|id| (1..=255).contains(&id.len()));
        let node_id = identity.get("node.id").and_then(|id| id.parse().ok());
        let (Some(cluster_id), Some(node_id)) = (cluster_id, node_id) else {
            bail!("{file:?} is damaged: it needs a cluster.id and a node.id");
        };
        let directory_id = identity
            .get("directory.id")
            .and_then(|id| id::from_text(id));
        Ok(Self {
            identity: Identity {
                path: path.into(),
                cluster_id: cluster_id.clone(),
                node_id,
                directory_id: directory_id.unwrap_or_default(),
                is_member: identity.contains_key(MEMBER_KEY),
            },
            _lock: lock,
        })
    }
}

pub(super) fn lock_to_read(directory: &Path) -> Result<Lock> {
    Lock::take(&directory.join(LOCK_FILE), Sharing::Reader)
        .map_err(|error| unlockable(directory, error))
}

fn unlockable(directory: &Path, error: LockError) -> anyhow::Error {
    match error {
        LockError::Open(error) => anyhow!("cannot open {:?}: {error}", directory.join(LOCK_FILE)),
        LockError::Held => anyhow!(
            "the data directory {directory:?} is locked by another process; stop it or choose another --data-dir"
        ),
        LockError::Lock(error) => anyhow!("cannot lock the data directory {directory:?}: {error}"),
    }
}

/// Refuses a directory of Kafka's or of a later Skidway. Returns its version if it is ours already.
fn check_format(path: &Path) -> Result<Option<u32>> {
    let file = path.join(FORMAT_FILE);
    let text = match fs().read_whole(&file) {
        Ok(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => {
            bail!("cannot read {file:?}: {error}; check the data directory's permissions")
        }
    };
    let has_partitions = || {
        let mut entries = fs().list(path).into_iter().flatten();
        entries.any(|entry| {
            entry.name == "__cluster_metadata-0"
                || fs().exists(&path.join(entry.name).join("leader-epoch-checkpoint"))
        })
    };
    let identity = fs().read_whole(&path.join(IDENTITY_FILE)).ok();
    let version = identity
        .as_ref()
        .and_then(|bytes| properties::parse(bytes).ok()?.remove("version"));
    // While a directory changes hands it holds the files of both, and the version decides.
    let is_kafkas = match version {
        Some(version) => version != IDENTITY_VERSION,
        None => {
            text.is_none()
                && !fs().exists(&path.join(metadata_log::FILE))
                && (identity.is_some() || has_partitions())
        }
    };
    ensure!(
        !is_kafkas,
        "the data directory {path:?} was written by Apache Kafka, and is untouched; \
         take it over with `skidway adopt`, or choose another with --data-dir"
    );
    match text.map(|text| text.trim().parse::<u32>()) {
        None if fs().exists(&path.join(metadata_log::FILE)) => {
            bail!("{file:?} is missing; restore that file")
        }
        None => Ok(None),
        Some(Ok(version @ 1..=FORMAT_VERSION)) => Ok(Some(version)),
        Some(Ok(version)) if version > FORMAT_VERSION => bail!(
            "the data directory {path:?} has format version {version}, and this Skidway reads only \
             up to version {FORMAT_VERSION}; run a newer Skidway"
        ),
        Some(_) => {
            bail!("{file:?} is damaged: it should hold a format version, such as {FORMAT_VERSION}")
        }
    }
}

/// The identity comes last, so that an interrupted attempt is simply made again.
fn format(path: &Path, config: &BrokerConfig) -> io::Result<()> {
    let version = format!("{FORMAT_VERSION}\n");
    for (name, contents) in [(FORMAT_FILE, &*version), (metadata_log::FILE, "")] {
        replace_file(path, name, contents.as_bytes())?;
        fs().sync_directory(path)?;
    }
    let identity = Identity {
        path: path.into(),
        cluster_id: (config.cluster_id.clone()).unwrap_or_else(|| id::to_text(id::random())),
        node_id: config.node_id,
        directory_id: id::random(),
        is_member: false,
    };
    identity.write()
}

/// Each new directory is synced into its parent, or power loss could take all that is in it.
fn create_directories(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = Vec::from_iter(path.ancestors().take_while(|path| !fs().exists(path)));
    for directory in missing.into_iter().rev() {
        match fs().create_directory(directory) {
            // Several nodes may be making their directories in one parent.
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => fs().sync_directory(directory.parent().unwrap_or(directory))?,
        }
    }
    Ok(())
}

/// Gives the name whole new contents, or fails and leaves the old. The caller syncs the directory.
pub(super) fn replace_file(
    directory: &Path,
    name: &str,
    contents: &[u8],
) -> io::Result<Box<dyn File>> {
    let (fs, temporary) = (fs(), directory.join(format!("{name}.tmp")));
    let replace = || {
        let file = fs.write(&temporary, b"")?;
        if name.starts_with(metadata_log::FILE) || name.starts_with(quorum::FILE) {
            // They hold the hashes of passwords.
            file.make_private()?;
        }
        file.write_at(contents, 0)?;
        file.sync()?;
        fs.rename(&temporary, &directory.join(name))?;
        Ok(file)
    };
    replace().inspect_err(|_| drop(fs.remove(&temporary)))
}

//! The data directory and its file system. Files made here have no name, so none can be left behind.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Checked, amount, judged};
use crate::config::BrokerConfig;
use crate::host;

/// A few segments of the default size.
const LITTLE_SPACE: u64 = 4 << 30;

const IN_MEMORY: Option<&str> =
    Some("it is memory, so a restart of the machine loses every record");
const REMOTE: Option<&str> = Some("its syncs are slow, and only as safe as its server makes them");
const COPIES: Option<&str> = Some("it copies on write, which slows the journal");
const BUFFERED: Option<&str> =
    Some("it has no direct I/O, so each write is synced, which is slower");
const LAYERED: Option<&str> = Some("it is usually a container's own, and is deleted with it");

/// The type that `statfs` gives, its name, and what speaks against it.
const FILE_SYSTEMS: [(u32, &str, Option<&str>); 9] = [
    (0xef53, "ext4", None),
    (0x5846_5342, "XFS", None),
    (0x0102_1994, "tmpfs", IN_MEMORY),
    (0x8584_58f6, "ramfs", IN_MEMORY),
    (0x6969, "NFS", REMOTE),
    (0x6573_5546, "FUSE", REMOTE),
    (0x9123_683e, "Btrfs", COPIES),
    (0x2fc1_2fc1, "ZFS", COPIES),
    (0x794c_7630, "overlayfs", LAYERED),
];

/// The data directory itself, or the one in which the broker would create it.
pub fn nearest_existing(data_dir: &Path) -> &Path {
    let exists = |path: &&Path| path.symlink_metadata().is_ok();
    data_dir.ancestors().find(exists).unwrap_or(Path::new("."))
}

pub fn unnamed_file(directory: &Path) -> Result<File> {
    tempfile::tempfile_in(directory).with_context(|| {
        format!("cannot write in {directory:?}; make it writable or choose another with --data-dir")
    })
}

pub fn directory(data_dir: &Path, existing: &Path) -> Checked {
    unnamed_file(existing)?;
    let state = if data_dir == existing {
        "is writable"
    } else {
        "can be created"
    };
    judged(
        format!("{data_dir:?} {state}"),
        rustix::process::geteuid()
            .is_root()
            .then_some("but this is root: check again as the broker's user"),
    )
}

pub fn file_system(directory: &Path) -> Checked {
    let kind = rustix::fs::statfs(directory)?.f_type as u32;
    let known = FILE_SYSTEMS.iter().find(|known| known.0 == kind);
    let name = known.map_or(format!("type {kind:#x}"), |known| known.1.into());
    let (how, slowness) = match host::use_direct_io(&unnamed_file(directory)?)? {
        true => ("with O_DIRECT", None),
        false => ("buffered", BUFFERED),
    };
    let drawback = known.and_then(|known| known.2).or(slowness);
    judged(
        format!("{name}, {how}"),
        drawback.map(|drawback| format!("{drawback}: put --data-dir on ext4 or XFS")),
    )
}

pub fn space(config: &BrokerConfig, cores: usize, directory: &Path) -> Checked {
    let free = free_bytes(directory)?;
    let has_run = fs::read_dir(&config.data_dir).is_ok_and(|mut files| files.next().is_some());
    let new_journals = if has_run { 0 } else { cores as u64 };
    let needed = (config.journal_bytes.saturating_mul(new_journals))
        .saturating_add(config.disk_reserve_bytes);
    let seen = format!("{} free", amount(free));
    ensure!(
        free > needed,
        "{seen}, and the broker needs {} before it takes a record; free some, or lower \
         skidway.disk.reserve.bytes or skidway.journal.bytes",
        amount(needed)
    );
    judged(
        seen,
        (free - needed < LITTLE_SPACE)
            .then_some("add more, or set log.retention.bytes and a small log.segment.bytes"),
    )
}

pub fn free_bytes(directory: &Path) -> Result<u64> {
    Ok(host::fs().space(directory)?.available)
}

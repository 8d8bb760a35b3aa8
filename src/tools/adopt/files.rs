//! The files that only one of the two brokers keeps in the directory itself.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::path::Path;

use crate::config::properties;
use crate::controller;
use crate::host::disk::{Fs, if_found};
use crate::ids::Offset;
use crate::storage::handover::{self, STRAY_SUFFIX};

pub const METADATA_LOG: &str = "__cluster_metadata-0";
pub const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
pub const START_OFFSETS: &str = "log-start-offset-checkpoint";
pub const RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";
pub const HIGH_WATERMARKS: &str = "replication-offset-checkpoint";
const CLEANER_OFFSETS: &str = "cleaner-offset-checkpoint";
/// Skidway's note of the feature levels that Kafka had, for the way back.
pub const FEATURES: &str = "skidway-kafka-features";

/// By topic name and partition.
pub type Offsets = BTreeMap<(String, i32), Offset>;

/// `None` if the text is not a checkpoint.
pub fn parse_offsets(content: &[u8]) -> Option<Offsets> {
    let mut lines = str::from_utf8(content).ok()?.lines();
    if lines.next().is_some_and(|version| version != "0") {
        return None;
    }
    let count: usize = lines.next().map_or(Some(0), |count| count.parse().ok())?;
    let entry = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [topic, index, offset] => Some(((topic.into(), index.parse().ok()?), offset.parse().ok()?)),
        _ => None,
    };
    let offsets: Offsets = lines.map(entry).collect::<Option<_>>()?;
    (offsets.len() == count).then_some(offsets)
}

pub fn offsets_text(offsets: &Offsets) -> String {
    let mut text = format!("0\n{}\n", offsets.len());
    for ((topic, index), offset) in offsets {
        let _ = writeln!(text, "{topic} {index} {offset}");
    }
    text
}

pub fn parse_features(content: &[u8]) -> Option<BTreeMap<String, i16>> {
    let features = properties::parse(content).ok()?.into_iter();
    (features.map(|(name, level)| Some((name, level.parse().ok()?)))).collect()
}

pub fn features_text(features: &BTreeMap<String, i16>) -> String {
    let line = |(name, level)| format!("{name}={level}\n");
    features.iter().map(line).collect()
}

/// Kafka's metadata is kept, under a name that both brokers pass over.
pub fn retire_metadata_log(fs: &dyn Fs, directory: &Path) -> io::Result<()> {
    let path = directory.join(METADATA_LOG);
    if if_found(fs.list(&path))?.is_some() {
        handover::set_aside(fs, &path, STRAY_SUFFIX)?;
    }
    Ok(())
}

pub fn remove_kafkas(fs: &dyn Fs, directory: &Path) -> io::Result<()> {
    let names = [
        CLEAN_SHUTDOWN,
        START_OFFSETS,
        RECOVERY_POINTS,
        HIGH_WATERMARKS,
        CLEANER_OFFSETS,
    ];
    remove_where(fs, directory, |name| names.contains(&name))
}

pub fn remove_skidways(fs: &dyn Fs, directory: &Path) -> io::Result<()> {
    remove_where(fs, directory, |name| {
        name == FEATURES || handover::is_own_file(name) || controller::handover::is_own_file(name)
    })
}

fn remove_where(fs: &dyn Fs, directory: &Path, goes: impl Fn(&str) -> bool) -> io::Result<()> {
    // After a kill, the change of hands that makes these files dead may not be durable yet.
    fs.sync_directory(directory)?;
    for entry in fs.list(directory)? {
        if !entry.is_directory && goes(&entry.name) {
            fs.remove(&directory.join(entry.name))?;
        }
    }
    fs.sync_directory(directory)
}

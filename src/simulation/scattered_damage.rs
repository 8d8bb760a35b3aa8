//! The fault that damages each replica of a partition in another place, and its check.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::checks::{Ledger, Place};
use super::cluster::{Cluster, DATA_DIR, Member};
use super::faults::files_in;
use super::{any, between, one_in, rest};
use crate::batch;
use crate::host::disk::Fs;
use crate::ids::Offset;

/// Nothing is ever deleted from it, so every record must still be there at the end.
const PLACE: Place = ("kept", 0);

#[derive(Default)]
pub struct ScatteredDamage {
    /// No batch is struck twice, so the other replicas always have it.
    struck: RefCell<BTreeSet<Offset>>,
}

fn segments(member: &Member) -> Vec<(PathBuf, Vec<u8>)> {
    let (fs, name) = (member.machine.fs(), format!("{}-{}", PLACE.0, PLACE.1));
    let mut paths = files_in(&fs, &Path::new(DATA_DIR).join(name));
    paths.retain(|path| path.extension().is_some_and(|it| it == "log"));
    let read = |path: PathBuf| Some((path.clone(), (&fs as &dyn Fs).read_whole(&path).ok()?));
    paths.into_iter().filter_map(read).collect()
}

/// The sound batches before a segment's first damage, by base offset, with their bytes' places.
fn batches(member: &Member) -> BTreeMap<Offset, (PathBuf, Range<u64>)> {
    let mut found = BTreeMap::new();
    for (path, content) in segments(member) {
        let mut position = 0;
        for (header, bytes) in batch::batches(&content).take_while(|it| batch::crc_matches(it.1)) {
            let end = position + bytes.len() as u64;
            found.insert(header.base_offset(), (path.clone(), position..end));
            position = end;
        }
    }
    found
}

impl ScatteredDamage {
    pub async fn strike(&self, cluster: &Cluster, ledger: &Ledger) {
        // Until the segments have what was acknowledged.
        rest(700..=1500).await;
        let image = cluster.image();
        let Some(state) = (image.as_ref()).and_then(|it| it.topic(PLACE.0)?.partition(PLACE.1))
        else {
            return;
        };
        let members = Vec::from_iter(
            state
                .replicas
                .iter()
                .map(|id| &cluster.members[id.0 as usize]),
        );
        let copies = Vec::from_iter(members.iter().map(|member| batches(member)));
        let records = ledger.records.borrow();
        let last = records
            .partitions
            .get(&PLACE)
            .and_then(|it| it.known.keys().next_back().copied());
        let mut struck = self.struck.borrow_mut();
        for (member, copy) in members.into_iter().zip(&copies) {
            let is_fit = |offset: &&Offset| {
                Some(**offset) <= last
                    && !struck.contains(offset)
                    && copies.iter().all(|other| other.contains_key(offset))
            };
            let offsets = Vec::from_iter(copy.keys().filter(is_fit).copied());
            // A start reads the first batch and the last few.
            let offset = match (offsets.first(), offsets.last()) {
                (Some(&first), Some(&last)) if one_in(3) => any(&[first, last]),
                (Some(_), _) => any(&offsets),
                (None, _) => return,
            };
            struck.insert(offset);
            let (path, bytes) = &copy[&offset];
            let position = between(bytes.start..=bytes.end - 1);
            tracing::debug!(
                "node {} has offset {offset} damaged, at {position} of {path:?}",
                member.id
            );
            member
                .machine
                .fs()
                .flip(path, position, 1 << between(0..=7));
        }
    }
}

/// The segments whose batches are not sound and in sequence, or have other epochs than another replica's.
pub fn unmended(cluster: &Cluster) -> Vec<String> {
    let (mut unmended, mut epochs) = (Vec::new(), BTreeMap::new());
    for member in cluster
        .members
        .iter()
        .filter(|_| cluster.layout.has_scattered_damage)
    {
        let mut end = Offset::ZERO;
        for (path, content) in segments(member) {
            let mut size = 0;
            for (header, bytes) in batch::batches(&content) {
                let epoch = *epochs.entry(end).or_insert(header.leader_epoch());
                if !batch::crc_matches(bytes)
                    || header.base_offset() != end
                    || header.leader_epoch() != epoch
                {
                    break;
                }
                (size, end) = (size + bytes.len(), header.next_offset());
            }
            if content[size..].iter().any(|&byte| byte != 0) {
                unmended.push(format!("{path:?} of node {} at {size}", member.id));
            }
        }
    }
    unmended
}

/// Nothing need read the damage for that. The later checks then hold every node's files to the promises.
pub async fn see_mended(cluster: &Cluster) {
    while !unmended(cluster).is_empty() {
        rest(300..=300).await;
    }
}

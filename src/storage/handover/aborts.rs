//! Works out from a log's markers what its `.txnindex` files must list.

use std::path::Path;

use anyhow::{Context, Result};

use crate::batch::Header;
use crate::host::disk::Fs;
use crate::ids::Offset;
use crate::storage::aborts::Aborted;
use crate::storage::names::Kind;
use crate::storage::producers::Producers;
use crate::storage::segment::Summary;

#[derive(Default)]
pub struct Transactions {
    producers: Producers,
    /// Those that still have records, and whose markers are in the segment being read.
    aborted: Vec<Aborted>,
}

impl Transactions {
    pub fn see(&mut self, header: &Header, batch: &[u8]) {
        if header.is_transactional() {
            let aborted = self.producers.observe(header, batch, header.base_offset());
            self.aborted.extend(aborted);
            self.producers.forget_markers_below(Offset::MAX);
        }
    }

    pub fn end_segment(&mut self) -> Vec<Aborted> {
        std::mem::take(&mut self.aborted)
    }

    pub fn are_any_open(&self) -> bool {
        self.producers.has_open_transactions()
    }
}

/// The file may list more: transactions whose records are gone, or began earlier.
pub fn are_listed(
    aborted: &[Aborted],
    fs: &dyn Fs,
    directory: &Path,
    segment: &Summary,
) -> Result<bool> {
    let path = Kind::TxnIndex.path(directory, segment.base_offset);
    // An entry is shorter than its marker, so a longer file reads as empty.
    let content = fs.read(&path, segment.size);
    let Some(content) = content.with_context(|| format!("cannot read {}", path.display()))? else {
        return Ok(aborted.is_empty());
    };
    let listed = Vec::from_iter(Aborted::decode(&content));
    let marker = |entry: &Aborted| entry.marker_offset;
    let is_inside = |entry| (segment.base_offset..segment.end_offset).contains(&marker(entry));
    let is_listed = |wanted: &Aborted| {
        let found = listed.binary_search_by_key(&marker(wanted), marker);
        found.is_ok_and(|slot| {
            listed[slot].producer_id == wanted.producer_id
                && listed[slot].first_offset <= wanted.first_offset
        })
    };
    Ok(!listed.is_empty()
        && listed.len() * Aborted::SIZE == content.len()
        && listed.iter().all(is_inside)
        && listed.is_sorted_by_key(marker)
        && aborted.iter().all(is_listed))
}

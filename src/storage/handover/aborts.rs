//! Holds a `.txnindex` against the aborted transactions that its segment's markers end.

use anyhow::{Context, Result};

use crate::storage::aborts::Aborted;
use crate::storage::directory::Directory;
use crate::storage::names::Kind;
use crate::storage::segment::Summary;

/// The file may list more: transactions whose records are gone, or began earlier.
pub fn are_listed(aborted: &[Aborted], found: &Directory, segment: &Summary) -> Result<bool> {
    let path = Kind::TxnIndex.path(found.path, segment.base_offset);
    // An entry is shorter than its marker, so a longer file reads as empty.
    let content = found.fs.read(&path, segment.size);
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

//! What a stopped broker's journal holds, and what damage has taken from it.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::format::{
    self, BATCH_ENTRY, END_SIZE, ENTRY_OVERHEAD, FileHeader, RING_START, SYNCED_ENTRY,
};
use super::ring::Survey;
use super::{format1, void};
use crate::batch::{self, Header};
use crate::host::disk::{File, Fs, if_found};
use crate::ids::Offset;
use crate::storage::names::PartitionId;

/// Says whether a batch is worth its memory.
pub trait Filter: FnMut(PartitionId, &Header) -> io::Result<bool> {}

impl<F: FnMut(PartitionId, &Header) -> io::Result<bool>> Filter for F {}

#[derive(Default)]
pub struct Contents {
    /// In no useful order.
    pub batches: Vec<(PartitionId, Bytes)>,
    /// Offsets up to which segments were synced.
    pub synced: Vec<(PartitionId, Offset)>,
    /// Offsets that batches in damaged frames had reached.
    pub lost: Vec<(PartitionId, Offset)>,
    /// The first fault, as a sentence.
    pub damage: Option<String>,
    /// Whether any partition may have lost batches besides.
    pub has_unknown_loss: bool,
}

impl Contents {
    pub fn read(fs: &dyn Fs, path: &Path) -> io::Result<Self> {
        Self::read_filtered(fs, path, None::<fn(PartitionId, &Header) -> _>)
    }

    pub(in crate::storage) fn read_filtered(
        fs: &dyn Fs,
        path: &Path,
        filter: Option<impl Filter>,
    ) -> io::Result<Self> {
        let in_use = fs.read(&format::in_use_path(path), RING_START)?;
        let copy = in_use.as_deref().and_then(FileHeader::parse);
        let mut contents = Self::default();
        let Some(file) = if_found(fs.open(path))? else {
            contents.lose_unknown(format!("{} is missing", path.display()));
            return Ok(contents);
        };
        let own = FileHeader::read(&*file)?;
        if own.is_none() && in_use.is_some() {
            contents.damage = Some(format!("{} has no readable header", path.display()));
            contents.has_unknown_loss = copy.is_none();
        }
        if let Some(header) = own.or(copy) {
            let has_voids =
                copy.is_some_and(|copy| copy.generation == header.generation && copy.has_voids > 0);
            contents.read_ring(fs, (path, &*file), header, has_voids, filter)?;
        } else if let Some(generation @ 1..) = format1::generation(&*file)? {
            let frames = format1::frames(&*file, generation)?;
            if let Some(voids) = contents.read_voids(fs, path, generation, false)? {
                contents.take_entries(frames, &voids)?;
            }
        }
        Ok(contents)
    }

    fn read_ring(
        &mut self,
        fs: &dyn Fs,
        (path, file): (&Path, &dyn File),
        header: FileHeader,
        has_voids: bool,
        mut filter: Option<impl Filter>,
    ) -> io::Result<()> {
        let generation = header.generation.get();
        if generation == 0 {
            return Ok(());
        }
        let Some(voids) = self.read_voids(fs, path, generation, has_voids)? else {
            return Ok(());
        };
        let survey = Survey::of(file, header, |entries| match &mut filter {
            Some(filter) => only_needed(&entries, filter),
            None => Ok(entries),
        })?;
        self.has_unknown_loss |= survey.has_unknown_loss;
        if let Some(position) = survey.first_damage {
            let fault = match position < file.size()? {
                true => "a sector's checksum is wrong",
                false => "the file has been cut short",
            };
            let path = path.display();
            self.damage = Some(format!("{path} is damaged at position {position}: {fault}"));
        }
        for (sequence, ends) in survey.lost {
            let ends = ends.chunks_exact(END_SIZE).filter_map(parse_end);
            (self.lost).extend(ends.filter(|(id, _)| voids.get(id) < Some(&sequence)));
        }
        self.take_entries(survey.whole, &voids)
    }

    /// `None` if they are lost. Batches that were cut could then return, so no frame counts.
    fn read_voids(
        &mut self,
        fs: &dyn Fs,
        journal: &Path,
        generation: u64,
        must_exist: bool,
    ) -> io::Result<Option<void::LastVoidFrames>> {
        let voids = void::read(fs, journal, generation)?;
        let voids = voids.filter(|voids| !(must_exist && voids.is_empty()));
        if voids.is_none() {
            let path = void::path(journal);
            self.lose_unknown(format!("{} is missing or damaged", path.display()));
        }
        Ok(voids)
    }

    fn lose_unknown(&mut self, damage: String) {
        (self.damage, self.has_unknown_loss) = (Some(damage), true);
    }

    fn take_entries(
        &mut self,
        frames: Vec<(u64, Bytes)>,
        voids: &void::LastVoidFrames,
    ) -> io::Result<()> {
        for (sequence, entries) in frames {
            let mut rest = &entries[..];
            while !rest.is_empty() {
                match take_entry(&mut rest)? {
                    (id, _) if voids.get(&id) >= Some(&sequence) => {}
                    (id, Entry::Batch(_, batch)) => {
                        self.batches.push((id, entries.slice_ref(batch)))
                    }
                    (id, Entry::Synced(end)) => self.synced.push((id, end)),
                }
            }
        }
        Ok(())
    }
}

enum Entry<'a> {
    Batch(&'a Header, &'a [u8]),
    Synced(Offset),
}

fn take_entry<'a>(entries: &mut &'a [u8]) -> io::Result<(PartitionId, Entry<'a>)> {
    let unknown = || io::Error::other("a journal frame holds an unknown kind of entry");
    let (&kind, rest) = entries.split_first().ok_or_else(unknown)?;
    let (id, content) = rest.split_first_chunk().ok_or_else(unknown)?;
    let (entry, size) = match (kind, batch::first(content), parse_end(rest)) {
        (BATCH_ENTRY, Some((header, batch)), _) => {
            (Entry::Batch(header, batch), ENTRY_OVERHEAD + batch.len())
        }
        (SYNCED_ENTRY, _, Some((_, end))) => (Entry::Synced(end), 1 + END_SIZE),
        _ => return Err(unknown()),
    };
    *entries = &entries[size..];
    Ok((PartitionId::from_bytes(id), entry))
}

fn only_needed(mut entries: &[u8], needs: &mut impl Filter) -> io::Result<Bytes> {
    let mut kept = Vec::new();
    while !entries.is_empty() {
        let before = entries;
        match take_entry(&mut entries)? {
            (id, Entry::Batch(header, _)) if !needs(id, header)? => {}
            _ => kept.extend_from_slice(&before[..before.len() - entries.len()]),
        }
    }
    Ok(kept.into_boxed_slice().into())
}

fn parse_end(bytes: &[u8]) -> Option<(PartitionId, Offset)> {
    let (id, rest) = bytes.split_first_chunk()?;
    let offset = Offset::from_be_bytes(*rest.first_chunk()?);
    Some((PartitionId::from_bytes(id), offset))
}

/// Takes a journal out of use, and gives its new name if it is kept. Nothing may need it any more.
pub fn retire(fs: &dyn Fs, journal: &Path, is_kept: bool) -> io::Result<Option<PathBuf>> {
    let directory = journal.with_file_name("");
    fs.remove_if_present(&format::in_use_path(journal))?;
    fs.sync_directory(&directory)?;
    let aside = journal.with_added_extension("damaged");
    let is_kept = is_kept && if_found(fs.rename(journal, &aside))?.is_some();
    fs.remove_if_present(journal)?;
    // While the journal could come back, so must the list of its frames that are void.
    fs.sync_directory(&directory)?;
    fs.remove_if_present(&void::path(journal))?;
    Ok(is_kept.then_some(aside))
}

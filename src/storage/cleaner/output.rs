//! Writes a new segment and its indexes under their `.cleaned` names.

use std::io;
use std::path::Path;

use super::swap::Stage;
use crate::batch::Header;
use crate::host::disk::{File, Fs};
use crate::storage::aborts::Aborted;
use crate::storage::names::Kind;
use crate::storage::segment::Summary;

/// Each piece is synced before the next. One sync of a whole segment would keep the disk from
/// the writes that producers wait for.
const PIECE_BYTES: usize = 4 << 20;

pub struct Output {
    file: Box<dyn File>,
    summary: Summary,
    index_interval: u32,
    unwritten: Vec<u8>,
}

impl Output {
    pub fn create(
        fs: &dyn Fs,
        directory: &Path,
        empty: Summary,
        index_interval: u32,
    ) -> io::Result<Self> {
        let path = Stage::Cleaned.path(Kind::Log, directory, empty.base_offset);
        Ok(Self {
            file: fs.write(&path, &[])?,
            summary: empty,
            index_interval,
            unwritten: Vec::new(),
        })
    }

    /// `batch` is one whole batch, or nothing.
    pub fn append(&mut self, batch: &[u8]) -> io::Result<()> {
        if let Some(header) = Header::read(batch) {
            self.summary
                .add(header, header.base_offset(), self.index_interval);
            self.unwritten.extend_from_slice(batch);
        }
        if self.unwritten.len() >= PIECE_BYTES {
            self.write_piece()?;
        }
        Ok(())
    }

    /// For an abort marker that was appended. The `.txnindex` is written after the swap.
    pub fn note_abort(&mut self, aborted: Aborted) {
        self.summary.aborts.push(aborted);
    }

    /// Leaves the content of all three files durable.
    pub fn finish(mut self, fs: &dyn Fs, directory: &Path) -> io::Result<Summary> {
        self.write_piece()?;
        let (base_offset, index) = (self.summary.base_offset, &mut self.summary.index);
        index.index_largest_timestamp();
        for (kind, entries) in [
            (Kind::Index, index.offsets.encode()),
            (Kind::TimeIndex, index.times.encode()),
        ] {
            fs.write(&Stage::Cleaned.path(kind, directory, base_offset), &entries)?
                .sync()?;
        }
        index.mark_all_stored();
        Ok(self.summary)
    }

    fn write_piece(&mut self) -> io::Result<()> {
        let position = self.summary.size - self.unwritten.len() as u64;
        self.file.write_at(&self.unwritten, position)?;
        self.unwritten.clear();
        self.file.sync()
    }
}

//! Disowns the journaled batches of a partition that is truncated or removed.
//!
//! Replay goes by offset, so a batch that was taken back could otherwise return in the place of
//! its successor. The ring cannot hold that news, since it might be overwritten before the batch.
//!
//! `skidway-journal-N.void` is a CRC-32C of the rest, the journal's u64 generation, and for each
//! partition its id and the u64 sequence of the last frame that no longer counts for it. One core
//! owns a partition for a whole run, and every start empties every journal, so no other has any.

use std::cell::{Cell, RefCell};
use std::io;
use std::path::{Path, PathBuf};

use async_lock::Mutex;
use bytes::Buf;

use super::Journal;
use super::format::FileHeader;
use crate::host::disk::{Fs, Priority};
use crate::host::hash::HashMap;
use crate::storage::files;
use crate::storage::names::PartitionId;

const ENTRY_SIZE: usize = PartitionId::SIZE + 8;
const MAX_FILE_BYTES: u64 = 256 << 20;

pub type LastVoidFrames = HashMap<PartitionId, u64>;

#[derive(Default)]
pub(super) struct Voids {
    /// The journal's path and header, while it is open.
    pub journal: RefCell<Option<(PathBuf, FileHeader)>>,
    frames: RefCell<LastVoidFrames>,
    is_unsaved: Cell<bool>,
    /// Whether the in-use file says that there is a `.void` file.
    is_announced: Cell<bool>,
    saving: Mutex<()>,
}

pub fn path(journal: &Path) -> PathBuf {
    journal.with_added_extension("void")
}

/// `None` if the file is damaged.
pub fn read(fs: &dyn Fs, journal: &Path, generation: u64) -> io::Result<Option<LastVoidFrames>> {
    let bytes = fs.read(&path(journal), MAX_FILE_BYTES)?;
    Ok(bytes.map_or_else(|| Some(Default::default()), |it| decode(&it, generation)))
}

fn decode(bytes: &[u8], generation: u64) -> Option<LastVoidFrames> {
    let (stored_generation, entries) = files::checked(bytes)?.split_first_chunk()?;
    let is_current = u64::from_be_bytes(*stored_generation) == generation;
    let entries = entries.chunks_exact(ENTRY_SIZE).filter(|_| is_current);
    entries
        .map(|entry| {
            let (id, mut frame) = entry.split_first_chunk()?;
            Some((PartitionId::from_bytes(id), frame.get_u64()))
        })
        .collect()
}

fn encode(frames: &LastVoidFrames, generation: u64) -> Vec<u8> {
    let mut content = generation.to_be_bytes().to_vec();
    for (id, frame) in frames {
        content.extend(id.to_bytes());
        content.extend(frame.to_be_bytes());
    }
    files::with_checksum(&content)
}

impl Journal {
    /// Once this succeeds, no batch that the partition has journaled so far is ever replayed.
    /// Its log must be closed.
    pub async fn void(&self, partition: PartitionId) -> io::Result<()> {
        let voids = &self.voids;
        let Some((journal, header)) = voids.journal.borrow().clone() else {
            return Ok(());
        };
        let last_frame = self.withdraw(partition);
        if last_frame == 0 {
            return Ok(());
        }
        voids.frames.borrow_mut().insert(partition, last_frame);
        voids.is_unsaved.set(true);

        // Partitions that are cut together share a write.
        let _saving = voids.saving.lock().await;
        if !voids.is_unsaved.replace(false) {
            return Ok(());
        }
        let (generation, is_announced) = (header.generation.get(), voids.is_announced.get());
        let content = encode(&voids.frames.borrow(), generation);
        let save = self.disk.blocking(Priority::Normal, move |fs| {
            let directory = journal.with_file_name("");
            fs.replace(&path(&journal), &content)?;
            files::sync_directory(fs, &directory)?;
            if !is_announced {
                FileHeader::new(generation, header.capacity.get(), true)
                    .mark_in_use(fs, &journal)?;
                files::sync_directory(fs, &directory)?;
            }
            Ok(())
        });
        save.await.inspect_err(|_| voids.is_unsaved.set(true))?;
        voids.is_announced.set(true);
        Ok(())
    }

    /// Takes the partition out of the queued frames, which its next log may yet add to. Gives the
    /// last frame before those.
    fn withdraw(&self, partition: PartitionId) -> u64 {
        let mut queue = self.queue.borrow_mut();
        for frame in queue.iter_mut() {
            let withdrawn = (frame.entries).extract_if(.., |entry| entry.partition == partition);
            frame.cost -= withdrawn.map(|entry| entry.cost()).sum::<usize>();
        }
        (queue.front()).map_or(self.last_opened.get(), |first| first.sequence - 1)
    }
}

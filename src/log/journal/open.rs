//! Begins and ends a journal's generation.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use uuid::Uuid;

use super::format::{self, MAX_FRAME_BYTES, RING_START};
use super::{Journal, Ring};
use crate::log::disk::{AlignedBuffer, BLOCK, DirectFile, Priority, is_shortage};

impl Journal {
    /// Disowns whatever the file held, which must all be in segments by now, and starts using it.
    pub async fn open(&self, path: PathBuf, capacity: u64) -> io::Result<()> {
        let capacity = capacity.next_multiple_of(BLOCK as u64);
        let size = RING_START + capacity;
        let existing = self.resize_down(path.clone(), size).await?;
        let file = self.disk.open_direct(path.clone(), false).await?;
        let write_through = self.disk.open_direct(path.clone(), true).await?;
        if existing >= RING_START {
            write_through.write_at(format::header_blocks(0), 0).await?;
        }
        match fill_with_zeros(&*file, existing, size).await {
            Err(error) if is_shortage(&error) => {
                tracing::warn!(
                    "no room for {} ({error}); small appends are slower until the next start",
                    path.display()
                );
                return self.resize_down(path, existing).await.map(drop);
            }
            other => other?,
        }
        let generation = Uuid::new_v4().as_u64_pair().1;
        self.voids.journal.replace(Some((path.clone(), generation)));
        file.write_at(format::header_blocks(generation), 0).await?;
        file.sync().await?;
        let directory = path.with_file_name("");
        self.disk
            .blocking(Priority::Normal, move |fs| fs.sync_directory(&directory))
            .await?;
        self.ring.replace(Some(Rc::new(Ring {
            file,
            write_through,
            generation,
            capacity,
        })));
        Ok(())
    }

    /// Creates the file or cuts it to at most `size`, and says how many whole blocks' bytes it has.
    async fn resize_down(&self, path: PathBuf, size: u64) -> io::Result<u64> {
        let job = move |fs: &dyn crate::log::disk::Fs| {
            let file = fs.open_or_create(&path)?;
            let found = file.size()?;
            let kept = size.min(found - found % BLOCK as u64);
            if kept < found {
                file.set_size(kept)?;
            }
            Ok(kept)
        };
        self.disk.blocking(Priority::Normal, job).await
    }

    /// Marks the journal empty. Every partition must have synced its segments.
    pub async fn close(&self) -> io::Result<()> {
        self.pins.take();
        self.awaiting_sync.take();
        self.queue.take();
        let Some(ring) = self.ring.take() else {
            return Ok(());
        };
        ring.write_through
            .write_at(format::header_blocks(0), 0)
            .await
    }
}

/// Overwriting blocks that were written before changes no metadata, which makes syncs cheap.
async fn fill_with_zeros(file: &dyn DirectFile, from: u64, to: u64) -> io::Result<()> {
    const STEP: usize = 4 * MAX_FRAME_BYTES;
    for position in (from..to).step_by(STEP) {
        let mut zeros = AlignedBuffer::new(STEP.min((to - position) as usize));
        zeros.fill(0);
        file.write_at(zeros, position).await?;
    }
    Ok(())
}

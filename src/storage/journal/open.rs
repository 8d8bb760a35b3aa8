//! Begins and ends a journal's generation.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::format::{self, FileHeader, MAX_FRAME_BYTES, RING_START};
use super::{Journal, Ring, sector};
use crate::host;
use crate::host::disk::{AlignedBuffer, BLOCK, DirectFile, Fs, Priority, Writes, is_shortage};

impl Journal {
    /// Disowns whatever the file held, which must all be in segments by now, and starts using it.
    pub async fn open(&self, path: PathBuf, capacity: u64) -> io::Result<()> {
        let capacity = capacity.next_multiple_of(BLOCK as u64);
        let size = RING_START + capacity;
        let measured = path.clone();
        let measuring = move |fs: &dyn Fs| measure(fs, &measured);
        let (has_header, formatted) = self.disk.blocking(Priority::Normal, measuring).await?;
        let formatted = formatted.min(capacity);
        let file = self.disk.open_direct(path.clone(), Writes::Direct).await?;
        let cached = self.disk.open_direct(path.clone(), Writes::Cached).await?;
        let write_through = self.disk.open_direct(path.clone(), Writes::Synced).await?;
        if has_header {
            // The last run may have left frames in the page cache.
            cached.sync().await?;
            let empty = FileHeader::new(0, formatted, false);
            write_through.write_at(empty.blocks(), 0).await?;
        }
        self.resize_down(path.clone(), size).await?;
        let kept = u64::from(has_header) * RING_START + formatted;
        match format_ring(&*file, kept, size).await {
            Err(error) if is_shortage(&error) => {
                tracing::warn!(
                    "no room for {} ({error}); small appends are slower until the next start",
                    path.display()
                );
                return self.resize_down(path, kept).await;
            }
            other => other?,
        }
        // Sectors carry its low half, and that is zero in those of no generation.
        let generation = host::random::uuid().as_u64_pair().1 | 1;
        let header = FileHeader::new(generation, capacity, false);
        self.voids.journal.replace(Some((path.clone(), header)));
        write_through.write_at(header.blocks(), 0).await?;
        let announce = move |fs: &dyn Fs| {
            fs.sync_directory(&path.with_file_name(""))?;
            match header.mark_in_use(fs, &path) {
                Err(error) if is_shortage(&error) => Ok(()),
                marked => marked,
            }
        };
        self.disk.blocking(Priority::Normal, announce).await?;
        self.ring.replace(Some(Rc::new(Ring {
            cached,
            write_through,
            generation,
            capacity,
        })));
        Ok(())
    }

    async fn resize_down(&self, path: PathBuf, size: u64) -> io::Result<()> {
        let job = move |fs: &dyn Fs| {
            let file = fs.open_or_create(&path)?;
            match file.size()? > size {
                true => file.set_size(size),
                false => Ok(()),
            }
        };
        self.disk.blocking(Priority::Normal, job).await
    }

    /// Marks the journal empty. Every partition must have synced its segments.
    pub async fn close(&self) -> io::Result<()> {
        self.pins.take();
        self.queue.take();
        let Some(ring) = self.ring.take() else {
            return Ok(());
        };
        self.stop_writer().await;
        let empty = FileHeader::new(0, ring.capacity, false);
        ring.write_through.write_at(empty.blocks(), 0).await?;
        let Some((path, _)) = self.voids.journal.take() else {
            return Ok(());
        };
        let release = move |fs: &dyn Fs| fs.remove_if_present(&format::in_use_path(&path));
        self.disk.blocking(Priority::Normal, release).await
    }
}

/// Creates the file if need be. Says whether it has blocks for a header, and how much of its ring
/// has sound sectors.
fn measure(fs: &dyn Fs, path: &Path) -> io::Result<(bool, u64)> {
    let file = fs.open_or_create(path)?;
    let ring = file.size()?.checked_sub(RING_START);
    let formatted = FileHeader::read(&*file)?.map(|header| header.capacity.get());
    let formatted = formatted.filter(|&formatted| Some(formatted) <= ring);
    Ok((ring.is_some(), formatted.unwrap_or(0)))
}

/// Overwriting blocks that were written before changes no metadata, which makes syncs cheap.
async fn format_ring(file: &dyn DirectFile, from: u64, to: u64) -> io::Result<()> {
    const STEP: usize = 4 * MAX_FRAME_BYTES;
    for position in (from..to).step_by(STEP) {
        let mut blank = AlignedBuffer::new(STEP.min((to - position) as usize));
        sector::pad(&mut blank, 0, 0);
        file.write_at(blank, position).await?;
    }
    match from < to {
        true => file.sync().await,
        false => Ok(()),
    }
}

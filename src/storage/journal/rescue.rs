//! Reads a failed partition's batches back from the journal while it is in use.

use std::io;
use std::path::Path;

use bytes::Bytes;

use super::{Contents, Journal};
use crate::batch::Header;
use crate::host::disk::{Fs, Priority};
use crate::storage::names::PartitionId;

impl Journal {
    /// All that it has of a partition that takes no more appends. Meanwhile the others' appends
    /// wait for their segments, so that the file stands still. One caller at a time.
    pub async fn batches_of(&self, partition: PartitionId) -> io::Result<Vec<Bytes>> {
        let Some((path, _)) = self.voids.journal.borrow().clone() else {
            return Err(io::Error::other("the journal is not open"));
        };
        self.is_paused.set(true);
        let is_over = || self.is_idle() || (self.is_stuck.get() && self.lacks_room());
        self.reclaimed.until_true(is_over).await;
        let reading = move |fs: &dyn Fs| read(fs, &path, partition);
        let batches = match self.is_idle() {
            true => self.disk.blocking(Priority::Normal, reading).await,
            // A frame that is yet to be written could still be acknowledged.
            false => Err(io::Error::other("the journal is full")),
        };
        self.is_paused.set(false);
        batches
    }
}

fn read(fs: &dyn Fs, path: &Path, partition: PartitionId) -> io::Result<Vec<Bytes>> {
    let needs = |id: PartitionId, _: &Header| Ok(id == partition);
    let contents = Contents::read_filtered(fs, path, Some(needs))?;
    // Cached pages would slow its direct writes.
    fs.open(path)?.forget_cached();
    if let Some(damage) = contents.damage {
        return Err(io::Error::other(damage));
    }
    let own = (contents.batches.into_iter()).filter(|(id, _)| *id == partition);
    Ok(own.map(|(_, batch)| batch).collect())
}

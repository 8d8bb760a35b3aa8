//! Holds batches against `leader-epoch-checkpoint`, since no checksum covers their leader epochs.

use std::io;

use crate::batch::Header;
use crate::ids::Offset;
use crate::storage::directory::Directory;
use crate::storage::epochs::Epochs;
use crate::storage::names::LEADER_EPOCHS;
use crate::storage::segment::Summary;
use crate::storage::verify::{Extent, Survey};

/// A batch whose leader epoch is not the file's.
#[derive(Clone, Copy)]
pub struct WrongEpoch {
    pub segment: Offset,
    pub position: u64,
    pub offset: Offset,
}

pub struct EpochCheck {
    /// What the file holds, if it can be read.
    pub stored: Option<Epochs>,
    /// Before this offset the manifest vouches for the file.
    vouched_end: Offset,
    /// Brokers that kept none did not always store an epoch before its batches.
    has_manifest: bool,
    is_file_wrong: bool,
    wrong_epochs: Vec<WrongEpoch>,
}

impl EpochCheck {
    pub fn open(directory: &Directory) -> io::Result<Self> {
        let stored = Epochs::parse(&directory.epochs_text()?);
        let manifest = directory.manifest.whole();
        let is_right = |stored| manifest.is_none_or(|manifest| manifest.vouches_for(stored));
        Ok(Self {
            is_file_wrong: !stored.as_ref().is_some_and(is_right),
            stored,
            vouched_end: manifest.map_or(Offset::ZERO, |manifest| manifest.epochs.0),
            has_manifest: manifest.is_some(),
            wrong_epochs: Vec::new(),
        })
    }

    pub fn see(&mut self, segment: Offset, position: u64, header: &Header) {
        let Some(epochs) = self.stored.as_ref().filter(|_| !self.is_file_wrong) else {
            return;
        };
        let offset = header.base_offset();
        let is_wrong = !epochs.agrees_with(header);
        if offset >= self.vouched_end {
            // Where nothing vouches for the file, two batches outvote it.
            let is_second =
                (self.wrong_epochs.last()).is_some_and(|it| it.offset >= self.vouched_end);
            let is_unlisted = epochs.epoch_at(offset).is_none() && header.leader_epoch().is_some();
            self.is_file_wrong = is_wrong && (is_second || !self.has_manifest) || is_unlisted;
        }
        if is_wrong {
            self.wrong_epochs.push(WrongEpoch {
                segment,
                position,
                offset,
            });
        }
    }

    /// The epochs and the batches that are wrong, unless it is the file that is.
    pub fn verdict(&self) -> Option<(&Epochs, &[WrongEpoch])> {
        let epochs = self.stored.as_ref().filter(|_| !self.is_file_wrong)?;
        Some((epochs, &self.wrong_epochs))
    }
}

pub fn rebuild(found: &Directory, segments: &[Summary]) -> io::Result<Epochs> {
    let mut epochs = Epochs::default();
    for summary in segments.iter().filter(|summary| summary.size > 0) {
        // It reads on past damage, or the batches of epochs that began there would pass for wrong.
        let extent = Extent::Compacted(summary.end_offset);
        let mut survey = Survey::new(found.scanner(summary.base_offset)?, extent);
        while let Some((_, header)) = survey.next()? {
            epochs.observe(header.leader_epoch(), header.base_offset());
        }
    }
    if epochs != Epochs::default() {
        let path = found.path.display();
        tracing::warn!("{path}: rebuilt the missing or wrong {LEADER_EPOCHS}");
    }
    Ok(epochs)
}

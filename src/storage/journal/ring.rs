//! Puts a ring's frames together from their sectors, and works out what damage has taken.

use std::collections::BTreeMap;
use std::io;

use bytes::{Buf, Bytes};

use super::format::{FileHeader, RING_START};
use super::sector::{PART_OVERHEAD, PAYLOAD, Part, SECTOR, Sector};
use crate::host::disk::{BLOCK, File};

const STRIDE: usize = 1 << 20;

#[derive(Default)]
struct Frame {
    /// The sectors of each part, as far as they follow one another from its first.
    entries: Vec<u8>,
    ends: Vec<u8>,
    /// What is kept of the entries, once they are whole. Neither part is needed then.
    kept: Option<Bytes>,
    is_damaged: bool,
}

/// Whose sectors a block holds.
#[derive(Clone, Copy, Default)]
enum Owner {
    /// Also stands for what precedes the ring.
    #[default]
    Start,
    Frame(u64),
    /// No frame of this generation has been written here.
    Nobody,
    /// A write was cut short here, so neither what it held nor what it overwrote is needed.
    Several,
}

#[derive(Default)]
pub struct Survey {
    /// The sequence and the entries of each frame that has them all.
    pub whole: Vec<(u64, Bytes)>,
    /// The sequence and the second part of each frame whose entries are damaged.
    pub lost: Vec<(u64, Bytes)>,
    /// Whether frames may be gone of which nothing is known.
    pub has_unknown_loss: bool,
    pub first_damage: Option<u64>,
    frames: BTreeMap<u64, Frame>,
    /// The frames that the last stride had sectors of.
    seen: Vec<u64>,
    /// Of the last block with a sound sector, and whether blocks with none have followed it.
    previous: Owner,
    is_after_wiped_blocks: bool,
}

impl Survey {
    /// `keep` is given each whole frame's entries as soon as they are read, and may drop some.
    pub fn of(
        journal: &dyn File,
        header: FileHeader,
        mut keep: impl FnMut(Bytes) -> io::Result<Bytes>,
    ) -> io::Result<Self> {
        let (mut survey, mut window) = (Self::default(), vec![0; STRIDE]);
        let size = journal.size()?;
        let end = RING_START.saturating_add(header.capacity.get());
        for start in (RING_START..end.min(size)).step_by(STRIDE) {
            let wanted = (end - start).min(STRIDE as u64) as usize;
            let filled = journal.read_at(&mut window[..wanted], start)?;
            for (index, block) in window[..filled].chunks(BLOCK).enumerate() {
                let position = start + (index * BLOCK) as u64;
                survey.see_block(block, position, header.generation.get() as u32);
            }
            for sequence in survey.seen.drain(..) {
                let frame = survey.frames.entry(sequence).or_default();
                if let Some(entries) = take_content(&mut frame.entries) {
                    (frame.kept, frame.ends) = (Some(keep(entries)?), Vec::new());
                }
            }
        }
        if size < end {
            survey.first_damage.get_or_insert(size);
            survey.is_after_wiped_blocks = true;
        }
        survey.pass_to(Owner::Nobody);
        for (sequence, mut frame) in std::mem::take(&mut survey.frames) {
            match (frame.kept, take_content(&mut frame.ends)) {
                (Some(entries), _) => survey.whole.push((sequence, entries)),
                _ if !frame.is_damaged => {}
                (None, Some(ends)) => survey.lost.push((sequence, ends)),
                (None, None) => survey.has_unknown_loss = true,
            }
        }
        Ok(survey)
    }

    fn see_block(&mut self, block: &[u8], position: u64, generation: u32) {
        let (mut owner, mut is_damaged) = (None, block.len() < BLOCK);
        for (index, bytes) in block.chunks(SECTOR).enumerate() {
            let Some(sector) = Sector::read(bytes) else {
                (self.first_damage).get_or_insert(position + (index * SECTOR) as u64);
                is_damaged = true;
                continue;
            };
            let is_current = sector.generation == generation;
            owner = Some(match owner {
                None | Some(Owner::Nobody) if !is_current => Owner::Nobody,
                None => Owner::Frame(sector.sequence),
                Some(Owner::Frame(same)) if is_current && same == sector.sequence => {
                    Owner::Frame(same)
                }
                Some(_) => Owner::Several,
            });
            if is_current {
                self.frames.entry(sector.sequence).or_default().add(&sector);
                self.seen.push(sector.sequence);
            }
        }
        match owner {
            None => self.is_after_wiped_blocks = true,
            Some(owner) => self.pass_to(owner),
        }
        if is_damaged && let Some(Owner::Frame(sequence)) = owner {
            self.blame(sequence);
        }
    }

    /// Frames lie end to end, so the blocks on both sides of wiped ones tell what those held.
    fn pass_to(&mut self, next: Owner) {
        let previous = std::mem::replace(&mut self.previous, next);
        if !std::mem::take(&mut self.is_after_wiped_blocks) {
            return;
        }
        match (previous, next) {
            (Owner::Nobody, Owner::Nobody) => {}
            (Owner::Start, Owner::Frame(1)) => self.blame(1),
            (Owner::Frame(before), Owner::Frame(after))
                if (before..before + 2).contains(&after) =>
            {
                self.blame(before);
                self.blame(after);
            }
            _ => self.has_unknown_loss = true,
        }
    }

    fn blame(&mut self, sequence: u64) {
        self.frames.entry(sequence).or_default().is_damaged = true;
    }
}

impl Frame {
    fn add(&mut self, sector: &Sector) {
        let part = match sector.part {
            _ if self.kept.is_some() => return,
            Part::Entries => &mut self.entries,
            Part::Ends => &mut self.ends,
            Part::Padding => return,
        };
        if part.len() == sector.index * PAYLOAD {
            part.extend_from_slice(sector.payload);
        }
    }
}

/// `None` unless the part is whole.
fn take_content(part: &mut Vec<u8>) -> Option<Bytes> {
    let end = PART_OVERHEAD + part.get(..PART_OVERHEAD)?.get_u32() as usize;
    (end <= part.len()).then(|| Bytes::from(std::mem::take(part)).slice(PART_OVERHEAD..end))
}

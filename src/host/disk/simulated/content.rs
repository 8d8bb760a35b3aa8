//! A file's bytes: as they read now, as they are on the medium, and the changes between.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;

use crate::host::disk::{BLOCK, Writes};

/// The unit that a device writes atomically.
pub const SECTOR: usize = 512;
const BLOCK_SIZE: u64 = BLOCK as u64;

type Block = Arc<[u8; BLOCK]>;

static ZEROS: LazyLock<Block> = LazyLock::new(|| Arc::new([0; BLOCK]));

/// Sparse bytes. Those past `size` are zeros.
#[derive(Clone, Default)]
pub struct Content {
    pub size: u64,
    blocks: BTreeMap<u64, Block>,
}

impl Content {
    pub fn read(&self, buffer: &mut [u8], position: u64) -> usize {
        let size = (buffer.len() as u64).min(self.size.saturating_sub(position)) as usize;
        let mut done = 0;
        while done < size {
            let (block, start, length) = locate(position + done as u64, size - done);
            let part = &mut buffer[done..done + length];
            let block = self.blocks.get(&block).map_or(&[0; BLOCK], |block| block);
            part.copy_from_slice(&block[start..start + length]);
            done += length;
        }
        size
    }

    /// Leaves the size alone, which reaches the medium separately.
    fn write(&mut self, bytes: &[u8], position: u64) {
        let mut done = 0;
        while done < bytes.len() {
            let (block, start, length) = locate(position + done as u64, bytes.len() - done);
            let (block, part) = (self.block(block), &bytes[done..done + length]);
            if length == BLOCK {
                *block = Arc::<[u8]>::from(part).try_into().unwrap();
            } else {
                Arc::make_mut(block)[start..start + length].copy_from_slice(part);
            }
            done += length;
        }
    }

    fn block(&mut self, number: u64) -> &mut Block {
        self.blocks.entry(number).or_insert_with(|| ZEROS.clone())
    }

    /// Takes `range` from `blocks`, of which the first has the number `first`. Whole ones are shared.
    fn take(&mut self, range: Range<u64>, first: u64, blocks: &[Block]) {
        let mut position = range.start;
        while position < range.end {
            let (number, start, length) = locate(position, (range.end - position) as usize);
            let (from, to) = (&blocks[(number - first) as usize], self.block(number));
            let part = start..start + length;
            match length {
                BLOCK => *to = from.clone(),
                _ => Arc::make_mut(to)[part.clone()].copy_from_slice(&from[part]),
            }
            position += length as u64;
        }
    }

    fn set_size(&mut self, size: u64) {
        self.size = size;
        self.blocks.split_off(&size.div_ceil(BLOCK_SIZE));
        let (block, start, _) = locate(size, 0);
        if let Some(block) = self.blocks.get_mut(&block) {
            Arc::make_mut(block)[start..].copy_from_slice(&[0; BLOCK][start..]);
        }
    }

    fn apply(&mut self, edit: &Edit) {
        match *edit {
            Edit::Write(ref range, ref blocks) => {
                self.take(range.clone(), range.start / BLOCK_SIZE, blocks);
            }
            Edit::Grow(size) => self.size = self.size.max(size),
            Edit::Resize(size) => self.set_size(size),
            Edit::Reserve(size) => {
                for number in 0..size.div_ceil(BLOCK_SIZE) {
                    self.block(number);
                }
                self.size = self.size.max(size);
            }
        }
    }

    pub fn used(&self) -> u64 {
        self.blocks.len() as u64 * BLOCK_SIZE
    }

    /// How much of a write fits when only `available` more bytes may be used.
    pub fn fitting(&self, position: u64, size: u64, available: u64) -> u64 {
        (position / BLOCK_SIZE..(position + size).div_ceil(BLOCK_SIZE))
            .filter(|block| !self.blocks.contains_key(block))
            .nth((available / BLOCK_SIZE) as usize)
            .map_or(size, |block| (block * BLOCK_SIZE).saturating_sub(position))
    }
}

/// The block of a position, the place in it, and how many of `wanted` bytes it holds.
fn locate(position: u64, wanted: usize) -> (u64, usize, usize) {
    let start = (position % BLOCK_SIZE) as usize;
    (position / BLOCK_SIZE, start, wanted.min(BLOCK - start))
}

pub enum Edit {
    /// From a sector's start, with the blocks that it lies in as the write left them.
    Write(Range<u64>, Vec<Block>),
    Grow(u64),
    Resize(u64),
    Reserve(u64),
}

struct Change {
    edit: Edit,
    operation: u64,
    /// Durable already, but listed since it must stay on top of earlier changes.
    written_through: bool,
}

#[derive(Default)]
pub struct FileNode {
    pub now: Content,
    durable: Content,
    unsynced: Vec<Change>,
    /// What `now` returns to once the pages that the disk refused are dropped.
    pub without_refused: Option<Content>,
    pub handles: usize,
    pub is_linked: bool,
    /// How many of a core's writes are in flight: direct ones, and cached ones.
    pub in_flight: [usize; 2],
}

impl FileNode {
    pub fn begin_write(&mut self, writes: Writes) {
        self.in_flight[usize::from(writes == Writes::Cached)] += 1;
        assert!(
            self.in_flight.contains(&0),
            "a cached and a direct write are in flight together"
        );
    }

    pub fn end_write(&mut self, writes: Writes) {
        self.in_flight[usize::from(writes == Writes::Cached)] -= 1;
    }

    pub fn flip(&mut self, position: u64, bits: u8) {
        for content in [&mut self.now, &mut self.durable] {
            let mut byte = [0];
            if content.read(&mut byte, position) == 1 {
                content.write(&[byte[0] ^ bits], position);
            }
        }
    }

    #[cfg(test)]
    pub fn cache_refused(&mut self, bytes: &[u8], position: u64) {
        self.without_refused = Some(self.now.clone());
        self.now.write(bytes, position);
        self.now.size = self.now.size.max(position + bytes.len() as u64);
    }

    pub fn settled(&self) -> Self {
        Self {
            now: self.now.clone(),
            durable: self.now.clone(),
            is_linked: self.is_linked,
            ..Self::default()
        }
    }

    pub fn write(&mut self, bytes: &[u8], position: u64, operation: u64, through: bool) {
        if bytes.is_empty() {
            return;
        }
        let end = position + bytes.len() as u64;
        self.now.write(bytes, position);
        self.now.size = self.now.size.max(end);
        // The medium gets whole sectors, with whatever else they hold by now.
        let start = position - position % SECTOR as u64;
        let sectors = start..end.next_multiple_of(SECTOR as u64).min(self.now.size);
        let blocks = (self.now.blocks).range(start / BLOCK_SIZE..end.div_ceil(BLOCK_SIZE));
        let blocks = blocks.map(|(_, block)| block.clone()).collect();
        self.note(Edit::Write(sectors, blocks), operation, through);
        self.note(Edit::Grow(end), operation, through);
    }

    pub fn edit(&mut self, edit: Edit, operation: u64) {
        self.now.apply(&edit);
        self.note(edit, operation, false);
    }

    fn note(&mut self, edit: Edit, operation: u64, written_through: bool) {
        if written_through && self.unsynced.is_empty() {
            return self.durable.apply(&edit);
        }
        self.unsynced.push(Change {
            edit,
            operation,
            written_through,
        });
    }

    /// Makes the changes up to an operation durable.
    pub fn sync(&mut self, through_operation: u64) {
        let count = (self.unsynced).partition_point(|change| change.operation <= through_operation);
        for change in self.unsynced.drain(..count) {
            self.durable.apply(&change.edit);
        }
    }

    /// Keeps each unsynced sector and size with its chance, and forgets the rest.
    pub fn lose_unsynced(&mut self, random: &mut Rng, sector_chance: f32, size_chance: f32) {
        if self.unsynced.is_empty() {
            return;
        }
        for change in self.unsynced.drain(..) {
            match &change.edit {
                edit if change.written_through => self.durable.apply(edit),
                Edit::Write(range, blocks) => {
                    // Most writes are kept or lost whole, or no later one would ever matter.
                    let whole = random.bool().then(|| random.f32() < sector_chance);
                    for start in range.clone().step_by(SECTOR) {
                        if whole.unwrap_or_else(|| random.f32() < sector_chance) {
                            let sector = start..range.end.min(start + SECTOR as u64);
                            (self.durable).take(sector, range.start / BLOCK_SIZE, blocks);
                        }
                    }
                }
                edit if random.f32() < size_chance => self.durable.apply(edit),
                _ => {}
            }
        }
        self.durable.set_size(self.durable.size);
        self.now = self.durable.clone();
    }
}

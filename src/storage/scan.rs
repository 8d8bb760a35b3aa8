//! Walks a segment file with blocking reads, checking every batch.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use super::names::Kind;
use super::segment::Summary;
pub use crate::batch::MAX_BATCH_BYTES;
use crate::batch::{self, HEADER_SIZE, Header};
use crate::host::disk::{File, Fs};
use crate::ids::{Offset, Timestamp};

const FIRST_READ: usize = 16 << 10;
const LARGEST_READ: usize = 1 << 20;
pub const WRONG_CHECKSUM: &str = "the batch's checksum is wrong";
pub const BACKWARDS: &str = "the batch's offset goes backwards";
pub const TOO_LARGE: &str = "the batch's offset is too large";
pub const OUT_OF_SEQUENCE: &str = "the batch's offset is out of sequence";
pub const WRONG_EPOCH: &str = "the batch's leader epoch is wrong";
pub const ENDS_EARLY: &str = "records are missing from the end of the file";
pub const ENDS_BELOW_SYNCED: &str = "acknowledged records are missing from there on";
pub const ENDS_OFF_SUCCESSOR: &str = "its records do not end where the next segment starts";
pub const UNDECODABLE: &str = "the batch's records cannot be read";
pub const MISSING: &str = "the file is missing";

/// Bytes of a segment that are not the batch that belongs there.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Damage {
    pub file: PathBuf,
    pub position: u64,
    pub reason: &'static str,
}

impl Damage {
    pub fn new(file: impl Into<PathBuf>, position: u64, reason: &'static str) -> Self {
        Self {
            file: file.into(),
            position,
            reason,
        }
    }

    pub fn missing(file: PathBuf) -> Self {
        Self::new(file, 0, MISSING)
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, position) = (self.file.display(), self.position);
        match self.reason {
            MISSING => write!(out, "{file} is missing"),
            reason => write!(out, "{file} is damaged at position {position}: {reason}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}; unless another replica mends it, run `skidway verify --repair`")]
    Damage(Damage),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Fault {
    /// Whether a file that was being read is at fault, and not this run, as by a lack of permission.
    pub fn is_damage(&self) -> bool {
        use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
        let Self::Io(error) = self else { return true };
        is_of_the_medium(error) || matches!(error.kind(), NotFound | InvalidData | UnexpectedEof)
    }

    /// For those to whom bad bytes are a finding, and only a failed read is an error.
    pub fn into_damage(self) -> io::Result<Damage> {
        match self {
            Self::Damage(damage) => Ok(damage),
            Self::Io(error) => Err(error),
        }
    }
}

/// Whether the device or the file system says that it cannot give the bytes back. Direct I/O and
/// file systems with checksums have more words for that than `EIO`.
pub fn is_of_the_medium(error: &io::Error) -> bool {
    use libc::{EBADMSG, EILSEQ, EIO, ENODATA, EUCLEAN};
    matches!(
        error.raw_os_error(),
        Some(EIO | ENODATA | EILSEQ | EBADMSG | EUCLEAN)
    )
}

/// Checks what can be told from the front of a batch, `remaining` bytes before the segment's end.
pub fn check_header(
    bytes: &[u8],
    remaining: u64,
    min_offset: Offset,
) -> Result<&Header, &'static str> {
    let header = Header::read(bytes).ok_or("the file ends inside a batch header")?;
    if !header.is_plausible() || header.size() > MAX_BATCH_BYTES {
        Err("no batch header is there")
    } else if header.size() as u64 > remaining {
        Err("the batch runs past the end of the file")
    } else if header.base_offset() < min_offset {
        Err(BACKWARDS)
    } else {
        Ok(header)
    }
}

pub fn check_content(batch: &[u8]) -> Result<(), &'static str> {
    batch::crc_matches(batch)
        .then_some(())
        .ok_or(WRONG_CHECKSUM)
}

pub struct Scanner {
    file: Box<dyn File>,
    pub path: PathBuf,
    pub base_offset: Offset,
    size: u64,
    /// Where the next batch starts, and the least offset that it may have.
    position: u64,
    next_offset: Offset,
    /// Where the last batch starts, if it skipped offsets.
    jumped_at: Option<u64>,
    window: Vec<u8>,
    window_start: u64,
}

pub struct Scanned<'a> {
    pub position: u64,
    pub header: &'a Header,
    pub bytes: &'a [u8],
}

impl Scanner {
    pub fn open(fs: &dyn Fs, directory: &Path, base_offset: Offset) -> io::Result<Self> {
        Self::open_path(fs, Kind::Log.path(directory, base_offset), base_offset)
    }

    pub fn open_path(fs: &dyn Fs, path: PathBuf, base_offset: Offset) -> io::Result<Self> {
        let file = fs.open(&path)?;
        Ok(Self {
            size: file.size()?,
            file,
            path,
            base_offset,
            position: 0,
            next_offset: base_offset,
            jumped_at: None,
            window: Vec::new(),
            window_start: 0,
        })
    }

    pub fn file(&self) -> &dyn File {
        &*self.file
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn seek(&mut self, position: u64) {
        self.position = position;
        self.next_offset = self.base_offset;
        self.jumped_at = None;
    }

    pub fn damage(&self, position: u64, reason: &'static str) -> Fault {
        Fault::Damage(Damage::new(&self.path, position, reason))
    }

    /// Checks and indexes the batches that start before `end`. It must be at the file's start.
    pub fn summarise(&mut self, end: u64, index_interval: u32) -> Result<Summary, Fault> {
        let mut summary = Summary::empty(self.base_offset, Timestamp::ZERO);
        while summary.size < end
            && let Some(batch) = self.next()?
        {
            summary.add(batch.header, batch.header.base_offset(), index_interval);
        }
        Ok(summary)
    }

    /// The next batch, or `None` at the end of the file. Offsets may skip, as after compaction.
    pub fn next(&mut self) -> Result<Option<Scanned<'_>>, Fault> {
        let position = self.position;
        if position >= self.size {
            return Ok(None);
        }
        let start = self.load(HEADER_SIZE)?;
        let header = check_header(
            &self.window[start..],
            self.size - position,
            self.next_offset,
        );
        let header = *header.map_err(|reason| match self.jumped_at {
            // The checksum leaves out the base offset, so the jump is the likelier fault.
            Some(jump) if reason == BACKWARDS => self.damage(jump, TOO_LARGE),
            _ => self.damage(position, reason),
        })?;
        if header.last_offset().since(self.base_offset) > i32::MAX.into() {
            return Err(self.damage(position, "the batch's offset is too large for its segment"));
        }
        let start = self.load(header.size())?;
        let checked = check_content(&self.window[start..]);
        checked.map_err(|reason| self.damage(position, reason))?;
        let follows_another = position == 0 || self.next_offset > self.base_offset;
        let jumps = follows_another && header.base_offset() > self.next_offset;
        self.jumped_at = jumps.then_some(position);
        self.position += header.size() as u64;
        self.next_offset = header.next_offset();
        let batch = batch::first(&self.window[start..]);
        Ok(batch.map(|(header, bytes)| Scanned {
            position,
            header,
            bytes,
        }))
    }

    /// Brings `wanted` bytes from the current position into the window, and says where they start.
    fn load(&mut self, wanted: usize) -> io::Result<usize> {
        if let Some(start) = self.position.checked_sub(self.window_start)
            && start + wanted as u64 <= self.window.len() as u64
        {
            return Ok(start as usize);
        }
        // Short walks stay cheap, and long ones soon read in large pieces.
        let size = (2 * self.window.len())
            .clamp(FIRST_READ, LARGEST_READ)
            .max(wanted);
        self.window
            .resize(size.min((self.size - self.position) as usize), 0);
        let filled = self.file.read_at(&mut self.window, self.position)?;
        self.window.truncate(filled);
        self.window_start = self.position;
        Ok(0)
    }
}

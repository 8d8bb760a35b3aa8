//! Blocking steps on a partition's directory, shared by the writer, recovery and deletion.

use std::io;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

use super::index::{Indexer, Size};
use super::manifest::Manifest;
use super::names::{IDENTITY, Kind, LEADER_EPOCHS};
use super::scan::{Damage, Fault};
use crate::checksum::crc32c;
use crate::host;
use crate::host::disk::{File, Fs, if_found};
use crate::ids::Offset;

const IDENTITY_PREFIX: &str = "version: 0\ntopic_id: ";
const MAX_NAME_BYTES: usize = 255;
pub const DELETED_SUFFIX: &str = "-delete";
pub const STRAY_SUFFIX: &str = "-stray";

/// The topic id in `partition.metadata`, unless the file is missing or unreadable.
pub fn read_identity(fs: &dyn Fs, directory: &Path) -> io::Result<Option<Uuid>> {
    let content = fs.read(&directory.join(IDENTITY), 1024)?;
    let text = (content.as_deref()).and_then(|all| all.strip_prefix(IDENTITY_PREFIX.as_bytes()));
    let bytes = text.and_then(|text| URL_SAFE_NO_PAD.decode(text.trim_ascii()).ok());
    Ok(bytes.and_then(|bytes| Uuid::from_slice(&bytes).ok()))
}

/// The topic that a partition's directory belongs to. The manifest has a checksum, so it comes first.
pub fn owner_of(fs: &dyn Fs, directory: &Path) -> io::Result<Option<Uuid>> {
    match Manifest::read(fs, directory)?.whole() {
        Some(manifest) => Ok(Some(manifest.topic)),
        None => read_identity(fs, directory),
    }
}

/// A new partition is created without a sync, since start-up can create it again. This makes it
/// fit to hold records.
pub fn make_durable(fs: &dyn Fs, directory: &Path, topic: Uuid) -> io::Result<()> {
    if read_identity(fs, directory)? != Some(topic) {
        let identity = format!("{IDENTITY_PREFIX}{}", URL_SAFE_NO_PAD.encode(topic));
        fs.replace(&directory.join(IDENTITY), identity.as_bytes())?;
    }
    sync(&*fs.open_or_create(&directory.join(LEADER_EPOCHS))?)?;
    sync_directory(fs, directory)?;
    sync_directory(fs, &directory.with_file_name(""))
}

/// A failed sync must never be retried, so its error must not look like a passing shortage.
fn sync(file: &dyn File) -> io::Result<()> {
    file.sync()
        .map_err(|error| io::Error::other(format!("a sync failed: {error}")))
}

pub fn sync_directory(fs: &dyn Fs, directory: &Path) -> io::Result<()> {
    fs.sync_directory(directory)
        .map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull => io::Error::other(format!("a sync failed: {error}")),
            _ => error,
        })
}

/// The segment itself comes last, so that a failure leaves no successor to the one before.
pub fn create_segment(
    fs: &dyn Fs,
    directory: &Path,
    base_offset: Offset,
    index_bytes: u32,
) -> io::Result<()> {
    Indexer::new(base_offset).write(fs, directory, Size::Preallocated(index_bytes))?;
    fs.open_or_create(&Kind::Log.path(directory, base_offset))
        .map(drop)
}

/// Whether a segment's file is there, with at least the `size` bytes that were written to it.
pub fn check_segment(fs: &dyn Fs, directory: &Path, base: Offset, size: u64) -> Result<(), Fault> {
    let file = Kind::Log.path(directory, base);
    Err(Fault::Damage(
        match if_found(fs.open(&file).and_then(|file| file.size()))? {
            None => Damage::missing(file),
            Some(found) if found < size => Damage::new(file, found, "the file has been cut short"),
            Some(_) => return Ok(()),
        },
    ))
}

/// Cuts a segment to its batches, durably.
pub fn trim_segment(fs: &dyn Fs, directory: &Path, base: Offset, size: u64) -> io::Result<()> {
    check_segment(fs, directory, base, size).map_err(|it| match it {
        Fault::Io(error) => error,
        damage => io::Error::other(damage),
    })?;
    let file = fs.open_or_create(&Kind::Log.path(directory, base))?;
    if file.size()? > size {
        file.set_size(size)?;
    }
    sync(&*file)
}

pub fn remove_segment(fs: &dyn Fs, directory: &Path, base_offset: Offset) -> io::Result<()> {
    for kind in [Kind::Log, Kind::Index, Kind::TimeIndex, Kind::TxnIndex] {
        fs.remove_if_present(&kind.path(directory, base_offset))?;
    }
    Ok(())
}

/// A snapshot at `offset` vouches that the records and index entries before it are synced.
pub fn write_snapshot(
    fs: &dyn Fs,
    directory: &Path,
    offset: Offset,
    producers: &[u8],
) -> io::Result<()> {
    fs.write(&Kind::Snapshot.path(directory, offset), producers)?
        .sync()
}

/// Renames a partition's directory as Kafka does, so that its name is free.
pub fn set_aside(fs: &dyn Fs, directory: &Path, suffix: &str) -> io::Result<PathBuf> {
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    let (topic, index) = name.rsplit_once('-').unwrap_or((&name, "0"));
    let ending = format!("-{index}.{}{suffix}", host::random::uuid().simple());
    let topic = &topic[..topic.floor_char_boundary(MAX_NAME_BYTES.saturating_sub(ending.len()))];
    let renamed = directory.with_file_name(format!("{topic}{ending}"));
    fs.rename(directory, &renamed)?;
    fs.sync_directory(&directory.with_file_name(""))?;
    Ok(renamed)
}

/// The first of the names for 0, 1, 2 and so on that no file has.
pub fn unused_name(fs: &dyn Fs, name: impl Fn(u64) -> PathBuf) -> io::Result<PathBuf> {
    let mut attempt = 0;
    while if_found(fs.open(&name(attempt)))?.is_some() {
        attempt += 1;
    }
    Ok(name(attempt))
}

/// Puts a CRC-32C of `content` before it.
pub fn with_checksum(content: &[u8]) -> Vec<u8> {
    [&crc32c(content).to_be_bytes(), content].concat()
}

/// The reverse. `None` if the checksum is wrong.
pub fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (crc, content) = bytes.split_first_chunk()?;
    (u32::from_be_bytes(*crc) == crc32c(content)).then_some(content)
}

/// The same kind of error, saying which file it is about.
pub fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

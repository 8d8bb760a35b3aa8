//! Keeps a copy of the bytes that recovery cuts from the end of a segment.

use std::io;
use std::path::Path;

use crate::log::disk::{File, Fs, if_found};
use crate::log::scan::Damage;

const STEP: usize = 1 << 20;

/// Copies what follows `torn.position` to a file beside the segment, unless it is all zeros.
pub fn set_aside(fs: &dyn Fs, segment: &dyn File, torn: &Damage) -> io::Result<()> {
    let mut buffer = vec![0; STEP.min(segment.size()?.saturating_sub(torn.position) as usize)];
    let mut copy = None;
    for position in (torn.position..segment.size()?).step_by(STEP) {
        let filled = segment.read_at(&mut buffer, position)?;
        if buffer[..filled].iter().fold(0, |any, byte| any | byte) == 0 {
            continue;
        }
        let used = buffer[..filled]
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| last + 1);
        let file = match &copy {
            Some(file) => file,
            None => copy.insert(create(fs, &torn.file, torn)?),
        };
        file.write_at(&buffer[..used], position - torn.position)?;
    }
    copy.map_or(Ok(()), |file| file.sync())
}

fn create(fs: &dyn Fs, segment: &Path, torn: &Damage) -> io::Result<Box<dyn File>> {
    let mut attempt = 0;
    loop {
        let path = segment.with_extension(format!("{}-{attempt}.torn", torn.position));
        if if_found(fs.open(&path))?.is_none() {
            tracing::warn!(
                "{} has a torn tail at position {} ({}); it was never synced, and is set aside in {}",
                segment.display(),
                torn.position,
                torn.reason,
                path.display()
            );
            return fs.open_or_create(&path);
        }
        attempt += 1;
    }
}

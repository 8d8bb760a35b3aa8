//! Looks at a running log's files, since an open handle or the cache would hide their loss.

use std::io;
use std::path::Path;

use super::files;
use super::log::Log;
use super::scan::Fault;
use crate::host::disk::{Fs, Priority};

impl Log {
    /// Takes a segment that is missing or too short for damage. Says how many it looked at.
    pub async fn check_files(&self) -> usize {
        let segments = {
            let state = self.state.borrow();
            let existing = state.segments.range(..=state.sealed_count());
            let needed =
                existing.filter(|it| it.stored.get() > 0 && it.end_offset() > state.start_offset);
            Vec::from_iter(needed.cloned())
        };
        if segments.is_empty() {
            return 0;
        }
        let sizes = Vec::from_iter(segments.iter().map(|it| (it.base_offset, it.stored.get())));
        let check = move |fs: &dyn Fs, directory: &Path| {
            let check_one = |(base, size)| files::check_segment(fs, directory, base, size).err();
            io::Result::Ok(Vec::from_iter(sizes.into_iter().map(check_one)))
        };
        let faults = self.blocking(Priority::Normal, check).await;
        for (segment, fault) in segments.iter().zip(faults.unwrap_or_default()) {
            // A segment is retired before its file is removed or replaced.
            let Some(fault) = fault.filter(|it| Fault::is_damage(it) && !segment.is_retired())
            else {
                continue;
            };
            if self.state.borrow().is_being_written(segment) {
                // What went to it from now on would be acknowledged, and lost.
                self.fail(fault);
            } else if self.suspect(segment) {
                self.note_damaged(segment, &fault);
            }
        }
        segments.len()
    }
}

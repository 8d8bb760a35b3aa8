//! Finds the batches that another replica has lost: in the log, behind this copy's own damage, or
//! in a copy that was set aside.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;

use crate::batch;
use crate::host::disk::{Fs, Priority};
use crate::ids::Offset;
use crate::storage::directory::Directory;
use crate::storage::files::{self, STRAY_SUFFIX};
use crate::storage::index::OffsetEntry;
use crate::storage::lifecycle::Description;
use crate::storage::log::Log;
use crate::storage::names::Kind;
use crate::storage::store::Store;
use crate::storage::verify::{Extent, Salvaging, Survey};

const ANSWER_BYTES: usize = 1 << 20;

impl Store {
    /// Sound batches among `offsets`, from the first that this node has. Their receiver must check
    /// that they are of its own history. `log` is absent if the partition is offline.
    pub async fn donate(
        &self,
        partition: &Description,
        log: Option<&Rc<Log>>,
        offsets: Range<Offset>,
    ) -> Bytes {
        if let Some(log) = log
            && let Some(run) = log.read_stored(offsets.start, None, ANSWER_BYTES).await
        {
            let wanted = batch::batches(&run.batches);
            let wanted = wanted.take_while(|(header, _)| header.base_offset() < offsets.end);
            if let size @ 1.. = wanted.map(|(_, bytes)| bytes.len()).sum() {
                return run.batches.slice(..size);
            }
        }
        let own = (log.is_none_or(|log| log.is_damaged())).then(|| self.directory_of(partition));
        let (data_dir, id) = (self.settings.data_dir.clone(), partition.id);
        let search = move |fs: &dyn Fs| {
            let (fs, index) = (&Salvaging::new(fs), format!("-{}", id.index));
            let is_stray = |name: &str| {
                let stem = (name.strip_suffix(STRAY_SUFFIX)).and_then(|it| it.rsplit_once('.'));
                stem.is_some_and(|(partition, _)| partition.ends_with(&index))
            };
            let strays = fs
                .list(&data_dir)?
                .into_iter()
                .filter(|it| is_stray(&it.name));
            let strays = (strays.map(|it| data_dir.join(it.name)))
                .filter(|path| files::owner_of(fs, path).is_ok_and(|it| it == Some(id.topic)));
            let directories = own.map(|it| it.to_path_buf()).into_iter().chain(strays);
            // Any of them may be removed meanwhile.
            let found = directories.filter_map(|path| salvage(fs, &path, &offsets).ok());
            let start = |bytes: &Vec<u8>| batch::first(bytes).map(|it| it.0.base_offset());
            Ok(found.filter(|it| !it.is_empty()).min_by_key(start))
        };
        let found = self.disk.blocking(Priority::Background, search).await;
        found.ok().flatten().unwrap_or_default().into()
    }
}

fn salvage(fs: &dyn Fs, directory: &Path, offsets: &Range<Offset>) -> io::Result<Vec<u8>> {
    let found = Directory::list(fs, directory)?;
    let bases = found.offsets_of(Kind::Log);
    let first = bases.partition_point(|&base| base <= offsets.start);
    let mut batches = Vec::new();
    for (index, &base) in bases.iter().enumerate().skip(first.saturating_sub(1)) {
        if base >= offsets.end || !batches.is_empty() {
            break;
        }
        let extent =
            (bases.get(index + 1)).map_or(Extent::Active(base), |&it| Extent::Compacted(it));
        let mut survey = Survey::new(found.scanner(base)?, extent);
        if let Some(file) = found.index::<OffsetEntry>(base)? {
            let is_before = |it: &OffsetEntry| it.position > 0 && it.offset < offsets.start;
            if let (_, Some(entry)) = file.partition_point(file.slots()?, is_before)? {
                survey.skip_to(entry);
            }
        }
        while batches.len() < ANSWER_BYTES
            && let Some((position, header)) = survey.next()?
            && header.base_offset() < offsets.end
        {
            if header.next_offset() > offsets.start {
                batches.extend(survey.read(position, header.size())?);
            }
        }
    }
    Ok(batches)
}

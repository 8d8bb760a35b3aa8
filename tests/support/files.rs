//! Looks at a broker's files.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use super::{Broker, Partition};

impl Broker {
    pub fn partition_dir(&self, partition: &Partition) -> PathBuf {
        self.data_dir()
            .join(format!("{}-{}", partition.topic.name, partition.index))
    }

    /// The names and sizes of a partition's files. One that goes meanwhile is left out, and so are
    /// all while the directory is being replaced.
    pub fn files(&self, partition: &Partition) -> BTreeMap<String, u64> {
        let entries = match fs::read_dir(self.partition_dir(partition)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return BTreeMap::new(),
            listing => listing.unwrap().map(Result::unwrap),
        };
        let sized = |entry: fs::DirEntry| {
            Some((
                entry.file_name().into_string().unwrap(),
                entry.metadata().ok()?.len(),
            ))
        };
        entries.filter_map(sized).collect()
    }

    /// The base offsets of a partition's segments, in order.
    pub fn segments(&self, partition: &Partition) -> Vec<i64> {
        let names = self.files(partition).into_keys();
        names
            .filter_map(|name| name.strip_suffix(".log")?.parse().ok())
            .collect()
    }

    pub fn segment_file(
        &self,
        partition: &Partition,
        base_offset: i64,
        extension: &str,
    ) -> PathBuf {
        self.partition_dir(partition)
            .join(format!("{base_offset:020}.{extension}"))
    }
}

use std::fs;

use tempfile::TempDir;

use super::*;
use crate::controller::tests::scratch_directory;
use crate::host::disk::RealFs;
use crate::storage::startup::mark_clean_shutdown;

/// A log that was rewritten as [1], and then got [2] and [3, 4], with its earlier contents.
struct Written {
    directory: TempDir,
    before_rewrite: Vec<u8>,
    before_last: Vec<u8>,
    whole: Vec<u8>,
}

impl Written {
    fn new() -> Self {
        let directory = scratch_directory();
        let path = directory.path().join(FILE);
        fs::write(&path, "").unwrap();
        let mut log = MetadataLog::open(directory.path(), FILE, |_: &u32| {}).unwrap();
        log.append(&[0; 50]).unwrap();
        let before_rewrite = fs::read(&path).unwrap();
        log.rewrite(&[1]).unwrap();
        log.append(&[2]).unwrap();
        let before_last = fs::read(&path).unwrap();
        log.append(&[3, 4]).unwrap();
        Self {
            whole: fs::read(&path).unwrap(),
            directory,
            before_rewrite,
            before_last,
        }
    }

    fn put(&self, files: [Option<&[u8]>; 2]) {
        for (name, file) in names(FILE).iter().zip(files) {
            let path = self.directory.path().join(name);
            match file {
                Some(bytes) => fs::write(path, bytes).unwrap(),
                None => drop(fs::remove_file(path)),
            }
        }
    }

    /// The records, and how many copies are reported.
    fn read(&self, files: [Option<&[u8]>; 2]) -> Result<(Vec<u32>, usize)> {
        self.put(files);
        let (pair, mut records) = (Pair::read(self.directory.path(), FILE)?, Vec::new());
        pair.replay(|record| records.push(*record))?;
        Ok((records, pair.damage().count()))
    }

    fn damaged_versions(&self) -> Vec<Option<Vec<u8>>> {
        let mut all = vec![None, Some(self.before_rewrite.clone())];
        for at in 0..self.whole.len() {
            let (mut flipped, mut zeroed) = (self.whole.clone(), self.whole.clone());
            flipped[at] ^= 1;
            zeroed[at..].fill(0);
            all.extend([flipped, zeroed, self.whole[..at].to_vec()].map(Some));
        }
        all
    }
}

#[test]
fn any_damage_to_one_copy_loses_nothing_and_is_reported() {
    let log = Written::new();
    let (whole, all) = (Some(&log.whole[..]), vec![1, 2, 3, 4]);
    let reported = (all.clone(), 1);
    for damaged in log.damaged_versions() {
        assert_eq!(log.read([damaged.as_deref(), whole]).unwrap(), reported);
        assert_eq!(log.read([whole, damaged.as_deref()]).unwrap().0, all);
    }
    mark_clean_shutdown(&RealFs, log.directory.path()).unwrap();
    for damaged in log.damaged_versions() {
        assert_eq!(log.read([whole, damaged.as_deref()]).unwrap(), reported);
    }
}

#[test]
fn an_unfinished_change_is_dropped_or_kept_whole_and_is_no_damage() {
    let log = Written::new();
    let (whole, before) = (&log.whole[..], &log.before_last[..]);
    for cut in before.len() + 1..whole.len() {
        let (mut end_missing, mut start_missing) = (whole.to_vec(), whole.to_vec());
        end_missing[cut..].fill(0);
        start_missing[before.len()..cut].fill(0);
        for torn in [&whole[..cut], &end_missing, &start_missing].map(Some) {
            assert_eq!(log.read([torn, Some(before)]).unwrap(), (vec![1, 2], 0));
            let kept = log.read([Some(whole), torn]).unwrap();
            assert_eq!(kept, (vec![1, 2, 3, 4], 0));
            for both in [[torn, torn], [Some(before), torn], [torn, None]] {
                assert!(log.read(both).unwrap_err().is::<Damaged>());
            }
        }
    }
}

#[test]
fn opening_leaves_both_copies_whole() {
    let log = Written::new();
    let (mut early, mut late) = (log.whole.clone(), log.whole.clone());
    early[log.before_last.len() - 3] ^= 1;
    late[log.before_last.len() + 3] ^= 1;
    let (whole, before) = (&log.whole[..], &log.before_last[..]);
    for (files, expected) in [
        ([Some(&early[..]), Some(&late[..])], whole),
        ([None, Some(whole)], whole),
        ([Some(whole), Some(&log.before_rewrite[..])], whole),
        ([Some(whole), Some(before)], whole),
        ([Some(&whole[..whole.len() - 2]), Some(before)], before),
    ] {
        log.put(files);
        MetadataLog::open(log.directory.path(), FILE, |_: &u32| {}).unwrap();
        for name in names(FILE) {
            assert_eq!(fs::read(log.directory.path().join(name)).unwrap(), expected);
        }
    }
}

#[test]
fn a_file_of_format_1_may_be_torn_only_after_a_crash() {
    let log = Written::new();
    let torn = [encode(&[7]).unwrap(), vec![0; 9]].concat();
    assert_eq!(log.read([Some(&torn), None]).unwrap(), (vec![7], 0));
    mark_clean_shutdown(&RealFs, log.directory.path()).unwrap();
    assert!(log.read([Some(&torn), None]).unwrap_err().is::<Damaged>());
}

#[test]
fn a_clean_stop_may_interrupt_the_quorums_log() {
    let (log, name) = (Written::new(), crate::controller::quorum::FILE);
    let directory = log.directory.path();
    mark_clean_shutdown(&RealFs, directory).unwrap();
    for (name, bytes) in names(name).iter().zip([&log.whole, &log.before_last]) {
        fs::write(directory.join(name), bytes).unwrap();
    }
    assert_eq!(Pair::read(directory, name).unwrap().damage().count(), 0);
}

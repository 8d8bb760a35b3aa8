//! Faults that need one exact order of events.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use futures_lite::future::zip;

use super::tamper::files_in;
use super::{DATA_DIR, Node, Single, small_settings, verify};
use crate::batch::{BatchBuilder, Codec};
use crate::host::disk::Fs;
use crate::host::disk::simulated::{Process, SimulatedFs};
use crate::ids::{Offset, ProducerEpoch, ProducerId, Timestamp};
use crate::partition;
use crate::storage::index::{IndexFile, OffsetEntry, TimeEntry};
use crate::storage::names::Kind;
use crate::storage::verify::{Finding, Remedy};
use crate::storage::{Append, Error, files};

#[test]
fn no_append_is_taken_once_the_shutdown_has_begun() {
    let (_, broker) = Single::filled(0, 3);
    let logs = [broker.log.clone()];
    let late = async { broker.partition.append(broker.next_append(), Timestamp(0)) };
    let both = zip(broker.node.close(&logs), late);
    let (closed, late) = broker.process.block_on(both).unwrap();
    closed.unwrap();
    assert_eq!(late.err(), Some(Error::ShuttingDown.into()));
}

#[test]
fn a_batch_that_a_stalled_log_refused_is_not_overtaken() {
    let (_, broker) = Single::filled(0, 10);
    let sequenced = |sequence| {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.set_producer(ProducerId(7), ProducerEpoch(0), sequence);
        builder.push(Timestamp(1010), None, None);
        builder.finish()
    };
    broker.log.stall_or_fail(ErrorKind::StorageFull.into());
    let full = partition::Error::from(broker.log.check_writable().unwrap_err());
    assert!(full.to_string().contains("no storage space"));
    let partition = &broker.partition;
    let refused = partition.append(Append::synced(sequenced(0)), Timestamp(0));
    assert_eq!(refused.unwrap_err(), full);
    assert_eq!(partition.check_not_overtaking(&sequenced(1)), Err(full));
    assert_eq!(partition.check_not_overtaking(&sequenced(0)), Ok(()));
}

#[test]
fn a_log_and_its_store_are_freed_without_a_shutdown() {
    let (_, broker) = Single::filled(0, 3);
    while broker.process.step() {}
    let (log, store) = (Rc::downgrade(&broker.log), Rc::downgrade(&broker.log.store));
    drop(broker);
    assert_eq!((log.strong_count(), store.strong_count()), (0, 0));
}

#[test]
fn a_copy_that_verify_could_not_read_is_damaged_at_the_next_start() {
    let fs = Single::stopped(0, 20);
    fs.make_unreadable(Some(Kind::Log.path(&Single::directory(), Offset(0))));
    let (data_dir, partitions) = (Path::new(DATA_DIR), [Single::description()]);
    let refill = |_: &_| Remedy::Refill;
    let totals = crate::storage::verify::verify(
        &fs,
        data_dir,
        &partitions,
        refill,
        &mut Vec::<Finding>::new(),
    );
    assert_eq!(totals.unwrap().damaged, 1);

    fs.make_unreadable(None);
    assert!(Single::start(&fs).unwrap().log.is_damaged());
}

#[test]
fn a_manifest_that_gives_read_errors_costs_only_its_own_partition() {
    for lost in [&[][..], &["skidway-checkpoint", "skidway-checkpoint-0"]] {
        let fs = Single::stopped(0, 3);
        for name in lost {
            fs.remove(&Path::new(DATA_DIR).join(name)).unwrap();
        }
        fs.make_unreadable(Some(Single::directory().join("skidway-manifest")));
        let (process, settings) = (Process::start(&fs), small_settings());
        let partitions = [Single::description()];
        let starting = Node::start(process.disk(), &settings, &partitions, &[]);
        let (_node, logs) = process.block_on(starting).unwrap().unwrap();
        assert!(logs[0].is_none());
    }
}

#[test]
fn a_repair_sets_aside_what_gives_read_errors() {
    let partitions = [Single::description()];
    for (kind, base, kept) in [(Kind::Log, 0, 10..20), (Kind::Snapshot, 20, 0..20)] {
        let fs = Single::stopped(0, 20);
        fs.make_unreadable(Some(kind.path(&Single::directory(), Offset(base))));
        assert_eq!(verify(&fs, &partitions, false).unwrap().0.damaged, 1);
        assert_eq!(verify(&fs, &partitions, true).unwrap().0.repaired, 1);
        fs.make_unreadable(None);
        let broker = Single::start(&fs).unwrap();
        for offset in 0..20 {
            let is_kept = broker.read(offset).unwrap() == Single::batch(offset);
            assert_eq!(is_kept, kept.contains(&offset));
        }
    }
}

#[test]
fn a_lost_list_of_void_frames_closes_the_log() {
    let (fs, broker) = Single::filled(0, 5);
    let (store, partition) = (broker.node.owner(broker.log.id), Single::description());
    let cut = store.truncate_log(&partition, broker.log.clone(), Offset(3), Timestamp(0));
    drop(broker.process.block_on(cut).unwrap().unwrap());
    drop(broker);
    (fs.remove(&Path::new(DATA_DIR).join("skidway-journal-0.void"))).unwrap();
    assert_eq!(verify(&fs, &[partition], false).unwrap().0.damaged, 1);
    assert!(Single::start(&fs).is_none());
}

#[test]
fn a_journal_of_format_1_is_replayed() {
    let (fs, id) = (Single::stopped(0, 1), Single::description().id.to_bytes());
    let generation = 7u64.to_be_bytes();
    let entry = [&[1], &id[..], &Single::batch(1)].concat();
    let size = (24 + entry.len() as u32).to_be_bytes();
    let frame = [&size[..], &generation, &1u64.to_be_bytes(), &entry].concat();
    let mut journal = files::with_checksum(&[*b"SKIDJRN1", generation].concat());
    journal.resize(8192, 0);
    journal.extend(files::with_checksum(&frame));
    let (path, disk): (_, &dyn Fs) = (|name: &str| Path::new(DATA_DIR).join(name), &fs);
    disk.write(&path("skidway-journal-0"), &journal).unwrap();
    disk.remove(&path("skidway-clean-shutdown")).unwrap();
    disk.remove(&path("single-0/skidway-manifest")).unwrap();
    assert_eq!(Single::start(&fs).unwrap().read(1), Some(Single::batch(1)));
}

fn assert_indexed(fs: &SimulatedFs, base_offset: i64) {
    let directory = Single::directory();
    let offsets = IndexFile::<OffsetEntry>::open(fs, &directory, Offset(base_offset));
    let times = IndexFile::<TimeEntry>::open(fs, &directory, Offset(base_offset));
    let (offsets, times) = (offsets.unwrap().unwrap(), times.unwrap().unwrap());
    for (slot, offset) in (base_offset + 1..base_offset + 10).enumerate() {
        let (timestamp, offset) = (Timestamp(1000 + offset), Offset(offset));
        assert_eq!(offsets.get(slot).unwrap().offset, offset);
        assert_eq!(times.get(slot).unwrap(), TimeEntry { timestamp, offset });
    }
}

#[test]
fn a_crash_inside_an_index_rebuild_leaves_no_pair_that_is_taken_for_whole() {
    let losses = [&[Kind::TimeIndex][..], &[Kind::Index, Kind::TimeIndex]];
    for (lost, loses_power) in losses.into_iter().flat_map(|l| [(l, false), (l, true)]) {
        for step in 0.. {
            let fs = Single::stopped(step, 20);
            for (kind, base) in lost.iter().flat_map(|kind| [(kind, 0), (kind, 10)]) {
                fs.remove(&kind.path(&Single::directory(), Offset(base)))
                    .unwrap();
            }
            fs.sync_directory(&Single::directory()).unwrap();
            fs.crash_after(step);
            if Single::start(&fs).is_some() {
                assert!(step > 20);
                break;
            }
            if loses_power {
                fs.lose_power();
            }
            let _broker = Single::start(&fs).unwrap();
            assert_indexed(&fs, 0);
            assert_indexed(&fs, 10);
        }
    }
}

#[test]
fn an_interrupted_repair_loses_no_more_and_can_be_run_again() {
    let partitions = [Single::description()];
    let size = Single::batch(0).len() as u64;
    for step in 0.. {
        let fs = Single::stopped(step, 20);
        for base in [0, 10] {
            let file = fs.open_or_create(&Kind::Log.path(&Single::directory(), Offset(base)));
            let file = file.unwrap();
            file.write_at(b"rot", 4 * size + 65).unwrap();
            file.sync().unwrap();
        }
        fs.crash_after(step);
        let _ = verify(&fs, &partitions, true);
        let was_interrupted = fs.has_crashed();
        fs.lose_power();
        assert_eq!(verify(&fs, &partitions, true).unwrap().0.damaged, 0);

        let broker = Single::start(&fs).unwrap();
        for offset in 0..20 {
            let is_kept = broker.read(offset).unwrap() == Single::batch(offset);
            assert_eq!(is_kept, offset % 10 != 4, "step {step}, offset {offset}");
        }
        let is_copy = |path: &PathBuf| fs.open(path).unwrap().size().unwrap() == size;
        let aside = files_in(&fs, &Single::directory(), |name| name.ends_with(".damaged"));
        assert!(aside.into_iter().filter(is_copy).count() >= 2);
        if !was_interrupted {
            return assert!(step > 20);
        }
    }
}

#[test]
fn a_replay_in_little_memory_keeps_the_batches_that_only_the_page_cache_shows_as_stored() {
    let (fs, broker) = Single::filled(0, 3);
    drop(broker);
    // The first went to the segment, and the others to the journal.
    let (path, stored) = (
        Single::file(Offset(0), "log"),
        Single::batch(0).len() as u64,
    );
    let segment = fs.open_or_create(&path).unwrap();
    segment.set_size(stored).unwrap();
    segment.sync().unwrap();
    fs.cache_refused(&path, &[1, 2].map(Single::batch).concat(), stored);

    // On two cores, these nodes keep only the batches that their segments lack.
    let (process, mut settings) = (Process::start(&fs), small_settings());
    settings.cores = 2;
    let partitions = [Single::description()];
    let starting = Node::start(process.disk(), &settings, &partitions, &[]);
    let (_, logs) = process.block_on(starting).unwrap().unwrap();
    assert_eq!(logs[0].as_ref().unwrap().offsets().end, Offset(3));
}

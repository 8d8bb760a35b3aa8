//! Crashes, I/O errors, a full disk and damage, in the middle of a pass.

use std::panic::catch_unwind;

use fastrand::Rng;

use super::histories::Model;
use super::*;

/// A log whose next pass merges segments, drops expired tombstones, and has several groups.
fn dirty_log(fs: &SimulatedFs) -> (Broker, Model) {
    let mut random = Rng::with_seed(1);
    let mut broker = Broker::start(fs, config());
    let mut model = Model::new(40);
    for round in 0..2 {
        (0..12).for_each(|_| model.append_random(&broker, &mut random));
        broker.seal();
        if round == 0 {
            broker.clean(model.now_ms);
        }
        model.now_ms += DELETE_RETENTION_MS;
    }
    (broker, model)
}

fn sealed_files(fs: &SimulatedFs) -> Vec<(Offset, Offset, Vec<u8>)> {
    let read = |base| (fs as &dyn Fs).read_whole(&segment_path(base)).unwrap();
    let file = |pair: &[Offset]| (pair[0], pair[1], read(pair[0].0));
    segment_bases(fs).windows(2).map(file).collect()
}

/// Crashes a pass at each of its operations in turn, and the recovery from that too.
fn crash_at_every_step(seed: u64, ignored_syncs: fn(&Path) -> bool) {
    let fs = new_disk(seed);
    let (mut broker, model) = dirty_log(&fs);
    let (old, operations_before) = (sealed_files(&fs), fs.operations());
    broker.clean(model.now_ms);
    let (new, steps) = (sealed_files(&fs), fs.operations() - operations_before);
    assert!(new.len() > 1 && new.len() < old.len() && new.iter().all(|file| !old.contains(file)));

    for step in 0..=steps {
        println!("seed {seed}, step {step}");
        let mut random = Rng::with_seed(seed * 1000 + step);
        let fs = new_disk(random.u64(..));
        let (mut broker, mut model) = dirty_log(&fs);
        fs.ignore_syncs(ignored_syncs);
        fs.crash_after(step);
        broker.try_clean(model.now_ms);
        drop(broker);
        if seed.is_multiple_of(3) {
            fs.kill()
        } else {
            fs.lose_power()
        }
        fs.crash_after(random.u64(..40));
        drop(Broker::try_start(&fs, config(), LARGE_MAP));
        fs.lose_power();

        let mut broker = Broker::start(&fs, config());
        assert_eq!(temporary_files(&fs), [""; 0]);
        let is_whole = |file| old.contains(file) || new.contains(file);
        assert!(sealed_files(&fs).iter().all(is_whole));
        model.check(&broker.records(), 0);
        model.check_convergence(&mut broker, &fs);
    }
}

#[test]
fn a_crash_at_any_step_leaves_the_old_or_the_new_segments() {
    (0..3).for_each(|seed| crash_at_every_step(seed, |_| false));
}

#[test]
fn the_crash_test_fails_without_the_syncs() {
    let new_segments = |path: &Path| path.to_string_lossy().ends_with(".log.cleaned");
    assert!(catch_unwind(|| crash_at_every_step(1, new_segments)).is_err());
    assert!(catch_unwind(|| crash_at_every_step(1, |path| path == Path::new(DIRECTORY))).is_err());
}

#[test]
fn a_failed_write_or_sync_at_any_step_loses_nothing() {
    for step in 0.. {
        println!("step {step}");
        let fs = new_disk(step);
        let (mut broker, mut model) = dirty_log(&fs);
        fs.fail_after(step);
        broker.clean(model.now_ms);
        if fs.take_failures().is_empty() {
            assert!(step > 10);
            break;
        }
        if broker.log.check_readable().is_err() {
            drop(broker);
            fs.lose_power();
            broker = Broker::start(&fs, config());
        }
        model.check(&broker.records(), 0);
        model.check_convergence(&mut broker, &fs);
    }
}

#[test]
fn a_full_disk_only_postpones_compaction() {
    for available in [0, 500, 1000, 1100] {
        let fs = new_disk(available);
        let (mut broker, mut model) = dirty_log(&fs);
        fs.set_available(available);
        broker.clean(model.now_ms);
        assert_eq!(broker.log.check_writable(), Ok(()));
        assert_eq!(temporary_files(&fs), [""; 0]);
        model.check(&broker.records(), 0);
        fs.set_available(1 << 30);
        model.check_convergence(&mut broker, &fs);
    }
}

#[test]
fn a_failed_pass_leaves_the_files_whose_deletion_is_delayed() {
    const DELAYED: &str = "00000000000000000000.log.deleted";
    let fs = new_disk(0);
    let (mut broker, model) = dirty_log(&fs);
    let path = Path::new(DIRECTORY).join(DELAYED);
    drop(fs.open_or_create(&path).unwrap());
    fs.set_available(0);
    broker.clean(model.now_ms);
    assert_eq!(temporary_files(&fs), [DELAYED]);
}

#[test]
fn a_damaged_segment_is_left_as_it_is() {
    // A record's byte, which the checksum covers, and the base offset, which it does not.
    for position in [70, 6] {
        let fs = new_disk(0);
        let mut broker = Broker::start(&fs, config());
        for keys in ["ab", "ab"] {
            broker.append(keys, START_MS);
            broker.seal();
        }
        let file = fs.open_or_create(&segment_path(0)).unwrap();
        file.write_at(&[0x55], position).unwrap();
        let damaged = sealed_files(&fs);
        broker.clean(START_MS);
        assert_eq!(sealed_files(&fs), damaged);
    }
}

#[test]
fn deleting_the_partition_ends_its_pass() {
    for delay in 0..30 {
        let fs = new_disk(delay);
        let (mut broker, model) = dirty_log(&fs);
        let (log, description) = (broker.log.clone(), broker.description.clone());
        broker.clean_during(model.now_ms, async {
            for _ in 0..delay {
                log.store.measure_space().await.unwrap();
            }
            let deleting = log.store.delete_log(&description, Some(log.clone()));
            deleting.await.unwrap();
        });
        let left = fs.list(Path::new(DATA_DIR)).unwrap();
        assert!(left.iter().all(|entry| !entry.is_directory));
    }
}

#[test]
fn a_batch_that_the_memory_cannot_expand_is_no_damage_and_waits_for_more() {
    for is_mapped in [false, true] {
        let fs = new_disk(0);
        let mut broker = Broker::start(&fs, config());
        let large = batch_of(&mut BatchBuilder::new(Codec::Zstd), "abcdefghij", START_MS);
        broker.append_batch(large, START_MS);
        broker.seal();
        if is_mapped {
            broker.clean(START_MS);
        }
        broker.append("abcdefghi", START_MS);
        broker.seal();
        let all = broker.contents();
        broker.close();

        let mut broker = Broker::try_start_within(&fs, config(), LARGE_MAP, 100).unwrap();
        broker.clean(START_MS);
        assert_eq!(
            (broker.contents(), broker.log.is_damaged.get()),
            (all, false)
        );
        let search = broker
            .log
            .reader(Isolation::HighWatermark)
            .find_timestamp(START_MS);
        assert!(broker.process.block_on(search).unwrap().is_err());
        broker.close();

        let mut broker = Broker::start(&fs, config());
        broker.clean(START_MS);
        assert_eq!(broker.contents(), "j9 a10 b11 c12 d13 e14 f15 g16 h17 i18");
    }
}

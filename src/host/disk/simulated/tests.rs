//! The simulated disk must produce each bad outcome that it claims, and no forbidden one.

use std::collections::BTreeSet;

use super::*;
use crate::host::disk::{AlignedBuffer, BLOCK, Writes, is_shortage};

fn outcomes<T: Ord>(run: impl Fn(&SimulatedFs) -> T) -> Vec<T> {
    let all: BTreeSet<T> = (0..300).map(|seed| run(&SimulatedFs::new(seed))).collect();
    all.into_iter().collect()
}

fn durable_file(fs: &dyn Fs, name: &str, content: &[u8]) -> Box<dyn File> {
    let file = fs.write(Path::new(name), content).unwrap();
    file.sync().unwrap();
    fs.sync_directory(Path::new("/")).unwrap();
    file
}

/// The first byte of each unit.
fn sample(fs: &dyn Fs, name: &str, unit: usize) -> Vec<u8> {
    let content = fs.read(Path::new(name), u64::MAX).unwrap();
    content.into_iter().flatten().step_by(unit).collect()
}

fn block(byte: u8) -> AlignedBuffer {
    let mut buffer = AlignedBuffer::new(BLOCK);
    buffer.fill(byte);
    buffer
}

#[test]
fn a_kill_keeps_unsynced_sectors_and_a_later_power_loss_tears_them() {
    let seen = outcomes(|fs| {
        let file = durable_file(fs, "/a", &[1; 1024]);
        file.write_at(&[2; 1024], 512).unwrap();
        fs.kill();
        assert!(file.sync().is_err());
        assert_eq!(sample(fs, "/a", 512), [1, 2, 2]);
        fs.lose_power();
        sample(fs, "/a", 512)
    });
    let expected: [&[u8]; 6] = [
        &[1, 1],
        &[1, 1, 0],
        &[1, 1, 2],
        &[1, 2],
        &[1, 2, 0],
        &[1, 2, 2],
    ];
    assert_eq!(seen, expected);
}

#[test]
fn names_are_lost_independently_and_a_rename_is_atomic() {
    let seen = outcomes(|fs| {
        durable_file(fs, "/a", &[1]);
        durable_file(fs, "/b", &[1]);
        (fs as &dyn Fs).replace(Path::new("/a"), &[2]).unwrap();
        fs.remove(Path::new("/b")).unwrap();
        fs.lose_power();
        [sample(fs, "/a", 1), sample(fs, "/b", 1)].concat()
    });
    assert_eq!(seen, [vec![1], vec![1, 1], vec![2], vec![2, 1]]);
}

#[test]
fn only_the_write_that_went_through_is_durable() {
    let seen = outcomes(|fs| {
        let file = durable_file(fs, "/a", &[0; 2 * BLOCK]);
        file.write_at(&[1; 2 * BLOCK], 0).unwrap();
        let process = Process::start(fs);
        process.block_on(async {
            let file = process
                .disk()
                .open_direct("/a".into(), Writes::Synced)
                .await
                .unwrap();
            file.write_at(block(2), 0).await.unwrap();
        });
        drop(process);
        fs.lose_power();
        sample(fs, "/a", BLOCK)
    });
    assert_eq!(seen, [[2, 0], [2, 1]]);
}

#[test]
fn writes_in_flight_complete_in_any_order() {
    let seen = outcomes(|fs| {
        durable_file(fs, "/a", &[]);
        let process = Process::start(fs);
        let opened = process.block_on(process.disk().open_direct("/a".into(), Writes::Direct));
        let file = opened.unwrap().unwrap();
        let both =
            futures_lite::future::zip(file.write_at(block(1), 0), file.write_at(block(2), 0));
        process.block_on(both);
        sample(fs, "/a", BLOCK)
    });
    assert_eq!(seen, [[1], [2]]);
}

#[test]
fn a_crash_stops_a_blocking_job_half_way() {
    let fs = SimulatedFs::new(0);
    let process = Process::start(&fs);
    fs.crash_after(1);
    let disk = process.disk();
    let job = disk.blocking(crate::host::disk::Priority::Normal, |fs| {
        fs.create_directory(Path::new("/a"))?;
        fs.create_directory(Path::new("/b"))
    });
    assert!(process.block_on(job).is_none());
    drop(process);
    let entries = fs.list(Path::new("/")).unwrap();
    assert!(entries.iter().map(|entry| &entry.name).eq(["a"]));
}

#[test]
fn a_retried_sync_does_not_bring_lost_bytes_back() {
    let seen = outcomes(|fs| {
        let file = durable_file(fs, "/a", &[1]);
        fs.fail_after(1);
        file.write_at(&[2], 0).unwrap();
        assert!(file.sync().is_err());
        file.sync().unwrap();
        assert_eq!(fs.take_failures(), [Path::new("/a")]);
        fs.lose_power();
        sample(fs, "/a", 1)
    });
    assert_eq!(seen, [[1], [2]]);
}

#[test]
fn holes_are_free_and_space_returns_when_a_removed_file_is_closed() {
    let fs = SimulatedFs::new(0);
    let old = durable_file(&fs, "/old", &[1; BLOCK]);
    fs.set_available(0);
    let new = durable_file(&fs, "/new", &[]);
    new.set_size(10 << 20).unwrap();
    fs.remove(Path::new("/old")).unwrap();
    assert!(is_shortage(&new.write_at(&[1], 0).unwrap_err()));
    drop(old);
    new.write_at(&[1], 0).unwrap();
}

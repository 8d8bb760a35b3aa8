use std::fmt;
use std::path::PathBuf;

use super::*;
use crate::host::disk::simulated::SimulatedFs;
use crate::storage::simulation::Single;

/// Segments 0, 10 and 20.
const COUNT: i64 = 25;

/// It has every batch but one, and gives two at a time.
struct Lacking(i64);

impl fmt::Display for Lacking {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the one without {}", self.0)
    }
}

impl Donor for Lacking {
    async fn batches(&self, offsets: Range<Offset>) -> Option<Bytes> {
        let held = (offsets.start.0..offsets.end.0.min(COUNT)).filter(|&it| it != self.0);
        Some(Vec::from_iter(held.take(2).flat_map(Single::batch)).into())
    }
}

fn file(base: i64) -> PathBuf {
    Single::file(Offset(base), "log")
}

fn flip(fs: &SimulatedFs, offset: i64, place: u64) {
    let position = (offset % 10) as u64 * Single::batch(0).len() as u64 + place;
    fs.flip(&file(offset / 10 * 10), position, 4);
}

fn cut(fs: &SimulatedFs) {
    let file = fs.open_or_create(&file(10)).unwrap();
    file.set_size(200).and_then(|()| file.sync()).unwrap();
}

fn remove(fs: &SimulatedFs) {
    fs.remove(&file(10)).unwrap();
    fs.sync_directory(&Single::directory()).unwrap();
}

const HARMS: [fn(&SimulatedFs); 7] = [
    |fs| flip(fs, 13, 65),
    // The offset, the length and the epoch.
    |fs| flip(fs, 13, 7),
    |fs| flip(fs, 13, 11),
    |fs| flip(fs, 13, 15),
    |fs| [3, 13, 14, 22].into_iter().for_each(|it| flip(fs, it, 65)),
    cut,
    remove,
];

/// Says whether the log is sound afterwards. `None` if it crashes.
fn scrub_and_mend(broker: &Single, donors: &[Lacking]) -> Option<bool> {
    broker.process.block_on(async {
        let (log, mut offset) = (&broker.log, Offset(0));
        while let Some(scrub) = log.scrub_from(offset) {
            offset = scrub.end_offset();
            let _ = scrub.finish().await;
        }
        log.mend(donors, Timestamp(0)).await.is_ok()
    })
}

fn assert_whole(fs: &SimulatedFs, broker: &Single) {
    for offset in 0..COUNT {
        assert_eq!(broker.read(offset), Some(Single::batch(offset)), "{offset}");
        assert_eq!(broker.find(1000 + offset), Some(offset));
    }
    let stored = (fs as &dyn Fs).read_whole(&file(10)).unwrap();
    assert_eq!(stored, Vec::from_iter((10..20).flat_map(Single::batch)));
    assert!(!broker.log.is_damaged());
}

#[test]
fn each_harm_is_mended_from_donors_that_each_lack_a_part() {
    for (harm, is_before_start) in HARMS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let fs = Single::stopped(1, COUNT as usize);
        is_before_start.then(|| harm(&fs));
        let broker = Single::start(&fs).unwrap();
        (!is_before_start).then(|| harm(&fs));
        assert_eq!(scrub_and_mend(&broker, &[]), Some(false));
        assert_eq!(scrub_and_mend(&broker, &[Lacking(13)]), Some(false));
        assert_eq!(
            scrub_and_mend(&broker, &[Lacking(13), Lacking(14)]),
            Some(true)
        );
        assert_whole(&fs, &broker);
        drop(broker);
        fs.lose_power();
        assert_whole(&fs, &Single::start(&fs).unwrap());
    }
}

#[test]
fn a_power_loss_at_any_step_leaves_what_can_be_mended_and_keeps_the_bad_bytes() {
    for (number, harm) in HARMS.into_iter().enumerate().skip(4) {
        for operations in 0.. {
            let fs = Single::stopped(operations, COUNT as usize);
            let broker = Single::start(&fs).unwrap();
            harm(&fs);
            let size = Single::batch(0).len();
            let bad = (fs.clone().open(&file(0)).unwrap().read_whole()).unwrap();
            fs.crash_after(operations);
            scrub_and_mend(&broker, &[Lacking(-1)]);
            let has_crashed = fs.has_crashed();
            drop(broker);
            fs.lose_power();

            let broker = Single::start(&fs).unwrap();
            let is_sound = scrub_and_mend(&broker, &[Lacking(-1)]);
            assert_eq!(is_sound, Some(true), "harm {number}, after {operations}");
            assert_whole(&fs, &broker);
            let is_kept = |entry: crate::host::disk::DirectoryEntry| {
                let path = Single::directory().join(&entry.name);
                (&fs as &dyn Fs).read_whole(&path).unwrap() == bad[3 * size..4 * size]
            };
            let mut entries = fs.list(&Single::directory()).unwrap().into_iter();
            assert_eq!(entries.any(is_kept), number == 4);
            if !has_crashed {
                break;
            }
        }
    }
}

#[test]
fn a_damaged_copy_still_gives_its_other_batches_and_no_digest_of_the_damage() {
    let fs = Single::stopped(1, COUNT as usize);
    let broker = Single::start(&fs).unwrap();
    let digest = |start, end| {
        let digest = (broker.log).digest(Offset(start)..Offset(end), Default::default());
        broker.process.block_on(digest).unwrap()
    };
    let mut scrub = broker.log.scrub_from(Offset(10)).unwrap();
    let scrubbed = broker.process.block_on(scrub.step(&mut Default::default()));
    assert_eq!(scrubbed.unwrap().unwrap(), digest(10, 20));
    assert_eq!(digest(5, 22).unwrap().offsets(), Offset(5)..Offset(22));
    assert_eq!(digest(5, 26), None);

    flip(&fs, 13, 11);
    assert_eq!(digest(10, 20), None);
    let (store, partition) = (&broker.log.store, Single::description());
    for (log, start) in [(Some(&broker.log), 13), (Some(&broker.log), 14), (None, 13)] {
        let given = store.donate(&partition, log, Offset(start)..Offset(16));
        let given = broker.process.block_on(given).unwrap();
        assert_eq!(given, [14, 15].map(Single::batch).concat());
    }
}

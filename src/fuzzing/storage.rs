//! Recovery of a partition whose files the input has spoiled, on the simulated disk.

use std::path::Path;

use super::Input;
use crate::batch::{self, HEADER_SIZE, Header};
use crate::checksum::crc32c;
use crate::host::disk::simulated::SimulatedFs;
use crate::host::disk::{BLOCK, Fs};
use crate::ids::Offset;
use crate::storage::simulation::{DATA_DIR, Single, verify};
use crate::storage::verify::Finding;

/// Two sealed segments and an active one.
const BASES: [Offset; 3] = [Offset::ZERO, Offset(10), Offset(20)];
const END: i64 = 26;

/// Whatever a segment holds, no wrong batch is served, and no acknowledged one silently goes.
pub fn segment(input: &[u8]) -> bool {
    let (fs, mut input) = (Single::stopped(0, END as usize), Input(input));
    let (seals, starts_first) = (input.flag(), input.byte() % 4 != 3);
    while !input.0.is_empty() {
        spoil(&fs, &Single::file(input.choose(&BASES), "log"), |content| {
            input.mutate(content);
            if seals {
                seal_batches(content);
            }
        });
    }
    let is_forged = seals || BASES.iter().any(|&base| has_transplant(&fs, base));
    let is_online = starts_first && serves_only_sound_batches(&fs);
    repair_and_read(&fs, is_forged);
    is_online
}

/// Whether a batch has kept its place and its offset, and holds all that another's checksum
/// covers. Nothing in Kafka's format tells that from the batch that was written.
fn has_transplant(fs: &dyn Fs, base_offset: Offset) -> bool {
    let content = fs.read(&Single::file(base_offset, "log"), u64::MAX);
    let content = content.unwrap().expect("the file exists");
    let places = content.chunks_exact(Single::batch(0).len());
    places.zip(base_offset.0..).any(|(found, offset)| {
        let is_copy_of = |other| other != offset && found[16..] == Single::batch(other)[16..];
        found[..8] == offset.to_be_bytes() && (0..END).any(is_copy_of)
    })
}

fn serves_only_sound_batches(fs: &SimulatedFs) -> bool {
    let Some(broker) = Single::start(fs) else {
        return false;
    };
    assert!(broker.log.offsets().end >= Offset(END));
    for offset in 0..END {
        broker.find(1000 + offset);
        if let Some(read) = broker.read(offset) {
            let (header, bytes) = batch::first(&read).expect("a read gives a whole batch");
            assert!(batch::crc_matches(bytes) && header.last_offset() >= Offset(offset));
        }
    }
    true
}

/// After a repair every offset can be read, and holds its record unless repair said otherwise.
fn repair_and_read(fs: &SimulatedFs, is_forged: bool) -> Vec<Finding> {
    let partitions = [Single::description()];
    let (totals, findings) = verify(fs, &partitions, true).unwrap();
    assert_eq!(totals.damaged, 0);
    assert_eq!(verify(fs, &partitions, false).unwrap().0.damaged, 0);
    let broker = Single::start(fs).expect("a repaired partition is online");
    for offset in 0..END {
        let read = broker.read(offset).expect("a repaired log can be read");
        let is_gone = |finding: &Finding| matches!(finding, Finding::Gone(_, gone) if gone.contains(&Offset(offset)));
        let (header, _) = batch::first(&read).expect("a read gives a whole batch");
        if findings.iter().any(is_gone) {
            assert!(header.record_count() == 0 && header.base_offset() <= Offset(offset));
        } else if !is_forged {
            assert_eq!(read, Single::batch(offset));
        }
    }
    findings
}

/// Whatever the indexes, snapshots and checkpoints hold, every record is found.
pub fn index(input: &[u8]) -> bool {
    let (fs, mut input) = (Single::stopped(0, END as usize), Input(input));
    while !input.0.is_empty() {
        let path = match input.byte() % 8 {
            0..3 => Single::file(input.choose(&BASES), "index"),
            3..6 => Single::file(input.choose(&BASES), "timeindex"),
            6 => Single::file(input.choose(&[20, END].map(Offset)), "snapshot"),
            _ => Path::new(DATA_DIR).join("skidway-checkpoint-0"),
        };
        spoil(&fs, &path, |content| input.mutate(content));
    }
    let broker = Single::start(&fs).expect("derived files take no partition offline");
    assert_eq!(broker.log.offsets().end, Offset(END));
    for offset in 0..END {
        assert_eq!(broker.read(offset), Some(Single::batch(offset)));
        assert_eq!(broker.find(1000 + offset), Some(offset));
    }
    true
}

/// Whatever a journal holds, its partition has every record or is offline.
pub fn journal(input: &[u8]) -> bool {
    let mut input = Input(input);
    // The first batch goes to the segment, and each of the others to a frame of its own.
    let (fs, broker) = Single::filled(0, 4);
    drop(broker);
    let seals = input.flag();
    let path = Path::new(DATA_DIR).join("skidway-journal-0");
    spoil(&fs, &path, |content| {
        while !input.0.is_empty() {
            let start = usize::from(input.byte() % 6) * BLOCK;
            let block = &mut content[start..][..BLOCK];
            let mut front = block[..256].to_vec();
            input.mutate(&mut front);
            front.resize(256, 0);
            block[..256].copy_from_slice(&front);
            if seals {
                seal_sectors(block);
            }
        }
    });
    let Some(broker) = Single::start(&fs) else {
        return false;
    };
    let (mut offset, end) = (0, broker.log.offsets().end.0);
    assert!(end == 4 || seals && end >= 1);
    while offset < end {
        let read = broker.read(offset).expect("what is replayed can be read");
        assert!(batch::crc_matches(&read) && (seals || read == Single::batch(offset)));
        offset = Header::read(&read).unwrap().next_offset().0;
    }
    true
}

fn spoil(fs: &dyn Fs, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut content = fs.read(path, u64::MAX).unwrap().expect("the file exists");
    change(&mut content);
    fs.write(path, &content).unwrap();
}

fn seal_batches(mut content: &mut [u8]) {
    while let Some(size) = Header::read(content).map(Header::size)
        && (HEADER_SIZE..=content.len()).contains(&size)
    {
        let (front, rest) = content.split_at_mut(size);
        batch::seal(front);
        content = rest;
    }
}

/// Each sector begins with its checksum.
fn seal_sectors(block: &mut [u8]) {
    for sector in block.chunks_exact_mut(512) {
        let crc = crc32c(&sector[4..]);
        sector[..4].copy_from_slice(&crc.to_be_bytes());
    }
}

/// What the `segment` target has found. Each test spells out its damage and checks how it was
/// judged, since a fuzzer's bytes come to mean something else when a size changes.
#[cfg(test)]
mod regressions {
    use super::*;

    /// `change` is given the segment and the size of a batch.
    fn spoiled(base_offset: Offset, change: impl FnOnce(&mut Vec<u8>, usize)) -> SimulatedFs {
        let (fs, size) = (Single::stopped(0, END as usize), Single::batch(0).len());
        spoil(&fs, &Single::file(base_offset, "log"), |content| {
            change(content, size)
        });
        fs
    }

    fn gone(findings: &[Finding]) -> Vec<i64> {
        let offsets = findings.iter().flat_map(|finding| match finding {
            Finding::Gone(_, offsets) => offsets.start.0..offsets.end.0,
            _ => 0..0,
        });
        offsets.collect()
    }

    #[test]
    fn bad_batches_that_a_start_would_not_scan_are_no_torn_tail() {
        const LAST_OFFSET_DELTA_END: usize = 26;
        // Batch 22 claims offsets beyond the synced end, so the rest seem to lie above that.
        let fs = spoiled(Offset(20), |content, size| {
            content[2 * size + LAST_OFFSET_DELTA_END] = 7;
            seal_batches(content);
        });
        let findings = repair_and_read(&fs, true);
        let is_bad_rest = |finding: &Finding| {
            let rest = 3 * Single::batch(0).len() as u64;
            matches!(finding, Finding::Damage(damage, _) if damage.position == rest)
        };
        assert!(findings.iter().any(is_bad_rest));
    }

    #[test]
    fn a_repair_keeps_no_record_at_the_offset_of_a_lost_one() {
        // The end of batch 0 is zeroed, and with it the offset of batch 1, whose checksum holds.
        let fs = spoiled(Offset::ZERO, |content, size| {
            content[size - 8..size + 8].fill(0);
            assert!(batch::crc_matches(&content[size..2 * size]));
        });
        assert_eq!(gone(&repair_and_read(&fs, false)), [0, 1]);
    }

    #[test]
    fn a_transplanted_batch_leaves_a_log_that_can_be_repaired_and_read() {
        // Batches 17 to 19 land on 10 to 12, but for the first offset.
        let fs = spoiled(Offset(10), |content, size| {
            content.copy_within(7 * size + 8.., 8)
        });
        assert!(has_transplant(&fs, Offset(10)) && !has_transplant(&fs, Offset::ZERO));
        serves_only_sound_batches(&fs);
        assert!(gone(&repair_and_read(&fs, true)).starts_with(&[11, 12]));
    }
}

//! Tells which of another replica's batches are the ones that a hole held. No I/O.
//!
//! One leader writes all of an epoch, so a batch's offset and epoch name it on every replica. But
//! each replica compacts by itself. A batch from which the donor has dropped more could lack a
//! tombstone, and one from which it has dropped less could bring back a deleted key.

use super::target::{OPEN_END, Target};
use crate::batch::{self, CRC_END, Header};
use crate::ids::Offset;
use crate::storage::verify::Hole;

/// Whether neither compaction nor a repair has made it.
pub fn is_as_written(header: &Header) -> bool {
    header.record_count().checked_sub(1) == Some(header.last_offset_delta())
        && header.delete_horizon().is_none()
        && !(header.is_control() && header.max_timestamp().is_none())
}

/// One fault spoils the offset, the checksum or what that covers, and the other two tell.
fn has_left(batch: &[u8], remains: &[u8]) -> bool {
    let parts = [0..8, CRC_END - 4..CRC_END, CRC_END..batch.len()].into_iter();
    let same = parts.filter(|part| remains.get(part.clone()) == batch.get(part.clone()));
    same.count() >= 2
}

/// The bytes that belong at the hole's start, and the offset that they reach. `remains` is what is
/// there now.
pub fn choose(target: &Target, hole: &Hole, remains: &[u8], offered: &[u8]) -> (Vec<u8>, Offset) {
    let sound = Vec::from_iter(batch::batches(offered).filter(|(header, bytes)| {
        header.base_offset() >= hole.offsets.start
            && header.next_offset() <= hole.offsets.end
            && target.epochs.epoch_at(header.base_offset()) == Some(header.leader_epoch())
            && batch::crc_matches(bytes)
    }));
    let room = hole.bytes.end - hole.bytes.start;
    // Compaction would have left the hole smaller than all that was written there.
    let size: usize = sound.iter().map(|(_, bytes)| bytes.len()).sum();
    let reach = sound
        .iter()
        .try_fold(hole.offsets.start, |end, (header, _)| {
            (is_as_written(header) && header.base_offset() == end).then(|| header.next_offset())
        });
    let was_as_written = !target.is_compacted && target.is_gapless()
        || size as u64 == room && reach == Some(hole.offsets.end);

    let (mut chosen, mut end) = (Vec::new(), hole.offsets.start);
    for (header, bytes) in sound {
        let follows = header.base_offset() == end;
        let may_follow = header.base_offset() > end && !target.is_gapless();
        let Some(left) = room.checked_sub((chosen.len() + bytes.len()) as u64) else {
            continue;
        };
        let ends_alike =
            hole.bytes.end == OPEN_END || (left == 0) == (header.next_offset() == hole.offsets.end);
        let remains = remains.get(chosen.len()..).unwrap_or_default();
        if follows && was_as_written && is_as_written(header) && ends_alike
            || (follows || may_follow) && has_left(bytes, remains)
        {
            chosen.extend_from_slice(bytes);
            end = header.next_offset();
        }
    }
    (chosen, end)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::LeaderEpoch;
    use crate::storage::epochs::Epochs;
    use crate::storage::simulation::Single;
    use crate::storage::verify::Extent;

    fn batches(offsets: &[i64]) -> Vec<u8> {
        Vec::from_iter(offsets.iter().flat_map(|&offset| Single::batch(offset)))
    }

    /// For a hole of the offsets 1 to 3.
    fn chosen(is_compacted: bool, remains: &[u8], offered: &[u8]) -> Vec<u8> {
        let mut epochs = Epochs::default();
        epochs.observe(LeaderEpoch(0), Offset(0));
        let target = Target {
            base_offset: Offset(0),
            extent: match is_compacted {
                true => Extent::Compacted(Offset(9)),
                false => Extent::Gapless(Offset(9)),
            },
            size: Some(5000),
            epochs,
            is_compacted,
        };
        let hole = Hole {
            bytes: 100..100 + remains.len() as u64,
            offsets: Offset(1)..Offset(4),
            reason: "",
            is_blank: false,
        };
        choose(&target, &hole, remains, offered).0
    }

    #[test]
    fn only_batches_of_the_same_history_that_come_next_are_taken() {
        let right = batches(&[1, 2, 3]);
        let chosen = |offered: &[u8]| chosen(false, &vec![0; right.len()], offered);
        assert_eq!(chosen(&batches(&[0, 1, 2, 3, 4])), right);
        assert_eq!(chosen(&batches(&[1, 3])), batches(&[1]));
        assert!(chosen(&batches(&[2, 3])).is_empty());
        assert!(chosen(&batch::stamped(&batches(&[1]), Offset(1), LeaderEpoch(1))).is_empty());
        assert!(chosen(&batch::placeholder(&(Offset(1)..Offset(2)), LeaderEpoch(0))).is_empty());
        let mut spoiled = right.clone();
        spoiled[65] ^= 1;
        assert!(chosen(&spoiled).is_empty());
    }

    #[test]
    fn a_compacted_segment_gets_back_neither_more_nor_less_than_it_had() {
        let (all, kept) = (batches(&[1, 2, 3]), batches(&[2]));
        for bit in 0..kept.len() * 8 {
            let mut remains = kept.clone();
            remains[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(chosen(true, &remains, &all), kept, "bit {bit}");
            assert!(chosen(true, &remains, &batches(&[1, 3])).is_empty());
        }
        // Nothing tells which of the three it had, unless there is room for all.
        assert!(chosen(true, &vec![0; kept.len()], &all).is_empty());
        assert_eq!(chosen(true, &vec![0; all.len()], &all), all);
        assert!(chosen(true, &vec![0; all.len()], &batches(&[1, 3])).is_empty());
    }
}

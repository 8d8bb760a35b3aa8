//! A hole in a segment, and what is to fill it.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::survey::Hole;
use crate::batch::{self, Header, Marker};
use crate::host::disk::File;
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::storage::epochs::Epochs;

const MARKER_SIZE: usize = 78;
const LENGTH: Range<usize> = 8..12;
const MAGIC_POSITION: usize = 16;

pub struct BadRange {
    pub hole: Hole,
    pub patches: Vec<Patch>,
    pub remains: Remains,
}

pub enum Patch {
    /// A journal has a copy.
    Restored(Bytes),
    Gone(Range<Offset>),
}

/// What the bad bytes still tell.
#[derive(Clone, Copy)]
pub enum Remains {
    /// They begin with this marker.
    Marker(Marker),
    /// They are one batch of records, and no marker.
    Records,
    Nothing,
}

impl BadRange {
    /// `copies` are sound batches, in order.
    pub fn new(hole: Hole, segment: Option<&dyn File>, copies: &[Bytes]) -> io::Result<Self> {
        let (mut patches, mut offset) = (Vec::new(), hole.offsets.start);
        for copy in copies {
            if let Some(header) = Header::read(copy)
                && header.base_offset() >= offset
                && header.next_offset() <= hole.offsets.end
            {
                patches.push(Patch::Gone(offset..header.base_offset()));
                patches.push(Patch::Restored(copy.clone()));
                offset = header.next_offset();
            }
        }
        patches.push(Patch::Gone(offset..hole.offsets.end));
        patches.retain(|patch| !matches!(patch, Patch::Gone(offsets) if offsets.is_empty()));
        let mut front = [0; MARKER_SIZE];
        if let Some(segment) = segment
            && hole.bytes.end - hole.bytes.start >= MARKER_SIZE as u64
        {
            segment.read_at(&mut front, hole.bytes.start)?;
        }
        Ok(Self {
            remains: Remains::of(front, &hole),
            hole,
            patches,
        })
    }

    pub fn gone(&self) -> impl Iterator<Item = Range<Offset>> {
        self.patches.iter().filter_map(|patch| match patch {
            Patch::Gone(offsets) => Some(offsets.clone()),
            Patch::Restored(_) => None,
        })
    }
}

impl Remains {
    fn of(mut front: [u8; MARKER_SIZE], hole: &Hole) -> Self {
        let is_records = Header::read(&front).is_some_and(|header| {
            header.is_plausible()
                && header.size() > MARKER_SIZE
                && !header.is_control()
                && i64::from(header.last_offset_delta()) + 1
                    == hole.offsets.end.since(hole.offsets.start)
        });
        if front == [0; MARKER_SIZE] {
            return Self::Nothing;
        }
        // A marker is so short that its checksum shows which byte is wrong, if only one is.
        front[LENGTH].copy_from_slice(&((MARKER_SIZE - LENGTH.end) as u32).to_be_bytes());
        let changes =
            (MAGIC_POSITION..MARKER_SIZE).flat_map(|at| (0..=u8::MAX).map(move |to| (at, to)));
        let mut mended = changes.filter_map(|(at, to)| {
            let mut candidate = front;
            candidate[at] = to;
            batch::crc_matches(&candidate).then(|| Marker::read(&candidate))?
        });
        match mended.next() {
            Some(marker) => Self::Marker(marker),
            None if is_records => Self::Records,
            None => Self::Nothing,
        }
    }
}

pub fn marker_batch(marker: Marker, offset: Offset, leader_epoch: LeaderEpoch) -> Vec<u8> {
    batch::stamped(&marker.to_batch(Timestamp::NONE), offset, leader_epoch)
}

/// The batches that stand for lost `offsets`: the `markers` among them, and empty ones between.
pub fn stand_ins(
    mut offsets: Range<Offset>,
    markers: &BTreeMap<Offset, Marker>,
    epochs: &Epochs,
    last_epoch: LeaderEpoch,
) -> Vec<Vec<u8>> {
    let epoch_at = |offset| epochs.epoch_at(offset).unwrap_or(last_epoch);
    let empty = |offsets: Range<Offset>| {
        (!offsets.is_empty()).then(|| batch::placeholder(&offsets, epoch_at(offsets.start)))
    };
    let mut batches = Vec::new();
    for (&offset, &marker) in markers.range(offsets.clone()) {
        batches.extend(empty(offsets.start..offset));
        batches.push(marker_batch(marker, offset, epoch_at(offset)));
        offsets.start = offset + 1;
    }
    batches.extend(empty(offsets));
    batches
}

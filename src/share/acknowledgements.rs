//! What a member says of the records that it holds in one partition.

use std::ops::Range;

use crate::ids::Offset;
use crate::protocol::messages::AcknowledgementBatch;
use crate::protocol::messages::acknowledge_type::RENEW;
use crate::protocol::{ErrorCode, Refusal};

/// Ranges that ascend, each with one known type or one for each offset.
pub struct Acknowledgements(Vec<AcknowledgementBatch>);

impl Acknowledgements {
    /// Only a request that is marked as renewing may renew.
    pub fn check(batches: Vec<AcknowledgementBatch>, is_renewal: bool) -> Result<Self, Refusal> {
        let mut previous = None;
        for batch in &batches {
            let (first, last, types) = (
                batch.first_offset,
                batch.last_offset,
                &batch.acknowledge_types,
            );
            let fault = if first > last || last == Offset::MAX {
                "A range of acknowledgements ends before it begins."
            } else if previous.replace(last) >= Some(first) {
                "The ranges of acknowledgements overlap, or do not ascend."
            } else if types.len() != 1 && types.len() as i64 - 1 != last.since(first) {
                "A range of acknowledgements needs one type, or one for each offset."
            } else if types.iter().any(|&kind| kind > RENEW) {
                "An acknowledgement has an unknown type."
            } else if !is_renewal && types.contains(&RENEW) {
                "Only a request with IsRenewAck may renew."
            } else {
                continue;
            };
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, fault));
        }
        Ok(Self(batches))
    }

    /// Neighbouring offsets of one type, with that type.
    pub(super) fn runs(&self) -> impl Iterator<Item = (Range<Offset>, u8)> {
        self.0.iter().flat_map(|batch| {
            let (types, mut next) = (&batch.acknowledge_types, batch.first_offset);
            types.chunk_by(u8::eq).map(move |run| {
                let start = next;
                next = match types.len() {
                    1 => batch.last_offset + 1,
                    _ => start + run.len() as i64,
                };
                (start..next, run[0])
            })
        })
    }
}

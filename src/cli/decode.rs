//! What `consume` and `dump` both spell out: the coordinators' records, and a batch's kind of time.

use crate::batch::Header;
use crate::metadata::{OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC};
use crate::{group, share, txn};

#[derive(Clone, Copy, PartialEq)]
pub enum Decoder {
    Offsets,
    Transactions,
    Shares,
}

impl Decoder {
    pub fn of(topic: &str) -> Option<Self> {
        match topic {
            OFFSETS_TOPIC => Some(Self::Offsets),
            TRANSACTIONS_TOPIC => Some(Self::Transactions),
            SHARE_STATE_TOPIC => Some(Self::Shares),
            _ => None,
        }
    }

    /// The key and the value, unless the record is in no format that we know.
    pub fn display(self, key: Option<&[u8]>, value: Option<&[u8]>) -> Option<(String, String)> {
        match self {
            Self::Offsets => group::display_record(key?, value),
            Self::Transactions => txn::display_record(key?, value),
            Self::Shares => share::display_record(key?, value),
        }
    }
}

pub fn timestamp_type(batch: &Header) -> &'static str {
    match batch.is_log_append_time() {
        true => "LogAppendTime",
        false => "CreateTime",
    }
}

//! The bytes by which a consumer knows a batch or a record.

/// A fixed batch has one, in its first record. Records that accumulate have one each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub producer: u32,
    /// How many stamps this producer sent to this partition before.
    pub sequence: u32,
    /// When it should have been sent, on the generator's clock.
    pub due: u64,
}

impl Stamp {
    pub const SIZE: usize = 16;
    /// Set in `producer` within a transaction that will abort.
    pub const ABORTED: u32 = 1 << 31;

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let packed = u128::from(self.producer) << 96
            | u128::from(self.sequence) << 64
            | u128::from(self.due);
        packed.to_be_bytes()
    }

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let packed = u128::from_be_bytes(*bytes.first_chunk()?);
        Some(Self {
            producer: (packed >> 96) as u32,
            sequence: (packed >> 64) as u32,
            due: packed as u64,
        })
    }
}

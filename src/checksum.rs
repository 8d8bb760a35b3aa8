//! CRC-32C, as Kafka's batches and Skidway's own files use it.

use crc_fast::CrcAlgorithm::Crc32Iscsi;
use crc_fast::Digest;

#[inline]
pub fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// The checksum of the bytes whose own is `crc`, followed by `bytes`.
pub fn crc32c_append(crc: u32, bytes: &[u8]) -> u32 {
    let mut digest = Digest::new_with_init_state(Crc32Iscsi, (!crc).into());
    digest.update(bytes);
    digest.finalize() as u32
}

/// The checksum of two byte strings end to end, from the checksum of each.
pub fn crc32c_combine(first: u32, second: u32, second_size: usize) -> u32 {
    crc_fast::checksum_combine(Crc32Iscsi, first.into(), second.into(), second_size as u64) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_implementation_agrees_at_every_size_and_alignment() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes = vec![0; 70_000];
        random.fill(&mut bytes);
        for size in (0..1100).chain([4096, 16_384, 65_537]) {
            let whole = &bytes[random.usize(..64)..][..size];
            let (front, back) = whole.split_at(random.usize(..=size));
            let expected = ::crc32c::crc32c(whole);
            assert_eq!(crc32c(whole), expected);
            assert_eq!(crc32c_append(crc32c(front), back), expected);
            if size % 100 == 0 {
                let combined = crc32c_combine(crc32c(front), crc32c(back), back.len());
                assert_eq!(combined, expected);
            }
        }
    }
}

//! Zigzag variable-length integers, as records use them. Readers advance their input.

#[inline(always)]
pub fn read_i32(input: &mut &[u8]) -> Option<i32> {
    let zigzag = u32::try_from(read_unsigned::<5>(input)?).ok()?;
    Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

#[inline(always)]
pub fn read_i64(input: &mut &[u8]) -> Option<i64> {
    let zigzag = read_unsigned::<10>(input)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Nearly every number in a record takes one byte or two, so those cases stay inline.
#[inline(always)]
fn read_unsigned<const MAX_BYTES: usize>(input: &mut &[u8]) -> Option<u64> {
    let (value, rest) = match **input {
        [low @ ..0x80, ref rest @ ..] => (u64::from(low), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => read_long(input, MAX_BYTES)?,
    };
    *input = rest;
    Some(value)
}

fn read_long(input: &[u8], max_bytes: usize) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for (index, &byte) in input.iter().take(max_bytes).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((value, &input[index + 1..]));
        }
    }
    None
}

#[inline]
pub fn write(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// How many bytes [`write`] takes for `value`.
#[inline]
pub fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

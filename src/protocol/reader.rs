//! Reading the protocol's primitives from untrusted bytes.

use bytes::Bytes;

use super::{STRING_LENGTH_MAX, Version, Wire};

/// An element can take one byte on the wire and a hundred in memory, so the size of a frame
/// alone does not bound what decoding it allocates.
const ELEMENTS_PER_FRAME_MAX: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message ends in the middle of a field")]
    Truncated,
    #[error("a length is negative")]
    NegativeLength,
    #[error("a variable-length integer does not fit in 32 bits")]
    VarintTooLong,
    #[error("a string is longer than {STRING_LENGTH_MAX} bytes")]
    StringTooLong,
    #[error("a field that cannot be null is null")]
    UnexpectedNull,
    #[error("the message has too many array items")]
    TooManyElements,
    #[error("API key {0} is not supported")]
    UnknownApiKey(i16),
    #[error("version {0} of the message is not supported")]
    UnsupportedVersion(i16),
}

type Result<T> = std::result::Result<T, DecodeError>;

/// A cursor over one frame. Byte strings come out as slices of that frame.
pub struct Reader<'a> {
    frame: &'a Bytes,
    rest: &'a [u8],
    elements_left: usize,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(frame: &'a Bytes) -> Self {
        Self {
            frame,
            rest: frame,
            elements_left: ELEMENTS_PER_FRAME_MAX,
        }
    }

    /// Refuses a message of more than `limit` array elements in all.
    #[inline]
    pub fn limit_elements(&mut self, limit: usize) {
        self.elements_left = limit;
    }

    #[inline]
    pub fn elements_left(&self) -> usize {
        self.elements_left
    }

    /// Reads any field type or message.
    #[inline]
    pub fn read<T: Wire>(&mut self, version: Version) -> Result<T> {
        T::read(self, version)
    }

    #[inline]
    pub fn i16(&mut self) -> Result<i16> {
        self.fixed().map(i16::from_be_bytes)
    }

    #[inline]
    pub fn i32(&mut self) -> Result<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    #[inline]
    pub(super) fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self
            .rest
            .split_first_chunk()
            .ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or(DecodeError::Truncated)
    }

    pub(super) fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub(super) fn shared(&mut self, length: usize) -> Result<Bytes> {
        Ok(self.frame.slice_ref(self.take(length)?))
    }

    #[inline]
    fn varint(&mut self) -> Result<u32> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| DecodeError::VarintTooLong);
            }
        }
        Err(DecodeError::VarintTooLong)
    }

    /// The length of an array or a byte string; `None` is null.
    #[inline]
    pub(super) fn length(&mut self, version: Version) -> Result<Option<usize>> {
        if version.flexible {
            return Ok((self.varint()? as usize).checked_sub(1));
        }
        signed_length(self.i32()?)
    }

    #[inline]
    pub(super) fn string_length(&mut self, version: Version) -> Result<Option<usize>> {
        if version.flexible {
            return self.length(version);
        }
        signed_length(self.i16()?.into())
    }

    /// Invalid UTF-8 is replaced, as Kafka does. The limit applies to the result, so that
    /// whatever we accept we can also write back whole.
    #[inline]
    pub(super) fn string(&mut self, length: usize) -> Result<String> {
        if length > STRING_LENGTH_MAX {
            return Err(DecodeError::StringTooLong);
        }
        let text = String::from_utf8_lossy(self.take(length)?);
        if text.len() > STRING_LENGTH_MAX {
            return Err(DecodeError::StringTooLong);
        }
        Ok(text.into_owned())
    }

    /// Admits `count` more elements, each of which takes at least one byte.
    #[inline]
    pub(super) fn admit(&mut self, count: usize) -> Result<()> {
        if count > self.rest.len() {
            return Err(DecodeError::Truncated);
        }
        let left = self.elements_left.checked_sub(count);
        self.elements_left = left.ok_or(DecodeError::TooManyElements)?;
        Ok(())
    }

    /// Reads the tagged fields that end a flexible struct. `field` sees only its own field's
    /// bytes, and may ignore them.
    #[inline]
    pub fn tagged_fields(
        &mut self,
        mut field: impl FnMut(u32, &mut Self) -> Result<()>,
    ) -> Result<()> {
        match self.varint()? {
            0 => Ok(()),
            count => self.each_tagged_field(count as usize, &mut field),
        }
    }

    #[cold]
    fn each_tagged_field(
        &mut self,
        count: usize,
        field: &mut dyn FnMut(u32, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.admit(count)?;
        for _ in 0..count {
            let tag = self.varint()?;
            let length = self.varint()? as usize;
            let bytes = self.take(length)?;
            let rest = std::mem::replace(&mut self.rest, bytes);
            field(tag, self)?;
            self.rest = rest;
        }
        Ok(())
    }
}

#[inline]
fn signed_length(length: i32) -> Result<Option<usize>> {
    match length {
        0.. => Ok(Some(length as usize)),
        -1 => Ok(None),
        _ => Err(DecodeError::NegativeLength),
    }
}

//! How each type of field is laid out.

use bytes::Bytes;
use uuid::Uuid;

use super::{DecodeError, ErrorCode, Reader, Records, Writer};
use crate::ids::{LeaderEpoch, NodeId, Offset, ProducerEpoch, ProducerId, Timestamp};

/// An array grows beyond this only as its elements turn out to exist.
const PREALLOCATED_ELEMENTS_MAX: usize = 1024;

/// A message's version. Flexible versions have varint lengths and tagged fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub number: i16,
    pub flexible: bool,
}

impl Version {
    #[inline]
    pub const fn new(number: i16, first_flexible: i16) -> Self {
        Self {
            number,
            flexible: number >= first_flexible,
        }
    }

    /// A version of a message that never became flexible.
    #[inline]
    pub const fn classic(number: i16) -> Self {
        Self {
            number,
            flexible: false,
        }
    }
}

/// A value with a layout on the wire.
pub trait Wire: Sized {
    fn read(reader: &mut Reader, version: Version) -> Result<Self, DecodeError>;

    fn write(&self, writer: &mut Writer, version: Version);

    /// Does nothing, except in a message with a field `throttle_time_ms`.
    #[inline]
    fn set_throttle_time(&mut self, _milliseconds: i32) {}

    /// The layout of `Option<Self>`. For a struct, one byte says whether it is there.
    fn read_nullable(reader: &mut Reader, version: Version) -> Result<Option<Self>, DecodeError> {
        let present = i8::read(reader, version)? >= 0;
        present.then(|| Self::read(reader, version)).transpose()
    }

    fn write_nullable(value: Option<&Self>, writer: &mut Writer, version: Version) {
        writer.write(&if value.is_some() { 1_i8 } else { -1 }, version);
        if let Some(value) = value {
            value.write(writer, version);
        }
    }

    /// Reads a field in a version that forbids null.
    #[inline]
    fn read_required(reader: &mut Reader, version: Version) -> Result<Self, DecodeError> {
        Self::read(reader, version)
    }

    /// Writes a field in a version that forbids null.
    #[inline]
    fn write_required(&self, writer: &mut Writer, version: Version) {
        self.write(writer, version);
    }
}

impl<T: Wire + Default> Wire for Option<T> {
    #[inline]
    fn read(reader: &mut Reader, version: Version) -> Result<Self, DecodeError> {
        T::read_nullable(reader, version)
    }

    #[inline]
    fn write(&self, writer: &mut Writer, version: Version) {
        T::write_nullable(self.as_ref(), writer, version);
    }

    fn read_required(reader: &mut Reader, version: Version) -> Result<Self, DecodeError> {
        T::read(reader, version).map(Some)
    }

    fn write_required(&self, writer: &mut Writer, version: Version) {
        match self {
            Some(value) => value.write(writer, version),
            None => T::default().write(writer, version),
        }
    }
}

macro_rules! fixed_width {
    ($($type:ty: $from_bytes:expr, $to_bytes:expr;)*) => {$(
        impl Wire for $type {
            #[inline]
            fn read(reader: &mut Reader, _: Version) -> Result<Self, DecodeError> {
                reader.fixed().map($from_bytes)
            }

            #[inline]
            fn write(&self, writer: &mut Writer, _: Version) {
                writer.copy(&$to_bytes(*self));
            }
        }
    )*};
}

fixed_width! {
    i8: i8::from_be_bytes, i8::to_be_bytes;
    i16: i16::from_be_bytes, i16::to_be_bytes;
    u16: u16::from_be_bytes, u16::to_be_bytes;
    i32: i32::from_be_bytes, i32::to_be_bytes;
    i64: i64::from_be_bytes, i64::to_be_bytes;
    Offset: Offset::from_be_bytes, Offset::to_be_bytes;
    Timestamp: Timestamp::from_be_bytes, Timestamp::to_be_bytes;
    ProducerId: ProducerId::from_be_bytes, ProducerId::to_be_bytes;
    LeaderEpoch: LeaderEpoch::from_be_bytes, LeaderEpoch::to_be_bytes;
    NodeId: NodeId::from_be_bytes, NodeId::to_be_bytes;
    ProducerEpoch: ProducerEpoch::from_be_bytes, ProducerEpoch::to_be_bytes;
    bool: |[byte]: [u8; 1]| byte != 0, |value| [u8::from(value)];
    Uuid: Uuid::from_bytes, Uuid::into_bytes;
}

impl Wire for ErrorCode {
    #[inline]
    fn read(reader: &mut Reader, _: Version) -> Result<Self, DecodeError> {
        reader.i16().map(Self)
    }

    #[inline]
    fn write(&self, writer: &mut Writer, _: Version) {
        let code = match writer.answering {
            Some((key, version)) if self.is_error() => self.for_client(key, version),
            _ => *self,
        };
        if code.is_error() {
            writer.first_error.get_or_insert(code);
        }
        writer.i16(code.0);
    }
}

/// The methods shared by types that start with a length, where null is a special length.
macro_rules! length_prefixed {
    ($classic_null:expr) => {
        #[inline]
        fn read(reader: &mut Reader, version: Version) -> Result<Self, DecodeError> {
            Self::read_nullable(reader, version)?.ok_or(DecodeError::UnexpectedNull)
        }

        #[inline]
        fn write_nullable(value: Option<&Self>, writer: &mut Writer, version: Version) {
            match value {
                Some(value) => value.write(writer, version),
                None if version.flexible => writer.varint(0),
                None => writer.write(&$classic_null, version),
            }
        }
    };
}

impl Wire for String {
    length_prefixed!(-1_i16);

    #[inline]
    fn read_nullable(reader: &mut Reader, version: Version) -> Result<Option<Self>, DecodeError> {
        let length = reader.string_length(version)?;
        length.map(|length| reader.string(length)).transpose()
    }

    #[inline]
    fn write(&self, writer: &mut Writer, version: Version) {
        writer.string(self, version);
    }
}

impl Wire for Bytes {
    length_prefixed!(-1_i32);

    #[inline]
    fn read_nullable(reader: &mut Reader, version: Version) -> Result<Option<Self>, DecodeError> {
        let length = reader.length(version)?;
        length.map(|length| reader.shared(length)).transpose()
    }

    #[inline]
    fn write(&self, writer: &mut Writer, version: Version) {
        writer.length(self.len(), version);
        writer.share(self);
    }
}

impl<T: Wire> Wire for Vec<T> {
    length_prefixed!(-1_i32);

    #[inline]
    fn read_nullable(reader: &mut Reader, version: Version) -> Result<Option<Self>, DecodeError> {
        let Some(count) = reader.length(version)? else {
            return Ok(None);
        };
        reader.admit(count)?;
        let mut elements = Vec::with_capacity(count.min(PREALLOCATED_ELEMENTS_MAX));
        for _ in 0..count {
            elements.push(T::read(reader, version)?);
        }
        Ok(Some(elements))
    }

    #[inline]
    fn write(&self, writer: &mut Writer, version: Version) {
        writer.length(self.len(), version);
        for element in self {
            element.write(writer, version);
        }
    }
}

impl Wire for Records {
    #[inline]
    fn read(reader: &mut Reader, version: Version) -> Result<Self, DecodeError> {
        Ok(Bytes::read_nullable(reader, version)?
            .map(Self::from)
            .unwrap_or_default())
    }

    #[inline]
    fn write(&self, writer: &mut Writer, version: Version) {
        writer.length(self.len(), version);
        for chunk in self.chunks() {
            writer.share(chunk);
        }
    }
}

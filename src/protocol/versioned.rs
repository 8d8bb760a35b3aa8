//! A message behind its version, as coordinators store it and consumers embed it.

use bytes::Bytes;

use super::{DecodeError, Reader, Version, Wire, Writer};

pub fn write_versioned(message: &impl Wire, version: Version) -> Bytes {
    let mut writer = Writer::new();
    writer.i16(version.number);
    writer.write(message, version);
    writer.into_bytes()
}

/// Copies the bytes, so that what is kept does not pin a whole read buffer.
pub fn read_stored<T: Wire>(
    value: &[u8],
    newest: i16,
    first_flexible: i16,
) -> Result<T, DecodeError> {
    let value = Bytes::copy_from_slice(value);
    let mut reader = Reader::new(&value);
    // Whatever was written must load, and its length bounds it.
    reader.limit_elements(value.len());
    match reader.i16()? {
        number @ 0.. if number <= newest => reader.read(Version::new(number, first_flexible)),
        number => Err(DecodeError::UnsupportedVersion(number)),
    }
}

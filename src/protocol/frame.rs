//! Whole requests and responses: a length, a header and a body.
//!
//! The functions that write add the length. Those that read take the bytes after it.

use std::fmt;

use bytes::Bytes;

use super::{ApiKey, DecodeError, Reader, Request, Version, Writer};

/// The client id keeps its old layout in flexible headers, so that any broker can read it.
const CLIENT_ID_LAYOUT: Version = Version::classic(0);

const LARGE_BODY_BYTES: usize = 16 << 10;

/// A client's name for itself; null is empty. `to_string` gives the text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientId(Bytes);

impl ClientId {
    /// Beside a large body the name is copied: a batch that shares its frame with nothing else can
    /// be stamped where it is.
    fn new(name: Bytes, body_bytes: usize) -> Self {
        match body_bytes {
            ..LARGE_BODY_BYTES => Self(name),
            _ => Self(Bytes::copy_from_slice(&name)),
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for ClientId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&String::from_utf8_lossy(&self.0))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RequestHeader {
    pub api_key: ApiKey,
    pub api_version: i16,
    pub correlation_id: i32,
    pub client_id: ClientId,
}

impl RequestHeader {
    /// Leaves `reader` at the body. Any version is accepted here, because ApiVersions must
    /// answer even those it does not know.
    #[inline]
    pub fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        let key = reader.i16()?;
        let api_key = ApiKey::from_code(key).ok_or(DecodeError::UnknownApiKey(key))?;
        let api_version = reader.i16()?;
        let correlation_id = reader.i32()?;
        let length = reader.string_length(CLIENT_ID_LAYOUT)?;
        let client_id = ClientId::new(reader.shared(length.unwrap_or(0))?, reader.remaining());
        if api_version >= api_key.first_flexible() && api_key.versions().contains(&api_version) {
            reader.tagged_fields(|_, _| Ok(()))?;
        }
        Ok(Self {
            api_key,
            api_version,
            correlation_id,
            client_id,
        })
    }
}

/// Reads the body that follows a [`RequestHeader`]. Trailing bytes are ignored.
#[inline]
pub fn read_request<R: Request>(reader: &mut Reader, version: i16) -> Result<R, DecodeError> {
    if !R::VERSIONS.contains(&version) {
        return Err(DecodeError::UnsupportedVersion(version));
    }
    reader.read(Version::new(version, R::FIRST_FLEXIBLE))
}

#[inline]
pub fn write_request<R: Request>(
    writer: &mut Writer,
    version: i16,
    correlation_id: i32,
    client_id: &str,
    request: &R,
) {
    let version = Version::new(version, R::FIRST_FLEXIBLE);
    writer.frame(|writer| {
        writer.i16(R::KEY as i16);
        writer.i16(version.number);
        writer.i32(correlation_id);
        writer.string(client_id, CLIENT_ID_LAYOUT);
        if version.flexible {
            writer.varint(0);
        }
        writer.write(request, version);
    });
}

/// Returns the correlation id and the body. Trailing bytes are ignored.
#[inline]
pub fn read_response<R: Request>(
    frame: &Bytes,
    version: i16,
) -> Result<(i32, R::Response), DecodeError> {
    let version = Version::new(version, R::FIRST_FLEXIBLE);
    let mut reader = Reader::new(frame);
    let correlation_id = reader.i32()?;
    if response_header_has_tags(R::KEY, version) {
        reader.tagged_fields(|_, _| Ok(()))?;
    }
    Ok((correlation_id, reader.read(version)?))
}

#[inline]
pub fn write_response<R: Request>(
    writer: &mut Writer,
    version: i16,
    correlation_id: i32,
    response: &R::Response,
) {
    let version = Version::new(version, R::FIRST_FLEXIBLE);
    writer.frame(|writer| {
        writer.i32(correlation_id);
        if response_header_has_tags(R::KEY, version) {
            writer.varint(0);
        }
        writer.write(response, version);
    });
}

/// A client reads the ApiVersions response before it knows which headers the broker speaks.
#[inline]
fn response_header_has_tags(key: ApiKey, version: Version) -> bool {
    version.flexible && key != ApiKey::ApiVersions
}

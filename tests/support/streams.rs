//! The requests of the Streams protocol, which the codec lacks, as bytes.

use anyhow::Result;
use bytes::Bytes;
use kafka_protocol::protocol::buf::{ByteBuf, ByteBufMut};
use kafka_protocol::protocol::{
    Decodable, Encodable, HeaderVersion, Message, Request, VersionRange,
};

const HEARTBEAT: i16 = 88;
const DESCRIBE: i16 = 89;

#[derive(Debug)]
pub struct Raw<const KEY: i16, const HEADER: i16> {
    /// That of an answer, or of its first group.
    pub error_code: i16,
    pub body: Bytes,
}

fn string(text: &str) -> Vec<u8> {
    [&[text.len() as u8 + 1], text.as_bytes()].concat()
}

/// A member joins with a topology that reads `source`, and keeps its state in `changelog`.
pub fn join(group: &str, source: &str, changelog: &str) -> Raw<HEARTBEAT, 2> {
    #[rustfmt::skip]
    let parts: [&[u8]; 14] = [
        &string(group), &string("member"),
        // The epochs, no instance id or rack, and the rebalance timeout.
        &[0; 10], &60_000_i32.to_be_bytes(),
        // A topology of epoch 0 with one subtopology, which has one source and one changelog.
        &[1, 0, 0, 0, 0, 2], &string("0"), &[2], &string(source), &[1, 2], &string(changelog),
        &[0, 0, 0, 0, 0, 0, 1, 0], &[1, 1, 1, 0, 0],
        // No tasks, and then nothing of the process, its endpoint, tags or offsets.
        &[1, 1, 1], &[0, 0xff, 0, 0, 0, 0, 0],
    ];
    Raw {
        error_code: 0,
        body: parts.concat().into(),
    }
}

/// It serves for both versions, since the last byte is then only left over.
pub fn describe(group: &str) -> Raw<DESCRIBE, 2> {
    Raw {
        error_code: 0,
        body: [&[2], &*string(group), &[0; 3]].concat().into(),
    }
}

impl<const KEY: i16> Request for Raw<KEY, 2> {
    const KEY: i16 = KEY;
    type Response = Raw<KEY, 1>;
}

impl<const KEY: i16, const HEADER: i16> Message for Raw<KEY, HEADER> {
    const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };
    const DEPRECATED_VERSIONS: Option<VersionRange> = None;
}

impl<const KEY: i16, const HEADER: i16> HeaderVersion for Raw<KEY, HEADER> {
    fn header_version(_: i16) -> i16 {
        HEADER
    }
}

impl<const KEY: i16, const HEADER: i16> Encodable for Raw<KEY, HEADER> {
    fn encode<B: ByteBufMut>(&self, buffer: &mut B, _: i16) -> Result<()> {
        buffer.put_slice(&self.body);
        Ok(())
    }

    fn compute_size(&self, _: i16) -> Result<usize> {
        Ok(self.body.len())
    }
}

impl<const KEY: i16, const HEADER: i16> Decodable for Raw<KEY, HEADER> {
    fn decode<B: ByteBuf>(buffer: &mut B, _: i16) -> Result<Self> {
        buffer.advance(4 + usize::from(KEY == DESCRIBE));
        let error_code = buffer.try_get_i16()?;
        let body = buffer.copy_to_bytes(buffer.remaining());
        Ok(Self { error_code, body })
    }
}

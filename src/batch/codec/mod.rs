//! Compression of a batch's records, in the framings that Kafka's clients use.

mod buffer;
mod gzip;
mod lz4;
mod snappy;
mod zstd;

use std::fmt;
use std::str::FromStr;

pub use buffer::Decompressed;

use super::Error;

/// The discriminant is the codec's number in a batch's attributes.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    /// In the order of their numbers.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a codec: choose none, gzip, snappy, lz4 or zstd")]
pub struct UnknownCodecName(String);

impl FromStr for Codec {
    type Err = UnknownCodecName;

    /// Producers say `none` and topics say `uncompressed`; both are understood.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let named = Self::ALL.into_iter().find(|codec| codec.name() == name);
        named
            .or((name == "uncompressed").then_some(Self::None))
            .ok_or_else(|| UnknownCodecName(name.to_owned()))
    }
}

/// How hard each codec tries, in Kafka's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Levels {
    pub gzip: i32,
    pub lz4: i32,
    pub zstd: i32,
}

impl Levels {
    pub const DEFAULT: Self = Self {
        gzip: -1,
        lz4: 9,
        zstd: 3,
    };
}

/// Why a decoder stopped.
enum Fault {
    TooLarge,
    Invalid(String),
}

impl Fault {
    #[cold]
    fn invalid(reason: impl ToString) -> Self {
        Self::Invalid(reason.to_string())
    }
}

/// Takes `count` bytes from the front of `input`.
fn take<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8], Fault> {
    input
        .split_off(..count)
        .ok_or_else(|| Fault::invalid("it ends early"))
}

fn take_array<const COUNT: usize>(input: &mut &[u8]) -> Result<[u8; COUNT], Fault> {
    let mut array = [0; COUNT];
    array.copy_from_slice(take(input, COUNT)?);
    Ok(array)
}

/// Fails if the result would take more than `limit` bytes, and never allocates much beyond that.
pub fn decompress(codec: Codec, input: &[u8], limit: usize) -> Result<Decompressed, Error> {
    let mut out = Decompressed::new(limit);
    match decompress_into(codec, input, &mut out) {
        Ok(()) => Ok(out),
        Err(Fault::TooLarge) => Err(Error::TooLarge { limit }),
        Err(Fault::Invalid(reason)) => Err(Error::Compression { codec, reason }),
    }
}

fn decompress_into(codec: Codec, input: &[u8], out: &mut Decompressed) -> Result<(), Fault> {
    match codec {
        Codec::None => out.append(input),
        Codec::Gzip => gzip::decompress(input, out),
        Codec::Snappy => snappy::decompress(input, out),
        Codec::Lz4 => lz4::decompress(input, out),
        Codec::Zstd => zstd::decompress(input, out),
    }
}

/// The start of what `input` expands to, enough for a record's size. Less if that cannot be read.
pub fn first_bytes(codec: Codec, input: &[u8]) -> Vec<u8> {
    const WANTED: usize = 5;
    const LARGEST_BLOCK: usize = 4 << 20;
    match codec {
        Codec::Zstd => zstd::first_bytes(input, WANTED),
        Codec::Snappy if let Some(literal) = snappy::first_literal(input) => {
            literal.iter().take(WANTED).copied().collect()
        }
        _ => {
            let mut out = Decompressed::new(LARGEST_BLOCK);
            let _ = decompress_into(codec, input, &mut out);
            out.bytes().iter().take(WANTED).copied().collect()
        }
    }
}

/// Appends the compressed form of `input` to `out`.
pub fn compress(codec: Codec, levels: Levels, input: &[u8], out: &mut Vec<u8>) {
    match codec {
        Codec::None => out.extend_from_slice(input),
        Codec::Gzip => gzip::compress(levels.gzip, input, out),
        Codec::Snappy => snappy::compress(input, out),
        Codec::Lz4 => lz4::compress(levels.lz4, input, out),
        Codec::Zstd => zstd::compress(levels.zstd, input, out),
    }
}

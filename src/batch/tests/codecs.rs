//! Framings that clients send, and input that tries to take the broker's memory.

use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use super::*;
use crate::batch::codec::{compress, decompress};

/// Several blocks of every codec, of which some shrink and some do not.
fn sample() -> Vec<u8> {
    let mut random = Rng::with_seed(5);
    let noise = (0..70_000).map(|_| random.u8(..));
    noise.chain(b"records ".repeat(10_000)).collect()
}

fn packed(codec: Codec, plain: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    compress(codec, Levels::DEFAULT, plain, &mut out);
    out
}

fn unpacked(codec: Codec, input: &[u8], limit: usize) -> Result<Vec<u8>, Error> {
    decompress(codec, input, limit).map(|out| out.bytes().to_vec())
}

fn is_invalid(codec: Codec, input: &[u8]) -> bool {
    let outcome = unpacked(codec, input, usize::MAX);
    matches!(outcome, Err(Error::Compression { .. }))
}

fn lz4_frame(info: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn names_round_trip() {
    for codec in Codec::ALL {
        assert_eq!(codec.to_string().parse(), Ok(codec));
    }
    assert_eq!("uncompressed".parse(), Ok(Codec::None));
    assert!("producer".parse::<Codec>().is_err());
}

#[test]
fn the_limit_holds_to_the_byte() {
    for plain in [sample(), vec![0; 300_000]] {
        for codec in Codec::ALL {
            let input = packed(codec, &plain);
            for limit in [0, 1000, plain.len() - 1] {
                let error = unpacked(codec, &input, limit).err();
                assert_eq!(error, Some(Error::TooLarge { limit }));
            }
            let whole = unpacked(codec, &input, plain.len()).unwrap();
            assert!(whole == plain, "{codec}");
        }
    }
}

#[test]
fn cut_off_data_is_invalid() {
    let plain = b"records ".repeat(20);
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        let input = packed(codec, &plain);
        // Java takes half a length for the end of a snappy stream.
        for cut in 20..input.len() {
            assert!(is_invalid(codec, &input[..cut]), "{codec} cut at {cut}");
        }
    }
}

#[test]
fn raw_snappy_is_read_and_its_claimed_length_is_not_believed() {
    for plain in [sample(), vec![0; 300_000]] {
        let raw = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
        assert!(unpacked(Codec::Snappy, &raw, plain.len()).unwrap() == plain);
    }
    let two_bytes_of_2_gib = [0xff, 0xff, 0xff, 0xff, 0x07, 0, 0];
    let error = unpacked(Codec::Snappy, &two_bytes_of_2_gib, usize::MAX).unwrap_err();
    assert!(error.to_string().contains("claims more bytes"), "{error}");
}

#[test]
fn lz4_options_are_read_and_checksums_verified() {
    let plain = sample();
    let info = FrameInfo::new().block_size(BlockSize::Max256KB);
    let sized = lz4_frame(info.clone().content_size(Some(plain.len() as u64)), &plain);
    assert!(unpacked(Codec::Lz4, &sized, plain.len()).unwrap() == plain);
    let mut frame = lz4_frame(info.clone().block_checksums(true), &plain);
    assert!(unpacked(Codec::Lz4, &frame, plain.len()).unwrap() == plain);
    frame[1000] ^= 1;
    assert!(is_invalid(Codec::Lz4, &frame));

    let is_irregular = |frame: &[u8]| {
        decompress(Codec::Lz4, frame, plain.len())
            .unwrap()
            .is_irregular
    };
    let mut frame = lz4_frame(info.content_checksum(true), &plain);
    assert!(!is_irregular(&frame) && !is_irregular(&sized));
    *frame.last_mut().unwrap() ^= 1;
    assert!(is_irregular(&frame));
}

#[test]
fn frames_that_would_stop_a_consumer_are_refused() {
    let linked = lz4_frame(FrameInfo::new().block_mode(BlockMode::Linked), b"x");
    assert!(is_invalid(Codec::Lz4, &linked));

    // No content size, a window of 2^(10 + exponent) bytes, and one last raw block holding "x".
    let zstd_frame = |exponent: u8| [0x28, 0xb5, 0x2f, 0xfd, 0, exponent << 3, 9, 0, 0, b'x'];
    assert_eq!(unpacked(Codec::Zstd, &zstd_frame(17), 1).unwrap(), b"x");
    assert!(is_invalid(Codec::Zstd, &zstd_frame(18)));
}

#[test]
fn streamed_and_concatenated_frames_are_read() {
    let plain = b"records ".repeat(50_000);
    let streamed = zstd::stream::encode_all(&plain[..], 1).unwrap();
    for (codec, frame) in [
        (Codec::Zstd, streamed),
        (Codec::Gzip, packed(Codec::Gzip, &plain)),
    ] {
        assert!(unpacked(codec, &frame.repeat(2), 2 * plain.len()).unwrap() == plain.repeat(2));
    }
}

#[test]
fn a_higher_level_packs_tighter_and_every_level_reads_back() {
    let mut random = Rng::with_seed(6);
    let words = ["order ", "paid ", "shipped ", "lost ", "by ", "till ", "7 "];
    let plain = Vec::from_iter((0..15_000).flat_map(|_| words[random.usize(..7)].bytes()));
    for (codec, rising) in [
        (Codec::Gzip, [1, 2, 9]),
        (Codec::Lz4, [9, 3, 17]),
        (Codec::Zstd, [-131_072, 3, 22]),
    ] {
        let sizes = rising.map(|level| {
            let (mut out, [gzip, lz4, zstd]) = (vec![7], [level; 3]);
            compress(codec, Levels { gzip, lz4, zstd }, &plain, &mut out);
            assert!(unpacked(codec, &out[1..], plain.len()).unwrap() == plain);
            out.len()
        });
        assert!(sizes.is_sorted_by(|a, b| a > b), "{codec}: {sizes:?}");
    }
}

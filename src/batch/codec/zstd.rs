//! Zstandard. Each frame is decoded in one call straight into the output, which then serves as
//! the window too: whatever window a frame asks for, none is allocated.

use std::cell::RefCell;
use std::io::{Cursor, Read};

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx, ResetDirective};

use super::{Decompressed, Fault, Levels, take};

const MAGIC: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();
const SINGLE_SEGMENT: u8 = 1 << 5;
/// Describes a window of 128 MiB. Clients' decoders refuse a larger one.
const MAX_WINDOW_DESCRIPTOR: u8 = 17 << 3;
/// Streaming encoders, such as Java's, do not say how large their output is. We guess, and
/// start again with this many times the room whenever the guess is short.
const GROWTH: usize = 4;
/// The encoder's tables follow its window. A high level would choose one of up to 128 MiB.
const HIGH_LEVELS_WINDOW_LOG: u32 = 19;

thread_local! {
    static DECODER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    static ENCODER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
}

pub(super) fn decompress(mut input: &[u8], out: &mut Decompressed) -> Result<(), Fault> {
    while !input.is_empty() {
        let size = zstd_safe::find_frame_compressed_size(input).map_err(invalid)?;
        decompress_frame(take(&mut input, size)?, out)?;
    }
    Ok(())
}

fn decompress_frame(frame: &[u8], out: &mut Decompressed) -> Result<(), Fault> {
    if let Some(&[flags, window, ..]) = frame.strip_prefix(&MAGIC)
        && flags & SINGLE_SEGMENT == 0
        && window > MAX_WINDOW_DESCRIPTOR
    {
        return Err(Fault::invalid("its window is larger than 128 MiB"));
    }
    let allowance = out.allowance();
    let mut wanted = frame.len().saturating_mul(GROWTH);
    loop {
        let room = out.room(wanted.min(allowance));
        let offered = room.len();
        match DECODER.with_borrow_mut(|decoder| decoder.decompress(room, frame)) {
            Ok(count) => return out.advance(count),
            Err(code) if !needs_more_room(code) => return Err(invalid(code)),
            Err(_) if offered >= allowance => return Err(Fault::TooLarge),
            Err(_) => wanted = offered.saturating_mul(GROWTH),
        }
    }
}

pub(super) fn first_bytes(input: &[u8], count: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = zstd::Decoder::with_buffer(input)
        .and_then(|decoder| decoder.take(count as u64).read_to_end(&mut bytes));
    bytes
}

fn needs_more_room(code: zstd_safe::ErrorCode) -> bool {
    zstd_safe::is_error_kind(code, ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall)
}

fn invalid(code: zstd_safe::ErrorCode) -> Fault {
    Fault::invalid(zstd_safe::get_error_name(code))
}

pub(super) fn compress(level: i32, input: &[u8], out: &mut Vec<u8>) {
    out.reserve(zstd_safe::compress_bound(input.len()));
    let end = out.len() as u64;
    let mut tail = Cursor::new(out);
    tail.set_position(end);
    ENCODER
        .with_borrow_mut(|encoder| {
            if level <= Levels::DEFAULT.zstd {
                return encoder.compress(&mut tail, input, level);
            }
            encoder.reset(ResetDirective::SessionAndParameters)?;
            encoder.set_parameter(CParameter::CompressionLevel(level))?;
            encoder.set_parameter(CParameter::WindowLog(HIGH_LEVELS_WINDOW_LOG))?;
            encoder.compress2(&mut tail, input)
        })
        .expect("there is room for the worst case");
}

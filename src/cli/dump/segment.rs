//! Printing a `.log` file.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};

use super::{Arguments, json};
use crate::batch::{self, HEADER_SIZE, Header, Record, Records};
use crate::cli::decode::{Decoder, timestamp_type};
use crate::cli::output::{Output, joined};

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Batches,
    Records,
    Data,
    Decoded(Decoder),
}

/// Returns whether the file is sound. Zeros after the last batch are: a live segment is padded.
pub fn dump(file: File, path: &Path, arguments: &Arguments, output: &mut Output) -> Result<bool> {
    let detail = arguments.detail(path);
    let length = file.metadata()?.len();
    let mut reader = BufReader::with_capacity(1 << 20, file.take(length));
    let (mut position, mut sound) = (0, true);
    let mut bytes = Vec::new();
    let mut read =
        |size: usize, bytes: &mut _| reader.by_ref().take(size as u64).read_to_end(bytes);
    loop {
        bytes.clear();
        read(HEADER_SIZE, &mut bytes)?;
        let size = Header::read(&bytes)
            .filter(|header| header.is_plausible())
            .map(Header::size);
        if let Some(size) = size.filter(|&size| size as u64 <= length - position) {
            read(size - HEADER_SIZE, &mut bytes)?;
        }
        let Some((header, batch)) = batch::first(&bytes) else {
            break;
        };
        if (arguments.max_bytes).is_some_and(|limit| position + batch.len() as u64 > limit) {
            return Ok(sound);
        }
        let intact = batch::crc_matches(batch);
        match arguments.json {
            true => json::batch(header, position, intact, output)?,
            false => print_batch(header, position, intact, output)?,
        }
        sound &= intact;
        if detail != Detail::Batches {
            sound &= print_records(header, batch, detail, arguments, output)?;
        }
        position += batch.len() as u64;
    }
    if is_zeros(bytes.as_slice().chain(reader))? {
        return Ok(sound);
    }
    let name = path.file_name().unwrap_or_default().display();
    let fault = format!(
        "Found {} invalid bytes at the end of {name}",
        length - position
    );
    json::fault_or_line(&fault, arguments.json, output)?;
    Ok(false)
}

fn is_zeros(mut reader: impl BufRead) -> Result<bool> {
    loop {
        let buffer = reader.fill_buf()?;
        if buffer.is_empty() || buffer.iter().any(|&byte| byte != 0) {
            return Ok(buffer.is_empty());
        }
        let length = buffer.len();
        reader.consume(length);
    }
}

fn print_batch(header: &Header, position: u64, intact: bool, output: &mut Output) -> Result<()> {
    let horizon = header.delete_horizon();
    Ok(output.line(format_args!(
        "baseOffset: {} lastOffset: {} count: {} baseSequence: {} lastSequence: {} \
         producerId: {} producerEpoch: {} partitionLeaderEpoch: {} isTransactional: {} \
         isControl: {} deleteHorizonMs: OptionalLong{} position: {position} {}: {} size: {} \
         magic: {} compresscodec: {} crc: {} isvalid: {intact}",
        header.base_offset(),
        header.last_offset(),
        header.record_count(),
        header.base_sequence(),
        header.last_sequence(),
        header.producer_id(),
        header.producer_epoch(),
        header.leader_epoch(),
        header.is_transactional(),
        header.is_control(),
        horizon.map_or(".empty".into(), |time| format!("[{time}]")),
        timestamp_type(header),
        header.max_timestamp(),
        header.size(),
        header.magic(),
        header.codec().map_or("unknown", |codec| codec.name()),
        header.crc(),
    ))?)
}

/// Returns whether all of them could be read.
fn print_records(
    header: &Header,
    batch: &[u8],
    detail: Detail,
    arguments: &Arguments,
    output: &mut Output,
) -> Result<bool> {
    let mut failure = None;
    match Records::decode(batch) {
        Ok(records) => {
            for record in records.iter() {
                match record {
                    Ok(record) if arguments.json => json::record(header, &record, detail, output)?,
                    Ok(record) => print_record(header, &record, detail, arguments, output)?,
                    Err(error) => failure = Some(error),
                }
            }
        }
        Err(error) => failure = Some(error),
    }
    if let Some(error) = &failure {
        json::fault_or_line(&format!("| {error}"), arguments.json, output)?;
    }
    Ok(failure.is_none())
}

fn print_record(
    header: &Header,
    record: &Record,
    detail: Detail,
    arguments: &Arguments,
    output: &mut Output,
) -> Result<()> {
    if !arguments.skip_record_metadata {
        print_metadata(header, record, output)?;
    } else if header.is_control() {
        return Ok(());
    } else {
        output.text("|")?;
    }
    if header.is_control() {
        output.text(describe_control(record))?;
    } else if let Detail::Decoded(decoder) = detail
        && let Some((key, value)) = decoder.display(record.key, record.value)
    {
        let payload = if record.value.is_some() {
            &value
        } else {
            "<DELETE>"
        };
        output.text(format_args!(" key: {key} payload: {payload}"))?;
    } else if detail != Detail::Records {
        for (label, bytes, decoder) in [
            (" key: ", record.key, arguments.key_decoder_class),
            (" payload: ", record.value, arguments.value_decoder_class),
        ] {
            if let Some(bytes) = bytes {
                let text = decoder.unwrap_or_default().text(bytes);
                output.text(label)?;
                output.bytes(&text.with_context(|| format!("offset {}", record.offset))?)?;
            }
        }
    }
    Ok(output.end_line()?)
}

fn print_metadata(header: &Header, record: &Record, output: &mut Output) -> Result<()> {
    let size = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
    let delta = record.offset.0.wrapping_sub(header.base_offset().0) as i32;
    let sequence = match header.base_sequence() {
        ..0 => -1,
        base => base.wrapping_add(delta) & i32::MAX,
    };
    output.text(format_args!(
        "| offset: {} {}: {} keySize: {} valueSize: {} sequence: {sequence} headerKeys: [{}]",
        record.offset,
        timestamp_type(header),
        record.timestamp,
        size(record.key),
        size(record.value),
        joined(
            record.headers.map(|(key, _)| String::from_utf8_lossy(key)),
            ","
        ),
    ))?;
    Ok(())
}

fn describe_control(record: &Record) -> String {
    match control_of(record) {
        (0, Some(epoch)) => format!(" endTxnMarker: ABORT coordinatorEpoch: {epoch}"),
        (1, Some(epoch)) => format!(" endTxnMarker: COMMIT coordinatorEpoch: {epoch}"),
        (kind, _) => format!(" controlType: {kind}"),
    }
}

/// The key is a version and a type; a transaction marker's value is a version and an epoch.
pub fn control_of(record: &Record) -> (i16, Option<i32>) {
    fn after_version<const N: usize>(bytes: Option<&[u8]>) -> Option<[u8; N]> {
        bytes?.get(2..)?.first_chunk().copied()
    }
    let kind = after_version(record.key).map_or(-1, i16::from_be_bytes);
    (kind, after_version(record.value).map(i32::from_be_bytes))
}

//! Values from a user's file.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::stamp::Stamp;
use super::units::Size;
use super::workload::Workload;

const LARGEST_FILE: Size = Size(64 << 20);

/// They travel to agents with the plan, so that an agent opens no file that it is told of.
#[derive(Default)]
pub struct Samples(pub Vec<Vec<u8>>);

impl Samples {
    /// Reads the workload's file, if it has one, and sets `record_size` to the values' mean.
    pub fn load(workload: &mut Workload) -> Result<Self> {
        let (path, has_lines) = match (&workload.payload_file, &workload.payload_lines) {
            (Some(path), _) => (path, false),
            (_, Some(path)) => (path, true),
            _ => return Ok(Self::default()),
        };
        let values = read(path).and_then(|bytes| split(bytes, has_lines));
        let values = values.with_context(|| format!("cannot take values from {path:?}"))?;
        let total: usize = values.iter().map(Vec::len).sum();
        workload.record_size = Size((total as f64 / values.len() as f64).round() as u64);
        Ok(Self(values))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    ensure!(
        path.metadata()?.is_file(),
        "each run reads it anew, so it must be a regular file"
    );
    let mut bytes = Vec::new();
    std::fs::File::open(path)?
        .take(LARGEST_FILE.0 + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= LARGEST_FILE.0,
        "it is larger than {LARGEST_FILE}"
    );
    Ok(bytes)
}

fn split(bytes: Vec<u8>, has_lines: bool) -> Result<Vec<Vec<u8>>> {
    if !has_lines {
        let least = Stamp::SIZE;
        ensure!(
            bytes.len() >= least,
            "it must have {least} bytes or more, to hold the stamp that the check reads"
        );
        return Ok(vec![bytes]);
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed,
        "it is not UTF-8 text; payload_file takes any bytes"
    );
    let lines = text.split(['\r', '\n']).filter(|line| !line.is_empty());
    let lines = Vec::from_iter(lines.take(1_000_001).map(Vec::from));
    ensure!(!lines.is_empty(), "it has no lines");
    ensure!(lines.len() <= 1_000_000, "it has more than a million lines");
    Ok(lines)
}

impl Serialize for Samples {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_seq(self.0.iter().map(|value| STANDARD.encode(value)))
    }
}

impl<'de> Deserialize<'de> for Samples {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let texts = Vec::<String>::deserialize(input)?;
        let values: Result<_, _> = texts.iter().map(|text| STANDARD.decode(text)).collect();
        values.map(Self).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_read_the_same_however_they_were_saved() {
        let utf16 = "\u{feff}é\r\nb\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes);
        let texts = ["é\nb\n", "\u{feff}é\r\n\r\nb", "é\rb\r"].map(Vec::from);
        for bytes in texts.into_iter().chain([utf16.collect()]) {
            assert_eq!(split(bytes, true).unwrap(), ["é", "b"].map(Vec::from));
        }
        for (bytes, cause) in [(&b"\n\n"[..], "no lines"), (b"\xe9\n", "not UTF-8")] {
            assert!(
                split(bytes.into(), true)
                    .unwrap_err()
                    .to_string()
                    .contains(cause)
            );
        }
    }
}

//! Sizes, spans of time and rates, written the same way in flags and in workload files.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::keys::KeyDistribution;
use crate::tools::client::Acks;

pub const MIB: f64 = 1024.0 * 1024.0;

/// A number of bytes: `100`, `16KiB`, `1.5GiB`, `10MB`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Size(pub u64);

/// A length of time: `500ms`, `10s`, `30m`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub Duration);

/// How fast to produce: `5000` records a second, `100MiB` a second, `max` or `sustainable`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    Max,
    /// Adjusted as the run goes, to what the broker and the consumers keep up with.
    Sustainable,
    Records(f64),
    Bytes(u64),
}

/// A file may hold a bare number wherever a flag takes one.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number or a string")]
enum Written {
    Number(f64),
    Text(String),
}

macro_rules! read_as_flags_are {
    ($($unit:ty),*) => {$(
        impl<'de> Deserialize<'de> for $unit {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let text = match Written::deserialize(input)? {
                    Written::Number(number) => number.to_string(),
                    Written::Text(text) => text,
                };
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}
read_as_flags_are!(Size, Span, Rate, Acks, KeyDistribution);

macro_rules! write_as_text {
    ($($unit:ty),*) => {$(
        impl Serialize for $unit {
            fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }
    )*};
}
write_as_text!(Span, Rate, Acks, KeyDistribution);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = || format!("{text:?} is not a size, such as 100, 16KiB or 2GiB");
        let unit_start = text.find(char::is_alphabetic).unwrap_or(text.len());
        let (number, unit) = text.split_at(unit_start);
        let scale = match unit.trim().to_ascii_lowercase().as_str() {
            "" | "b" => 1.0,
            "k" | "kib" => 1024.0,
            "m" | "mib" => MIB,
            "g" | "gib" => MIB * 1024.0,
            "t" | "tib" => MIB * MIB,
            "kb" => 1e3,
            "mb" => 1e6,
            "gb" => 1e9,
            "tb" => 1e12,
            _ => return Err(refuse()),
        };
        let bytes = number.trim().parse::<f64>().map_err(|_| refuse())? * scale;
        if !(0.0..=1e15).contains(&bytes) {
            return Err(refuse());
        }
        Ok(Self(bytes.round() as u64))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift);
        match unit {
            Some((shift, name)) => write!(out, "{} {name}", self.0 >> shift),
            None => write!(out, "{} B", self.0),
        }
    }
}

impl Span {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

    pub fn nanoseconds(self) -> u64 {
        self.0.as_nanos() as u64
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "0" {
            return Ok(Self(Duration::ZERO));
        }
        text.parse::<jiff::SignedDuration>()
            .ok()
            .and_then(|span| Duration::try_from(span).ok())
            .filter(|span| *span <= Self::LONGEST)
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a length of time, such as 500ms, 10s or 30m"))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}", self.0)
    }
}

impl Rate {
    /// `None` where that depends on the broker.
    pub fn records_per_second(self, record_size: Size) -> Option<f64> {
        match self {
            Self::Max | Self::Sustainable => None,
            Self::Records(records) => Some(records),
            Self::Bytes(bytes) => Some(bytes as f64 / record_size.0 as f64),
        }
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let amount = text.strip_suffix("/s").unwrap_or(text);
        // Without the B, `5k` could mean records as well as bytes.
        let rate = match (amount.parse::<f64>(), amount.parse::<Size>()) {
            _ if text == "max" => Some(Self::Max),
            _ if text == "sustainable" => Some(Self::Sustainable),
            (Ok(records), _) => (0.001..=1e10)
                .contains(&records)
                .then_some(Self::Records(records)),
            (_, Ok(Size(bytes @ 1..))) if amount.ends_with(['B', 'b']) => Some(Self::Bytes(bytes)),
            _ => None,
        };
        rate.ok_or_else(|| {
            format!("{text:?} is not a rate: give records a second (5000), bytes a second (100MiB), max or sustainable")
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Max => write!(out, "max"),
            Self::Sustainable => write!(out, "sustainable"),
            Self::Records(records) => write!(out, "{records}/s"),
            Self::Bytes(bytes) => write!(out, "{}/s", Size(*bytes)),
        }
    }
}

/// Three significant figures or a whole number, with thousands set apart: `0.125`, `12.5`, `12,500`.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        ..0.9995 => format!("{value:.3}"),
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => count(value.round() as u64),
    }
}

pub fn count(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_writes() {
        for text in ["max", "sustainable", "5000", "0.5/s", "100MiB", "1.5 GB/s"] {
            let rate: Rate = text.parse().unwrap();
            assert_eq!(rate.to_string().parse(), Ok(rate));
        }
        for text in ["0", "250us", "1.5s", "500ms", "30m", "1h"] {
            let span: Span = text.parse().unwrap();
            assert_eq!(span.to_string().parse(), Ok(span));
        }
        assert_eq!("1.5KiB".parse(), Ok(Size(1536)));
        assert_eq!("100MiB".parse(), Ok(Rate::Bytes(100 << 20)));
    }

    #[test]
    fn refuses_what_is_unclear() {
        for text in ["", "-1", "0", "0B", "5k", "NaN", "inf", "fast"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
        for text in ["", "10", "-1s", "9999999h"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
        for text in ["", "-1", "1XiB", "1e30", "é"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn figures_keep_three_digits() {
        let written = [0.1254, 0.9999, 12.54, 99.99, 1_002_003.4].map(figure);
        assert_eq!(written, ["0.125", "1.00", "12.5", "100", "1,002,003"]);
    }
}

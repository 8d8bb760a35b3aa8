//! Making values: their sizes, and a pattern or JSON to fill them.

use std::ops::Range;

use fastrand::Rng;

use crate::tools::loadgen::stamp::Stamp;
use crate::tools::loadgen::workload::{PayloadKind, Workload};

pub const SHORTEST_JSON: usize = 64;
const JSON_START: &str = r#"{"stamp":""#;
pub const JSON_STAMP: Range<usize> = JSON_START.len()..JSON_START.len() + 2 * Stamp::SIZE;

/// Far more than a batch, so that a compressor seldom meets a value twice.
const POOL_SIZE: u64 = 16 << 20;
/// A spread of sizes stops short of what a broker takes by default.
const LARGEST_VALUE: f64 = 1_000_000.0;

const EVENTS: [&str; 6] = [
    "view",
    "click",
    "search",
    "add_to_cart",
    "purchase",
    "refund",
];
const COUNTRIES: [&str; 8] = ["US", "DE", "IN", "BR", "JP", "GB", "NG", "FR"];

/// The same for the same settings.
pub fn generate(workload: &Workload) -> Vec<Vec<u8>> {
    let mut random = Rng::with_seed(1);
    let fitting = (POOL_SIZE / workload.record_size.0).clamp(16, 16_384) as u32;
    let count = workload.distinct_values.unwrap_or(fitting) as usize;
    let sizes = sizes(workload, count, &mut random);
    let words = Vec::from_iter((0..500).map(|_| word(&mut random)));
    let fill = |size: usize| match workload.payload {
        PayloadKind::Json => json(size, &words, &mut random),
        PayloadKind::Pattern => {
            let mut value = vec![0; size];
            random.fill(&mut value[..(size as f64 * (1.0 - workload.compressibility)) as usize]);
            value
        }
    };
    sizes.into_iter().map(fill).collect()
}

/// Log-normal, with `record_size` for the mean and `size_spread` times that for the deviation.
fn sizes(workload: &Workload, count: usize, random: &mut Rng) -> Vec<usize> {
    let mean = workload.record_size.0 as f64;
    let least = match workload.payload {
        PayloadKind::Json => SHORTEST_JSON,
        PayloadKind::Pattern => Stamp::SIZE,
    };
    let sigma = workload.size_spread.powi(2).ln_1p().sqrt();
    let draw = |_| {
        let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
        mean * (sigma * radius * (std::f64::consts::TAU * random.f64()).cos()).exp()
    };
    let draws = Vec::from_iter((0..count).map(draw));
    let scaled = |scale: f64| {
        (draws.iter()).map(move |size| (size * scale).clamp(least as f64, LARGEST_VALUE.max(mean)))
    };
    // Cutting off both ends moves the mean, so it is brought back step by step.
    let scale = (0..20).fold(1.0, |scale, _| {
        scale * mean * count as f64 / scaled(scale).sum::<f64>()
    });
    scaled(scale).map(|size| size.round() as usize).collect()
}

fn word(random: &mut Rng) -> String {
    (0..random.usize(3..10))
        .map(|_| random.lowercase())
        .collect()
}

/// An event with as many fields as fit, and text to make up the size.
fn json(size: usize, words: &[String], random: &mut Rng) -> Vec<u8> {
    const NOTE: &str = r#","note":""#;
    const END: &str = r#""}"#;
    let mut text = format!("{JSON_START}{:032}\"", 0);
    for number in 0.. {
        let field = match number {
            0 => format!(r#","user_id":{}"#, random.u32(..10_000_000)),
            1 => format!(r#","event":"{}""#, EVENTS[random.usize(..EVENTS.len())]),
            2 => format!(
                r#","country":"{}""#,
                COUNTRIES[random.usize(..COUNTRIES.len())]
            ),
            3 => format!(r#","session":"{:016x}""#, random.u64(..)),
            _ => format!(
                r#","item_{}":{{"sku":{},"name":"{} {}","price":{}.{:02},"in_stock":{}}}"#,
                number - 4,
                random.u32(..100_000),
                words[random.usize(..words.len())],
                words[random.usize(..words.len())],
                random.u32(..500),
                random.u32(..100),
                random.bool()
            ),
        };
        if text.len() + field.len() + NOTE.len() + END.len() > size {
            break;
        }
        text += &field;
    }
    text += NOTE;
    while text.len() + END.len() < size {
        text += &words[random.usize(..words.len())];
        text.push(' ');
    }
    text.truncate(size - END.len());
    (text + END).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::loadgen::Size;

    #[test]
    fn json_is_valid_at_every_size() {
        let (words, mut random) = (["word".to_owned()], Rng::with_seed(1));
        for size in SHORTEST_JSON..500 {
            let value = json(size, &words, &mut random);
            assert_eq!(value.len(), size);
            serde_json::from_slice::<serde_json::Value>(&value).unwrap();
        }
    }

    #[test]
    fn sizes_have_the_mean_and_the_spread_that_were_asked_for() {
        for size_spread in [0.0, 0.3, 1.0] {
            let workload = Workload {
                record_size: Size(1000),
                size_spread,
                ..Workload::default()
            };
            let sizes = sizes(&workload, 10_000, &mut Rng::with_seed(1));
            let mean_of =
                |of: fn(f64) -> f64| sizes.iter().map(|&it| of(it as f64)).sum::<f64>() / 1e4;
            assert!((mean_of(|size| size) - 1000.0).abs() < 1.0);
            let deviation = mean_of(|size| (size - 1000.0).powi(2)).sqrt();
            assert!(
                (deviation / 1000.0 - size_spread).abs() <= size_spread / 10.0,
                "{deviation}"
            );
        }
    }
}

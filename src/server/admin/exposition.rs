//! Prometheus's text format.

use std::fmt::{Display, Write};

use crate::metrics::Histogram;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// The buckets end at powers of two, in nanoseconds: from about 1 µs to 17 s.
const BUCKET_POWERS: std::ops::RangeInclusive<u32> = 10..=34;

type Labels<'a> = &'a [(&'a str, &'a dyn Display)];

#[derive(Default)]
pub struct Exposition(pub String);

/// The samples that share a name, which must follow each other.
pub struct Family<'a> {
    text: &'a mut String,
    name: &'a str,
}

impl Exposition {
    pub fn counter<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, "counter", help)
    }

    pub fn gauge<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, "gauge", help)
    }

    pub fn histogram<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, "histogram", help)
    }

    fn family<'a>(&'a mut self, name: &'a str, kind: &str, help: &str) -> Family<'a> {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        let text = &mut self.0;
        Family { text, name }
    }
}

impl Family<'_> {
    pub fn sample(&mut self, labels: Labels, value: impl Display) {
        self.write("", labels, value);
    }

    /// With a bucket for every `doublings` doublings.
    pub fn durations(&mut self, labels: Labels, histogram: &Histogram, doublings: usize) {
        for limit in BUCKET_POWERS.step_by(doublings).map(|power| 1_u64 << power) {
            let seconds = limit as f64 / 1e9;
            self.bucket(labels, &seconds, histogram.count_below(limit));
        }
        let count = histogram.count();
        self.bucket(labels, &"+Inf", count);
        self.write("_sum", labels, histogram.sum as f64 / 1e9);
        self.write("_count", labels, count);
    }

    fn bucket(&mut self, labels: Labels, limit: &dyn Display, count: u64) {
        let mut labels = labels.to_vec();
        labels.push(("le", limit));
        self.write("_bucket", &labels, count);
    }

    fn write(&mut self, suffix: &str, labels: Labels, value: impl Display) {
        self.text.extend([self.name, suffix]);
        for (index, (label, value)) in labels.iter().enumerate() {
            self.text.push(if index == 0 { '{' } else { ',' });
            self.text.extend([label, "=\""]);
            for character in value.to_string().chars() {
                match character {
                    '\n' => self.text.push_str("\\n"),
                    '\\' | '"' => self.text.extend(['\\', character]),
                    // The format has no escape for these, and `curl` would show them to a terminal.
                    _ if character.is_control() => {
                        let _ = write!(self.text, "\\\\u{:04x}", u32::from(character));
                    }
                    _ => self.text.push(character),
                }
            }
            self.text.push('"');
        }
        let close = if labels.is_empty() { "" } else { "}" };
        let _ = writeln!(self.text, "{close} {value}");
    }
}

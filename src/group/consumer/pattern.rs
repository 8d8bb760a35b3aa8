//! A subscription's regular expression: RE2's syntax, matched against a topic's whole name.

use regex_lite::{Regex, RegexBuilder};

use super::Refusal;
use crate::group::TopicsVersion;
use crate::protocol::ErrorCode;

/// Matching takes time in proportion to this and to the name, whatever the pattern.
const COMPILED_BYTES_MAX: usize = 128 << 10;
/// The matcher's memory grows with the product of states and captures.
const NAMED_GROUPS_MAX: usize = 32;

/// The topics that a pattern matched, among those that its member may describe.
#[derive(Clone)]
pub struct Matches {
    pub pattern: String,
    /// Sorted.
    pub topics: Vec<String>,
    pub version: TopicsVersion,
}

pub struct Pattern(Regex);

impl Pattern {
    pub fn compile(text: &str) -> Result<Self, Refusal> {
        let refuse = |reason: &dyn std::fmt::Display| {
            Refusal::new(
                ErrorCode::INVALID_REGULAR_EXPRESSION,
                format!(
                    "SubscribedTopicRegex `{text:.500}` is not a valid regular expression: {reason}."
                ),
            )
        };
        let build = |source: &str| {
            let mut builder = RegexBuilder::new(source);
            let built = builder.size_limit(COMPILED_BYTES_MAX).build();
            built.map_err(|error| refuse(&error))
        };
        let source = translate(text);
        // Alone first, since `a)(b` would pass once it is wrapped.
        if build(&source)?.captures_len() > 1 + NAMED_GROUPS_MAX {
            return Err(refuse(&"it has too many named groups"));
        }
        build(&format!(r"\A(?:{source})\z")).map(Self)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

/// Rewrites the parts of RE2's syntax that `regex_lite` lacks or reads otherwise, and makes plain
/// groups capture nothing.
fn translate(mut rest: &str) -> String {
    let mut source = String::new();
    let (mut in_class, mut follows_class) = (false, false);
    while let Some(first) = rest.chars().next() {
        if let Some(after) = rest.strip_prefix(r"\Q") {
            let (literal, after) = after.split_once(r"\E").unwrap_or((after, ""));
            source += &regex_lite::escape(literal);
            rest = after;
            continue;
        }
        if let Some((class, after)) = unicode_class(rest) {
            source += &if in_class {
                class
            } else {
                format!("[{class}]")
            };
            rest = after;
            continue;
        }
        let (mut length, mut replacement) = (first.len_utf8(), None);
        match first {
            // In `[\w-.]` the hyphen stands for itself.
            '-' if in_class && follows_class => replacement = Some(r"\-"),
            '\\' => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            '[' if !in_class => {
                in_class = true;
                // A bracket that comes first in a class is one of its characters.
                let openings = ["[^]", "[]"].into_iter();
                length = openings
                    .filter(|opening| rest.starts_with(opening))
                    .map(str::len)
                    .fold(length, usize::max);
            }
            '[' => match rest.find(']').filter(|_| rest.starts_with("[:")) {
                Some(end) => length = end + 1,
                None => replacement = Some(r"\["),
            },
            ']' => in_class = false,
            '(' if !in_class && !rest.starts_with("(?") => replacement = Some("(?:"),
            _ => {}
        }
        source += replacement.unwrap_or(&rest[..length]);
        follows_class = matches!(
            &rest[..length],
            r"\d" | r"\D" | r"\s" | r"\S" | r"\w" | r"\W"
        );
        rest = &rest[length..];
    }
    source
}

/// A leading `\pL` or the like as an ASCII class, and what follows it. Topics' names are ASCII.
fn unicode_class(text: &str) -> Option<(String, &str)> {
    let is_negated = text.starts_with(r"\P");
    let rest = text.strip_prefix(if is_negated { r"\P" } else { r"\p" })?;
    let (name, rest) = match rest.strip_prefix('{') {
        Some(rest) => rest.split_once('}')?,
        None => rest.split_at_checked(1)?,
    };
    let class = match name {
        "L" | "Latin" => "alpha",
        "Ll" => "lower",
        "Lu" => "upper",
        "N" | "Nd" => "digit",
        "P" => "punct",
        _ => return None,
    };
    let negation = if is_negated { "^" } else { "" };
    Some((format!("[:{negation}{class}:]"), rest))
}

//! Times as people write them, in milliseconds since 1970.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, civil};

use crate::ids::{Offset, Timestamp};

/// A place in a partition.
#[derive(Clone, Copy)]
pub enum Bound {
    Offset(Offset),
    Time(Timestamp),
}

/// A bare number is an offset.
pub fn parse_bound(text: &str) -> Result<Bound, &'static str> {
    let bound = match text.parse::<Offset>() {
        Ok(offset) => offset.is_some().then_some(Bound::Offset(offset)),
        Err(_) => parse_moment(text).ok().map(Bound::Time),
    };
    bound.ok_or(
        "expected an offset from 0, a duration such as 90s, 24h or 7d, \
         or a date such as 2026-01-31 or 2026-01-31T08:00:00+01:00",
    )
}

/// In UTC, as `parse_moment` reads it.
pub fn format_moment(time: Timestamp) -> Option<String> {
    let moment = jiff::Timestamp::from_millisecond(time.0).ok();
    moment
        .filter(|_| time.is_some())
        .map(|it| format!("{it:.3}"))
}

pub fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}

/// A duration back from now, or a date. Without a zone a date is in UTC, as in Kafka's tools.
pub fn parse_moment(text: &str) -> Result<Timestamp, &'static str> {
    moment(text, jiff::Timestamp::now())
        .map(|moment| Timestamp(moment.as_millisecond()))
        .ok_or(
            "expected a duration such as 90s, 24h, 7d or PT1H, \
         or a date such as 2026-01-31 or 2026-01-31T08:00:00+01:00",
        )
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let now = jiff::Timestamp::now();
    let then = text.parse::<Span>().ok().and_then(|_| moment(text, now));
    then.map(|then| now.duration_since(then).unsigned_abs())
        .ok_or("expected a duration such as 500ms, 90s, 24h or PT1H")
}

fn moment(text: &str, now: jiff::Timestamp) -> Option<jiff::Timestamp> {
    if let Ok(span) = text.parse::<Span>() {
        return Some(
            now.to_zoned_datetime(TimeZone::UTC)
                .checked_sub(span.abs())
                .ok()?
                .timestamp(),
        );
    }
    text.parse().ok().or_else(|| {
        let date_time: civil::DateTime = text.parse().ok()?;
        Some(date_time.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp())
    })
}

/// The two largest units, with no space, so that it stays one column.
pub fn format_duration(milliseconds: i64) -> String {
    match milliseconds.max(0) / 1000 {
        0 => format!("{}ms", milliseconds.max(0)),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_duration_or_a_date() {
        let now = "2026-03-10T12:00:00Z".parse().unwrap();
        for (text, expected) in [
            ("24h", "2026-03-09T12:00:00Z"),
            ("7d", "2026-03-03T12:00:00Z"),
            ("1h30m", "2026-03-10T10:30:00Z"),
            ("PT90S", "2026-03-10T11:58:30Z"),
            ("2026-01-31", "2026-01-31T00:00:00Z"),
            ("2026-01-31 08:15", "2026-01-31T08:15:00Z"),
            ("2026-01-31T08:00:00.250", "2026-01-31T08:00:00.250Z"),
            ("2026-01-31T08:00:00+01:00", "2026-01-31T07:00:00Z"),
        ] {
            assert_eq!(moment(text, now), Some(expected.parse().unwrap()), "{text}");
        }
        for text in ["", "24", "yesterday", "2026-02-30", "19000y"] {
            assert_eq!(moment(text, now), None, "{text}");
        }
    }

    #[test]
    fn a_duration_shows_its_two_largest_units() {
        let shown = [-5, 999, 59_999, 61_000, 7_380_000, 90_000_000].map(format_duration);
        assert_eq!(shown, ["0ms", "999ms", "59s", "1m1s", "2h3m", "1d1h"]);
    }
}

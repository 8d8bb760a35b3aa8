//! The intervals of a run in HdrHistogram's log format, for the tools that read it.

use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::outcome::Measurements;
use super::table::printable;

/// Each trial follows a comment with its name.
pub fn write_histogram_log(trials: &[(String, &Measurements)], out: &mut impl Write) -> Result<()> {
    let Some((_, first)) = trials.first() else {
        return Ok(());
    };
    let start = SystemTime::try_from(first.started_at)?;
    let mut serializer = V2DeflateSerializer::new();
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment("Nanoseconds. Publish latency has no tag, so that tools pick it by default.")
        .with_start_time(start)
        .with_base_time(start)
        .with_max_value_divisor(1e6)
        .begin_log_with(out, &mut serializer)?;
    for (name, measurements) in trials {
        log.write_comment(&printable(name))?;
        let later = SystemTime::try_from(measurements.started_at)?.duration_since(start);
        let later = later.unwrap_or_default();
        for (bounds, interval) in measurements.findings.recorder.timeline() {
            let [start, length] =
                [bounds.start, bounds.end - bounds.start].map(Duration::from_secs_f64);
            log.write_histogram(&interval.publish, later + start, length, None)?;
            if !interval.end_to_end.is_empty() {
                let tag = Tag::new("end-to-end");
                log.write_histogram(&interval.end_to_end, later + start, length, tag)?;
            }
        }
    }
    Ok(())
}

//! The CSV of `--export` and `--from-file`: rows of `[GROUP,]TOPIC,PARTITION,OFFSET`.
//!
//! Every row is used, or named by its line in an error or a notice.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord};

use crate::cli::output::{Output, notice};
use crate::ids::Offset;
use crate::tools::client::{Cluster, Offsets, TopicPartition};

const FORM: &str = "TOPIC,PARTITION,OFFSET or GROUP,TOPIC,PARTITION,OFFSET";

struct Row {
    line: u64,
    group: Option<String>,
    partition: TopicPartition,
    offset: Offset,
}

pub fn write_row(fields: &[String], output: &mut Output) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(fields)?;
    let row = writer.into_inner()?;
    output.bytes(row.strip_suffix(b"\n").unwrap_or(&row))?;
    Ok(output.end_line()?)
}

/// The offsets of each of `groups` that has any. Any `partitions` narrow them.
pub fn read(
    cluster: &mut Cluster,
    path: &Path,
    groups: &[String],
    partitions: &[TopicPartition],
) -> Result<BTreeMap<String, Offsets>> {
    let rows = parse(&encoding_rs::UTF_8.decode(&std::fs::read(path)?).0)?;
    let mut plans = BTreeMap::<String, Offsets>::new();
    let mut topics = BTreeMap::new();
    for row in rows {
        let (line, topic) = (row.line, &row.partition.topic);
        let group = match (&row.group, groups) {
            (None, [only]) => Some(only),
            (None, _) => bail!("line {line} names no group, so it needs exactly one --group"),
            (Some(named), _) => [named, named.trim()].into_iter().find_map(|named| {
                let place = groups.binary_search_by(|group| group.as_str().cmp(named));
                Some(&groups[place.ok()?])
            }),
        };
        let Some(group) = group else {
            let named = row.group.unwrap_or_default();
            notice(format_args!(
                "Leaving out line {line}, which is for another group, '{named}'."
            ));
            continue;
        };
        if !partitions.is_empty() && partitions.binary_search(&row.partition).is_err() {
            notice(format_args!(
                "Leaving out line {line}, since no --topic selects {}.",
                row.partition
            ));
            continue;
        }
        let at_line = || format!("line {line}");
        if !topics.contains_key(topic) {
            let found = cluster.existing_topic(topic).with_context(at_line)?;
            topics.insert(topic.clone(), found);
        }
        (topics[topic].partition(row.partition.partition)).with_context(at_line)?;
        let plan = plans.entry(group.clone()).or_default();
        // As in Kafka, the last row wins.
        if let Some(earlier) = plan.insert(row.partition.clone(), row.offset)
            && earlier != row.offset
        {
            notice(format_args!(
                "Line {line} replaces an earlier offset of {}, {earlier}, with {}.",
                row.partition, row.offset
            ));
        }
    }
    Ok(plans)
}

fn parse(text: &str) -> Result<Vec<Row>> {
    // The reader counts lines by LF alone.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Spreadsheets choose the separator by the user's country.
    let is_used = |&separator: &u8| {
        let first = records(&text, separator).next();
        matches!(first, Some(Ok((_, fields))) if fields.len() >= 3)
    };
    let separator = [b',', b';', b'\t'].into_iter().find(is_used);
    let (mut rows, mut width) = (Vec::new(), None);
    for record in records(&text, separator.unwrap_or(b',')) {
        let (line, fields) = record?;
        let fields = Vec::from_iter(&fields);
        let (group, [topic, partition, offset]) = match fields[..] {
            [topic, partition, offset] => (None, [topic, partition, offset].map(str::trim)),
            [group, topic, partition, offset] => {
                (Some(group), [topic, partition, offset].map(str::trim))
            }
            _ => bail!("line {line} is not {FORM}"),
        };
        // Or else an offset written as 1,200 would turn its topic into a group.
        let (first, expected) = *width.get_or_insert((line, fields.len()));
        ensure!(
            fields.len() == expected,
            "line {line} has {} fields, but line {first} has {expected}",
            fields.len()
        );
        if line == first && is_header([topic, partition, offset]) {
            continue;
        }
        let index = (partition.parse())
            .ok()
            .with_context(|| format!("line {line}: '{partition}' is not a partition's number"))?;
        rows.push(Row {
            line,
            group: group.map(Into::into),
            partition: TopicPartition::new(topic, index),
            offset: offset.parse().ok().with_context(|| {
                format!("line {line}: '{offset}' is not an offset; write it in digits alone")
            })?,
        });
    }
    Ok(rows)
}

/// Each with its line, and without empty cells at its end. Blank rows are passed over.
fn records(text: &str, separator: u8) -> impl Iterator<Item = Result<(u64, StringRecord)>> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true);
    let reader = builder.delimiter(separator).from_reader(text.as_bytes());
    let located = reader.into_records().map(move |record| {
        let mut record = record?;
        let start = record.position().context("a row has no position")?;
        // The position is that before the empty lines above the row.
        let above = text.bytes().skip(start.byte() as usize);
        let line = start.line() + above.take_while(|&byte| byte == b'\n').count() as u64;
        let blanks = record.iter().rev().take_while(|it| it.trim().is_empty());
        record.truncate(record.len() - blanks.count());
        Ok((line, record))
    });
    located.filter(|record| !matches!(record, Ok((_, fields)) if fields.is_empty()))
}

fn is_header(fields: [&str; 3]) -> bool {
    let mut titles = fields.iter().zip(["topic", "partition", "offset"]);
    titles.all(|(field, title)| field.to_lowercase().contains(title))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for (text, lines) in [
            ("t,0,5\nt,1,1200", [1, 2]),
            (
                "\r\n\"t\",\"0\",\"5\"\r\n\r\n,,\r\n t , 1 , 1200 ,\r\n",
                [2, 5],
            ),
            ("TOPIC;PARTITION;NEW-OFFSET\rt;0;5\rt;1;1200\r", [2, 3]),
            ("a,b\tt\t0\t5\n\"c\nd\"\tt\t1\t1200\n", [1, 2]),
        ] {
            let rows = parse(text).unwrap().into_iter();
            let rows = rows.map(|row| (row.line, row.partition.to_string(), row.offset.0));
            let expected = [(lines[0], "t-0".into(), 5), (lines[1], "t-1".into(), 1200)];
            assert_eq!(Vec::from_iter(rows), expected, "{text:?}");
        }
    }

    #[test]
    fn a_doubtful_row_is_named() {
        for (text, cause) in [
            ("t,0,0\nt,1,\"1,200\"", "line 2: '1,200' is not an offset"),
            (
                "t,0,0\n\nt,1,1,200",
                "line 3 has 4 fields, but line 1 has 3",
            ),
            ("t;0;0\nt;1;1.200", "line 2: '1.200' is not an offset"),
            ("t,0,0\nt,\"0,1\",7", "line 2: '0,1' is not a partition"),
            ("t,0,0\nt,1,", "line 2 is not TOPIC"),
            ("g,t,0,0\n\"g,t,1,0\ng,t,2,0", "line 2 is not TOPIC"),
            ("topic,offset,partition\nt,5,0", "line 1: 'offset' is not a"),
        ] {
            let error = parse(text).err().unwrap().to_string();
            assert!(error.starts_with(cause), "{error}");
        }
    }
}

//! A sweep: the values that settings take in turn, and the workload that each choice makes.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::samples::Samples;
use super::setup::is_secret;
use super::workload::Workload;

pub const RATE: &str = "rate";
/// Before the name of a setting of the generator's own broker.
const OF_THE_BROKER: &str = "broker.";
const MOST_POINTS: usize = 1000;

/// The value of each swept setting, as it was typed.
pub type Choice = BTreeMap<String, String>;

pub fn describe(choice: &Choice) -> String {
    Vec::from_iter(choice.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

/// `NAME=VALUE,VALUE...`
#[derive(Clone, Debug)]
pub struct Sweep {
    name: String,
    values: Vec<String>,
}

impl FromStr for Sweep {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let expected = "expected SETTING=VALUE,VALUE..., such as rate=1000,2000";
        let (name, list) = text.split_once('=').context(expected)?;
        // A workload's settings may be spelt as their flags are. Keys of a table stay as they are.
        let name = name.trim();
        let (field, key) = name.split_at(name.find('.').unwrap_or(name.len()));
        let name = field.replace('-', "_") + key;
        ensure!(!is_secret(&name), "the results would show this secret");
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .trim(csv::Trim::All)
            .flexible(true)
            .from_reader(list.as_bytes());
        let mut values = Vec::new();
        for line in reader.records() {
            values.extend(line?.iter().map(String::from));
        }
        ensure!(
            !field.is_empty() && !values.is_empty() && !values.iter().any(String::is_empty),
            expected
        );
        ensure!(
            BTreeSet::from_iter(&values).len() == values.len(),
            "a value is there twice; --repeat runs each again"
        );
        Ok(Self { name, values })
    }
}

/// What one trial runs.
#[derive(Clone, Debug)]
pub struct Point {
    pub choice: Choice,
    pub workload: Workload,
}

impl Point {
    /// Every combination of the values, with those of the last sweep changing fastest.
    pub fn all(workload: &Workload, sweeps: &[Sweep]) -> Result<Vec<Self>> {
        let mut choices = vec![Choice::new()];
        for Sweep { name, values } in sweeps {
            ensure!(!choices[0].contains_key(name), "{name} is swept twice");
            ensure!(
                choices.len() * values.len() <= MOST_POINTS,
                "a sweep may have {MOST_POINTS} combinations at most"
            );
            let extended = choices.iter().flat_map(|choice| {
                values.iter().map(move |value| {
                    let mut choice = choice.clone();
                    choice.insert(name.clone(), value.clone());
                    choice
                })
            });
            choices = extended.collect();
        }
        let point = |choice: Choice| {
            let mut workload = workload.clone();
            for (name, value) in &choice {
                if !name.starts_with(OF_THE_BROKER) {
                    workload = with_setting(&workload, name, value)
                        .with_context(|| format!("cannot sweep {name}={value}"))?;
                }
            }
            if !choice.is_empty() {
                take_effect(&mut workload, &choice)?;
            }
            Ok(Self { choice, workload })
        };
        choices.into_iter().map(point).collect()
    }

    /// As `KEY=VALUE`.
    pub fn broker_settings(&self) -> Vec<String> {
        let setting = |(name, value): (&String, &String)| {
            Some(format!("{}={value}", name.strip_prefix(OF_THE_BROKER)?))
        };
        self.choice.iter().filter_map(setting).collect()
    }
}

/// A swept setting does what its flag does, and none may be passed over in silence.
fn take_effect(workload: &mut Workload, choice: &Choice) -> Result<()> {
    let is_swept = |name: &str| choice.contains_key(name);
    let is_about_groups = ["groups", "commit_interval", "rebalance_every"]
        .into_iter()
        .any(is_swept);
    workload.join_groups |= (is_about_groups || is_swept("share")) && !is_swept("join_groups");
    workload.refuse_fixed_batches(is_swept("batch_records"))?;
    ensure!(
        !is_swept("record_size")
            || workload.payload_file.is_none() && workload.payload_lines.is_none(),
        "the workload's values come from a file, so record_size cannot be swept"
    );
    if is_swept("payload_file") || is_swept("payload_lines") {
        Samples::load(workload)?;
    }
    Ok(())
}

/// Goes through the workload's saved form, so that whatever a file can set, a sweep can.
fn with_setting(workload: &Workload, name: &str, text: &str) -> Result<Workload> {
    let saved = serde_json::to_value(workload)?;
    let with = |value: Value| -> Result<Workload> {
        let mut saved = saved.clone();
        let (field, rest) = name.split_once('.').unwrap_or((name, ""));
        *place(&mut saved[field], rest)? = value;
        Ok(serde_json::from_value(saved)?)
    };
    let as_text = || with(text.into());
    match serde_json::from_str(text) {
        // A topic's settings are text even where they look like numbers.
        Ok(typed @ (Value::Number(_) | Value::Bool(_))) => {
            with(typed).or_else(|error| as_text().map_err(|_| error))
        }
        _ => as_text(),
    }
}

/// A dot goes into a list or a table that is there. Otherwise it is part of a key, as in Kafka's.
fn place<'a>(value: &'a mut Value, path: &str) -> Result<&'a mut Value> {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        _ if path.is_empty() => Ok(value),
        Value::Array(items) => {
            let item = first.parse().ok().and_then(|at: usize| items.get_mut(at));
            let missing = || format!("the list has no item {first}; they count from 0");
            place(item.with_context(missing)?, rest)
        }
        _ if (value.get(first)).is_some_and(|it| it.is_object() || it.is_array()) => {
            place(&mut value[first], rest)
        }
        _ => {
            ensure!(value.is_object() || value.is_null(), "it is not a table");
            Ok(&mut value[path])
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn points(sweeps: &[&str]) -> Result<Vec<Point>> {
        let sweeps: Result<Vec<Sweep>> = sweeps.iter().map(|it| it.parse()).collect();
        Point::all(&Workload::default(), &sweeps?)
    }

    #[test]
    fn every_setting_of_a_workload_can_be_swept() {
        let saved = serde_json::to_value(Workload::default()).unwrap();
        for (name, value) in saved.as_object().unwrap() {
            let text = match value {
                Value::String(text) => text.clone(),
                Value::Number(_) | Value::Bool(_) => value.to_string(),
                _ => continue,
            };
            let same = with_setting(&Workload::default(), name, &text).unwrap();
            assert_eq!(same, Workload::default(), "{name}");
        }
    }

    #[test]
    fn values_combine_and_take_their_settings_types() {
        let all = points(&[
            "batch-records=1, 8",
            "acks=0,all",
            "topic_config.flush.messages=1",
            r#"topic_config.cleanup.policy="compact,delete""#,
            "broker.skidway.memory.bytes=1G",
        ])
        .unwrap();
        let saved = all.iter().map(|it| serde_json::to_value(&it.workload));
        let saved = Vec::from_iter(saved.map(Result::unwrap));
        let shapes = saved.iter().map(|it| [&it["batch_records"], &it["acks"]]);
        assert_eq!(
            json!(Vec::from_iter(shapes)),
            json!([[1, "0"], [1, "all"], [8, "0"], [8, "all"]])
        );
        assert_eq!(
            saved[3]["topic_config"],
            json!({"flush.messages": "1", "cleanup.policy": "compact,delete"})
        );
        assert_eq!(all[3].broker_settings(), ["skidway.memory.bytes=1G"]);
    }

    #[test]
    fn mistakes_are_named() {
        let many = Vec::from_iter((1..=40).map(|it| it.to_string())).join(",");
        let [producers, partitions] = ["producers", "partitions"].map(|it| format!("{it}={many}"));
        for (sweeps, cause) in [
            (&["rate"][..], "expected SETTING=VALUE"),
            (&["rate=1,,2"], "expected SETTING=VALUE"),
            (&["rate=1,1"], "there twice"),
            (&["rate=1", "rate=2"], "swept twice"),
            (&["rate=fast"], "not a rate"),
            (&["producer=1"], "unknown field `producer`"),
            (&["producers=-1"], "producers=-1: invalid value"),
            (&["producers.x=1"], "not a table"),
            (&["linger=1ms", "batch_records=1,2"], "not batch_records"),
            (&["payload_file=a", "record_size=99"], "come from a file"),
            (&["broker.ssl.key.password=a,b"], "secret"),
            (&[&producers, &partitions], "1000 combinations"),
        ] {
            let message = format!("{:#}", points(sweeps).unwrap_err());
            assert!(message.contains(cause), "{sweeps:?}: {message}");
        }
    }
}

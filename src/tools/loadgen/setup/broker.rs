//! What a broker says of itself: its version, how it does its I/O, and its settings.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::{HIDDEN, is_secret, machine};
use crate::config::{RELEASE, Source};
use crate::ids::NodeId;
use crate::protocol::messages::{ApiVersionsRequest, DescribeConfigsResourceResult};
use crate::tools::client::{Cluster, ConfigResource, Options, SnapshotClient};

/// A node that is down must not hold up the run.
const PATIENCE: Duration = Duration::from_secs(2);

/// The protocol has no word for a broker's release, but each of Kafka's raises the highest level of
/// `metadata.version` that it supports. These are the first levels of each.
#[rustfmt::skip]
const KAFKA_RELEASES: [(i16, &str); 12] = [
    (4, "3.3"), (8, "3.4"), (9, "3.5"), (12, "3.6"), (15, "3.7"), (20, "3.8"), (21, "3.9"),
    (22, "4.0"), (26, "4.1"), (28, "4.2"), (30, "4.3"), (31, "4.4 or later"),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Broker {
    pub node_id: NodeId,
    /// The swept settings that it was started with.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub started_with: String,
    pub version: Option<String>,
    /// Skidway's host, and why it has that one.
    pub io: Option<String>,
    pub io_reason: Option<String>,
    /// If its data is on the generator's machine.
    pub disk: Option<String>,
    /// Those that are not at their defaults, if it lets them be read.
    pub settings: Option<BTreeMap<String, String>>,
}

impl Broker {
    /// Each live node of the cluster.
    pub fn all(options: &Options, started_with: &str) -> Result<Vec<Self>> {
        let mut cluster = Cluster::connect(options)?;
        let nodes = cluster.brokers()?;
        let id = cluster.metadata(Some(&[]), false)?.cluster_id;
        let mut cluster = Cluster::connect(&Options {
            retry_timeout: PATIENCE.min(options.retry_timeout),
            ..options.clone()
        })?;
        let describe = |node| Self::describe(&mut cluster, node, id.as_deref(), started_with);
        Ok(nodes.into_iter().map(describe).collect())
    }

    fn describe(cluster: &mut Cluster, node: NodeId, id: Option<&str>, started_with: &str) -> Self {
        let settings = cluster.describe_configs(&ConfigResource::Broker(node)).ok();
        let setting = |name| {
            let found = settings.iter().flatten().find(|it| it.name == name);
            found?.value.clone()
        };
        let admin = settings
            .as_ref()
            .and_then(|_| SnapshotClient::find(cluster, node).ok()?);
        let mut info = info_labels(&admin.and_then(|it| it.metrics().ok()).unwrap_or_default());
        // A loopback address may lead to another broker.
        if info.get("cluster_id").map(String::as_str) != id
            || info.get("node_id") != Some(&node.to_string())
        {
            info.clear();
        }
        let release = setting(RELEASE.name).or(info.remove("version"));
        let directories = setting("log.dirs").or(setting("log.dir"));
        Self {
            node_id: node,
            started_with: started_with.into(),
            version: match release {
                Some(release) => Some(format!("Skidway {release}")),
                None => version_by_features(cluster, node),
            },
            io: info.remove("io"),
            io_reason: info.remove("io_reason").filter(|it| !it.is_empty()),
            disk: directories
                .zip(id)
                .and_then(|(list, id)| local_disk(&list, id, node)),
            settings: settings.map(|all| all.into_iter().filter_map(chosen).collect()),
        }
    }

    /// Whether trials on both are repeats. Their ports and directories may differ.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.version, &self.io, &self.disk) == (&other.version, &other.io, &other.disk)
    }
}

fn chosen(setting: DescribeConfigsResourceResult) -> Option<(String, String)> {
    let value = match setting.value {
        _ if setting.config_source == Source::Default as i8 || setting.is_default => return None,
        _ if setting.is_sensitive || is_secret(&setting.name) => HIDDEN.into(),
        value => value?,
    };
    Some((setting.name, value))
}

fn version_by_features(cluster: &mut Cluster, node: NodeId) -> Option<String> {
    let request = ApiVersionsRequest {
        client_software_name: "skidway".into(),
        client_software_version: env!("CARGO_PKG_VERSION").into(),
        ..Default::default()
    };
    let features = cluster.call(node, &request).ok()?.supported_features;
    let level = |name| Some(features.iter().find(|it| it.name == name)?.max_version);
    if let Some(level) = level("skidway.version") {
        return Some(format!("Skidway (by its skidway.version, {level})"));
    }
    let level = level("metadata.version")?;
    let (_, release) = KAFKA_RELEASES.iter().rfind(|it| it.0 <= level)?;
    Some(format!(
        "Kafka {release} (by its metadata.version, {level})"
    ))
}

/// The labels of `skidway_info` in Prometheus's text format.
fn info_labels(metrics: &str) -> BTreeMap<String, String> {
    let line = metrics.lines().find(|it| it.starts_with("skidway_info{"));
    let label = Regex::new(r#"(\w+)=("(?:[^"\\]|\\.)*")"#).expect("the pattern is valid");
    let labels = label.captures_iter(line.unwrap_or_default());
    // Its escapes are among JSON's.
    let unescaped =
        |it: regex_lite::Captures| Some((it[1].into(), serde_json::from_str(&it[2]).ok()?));
    labels.filter_map(unescaped).collect()
}

/// The same path may be another broker's here, so the directory must say whose it is.
fn local_disk(directories: &str, cluster_id: &str, node: NodeId) -> Option<String> {
    let directory = Path::new(directories.split(',').next()?.trim());
    let identity = Some(directory.join("meta.properties")).filter(|it| it.is_file())?;
    let (identity, _) = crate::config::files::read(&identity).ok()?;
    let node_id = identity.get("node.id").or(identity.get("broker.id"));
    (identity.get("cluster.id")? == cluster_id && *node_id? == node.to_string())
        .then(|| machine::disk_of(directory))?
}

/// A sentence with all but its settings.
impl fmt::Display for Broker {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Node {}", self.node_id)?;
        if !self.started_with.is_empty() {
            write!(out, " with {}", self.started_with)?;
        }
        match &self.version {
            Some(version) => write!(out, " is {version}")?,
            None => write!(out, " does not tell its version")?,
        }
        if let Some(io) = &self.io {
            write!(out, ", on the {io} host")?;
        }
        if let Some(reason) = &self.io_reason {
            write!(out, " ({reason})")?;
        }
        if let Some(disk) = &self.disk {
            write!(out, ", with its data on {disk}")?;
        }
        write!(out, ".")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_read_whatever_they_hold() {
        let labels = info_labels(
            "# HELP skidway_info\nskidway_info{io=\"portable\",io_reason=\"a \\\"b\\\", c=\\\\}\"} 1\n",
        );
        assert_eq!(labels["io"], "portable");
        assert_eq!(labels["io_reason"], r#"a "b", c=\}"#);
    }

    #[test]
    fn a_secret_is_hidden_even_if_the_broker_does_not_mark_it() {
        let shown = |name: &str, source: Source| {
            let setting = DescribeConfigsResourceResult {
                name: name.into(),
                value: Some("1".into()),
                config_source: source as i8,
                ..Default::default()
            };
            chosen(setting).map(|it| it.1)
        };
        assert_eq!(shown("num.io.threads", Source::Default), None);
        assert_eq!(shown("num.io.threads", Source::StartUp).unwrap(), "1");
        assert_eq!(shown("cloud_secret_key", Source::StartUp).unwrap(), HIDDEN);
    }
}

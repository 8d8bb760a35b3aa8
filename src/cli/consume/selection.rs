//! Which partitions are read.

use std::collections::BTreeSet;

use anyhow::Result;
use regex_lite::Regex;

use crate::tools::client::{Cluster, TopicPartition};

pub enum Selection {
    Topics {
        names: Vec<String>,
        only: Option<i32>,
    },
    Pattern {
        regex: Regex,
        has_internal: bool,
    },
}

/// It must match a topic's whole name.
pub fn parse_pattern(text: &str) -> Result<Regex, regex_lite::Error> {
    // Alone first, since `a)(b` would pass once it is wrapped.
    Regex::new(text)?;
    // No name holds a comma, and a list is what a user means by one outside a repetition.
    let text = match text.contains('{') {
        true => text.into(),
        false => text.replace(',', "|"),
    };
    Regex::new(&format!("^(?:{text})$"))
}

impl Selection {
    /// Those that exist now.
    pub fn partitions(&self, cluster: &mut Cluster) -> Result<BTreeSet<TopicPartition>> {
        match self {
            Self::Topics { names, only } => {
                let mut partitions = BTreeSet::new();
                for name in names {
                    let topic = cluster.existing_topic(name)?;
                    match *only {
                        Some(index) => partitions.extend([topic.partition(index)?]),
                        None => partitions.extend(topic.partitions()),
                    }
                }
                Ok(partitions)
            }
            Self::Pattern {
                regex,
                has_internal,
            } => {
                let mut partitions = BTreeSet::new();
                for (name, topic) in cluster.all_topics()? {
                    if regex.is_match(&name) && (*has_internal || !topic.is_internal) {
                        let indexes = topic.partitions.iter().map(|it| it.partition_index);
                        partitions.extend(indexes.map(|index| TopicPartition::new(&name, index)));
                    }
                }
                Ok(partitions)
            }
        }
    }
}

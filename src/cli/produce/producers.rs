//! A producer for each topic that the input names.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::tools::client::{self, Cluster, Options, Producer, ProducerSettings};

/// Each has connections of its own, so input with more topics lets the earlier ones go.
const OPEN_MAX: usize = 32;

pub struct Producers {
    /// For the first producer.
    connected: Option<Cluster>,
    options: Options,
    settings: ProducerSettings,
    open: BTreeMap<String, Producer>,
    written_by_closed: u64,
}

impl Producers {
    pub fn new(cluster: Cluster, settings: ProducerSettings) -> Self {
        Self {
            options: cluster.options().clone(),
            connected: Some(cluster),
            settings,
            open: BTreeMap::new(),
            written_by_closed: 0,
        }
    }

    pub fn of(&mut self, name: &str) -> Result<&mut Producer> {
        if !self.open.contains_key(name) {
            if self.open.len() == OPEN_MAX {
                self.finish()?;
                self.written_by_closed = self.written();
                self.open.clear();
            }
            let producer = self.start(name)?;
            self.open.insert(name.into(), producer);
        }
        Ok(self.open.get_mut(name).expect("it was there, or is now"))
    }

    fn start(&mut self, name: &str) -> Result<Producer> {
        let connected = self.connected.take();
        let mut cluster = connected.unwrap_or_else(|| Cluster::unconnected(&self.options));
        let topic = cluster.topic_or_create(name)?.with_context(|| {
            format!("topic '{name}' does not exist, and the broker did not create it: see `skidway topics --create`")
        })?;
        if let Some(partition) = self.settings.partition {
            topic.partition(partition)?;
        }
        Ok(Producer::new(cluster, topic, self.settings.clone())?)
    }

    pub fn flush(&mut self) -> client::Result<()> {
        self.open.values_mut().try_for_each(Producer::flush)
    }

    pub fn finish(&mut self) -> client::Result<()> {
        self.open.values_mut().try_for_each(Producer::finish)
    }

    pub fn written(&self) -> u64 {
        self.written_by_closed + self.open.values().map(Producer::written).sum::<u64>()
    }
}

//! Starts the flight recorder on a node that serves.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::config::BrokerConfig;
use crate::host;
use crate::metrics::flight::{self, Collector, History, Settings};
use crate::shard::Shards;

pub fn start(config: &BrokerConfig, cluster_id: &str, shards: &Shards) -> io::Result<Arc<History>> {
    let (history, parts) = Collector::start(Settings {
        data_dir: config.data_dir.clone(),
        cluster_id: cluster_id.into(),
        node_id: config.node_id,
        cores: shards.count(),
        reserve_bytes: config.disk_reserve_bytes,
        slow: (u64::try_from(config.slow_log_ms).ok()).map(Duration::from_millis),
    })?;
    for core in 0..shards.count() {
        let parts = parts.clone();
        // The cores send their parts unasked, since a message would keep an idle one ticking quickly.
        shards.send(core, move |shard| {
            flight::begin_on_this_core(core);
            host::spawn(async move {
                loop {
                    host::sleep(flight::until_next_second()).await;
                    let image = shard.image();
                    let name = |id| Some(image.topic_by_id(id)?.name.to_string());
                    if let Some(part) = flight::take_part(name) {
                        let _ = parts.try_send(part);
                    }
                }
            });
        });
    }
    Ok(history)
}

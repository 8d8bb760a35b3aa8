//! The metadata log together with the image that it adds up to.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

use super::DataDir;
use super::metadata_log::{self, MetadataLog, Pair};
use crate::config::BrokerConfig;
use crate::metadata::{Broker, Image, Record};

/// A shorter log is not worth rewriting.
const SNAPSHOT_LENGTH_MIN: u64 = 256 << 10;

pub struct Store {
    pub(super) log: MetadataLog,
    image: Arc<Image>,
    next_snapshot_at: u64,
}

impl Store {
    /// The image advertises `config.listeners`, so bind them first.
    pub fn open(data_dir: &DataDir, config: &BrokerConfig) -> Result<Self> {
        ensure!(
            !data_dir.identity.is_member,
            "the data directory {:?} belongs to a cluster, whose quorum keeps its metadata; \
             start with --voters, and make changes through a running node",
            data_dir.path()
        );
        let mut image = Image::new(&data_dir.identity.cluster_id, config);
        let pair = Pair::read(data_dir.path(), metadata_log::FILE)?;
        pair.replay(|record| image.apply(record))?;
        (image.check_levels(&Broker::local(config))).map_err(|refusal| anyhow!(refusal.message))?;
        data_dir.raise_format()?;
        Ok(Self {
            log: MetadataLog::resume(pair)?,
            image: Arc::new(image),
            next_snapshot_at: SNAPSHOT_LENGTH_MIN,
        })
    }

    /// A stopped broker's image, read without writing. Its start-up settings are the defaults.
    pub fn read(data_dir: &DataDir) -> Result<Image> {
        let config = BrokerConfig {
            node_id: data_dir.identity.node_id,
            ..BrokerConfig::default()
        };
        let mut image = Image::new(&data_dir.identity.cluster_id, &config);
        if data_dir.identity.is_member {
            let way_out = "cannot read the quorum's log; a start sets a damaged one aside, and copies the other voters'";
            return super::quorum::read_image(data_dir.path(), &image).context(way_out);
        }
        Pair::read(data_dir.path(), metadata_log::FILE)?.replay(|record| image.apply(record))?;
        Ok(image)
    }

    /// Names the damage to a stopped broker's metadata that its second copy makes up for.
    pub fn check(data_dir: &DataDir, repairs: bool) -> Result<Vec<String>> {
        let name = match data_dir.identity.is_member {
            true => super::quorum::FILE,
            false => metadata_log::FILE,
        };
        let pair = Pair::read(data_dir.path(), name)?;
        let damage = Vec::from_iter(pair.damage());
        if repairs && !damage.is_empty() {
            MetadataLog::mend(pair)?;
        }
        Ok(damage)
    }

    pub fn image(&self) -> Arc<Image> {
        self.image.clone()
    }

    /// Makes the records durable, all or none, and then applies them.
    pub fn commit(&mut self, records: Vec<Record>) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.log
            .append(&records)
            .with_context(|| format!("cannot write to {}", metadata_log::FILE))?;
        let image = Arc::make_mut(&mut self.image);
        records.iter().for_each(|record| image.apply(record));
        Ok(())
    }

    /// A snapshot forgets deleted topics, so their directories must be gone by now.
    pub(super) fn snapshot_if_due(&mut self) {
        if self.log.length() < self.next_snapshot_at {
            return;
        }
        match self.log.rewrite_if_mostly_dead(&self.image.snapshot()) {
            Ok(true) => Arc::make_mut(&mut self.image).forget_deleted(),
            Ok(false) => {}
            Err(error) => tracing::warn!("cannot shorten {}: {error}", metadata_log::FILE),
        }
        // Waiting for the log to double keeps the cost per change constant.
        self.next_snapshot_at = SNAPSHOT_LENGTH_MIN.max(2 * self.log.length());
    }
}

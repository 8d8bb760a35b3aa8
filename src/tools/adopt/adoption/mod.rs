//! From Kafka to Skidway.

mod access;
mod groups;
mod layout;
mod quotas;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use uuid::Uuid;

use super::files::{self, Offsets};
use super::kraft::records::{BROKER_RESOURCE, GROUP_RESOURCE, TOPIC_RESOURCE};
use super::kraft::{self, Metadata};
use super::partitions::{self, Partition};
use super::settings::Translation;
use super::{Identity, Owner, Report, Site, Totals};
use crate::config::{Settings, TopicConfig};
use crate::controller;
use crate::host::disk::if_found;
use crate::ids::{NodeId, Offset, Timestamp};
use crate::metadata::{PartitionState, Record};
use crate::storage::handover::{self, Checkpoint};
use crate::storage::{Description, PartitionId, RecoveryState};
use layout::Layout;

/// Without the metadata, an idle producer may hold an id that no log has seen.
const UNSEEN_PRODUCER_IDS: i64 = 1 << 32;

/// All that was learnt of a directory that can be adopted.
pub struct Adoption<'a> {
    site: Site<'a>,
    identity: Identity,
    partitions: Vec<Partition>,
    records: Vec<Record>,
    features: BTreeMap<String, i16>,
    pub totals: Totals,
}

impl<'a> Adoption<'a> {
    /// Writes nothing. Unless it `uses_metadata`, the topics are what their directories say.
    pub fn plan(
        site: Site<'a>,
        identity: Identity,
        uses_metadata: bool,
        now_ms: Timestamp,
        report: &mut Report,
    ) -> Result<Self> {
        let (fs, node) = (site.fs, identity.node_id);
        ensure!(
            !handover::has_journaled_records(fs, site.directory)?,
            "its meta.properties is Kafka's, but a Skidway journal in it holds records; \
             restore the meta.properties that Skidway wrote"
        );
        site.check_node_id(&identity, report);
        site.check_that_serve_starts(report);
        let layout = Layout::read(fs, site.directory, report)?;
        let metadata = match uses_metadata {
            true => read_metadata(site, &identity)?,
            false => layout.guess_metadata(node, report),
        };
        if !uses_metadata && site.has_several_log_directories() {
            report.refuse(
                "the --config file has several log.dirs, and only the metadata shows whether all \
                 partitions are in this one; move them here, and name this one alone",
            );
        }
        layout.check_against(&metadata, &identity, report);
        note_what_is_left(&metadata, report);
        let mut records = access::translate(&metadata, report);
        records.extend(groups::translate(&metadata, report));
        records.extend(quotas::translate(&metadata, report));

        // Other nodes may join, and must then keep records as long as this one.
        let mut dynamic = metadata.settings_of(BROKER_RESOURCE, "");
        dynamic.extend(metadata.settings_of(BROKER_RESOURCE, &node.to_string()));
        let mut translation = Translation::new(&dynamic, site.server_properties, report);
        let mut topics = Vec::from_iter(&metadata.topics);
        topics.sort_by_key(|(_, topic)| &topic.name);
        let translate = |(&id, topic): (&Uuid, &'_ kraft::Topic)| {
            let given = uses_metadata.then(|| metadata.settings_of(TOPIC_RESOURCE, &topic.name));
            (id, translation.topic(&topic.name, given.as_ref(), report))
        };
        let topics = Vec::from_iter(topics.into_iter().map(translate));
        let defaults = translation.finish(report);
        let wanted = describe(site, &metadata, &topics, &defaults, report)?;
        report.stop_if_refused()?;

        let partitions = partitions::examine_all(fs, site.directory, wanted, report)?;
        partitions.iter().for_each(|one| note_gap(one, report));
        note_overdue(&partitions, &topics, &defaults, now_ms, report);

        let mut end = partitions::next_producer_id(&partitions);
        if !uses_metadata {
            end += UNSEEN_PRODUCER_IDS;
        }
        let end = end.max(metadata.next_producer_id);
        records.push(Record::ProducerIdsReserved { end });
        records.push(Record::BrokerSettingsReplaced {
            node: None,
            settings: defaults,
        });
        let mut states = partitions.iter().map(|one| first_state(one, node));
        for (id, overrides) in topics {
            let topic = &metadata.topics[&id];
            records.push(Record::TopicCreated {
                id,
                name: topic.name.clone(),
                partitions: states.by_ref().take(topic.partitions.len()).collect(),
                overrides,
            });
        }
        Ok(Self {
            site,
            identity,
            totals: Totals::of(&records, &partitions),
            partitions,
            records,
            features: metadata.features,
        })
    }

    pub fn carry_out(&self, report: &mut Report) -> Result<()> {
        let Site { fs, directory, .. } = self.site;
        files::remove_skidways(fs, directory)?;
        partitions::mend_all(fs, &self.partitions, report)?;
        let checkpoint_of = |partition: &Partition| {
            let offsets = &partition.log.offsets;
            let checkpoint = Checkpoint {
                start_offset: offsets.start,
                synced_end: offsets.end,
                high_watermark: offsets.end,
            };
            (partition.id(), checkpoint)
        };
        let checkpoint = self.partitions.iter().map(checkpoint_of).collect();
        handover::write_checkpoint(fs, directory, &checkpoint)?;
        for (name, content) in controller::handover::founding_files(&self.records)? {
            fs.replace(&directory.join(name), &content)?;
        }
        if !self.features.is_empty() {
            let text = files::features_text(&self.features);
            fs.replace(&directory.join(files::FEATURES), text.as_bytes())?;
        }
        self.identity.give_to(Owner::Skidway, fs, directory)?;
        Self::finish(self.site)
    }

    /// For a directory that is Skidway's by now. A metadata directory elsewhere is left as it is.
    pub fn finish(site: Site) -> Result<()> {
        files::remove_kafkas(site.fs, site.directory)?;
        Ok(files::retire_metadata_log(site.fs, site.directory)?)
    }
}

fn read_metadata(site: Site, identity: &Identity) -> Result<Metadata> {
    const WAY_OUT: &str = "--without-metadata takes the records alone, and keeps them for ever";
    let home = site.metadata_home();
    ensure!(
        Identity::read(site.fs, home)?.is_same_node(identity),
        "{home:?} holds the metadata of another cluster or node"
    );
    let path = home.join(files::METADATA_LOG);
    let hint = site.configured_metadata_directory().unwrap_or("DIR");
    ensure!(
        if_found(site.fs.list(&path))?.is_some(),
        "{path:?} is missing; if Kafka has a metadata.log.dir, add --metadata-log-dir {hint}; \
         if it ran on ZooKeeper, {WAY_OUT}"
    );
    let metadata = kraft::read(site.fs, &path);
    metadata.with_context(|| format!("Kafka's metadata cannot be read ({WAY_OUT})"))
}

/// Every partition, in the order of `topics`, with what Kafka's checkpoints say of it.
fn describe(
    site: Site,
    metadata: &Metadata,
    topics: &[(Uuid, Settings)],
    defaults: &Settings,
    report: &mut Report,
) -> Result<Vec<(Description, RecoveryState)>> {
    let mut read = |name: &str| -> Result<Offsets> {
        let path = site.directory.join(name);
        let content = site.fs.read(&path, 1 << 30);
        let content = content.with_context(|| format!("cannot read {path:?}"))?;
        let offsets = files::parse_offsets(&content.unwrap_or_default());
        if offsets.is_none() {
            report.note(format!("{name} is damaged and is passed over, as by Kafka"));
        }
        Ok(offsets.unwrap_or_default())
    };
    let (starts, synced) = (read(files::START_OFFSETS)?, read(files::RECOVERY_POINTS)?);
    let marker = site.directory.join(files::CLEAN_SHUTDOWN);
    let is_unclean = if_found(site.fs.open(&marker))?.is_none();
    let mut wanted = Vec::new();
    for (id, overrides) in topics {
        let topic = &metadata.topics[id];
        let config = std::sync::Arc::new(TopicConfig::resolve(overrides, defaults));
        for (&index, partition) in &topic.partitions {
            let description = Description {
                id: PartitionId { topic: *id, index },
                topic_name: topic.name.as_str().into(),
                config: config.clone(),
                leader_epoch: partition.leader_epoch,
            };
            let key = (topic.name.clone(), index);
            let offset_in = |all: &Offsets| Offset(all.get(&key).map_or(0, |at| at.0.max(0)));
            let mut recorded = RecoveryState {
                is_unclean,
                ..RecoveryState::default()
            };
            recorded.checkpoint.start_offset = offset_in(&starts);
            recorded.checkpoint.synced_end = offset_in(&synced);
            wanted.push((description, recorded));
        }
    }
    Ok(wanted)
}

/// In a new epoch, since a Kafka that was killed may have served records that it then lost.
fn first_state(partition: &Partition, node: NodeId) -> PartitionState {
    PartitionState {
        leader: node,
        leader_epoch: partition.next_leader_epoch(),
        replicas: vec![node],
        isr: vec![node],
        ..PartitionState::default()
    }
}

fn note_gap(partition: &Partition, report: &mut Report) {
    if let Some(gap) = &partition.log.first_gap
        && !partition.description.config.compact
    {
        report.note(format!(
            "{} has no records from offset {} to {}; consumers pass over them, as on Kafka",
            partition.name(),
            gap.start,
            gap.end - 1
        ));
    }
}

/// Kafka would have deleted such records by now, unless it had defaults that we were not shown.
fn note_overdue(
    partitions: &[Partition],
    topics: &[(Uuid, Settings)],
    defaults: &Settings,
    now_ms: Timestamp,
    report: &mut Report,
) {
    let own = BTreeMap::from_iter(topics.iter().map(|(id, own)| (*id, own)));
    let is_overdue = |partition: &&Partition| {
        partition.is_overdue_by_default(own[&partition.id().topic], defaults, now_ms)
    };
    report.note_names(
        "check that --config has Kafka's defaults, since by them Skidway may delete records \
         as soon as it starts, from",
        partitions.iter().filter(is_overdue).map(Partition::name),
    );
}

fn note_what_is_left(metadata: &Metadata, report: &mut Report) {
    if !metadata.delegation_tokens.is_empty() {
        report.note("delegation tokens are not carried");
    }
    let others = metadata.settings.iter().filter(|((kind, _), settings)| {
        ![TOPIC_RESOURCE, BROKER_RESOURCE, GROUP_RESOURCE].contains(kind) && !settings.is_empty()
    });
    report.note_names(
        "not carried, of the settings of client metrics",
        others.map(|((_, name), _)| name),
    );
}

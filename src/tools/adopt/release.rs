//! From Skidway to Kafka.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::files::{self, METADATA_LOG, Offsets};
use super::kraft::records::{Endpoint, LevelRange, Voter};
use super::kraft::write::{self, METADATA_VERSION};
use super::partitions::{self, Partition};
use super::{Identity, Owner, Report, Site, Totals, settings};
use crate::config::{BrokerLayers, Settings, TopicConfig};
use crate::host::disk::if_found;
use crate::ids::{NodeId, Offset, Timestamp};
use crate::metadata::{Feature, Image, PartitionState, Record, SHARE_STATE_TOPIC, id};
use crate::partition::hosted;
use crate::storage::PartitionId;
use crate::storage::handover::{self, DELETED_SUFFIX, STRAY_SUFFIX};

/// Kafka 4.0's, for a directory that no Kafka has had.
const FIRST_FEATURES: [(&str, i16); 3] = [
    (METADATA_VERSION, 25),
    ("group.version", 1),
    ("transaction.version", 2),
];
/// It does nothing for one node, and would have Kafka doubt the only replica after this start.
const ELIGIBLE_LEADERS: &str = "eligible.leader.replicas.version";
/// The only directory that Kafka suffers beside partitions.
const TIERED_STORAGE_CACHE: &str = "remote-log-index-cache";

/// All that was learnt of a directory that can be given to Kafka.
pub struct Release<'a> {
    site: Site<'a>,
    identity: Identity,
    /// That of the metadata's directory, which may be the same one.
    controller: Identity,
    partitions: Vec<Partition>,
    strays: Vec<String>,
    snapshot: Vec<u8>,
    pub totals: Totals,
}

impl<'a> Release<'a> {
    /// Writes nothing.
    pub fn plan(
        site: Site<'a>,
        identity: Identity,
        image: &Image,
        now_ms: Timestamp,
        report: &mut Report,
    ) -> Result<Self> {
        let Site { fs, directory, .. } = site;
        let node = identity.node_id;
        ensure!(
            !handover::has_journaled_records(fs, directory)?,
            "some records are only in a journal; start Skidway, and stop it with SIGTERM"
        );
        let controller = controller_identity(site, &identity)?;
        site.check_node_id(&identity, report);
        check_places(site, report);
        let voter = voter(site, &controller, report);
        check_has_everything(image, node, report);
        let mut features = read_features(site)?;
        // A downgrade made here holds there.
        if let Some(level) = features.get_mut(Feature::Transaction.name()) {
            *level = image.level(Feature::Transaction).min(*level);
        }
        features.retain(|_, level| *level > 0);
        if image.topic(SHARE_STATE_TOPIC).is_some() && !features.contains_key(Feature::Share.name())
        {
            features.insert(Feature::Share.name().into(), 1);
            report.note("share groups need Kafka 4.2, and their dead letters need share.version 2");
        }
        let hosted = Vec::from_iter(image.topics().flat_map(|topic| hosted(topic, node)));
        let mut recorded = handover::RecoveryStates::read(fs, directory, &hosted)?.partitions;
        let mut wanted = Vec::new();
        for partition in hosted {
            let name = partition.name();
            let found = handover::read_identity(fs, &directory.join(&name))?;
            if found.is_some_and(|found| found != partition.id.topic) {
                report.refuse(format!("{name} is another topic's; start and stop Skidway"));
            }
            let recorded = recorded.remove(&partition.id).unwrap_or_default();
            wanted.push((partition, recorded));
        }
        wanted.sort_by_key(|(partition, _)| (partition.topic_name.clone(), partition.id.index));
        let known = wanted.iter().map(|(one, _)| one.name());
        let strays = find_strays(site, &known.collect(), report)?;
        report.stop_if_refused()?;

        let partitions = partitions::examine_all(fs, directory, wanted, report)?;
        for partition in &partitions {
            if let Some(gap) = &partition.log.first_gap {
                report.refuse(format!(
                    "{} is damaged: its records from offset {} are missing; run `skidway verify`",
                    partition.name(),
                    gap.start
                ));
            }
        }
        note_retention(site, image, &partitions, now_ms, report);
        report.stop_if_refused()?;

        let records = final_records(image, &partitions);
        let values = write::translate(&features, &records, node);
        Ok(Self {
            site,
            identity,
            controller,
            totals: Totals::of(&records, &partitions),
            partitions,
            strays,
            snapshot: write::snapshot(&values, voter, now_ms),
        })
    }

    pub fn carry_out(&self, report: &mut Report) -> Result<()> {
        let Site { fs, directory, .. } = self.site;
        // Without its mark of a clean shutdown, Kafka checks each last segment for itself.
        files::remove_kafkas(fs, directory)?;
        partitions::mend_all(fs, &self.partitions, report)?;
        for name in &self.strays {
            handover::set_aside(fs, &directory.join(name), STRAY_SUFFIX)?;
        }
        let (mut starts, mut ends) = (Offsets::new(), Offsets::new());
        for Partition { description, log } in &self.partitions {
            let key = (description.topic_name.to_string(), description.id.index);
            starts.insert(key.clone(), log.offsets.start);
            ends.insert(key, log.offsets.end);
        }
        for (name, offsets) in [
            (files::START_OFFSETS, &starts),
            (files::RECOVERY_POINTS, &ends),
            (files::HIGH_WATERMARKS, &ends),
        ] {
            let text = files::offsets_text(offsets);
            fs.replace(&directory.join(name), text.as_bytes())?;
        }

        let home = self.site.metadata_home();
        files::retire_metadata_log(fs, directory)?;
        files::retire_metadata_log(fs, home)?;
        let log = home.join(METADATA_LOG);
        fs.create_directory(&log)?;
        fs.replace(&log.join(write::snapshot_name(Offset(1))), &self.snapshot)?;
        fs.sync_directory(&log)?;
        if self.site.metadata_directory.is_some() {
            self.controller.give_to(Owner::Kafka, fs, home)?;
        }
        self.identity.give_to(Owner::Kafka, fs, directory)?;
        Self::finish(self.site)
    }

    /// For a directory that is Kafka's by now.
    pub fn finish(site: Site) -> Result<()> {
        ensure!(
            !handover::has_journaled_records(site.fs, site.directory)?,
            "its meta.properties is Kafka's, but a Skidway journal in it holds records"
        );
        let log = site.metadata_home().join(METADATA_LOG);
        ensure!(
            if_found(site.fs.list(&log))?.is_some(),
            "its meta.properties is Kafka's, but {log:?} is missing"
        );
        Ok(files::remove_skidways(site.fs, site.directory)?)
    }
}

/// With leader epochs and producer ids above all that clients and logs have seen.
fn final_records(image: &Image, partitions: &[Partition]) -> Vec<Record> {
    let epochs = BTreeMap::from_iter(
        partitions
            .iter()
            .map(|it| (it.id(), it.next_leader_epoch())),
    );
    let mut records = image.snapshot();
    for record in &mut records {
        match record {
            Record::ProducerIdsReserved { end } => {
                *end = partitions::next_producer_id(partitions).max(*end);
            }
            Record::TopicCreated { id, partitions, .. } => {
                for (state, index) in partitions.iter_mut().zip(0..) {
                    state.leader_epoch = epochs[&PartitionId { topic: *id, index }];
                }
            }
            _ => {}
        }
    }
    records
}

fn controller_identity(site: Site, identity: &Identity) -> Result<Identity> {
    let Some(home) = site.metadata_directory else {
        return Ok(identity.clone());
    };
    let found = Identity::read_if_present(site.fs, home)?;
    ensure!(
        (found.as_ref()).is_none_or(|it| it.is_same_node(identity) && it.owner == Owner::Kafka),
        "{home:?} belongs to another cluster or node"
    );
    Ok(found.unwrap_or_else(|| Identity {
        directory_id: id::random(),
        ..identity.clone()
    }))
}

/// A Kafka that found other metadata than ours would take the partitions for strays.
fn check_places(site: Site, report: &mut Report) {
    if site.has_several_log_directories() {
        report.refuse("the --config file has several log.dirs; add the others after a first start");
    }
    let configured = site.configured_metadata_directory();
    match (configured, site.metadata_directory) {
        (Some(configured), None) => report.refuse(format!(
            "the --config file has a metadata.log.dir; add --metadata-log-dir {configured}"
        )),
        (None, Some(_)) => report.refuse("the --config file has no metadata.log.dir of its own"),
        _ => {}
    }
}

/// This node, if Kafka's quorum is a dynamic one.
fn voter(site: Site, controller: &Identity, report: &mut Report) -> Option<Voter> {
    let list = |name| site.property(name).into_iter();
    let items = |name| list(name).flat_map(|list| list.split(',')).map(str::trim);
    if BTreeSet::from_iter(items("process.roles")) != ["broker", "controller"].into() {
        report.refuse("the --config file needs process.roles=broker,controller");
        return None;
    }
    let node = controller.node_id;
    if site.property("controller.quorum.voters").is_some() {
        if items("controller.quorum.voters").any(|voter| !voter.starts_with(&format!("{node}@"))) {
            report.refuse(format!(
                "the --config file has other controller.quorum.voters than node {node}"
            ));
        }
        return None;
    }
    let endpoint = items("controller.listener.names").next().and_then(|name| {
        let mut listeners = items("advertised.listeners").chain(items("listeners"));
        let (_, address) = listeners.find_map(|listener| {
            let parts = listener.split_once("://");
            parts.filter(|(found, _)| found.eq_ignore_ascii_case(name))
        })?;
        let (host, port) = address.rsplit_once(':')?;
        let host = Some(host.trim_matches(['[', ']'])).filter(|host| !host.is_empty());
        Some(Endpoint {
            listener: name.to_uppercase(),
            host: host.unwrap_or("localhost").into(),
            port: port.parse().ok()?,
        })
    });
    if endpoint.is_none() {
        report.refuse("the --config file has no listener for its controller.listener.names");
    }
    Some(Voter {
        id: node,
        directory: controller.directory_id,
        endpoints: vec![endpoint?],
        kraft_levels: LevelRange {
            lowest: 0,
            highest: 1,
        },
    })
}

/// The node that stopped last knows that the others had, and holds all that they committed.
fn check_has_everything(image: &Image, node: NodeId, report: &mut Report) {
    let others = image.brokers().iter().filter(|broker| broker.id != node);
    for other in others.clone().filter(|broker| !broker.is_fenced) {
        report.refuse(format!(
            "node {} was still up when this one stopped, and may have later records; \
             stop the other nodes one at a time, and this one last",
            other.id
        ));
    }
    let is_whole = |state: &PartitionState| state.isr.contains(&node) || state.elr.contains(&node);
    for topic in image.topics() {
        if !topic.partitions.iter().all(is_whole) {
            report.refuse(format!(
                "this node lacks an in-sync replica of some partitions of topic {}",
                topic.name
            ));
        }
    }
    report.note_names(
        "Kafka gets this node's replicas alone; never start these nodes again",
        others.map(|broker| broker.id),
    );
}

/// Those that Kafka had, so that the release which was adopted can take the directory back.
fn read_features(site: Site) -> Result<BTreeMap<String, i16>> {
    let path = site.directory.join(files::FEATURES);
    let Some(content) = site.fs.read(&path, 1 << 20)? else {
        return Ok((FIRST_FEATURES.map(|(name, level)| (name.into(), level))).into());
    };
    let features = files::parse_features(&content).filter(|all| all.contains_key(METADATA_VERSION));
    let mut features = features
        .with_context(|| format!("{path:?} is damaged; remove it to get Kafka 4.0's features"))?;
    features.retain(|name, _| name != ELIGIBLE_LEADERS);
    Ok(features)
}

/// The partitions of no topic, which some releases of Kafka would delete.
fn find_strays(site: Site, known: &BTreeSet<String>, report: &mut Report) -> Result<Vec<String>> {
    let mut strays = Vec::new();
    for entry in site.fs.list(site.directory)? {
        let name = entry.name;
        let is_expected = known.contains(&name)
            || [METADATA_LOG, TIERED_STORAGE_CACHE].contains(&name.as_str())
            || name.ends_with(STRAY_SUFFIX)
            || name.ends_with(DELETED_SUFFIX);
        if !entry.is_directory || is_expected {
            continue;
        } else if handover::parse_directory_name(&name).is_some() {
            strays.push(name);
        } else {
            report.refuse(format!(
                "Kafka does not start beside a directory that is no partition; move {:?} out",
                Path::new(&name)
            ));
        }
    }
    report.note_names("in no topic, and renamed to end in -stray", &strays);
    Ok(strays)
}

/// What Skidway was started with is not in the directory, and Kafka's file takes its place.
fn note_retention(
    site: Site,
    image: &Image,
    partitions: &[Partition],
    now_ms: Timestamp,
    report: &mut Report,
) {
    let none = Settings::new();
    let file = match settings::deletion_defaults(site.server_properties.unwrap_or(&none)) {
        Ok(file) => file,
        Err(error) => return report.refuse(format!("the --config file cannot be used: {error}")),
    };
    let layers = BrokerLayers {
        start_up: &file,
        ..image.broker_layers()
    };
    let defaults = layers.merged();
    let config = TopicConfig::resolve(&none, &defaults);
    let policy = defaults.get("log.cleanup.policy").map_or("delete", |it| it);
    report.note(format!(
        "on Kafka, topics without settings of their own have cleanup.policy={policy}, \
         retention.ms={} and retention.bytes={}",
        config.retention_ms, config.retention_bytes
    ));
    let is_overdue = |partition: &&Partition| {
        let own = (image.topic_by_id(partition.id().topic)).map_or(&none, |it| &it.overrides);
        partition.is_overdue_by_default(own, &defaults, now_ms)
    };
    report.note_names(
        "by those defaults Kafka may delete records as soon as it starts, from",
        partitions.iter().filter(is_overdue).map(Partition::name),
    );
}

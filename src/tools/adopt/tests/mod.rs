//! Directories as Kafka leaves them, built on the simulated disk.

mod interruptions;
mod kraft;
mod refusals;
mod release;
mod segments;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use uuid::Uuid;

use super::kraft::records::{
    ConfigRecord, FeatureRecord, PartitionRecord, TOPIC_RESOURCE, TopicRecord, framed, kind,
};
use super::kraft::write::Batches;
use super::{Adoption, Event, Identity, Owner, Release, Report, Site};
use crate::batch::{self, BatchBuilder, Codec};
use crate::checksum::crc32c;
use crate::config::{self, BrokerConfig, Settings};
use crate::host::disk::simulated::SimulatedFs;
use crate::host::disk::{Fs, if_found};
use crate::ids::{LeaderEpoch, NodeId, Offset, Timestamp};
use crate::metadata::{Image, Record, id};
use crate::storage::handover::{self, Kind};

const ROOT: &str = "/logs";
const NODE: NodeId = NodeId(7);
const METADATA_SEGMENT: &str = "__cluster_metadata-0/00000000000000000000.log";
const NOW_MS: Timestamp = Timestamp(1_800_000_000_000);
const SERVER: [(&str, &str); 3] = [
    ("process.roles", "broker,controller"),
    ("node.id", "7"),
    ("controller.quorum.voters", "7@localhost:9093"),
];

struct Directory {
    disk: SimulatedFs,
    /// The values in Kafka's metadata log.
    log: Vec<Vec<u8>>,
    server_properties: Option<Settings>,
    uses_metadata: bool,
}

/// What a command printed, and whether it failed.
type Outcome = Result<String, String>;

fn topic_id(name: &str) -> Uuid {
    Uuid::from_u128(u128::from(crc32c(name.as_bytes())) << 64)
}

/// Of one record, which names its offset.
fn batch_of(offset: i64, change: impl FnOnce(&mut BatchBuilder)) -> Vec<u8> {
    let mut builder = BatchBuilder::new(Codec::None);
    change(&mut builder);
    if builder.is_empty() {
        let value = format!("{offset:02000}");
        builder.push(NOW_MS + offset, None, Some(value.as_bytes()));
    }
    batch::stamped(&builder.finish(), Offset(offset), LeaderEpoch(2))
}

fn batches(offsets: impl IntoIterator<Item = i64>) -> Vec<u8> {
    let each = offsets.into_iter().map(|offset| batch_of(offset, |_| {}));
    each.flatten().collect()
}

fn file(partition: &str, offset: i64, extension: &str) -> String {
    format!("{partition}/{offset:020}.{extension}")
}

fn setting(resource_type: i8, resource: &str, name: &str, value: &str) -> Vec<u8> {
    let record = ConfigRecord {
        resource_type,
        resource: resource.into(),
        name: name.into(),
        value: Some(value.into()),
    };
    framed(kind::CONFIG, &record)
}

fn partition_record(topic: &str, index: i32) -> PartitionRecord {
    PartitionRecord {
        index,
        topic: topic_id(topic),
        replicas: vec![NODE],
        leader_epoch: LeaderEpoch(3),
        ..PartitionRecord::default()
    }
}

impl Directory {
    /// Of a Kafka that was killed. Topic `t` has the records 0 to 2.
    fn new() -> Self {
        Self::seeded(0)
    }

    fn seeded(seed: u64) -> Self {
        let mut directory = Self {
            disk: SimulatedFs::new(seed),
            log: Vec::new(),
            server_properties: Some(config::settings(&SERVER)),
            uses_metadata: true,
        };
        directory.write("meta.properties", "version=1\ncluster.id=c\nnode.id=7\n");
        let (name, level) = ("metadata.version".into(), 21);
        directory.record(framed(kind::FEATURE, &FeatureRecord { name, level }));
        directory.add_topic("t", &[]);
        directory.segment(0, batches(0..3));
        directory
    }

    fn fs(&self) -> &dyn Fs {
        &self.disk
    }

    fn path(&self, name: &str) -> PathBuf {
        Path::new(ROOT).join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let (fs, path) = (self.fs(), self.path(name));
        let parents = Vec::from_iter(path.ancestors().skip(1));
        for parent in parents.iter().rev() {
            if if_found(fs.list(parent)).unwrap().is_none() {
                fs.create_directory(parent).unwrap();
            }
        }
        fs.write(&path, content.as_ref()).unwrap().sync().unwrap();
        for parent in parents {
            fs.sync_directory(parent).unwrap();
        }
    }

    /// Writes one of topic `t`.
    fn segment(&self, offset: i64, content: impl AsRef<[u8]>) {
        self.write(&file("t-0", offset, "log"), content);
    }

    fn set(&mut self, resource_type: i8, resource: &str, name: &str, value: &str) {
        self.record(setting(resource_type, resource, name, value));
    }

    fn configure(&mut self, file: &[(&str, &str)]) {
        self.server_properties = Some(config::settings(file));
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        self.fs().read(&self.path(name), u64::MAX).unwrap()
    }

    fn record(&mut self, value: Vec<u8>) {
        self.log.push(value);
        self.write(METADATA_SEGMENT, metadata_segment(0, &self.log));
    }

    fn add_topic(&mut self, name: &str, settings: &[(&str, &str)]) {
        let id = topic_id(name);
        let topic = TopicRecord {
            name: name.into(),
            id,
        };
        self.record(framed(kind::TOPIC, &topic));
        self.record(framed(kind::PARTITION, &partition_record(name, 0)));
        for (key, value) in settings {
            self.set(TOPIC_RESOURCE, name, key, value);
        }
        let identity = format!("version: 0\ntopic_id: {}", id::to_text(id));
        self.write(&format!("{name}-0/partition.metadata"), identity);
    }

    /// Every file, by its path from the root.
    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let (mut files, mut directories) = (BTreeMap::new(), vec![String::new()]);
        while let Some(directory) = directories.pop() {
            for entry in self.fs().list(&self.path(&directory)).unwrap() {
                let name = format!("{directory}{}", entry.name);
                match entry.is_directory {
                    true => directories.push(name + "/"),
                    false => drop(files.insert(name.clone(), self.read(&name).unwrap())),
                }
            }
        }
        files
    }

    fn owner(&self) -> Owner {
        Identity::read(self.fs(), Path::new(ROOT)).unwrap().owner
    }

    fn run(&self, command: impl FnOnce(Site, Identity, &mut Report) -> Result<()>) -> Outcome {
        let site = Site {
            fs: self.fs(),
            directory: Path::new(ROOT),
            metadata_directory: None,
            server_properties: self.server_properties.as_ref(),
        };
        let mut printed = String::new();
        let mut observer = |event| {
            if let Event::Note(text) | Event::Refusal(text) = event {
                printed += &format!("{text}\n");
            }
        };
        let result = Identity::read(site.fs, site.directory)
            .and_then(|identity| command(site, identity, &mut Report::new(&mut observer)));
        match result {
            Ok(()) => Ok(printed),
            Err(error) => Err(format!("{printed}{error:#}")),
        }
    }

    fn adopt(&self) -> Outcome {
        self.run(|site, identity, report| match identity.owner {
            Owner::Skidway => Adoption::finish(site),
            Owner::Kafka => Adoption::plan(site, identity, self.uses_metadata, NOW_MS, report)?
                .carry_out(report),
        })
    }

    fn release(&self, image: &Image) -> Outcome {
        self.run(|site, identity, report| match identity.owner {
            Owner::Kafka => Release::finish(site),
            Owner::Skidway => {
                Release::plan(site, identity, image, NOW_MS, report)?.carry_out(report)
            }
        })
    }

    #[track_caller]
    fn assert_refused(&self, command: impl FnOnce(&Self) -> Outcome, cause: &str) {
        let before = self.files();
        let printed = command(self).expect_err(cause);
        assert!(printed.contains(cause), "expected {cause:?} in: {printed}");
        assert!(self.files() == before, "{cause}: files were changed");
    }

    /// As a Skidway with no settings of its own has it.
    fn image(&self) -> Image {
        let config = BrokerConfig {
            node_id: NODE,
            ..BrokerConfig::default()
        };
        let mut image = Image::new("c", &config);
        let text = String::from_utf8(self.read("skidway-metadata.log").unwrap()).unwrap();
        for line in text.lines() {
            let records: Vec<Record> = serde_json::from_str(&line[9..]).unwrap();
            records.iter().for_each(|record| image.apply(record));
        }
        image
    }

    /// The offsets of a partition's records. Its segments must be as Skidway's recovery wants them.
    #[track_caller]
    fn offsets(&self, partition: &str) -> Vec<Offset> {
        let files = self.files();
        let base_of = |name: &str| Kind::Log.parse(name.strip_prefix(&format!("{partition}/"))?);
        let segments = files
            .iter()
            .filter_map(|(name, bytes)| Some((base_of(name)?, bytes)));
        let (mut offsets, mut end, mut skips) = (Vec::new(), None, false);
        for (base_offset, bytes) in segments {
            assert_eq!(*end.get_or_insert(base_offset), base_offset);
            let mut size = 0;
            skips = false;
            for (header, batch) in batch::batches(bytes) {
                assert!(batch::crc_matches(batch));
                skips |= end != Some(header.base_offset());
                offsets.extend((header.record_count() > 0).then(|| header.base_offset()));
                (end, size) = (Some(header.next_offset()), size + batch.len());
            }
            assert_eq!(size, bytes.len());
        }
        assert!(!skips, "the last segment skips offsets");
        offsets
    }

    fn checkpoint(&self, topic: &str) -> handover::Checkpoint {
        let (topic, index) = (topic_id(topic), 0);
        let all = handover::RecoveryStates::read(self.fs(), Path::new(ROOT), &[]).unwrap();
        all.checkpoints.entries[&crate::storage::PartitionId { topic, index }]
    }
}

fn metadata_segment(base_offset: i64, values: &[Vec<u8>]) -> Vec<u8> {
    let mut segment = Batches::new(Offset(base_offset), NOW_MS);
    values.chunks(1).for_each(|value| segment.push_all(value));
    segment.bytes
}

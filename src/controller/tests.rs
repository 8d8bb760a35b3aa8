use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use futures_lite::future::block_on;
use tempfile::TempDir;

use super::*;
use crate::config::BrokerConfig;
use crate::ids::NodeId;
use crate::metadata::{Change, Image, NewTopic, Record};
use crate::protocol::ErrorCode;

pub(super) fn scratch_directory() -> TempDir {
    let parent = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tmp");
    fs::create_dir_all(parent).unwrap();
    tempfile::tempdir_in(parent).unwrap()
}

struct Scratch {
    config: BrokerConfig,
    _directory: TempDir,
}

impl Scratch {
    fn new() -> Self {
        let directory = scratch_directory();
        let config = BrokerConfig {
            data_dir: directory.path().join("a/data"),
            ..BrokerConfig::default()
        };
        Self {
            config,
            _directory: directory,
        }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.config.data_dir.join(name)
    }

    fn try_open(&self) -> anyhow::Result<Store> {
        Store::open(&DataDir::open(&self.config)?, &self.config)
    }

    fn open(&self) -> Store {
        self.try_open().unwrap()
    }

    fn refusal(&self) -> String {
        let refusal = self.try_open().err().expect("the directory is refused");
        format!("{refusal:#}")
    }

    fn read(&self) -> anyhow::Result<Image> {
        Store::read(&DataDir::open_stopped(&self.config.data_dir)?)
    }

    fn with_a_topic() -> Self {
        let scratch = Self::new();
        create(&mut scratch.open(), ["a"]);
        scratch
    }
}

fn start(store: Store, mut hook: impl FnMut(Arc<Image>) + Send + 'static) -> Controller {
    let publish: Publisher = Box::new(move |image| {
        hook(image);
        Box::pin(async {})
    });
    Controller::start(Metadata::Alone(store), publish).unwrap()
}

fn create(store: &mut Store, names: impl IntoIterator<Item = impl ToString>) {
    let mut change = Change::new(&store.image());
    for name in names {
        let topic = NewTopic::with_defaults(&name.to_string());
        change.create_topic(topic).unwrap();
    }
    store.commit(change.into_records()).unwrap();
}

fn names(image: &Image) -> String {
    let mut names: Vec<_> = image.topics().map(|topic| &*topic.name).collect();
    names.sort();
    names.join(" ")
}

#[test]
fn a_directory_keeps_its_identity_and_has_one_user() {
    let mut scratch = Scratch::new();
    let first = DataDir::open(&scratch.config).unwrap();
    assert!(scratch.refusal().contains("locked by another process"));
    let refusal = scratch.read().unwrap_err().to_string();
    assert!(refusal.contains("locked by another process"));
    let cluster_id = first.identity.cluster_id.clone();
    drop(first);
    assert_eq!(cluster_id.len(), 22);
    assert_eq!(&*scratch.open().image().cluster_id, cluster_id);
    scratch.config.node_id = NodeId(5);
    assert!(scratch.refusal().contains("belongs to node 0, not node 5"));
    fs::write(scratch.file("skidway-format"), "3\n").unwrap();
    assert!(scratch.refusal().contains("format version 3"));
}

#[test]
fn a_lost_file_is_never_taken_for_a_fresh_start() {
    for name in ["meta.properties", "skidway-format", metadata_log::FILE] {
        let scratch = Scratch::with_a_topic();
        fs::remove_file(scratch.file("skidway-metadata.log.copy")).unwrap();
        fs::remove_file(scratch.file(name)).unwrap();
        assert!(scratch.refusal().contains(name), "{}", scratch.refusal());
    }
}

#[test]
fn kafkas_directory_is_refused_untouched() {
    for name in [
        "meta.properties",
        "__cluster_metadata-0/quorum-state",
        "a-0/leader-epoch-checkpoint",
    ] {
        let scratch = Scratch::new();
        fs::create_dir_all(scratch.file(name).parent().unwrap()).unwrap();
        fs::write(scratch.file(name), "").unwrap();
        assert!(scratch.refusal().contains("written by Apache Kafka"));
        assert_eq!(fs::read_dir(&scratch.config.data_dir).unwrap().count(), 1);
    }
}

#[test]
fn a_directory_of_format_1_with_a_torn_end_is_raised() {
    let scratch = Scratch::with_a_topic();
    let entries = metadata_log::encode_each(&scratch.open().image().snapshot()).unwrap();
    let torn = [entries, vec![0; 100]].concat();
    fs::write(scratch.file(metadata_log::FILE), torn).unwrap();
    fs::remove_file(scratch.file("skidway-metadata.log.copy")).unwrap();
    fs::write(scratch.file("skidway-format"), "1\n").unwrap();
    assert_eq!(names(&scratch.read().unwrap()), "a");
    assert_eq!(fs::read(scratch.file("skidway-format")).unwrap(), b"1\n");
    for _ in 0..2 {
        assert_eq!(names(&scratch.open().image()), "a");
    }
    assert_eq!(fs::read(scratch.file("skidway-format")).unwrap(), b"2\n");
}

#[test]
fn a_failed_write_is_not_acknowledged_or_announced() {
    let scratch = Scratch::new();
    let mut store = scratch.open();
    store.log.files[0] = Box::new(File::open(scratch.file(metadata_log::FILE)).unwrap());
    let controller = start(store, |_| panic!("nothing changed"));
    let refusal = block_on(controller.ensure_topic("a")).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::KAFKA_STORAGE_ERROR);
    assert!(refusal.message.contains(metadata_log::FILE), "{refusal:?}");
    let id = block_on(controller.new_producer_id());
    assert_eq!(id, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    let topics = block_on(controller.change(|image| (Vec::new(), names(image))));
    assert_eq!(topics.unwrap(), "");
    block_on(controller.stop());
    let refusal = block_on(controller.ensure_topic("a")).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::NOT_CONTROLLER);
    assert!(refusal.message.contains("stopping"), "{refusal:?}");
}

#[test]
fn no_producer_id_is_issued_twice() {
    let scratch = Scratch::new();
    let mut issued = std::collections::HashSet::new();
    for count in [1500, 1, 1] {
        let controller = start(scratch.open(), drop);
        assert!((0..count).all(|_| issued.insert(block_on(controller.new_producer_id()).unwrap())));
        block_on(controller.stop());
    }
}

#[test]
fn metadata_from_a_backup_repeats_no_producer_id() {
    let scratch = Scratch::with_a_topic();
    let files = metadata_log::names(metadata_log::FILE).map(|name| scratch.file(&name));
    let backup = fs::read(&files[0]).unwrap();
    let ids = [(); 2].map(|()| {
        files
            .iter()
            .for_each(|file| fs::write(file, &backup).unwrap());
        let controller = start(scratch.open(), drop);
        let id = block_on(controller.new_producer_id()).unwrap();
        block_on(controller.stop());
        std::thread::sleep(std::time::Duration::from_millis(2));
        id
    });
    assert!(ids[0] < ids[1]);
}

#[test]
fn deletions_are_forgotten_only_after_the_hook_has_seen_them() {
    let scratch = Scratch::new();
    let mut store = scratch.open();
    create(&mut store, 0..3000);
    let ids: Vec<_> = store.image().topics().map(|topic| topic.id).collect();
    let deletions = ids.iter().map(|&id| Record::TopicDeleted { id });
    store.commit(deletions.collect()).unwrap();

    let (announce, announced) = mpsc::channel();
    let controller = start(scratch.open(), move |image| announce.send(image).unwrap());
    for name in ["kept", "later", "later"] {
        block_on(controller.ensure_topic(name)).unwrap();
    }
    let seen: Vec<_> = announced
        .try_iter()
        .map(|image| (names(&image), image.was_deleted(ids[0])))
        .collect();
    assert_eq!(seen, [("kept".into(), true), ("kept later".into(), false)]);
    block_on(controller.stop());
    assert!(fs::read(scratch.file(metadata_log::FILE)).unwrap().len() < 1000);
    assert_eq!(names(&scratch.open().image()), "kept later");
}

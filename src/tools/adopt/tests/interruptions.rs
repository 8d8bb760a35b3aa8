//! Both commands are stopped at each of their operations, by a kill and by a power loss.

use std::collections::BTreeMap;

use super::segments::{ABORT, transactional};
use super::{Directory, Outcome, batches, file};
use crate::tools::adopt::Owner;

/// Has one of everything that gets mended.
fn untidy(seed: u64) -> Directory {
    let mut kafka = Directory::seeded(seed);
    kafka.segment(3, batches(3..6));
    kafka.write(&file("t-0", 0, "log.swap"), batches([1, 4]));
    kafka.write(&file("t-0", 0, "index.swap"), "");
    kafka.segment(6, [batches(6..8), vec![0; 600]].concat());
    kafka.write(&file("t-0", 6, "log.swap"), batches([7]));
    kafka.write(&file("t-0", 6, "index.cleaned"), "");
    let torn = batches([12])[..700].to_vec();
    let last = [transactional(9, 1, None), transactional(11, 1, ABORT), torn];
    kafka.segment(8, last.concat());
    kafka.write(&file("t-0", 13, "snapshot"), "past the end");
    kafka.add_topic("empty", &[("retention.ms", "5")]);
    kafka.write("log-start-offset-checkpoint", "0\n1\nt 0 4\n");
    kafka
}

/// Without what a repeated run may add: random names, second copies and temporary files.
fn lasting(directory: &Directory) -> BTreeMap<String, Vec<u8>> {
    let mut files = directory.files();
    let varies = [
        "-stray/",
        ".torn",
        ".tmp",
        "meta.properties",
        "skidway-checkpoint",
    ];
    files.retain(|name, _| !varies.iter().any(|part| name.contains(part)));
    files
}

/// The files at the top and the metadata, which a broker needs beside its partitions.
fn of_the_owner(directory: &Directory) -> BTreeMap<String, Vec<u8>> {
    let mut files = directory.files();
    files.retain(|name, _| !name.contains('/') || name.starts_with("__cluster_metadata-0/"));
    files
}

fn interrupt_everywhere(
    prepare: impl Fn(u64) -> Directory,
    command: impl Fn(&Directory) -> Outcome,
) {
    let reference = prepare(0);
    let (former, before) = (reference.owner(), reference.disk.operations());
    command(&reference).unwrap();
    let operations = reference.disk.operations() - before;
    assert_eq!(reference.offsets("t-0"), [1, 4, 6, 7, 9, 11]);
    let (expected, mut owners) = (lasting(&reference), Vec::new());

    for seed in 0..3 * (operations + 1) {
        let directory = prepare(seed);
        let needed = of_the_owner(&directory);
        directory.disk.crash_after(seed / 3);
        let is_done = command(&directory).is_ok();
        match seed % 3 {
            0 => directory.disk.kill(),
            _ => directory.disk.lose_power(),
        }
        owners.push(directory.owner());
        if directory.owner() == former {
            assert!(!is_done, "seed {seed}");
            let left = directory.files();
            let is_there = |(name, content)| left.get(name) == Some(content);
            assert!(needed.iter().all(is_there), "seed {seed}");
        }
        command(&directory).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        directory.disk.lose_power();
        assert_ne!(directory.owner(), former, "seed {seed}");
        let found = lasting(&directory);
        assert!(found == expected, "seed {seed}: {:?}", found.keys());
        if former == Owner::Kafka {
            assert_eq!(
                directory.checkpoint("t"),
                reference.checkpoint("t"),
                "seed {seed}"
            );
        }
    }
    assert!(owners.contains(&Owner::Kafka) && owners.contains(&Owner::Skidway));
}

#[test]
fn of_an_adoption() {
    interrupt_everywhere(untidy, Directory::adopt);
}

#[test]
fn of_a_release() {
    let adopted = |seed| {
        let directory = untidy(seed);
        directory.adopt().unwrap();
        directory
    };
    let image = adopted(0).image();
    interrupt_everywhere(adopted, |directory| directory.release(&image));
}

#[test]
fn what_kafka_never_synced_is_durable_once_adopted() {
    for seed in 0..20 {
        let kafka = Directory::seeded(seed);
        let unsynced = kafka.path(&file("t-0", 3, "log"));
        kafka.fs().write(&unsynced, &batches(3..9)).unwrap();
        kafka.adopt().unwrap();
        kafka.disk.lose_power();
        assert_eq!(kafka.offsets("t-0"), Vec::from_iter(0..9));
    }
}

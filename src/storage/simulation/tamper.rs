//! Spoils the files that can be derived from the segments, while the broker is stopped.

use std::path::{Path, PathBuf};

use super::DATA_DIR;
use super::model::Model;
use super::world::World;
use crate::host::disk::Fs;
use crate::ids::Offset;
use crate::storage::checkpoint::CheckpointFiles;
use crate::storage::directory::Directory;
use crate::storage::files;

const DERIVED: [&str; 4] = ["index", ".snapshot", "checkpoint", "partition.metadata"];

pub fn files_in(fs: &dyn Fs, directory: &Path, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let mut names = Directory::list(fs, directory).unwrap().names;
    names.retain(|name| wanted(name));
    names.sort();
    names.iter().map(|name| directory.join(name)).collect()
}

pub fn spoil_derived_files(world: &World) {
    world.set_full(false);
    let is_derived = |name: &str| DERIVED.iter().any(|part| name.contains(part));
    let mut paths = files_in(&world.fs, Path::new(DATA_DIR), is_derived);
    for (_, model) in world.partitions() {
        let (directory, id) = (model.borrow().directory(), model.borrow().description.id);
        // A deleted topic's directory may have no manifest yet to tell it from its namesake's.
        if files::read_identity(&world.fs, &directory).unwrap() == Some(id.topic) {
            paths.extend(files_in(&world.fs, &directory, is_derived));
        }
    }
    for path in paths.into_iter().filter(|_| world.below(5) == 0) {
        world.trace(format_args!("spoil {path:?}"));
        if path.parent() == Some(Path::new(DATA_DIR)) {
            // Only a checkpoint knows of a start offset inside a segment.
            for (_, model) in world.partitions() {
                model.borrow_mut().start_at_least = Offset::ZERO;
            }
        }
        spoil(world, &path);
    }
    // Only a checkpoint tells a partition that is yet to be made from one whose files are lost.
    let is_made = |model: &Model| {
        let (directory, topic) = (model.directory(), model.description.id.topic);
        files::owner_of(&world.fs, &directory).unwrap() == Some(topic)
            && !files_in(&world.fs, &directory, |name| name.ends_with(".log")).is_empty()
    };
    let mut slots = world.slots.borrow().clone().into_iter();
    let checkpoints = CheckpointFiles::read(&world.fs, Path::new(DATA_DIR)).unwrap();
    if checkpoints.is_lost && !slots.all(|slot| slot.is_some_and(|it| is_made(&it.borrow()))) {
        checkpoints
            .consolidate(&world.fs, Path::new(DATA_DIR))
            .unwrap();
    }
}

fn spoil(world: &World, path: &Path) {
    let file = world.fs.open_or_create(path).unwrap();
    let place = world.below(file.size().unwrap().min(100) as usize + 1) as u64;
    let mut garbage = vec![0; 1 + world.below(30)];
    match world.below(4) {
        0 => world.fs.remove(path).unwrap(),
        1 => file.set_size(place).unwrap(),
        2 => file.write_at(&garbage, place).unwrap(),
        _ => {
            garbage.fill_with(|| world.random.borrow_mut().u8(128..));
            file.write_at(&garbage, place).unwrap();
        }
    }
}

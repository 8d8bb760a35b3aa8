//! A directory's names: as they read now, as they are on the medium, and the changes between.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::machine::Inode;

pub type Names = BTreeMap<String, Inode>;

pub enum NameChange {
    /// A creation, or a rename, which is atomic.
    Name(String, Inode),
    Remove(Inode),
}

#[derive(Default)]
pub struct DirectoryNode {
    pub now: Names,
    durable: Names,
    unsynced: Vec<NameChange>,
}

impl DirectoryNode {
    pub fn settled(&self) -> Self {
        Self {
            now: self.now.clone(),
            durable: self.now.clone(),
            unsynced: Vec::new(),
        }
    }

    pub fn change(&mut self, change: NameChange) {
        apply(&mut self.now, &change);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            apply(&mut self.durable, &change);
        }
    }

    /// Keeps each unsynced change with that chance, whatever becomes of the others.
    pub fn lose_unsynced(&mut self, random: &mut Rng, chance: f32) {
        if !self.unsynced.is_empty() {
            self.unsynced.retain(|_| random.f32() < chance);
            self.sync();
            self.now = self.durable.clone();
        }
    }
}

fn apply(names: &mut Names, change: &NameChange) {
    let (NameChange::Name(_, node) | NameChange::Remove(node)) = change;
    names.retain(|_, named| named != node);
    if let NameChange::Name(name, _) = change {
        names.insert(name.clone(), *node);
    }
}

//! The groups that have offsets in each topic, so that deleting a topic looks at no others.

use std::collections::BTreeSet;
use std::rc::Rc;

/// Each topic's name with a group's id. Offsets in open transactions count too.
#[derive(Default)]
pub struct GroupsByTopic(BTreeSet<(String, Rc<str>)>);

impl GroupsByTopic {
    pub fn set(&mut self, topic: &str, group: &Rc<str>, has_offsets: bool) {
        let pair = (topic.to_owned(), group.clone());
        match has_offsets {
            true => self.0.insert(pair),
            false => self.0.remove(&pair),
        };
    }

    pub fn groups_of(&self, topic: &str) -> Vec<Rc<str>> {
        let pairs = self.0.range((topic.to_owned(), Rc::from(""))..);
        let own = pairs.take_while(|(name, _)| name == topic);
        own.map(|(_, group)| group.clone()).collect()
    }

    pub fn topics(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.0.iter().map(|(name, _)| name));
        names.dedup();
        names.into_iter().cloned().collect()
    }
}

//! A group's offset is that of its last acknowledged commit, or of one that may have come later.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Place;
use crate::host::simulated::elapsed;
use crate::ids::Offset;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// It may take effect at any time, since a request that got no answer may still arrive.
    Unknown,
    /// It took effect between its sending and this time.
    Acknowledged(Duration),
    Aborted,
}

#[derive(Debug)]
struct Commit {
    offset: Offset,
    sent: Duration,
    fate: Fate,
}

#[derive(Default)]
pub struct Commits(BTreeMap<(String, Place), Vec<Commit>>);

impl Commits {
    fn of(&mut self, group: &str, place: Place) -> &mut Vec<Commit> {
        self.0.entry((group.into(), place)).or_default()
    }

    /// Gives the commit's number, which travels as its metadata.
    pub fn begin(&mut self, group: &str, place: Place, offset: Offset) -> usize {
        let (commits, sent, fate) = (self.of(group, place), elapsed(), Fate::Unknown);
        commits.push(Commit { offset, sent, fate });
        commits.len() - 1
    }

    pub fn settle(&mut self, group: &str, place: Place, number: usize, fate: Fate) {
        self.of(group, place)[number].fate = fate;
    }

    pub fn all(&self) -> Vec<(String, Place)> {
        self.0.keys().cloned().collect()
    }

    /// `found` is the number and the offset that a request sent at `asked` was given.
    pub fn check(
        &mut self,
        group: &str,
        place: Place,
        asked: Duration,
        found: Option<(usize, Offset)>,
    ) {
        let commits = self.of(group, place);
        let is_settled =
            |commit: &&Commit| matches!(commit.fate, Fate::Acknowledged(at) if at < asked);
        let last = commits.iter().rfind(is_settled);
        let found = found.map(|(number, offset)| {
            assert_eq!(
                commits[number].offset, offset,
                "{group} has a wrong offset for {place:?}"
            );
            &commits[number]
        });
        let is_right = match found.map(|commit| commit.fate) {
            None => last.is_none(),
            Some(Fate::Unknown) => true,
            Some(Fate::Acknowledged(at)) => last.is_none_or(|last| last.sent <= at),
            Some(Fate::Aborted) => false,
        };
        assert!(
            is_right,
            "{group} has {found:?} for {place:?}, after {last:?}"
        );
    }
}

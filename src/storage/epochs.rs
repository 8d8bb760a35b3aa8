//! Where each leader epoch began in a partition, and Kafka's `leader-epoch-checkpoint` text.

use std::fmt::Write;
use std::io;
use std::path::Path;

use super::names::LEADER_EPOCHS;
use crate::batch::Header;
use crate::checksum::crc32c_append;
use crate::host::disk::Fs;
use crate::ids::{LeaderEpoch, Offset};

/// (epoch, first offset), both rising.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    pub fn parse(content: &[u8]) -> Option<Self> {
        let mut lines = str::from_utf8(content).ok()?.strip_suffix('\n')?.lines();
        lines.next().filter(|&version| version == "0")?;
        let count: usize = lines.next()?.parse().ok()?;
        let entry = |line: &str| {
            let (epoch, offset) = line.split_once(' ')?;
            Some((epoch.parse().ok()?, offset.parse().ok()?))
        };
        let entries: Vec<(LeaderEpoch, Offset)> = lines.map(entry).collect::<Option<_>>()?;
        let rising = entries.is_sorted_by(|left, right| left.0 < right.0 && left.1 < right.1);
        (rising && entries.len() == count).then_some(Self(entries))
    }

    pub fn to_text(&self) -> String {
        let mut text = format!("0\n{}\n", self.0.len());
        for (epoch, offset) in &self.0 {
            let _ = writeln!(text, "{epoch} {offset}");
        }
        text
    }

    /// Durable once the directory is synced.
    pub fn save(&self, fs: &dyn Fs, directory: &Path) -> io::Result<()> {
        fs.replace(&directory.join(LEADER_EPOCHS), self.to_text().as_bytes())
    }

    /// Notes that `offset` belongs to `epoch`. Entries that contradict it go. Says if it is news.
    pub fn observe(&mut self, epoch: LeaderEpoch, offset: Offset) -> bool {
        let is_known = |all: &Self| {
            (all.0.last()).is_some_and(|&(last, start)| last == epoch && start <= offset)
        };
        if is_known(self) {
            return false;
        }
        // Epochs go back if the metadata is restored from a copy. What stayed would then seem to
        // cover the batches of the later epochs, and make them pass for wrong.
        if (self.0.iter()).any(|&(later, start)| later > epoch && start < offset) {
            self.0.clear();
        }
        self.0
            .retain(|&(earlier, start)| earlier <= epoch && start < offset);
        if !is_known(self) {
            self.0.push((epoch, offset));
        }
        true
    }

    /// The newest epoch, or -1.
    pub fn last(&self) -> LeaderEpoch {
        self.0.last().map_or(LeaderEpoch::NONE, |&(epoch, _)| epoch)
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let after = self.0.partition_point(|&(_, start)| start <= offset);
        self.0[..after].last().map(|&(epoch, _)| epoch)
    }

    /// False if the batch has another epoch than its offset. Those of early Kafkas have none.
    #[inline]
    pub fn agrees_with(&self, header: &Header) -> bool {
        let found = header.leader_epoch();
        (self.epoch_at(header.base_offset()))
            .is_none_or(|epoch| found == epoch || found == LeaderEpoch::NONE)
    }

    /// Of the entries that begin before `offset`.
    pub fn checksum_before(&self, offset: Offset) -> u32 {
        let entries = self.0.iter().take_while(|&&(_, start)| start < offset);
        entries.fold(0, |crc, (epoch, start)| {
            let crc = crc32c_append(crc, &epoch.to_be_bytes());
            crc32c_append(crc, &start.to_be_bytes())
        })
    }

    /// The greatest known epoch up to `epoch`, and the offset at which it ended.
    pub fn end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        let after = self.0.partition_point(|&(known, _)| known <= epoch);
        let floor = self.0[..after].last().map_or(epoch, |&(known, _)| known);
        match self.0.get(after) {
            _ if epoch.is_none() => None,
            Some(&(_, next_start)) => Some((floor, next_start)),
            None => (after > 0 && floor == epoch).then_some((epoch, log_end)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_ends_where_the_next_known_one_starts() {
        let mut epochs = Epochs::default();
        for (epoch, offset) in [(1, 0), (1, 5), (2, 10), (4, 10)] {
            epochs.observe(LeaderEpoch(epoch), Offset(offset));
        }
        assert_eq!(epochs.to_text(), "0\n2\n1 0\n4 10\n");
        assert_eq!(Epochs::parse(b"0\n2\n1 0\n4 10\n").unwrap(), epochs);
        let end_of = |epoch| epochs.end_of(LeaderEpoch(epoch), Offset(12));
        assert_eq!([-1, 5].map(end_of), [None, None]);
        for (asked, epoch, end) in [(0, 0, 0), (1, 1, 10), (3, 1, 10), (4, 4, 12)] {
            assert_eq!(end_of(asked), Some((LeaderEpoch(epoch), Offset(end))));
        }
    }
}

//! A replica that a planned move is filling. Only its backlog is throttled: what producers add
//! meanwhile comes on top, or a busy partition would never catch up.

use crate::ids::Offset;

/// A fetch brings this share of a second's worth, so that it delays the acknowledgements of the
/// partitions beside it by little.
const FETCHES_PER_SECOND: u64 = 64;

#[derive(Clone, Copy, Default)]
pub struct Filling {
    /// The leader's, in its last answer.
    watermark: Option<Offset>,
    /// The records that have been produced since the move began, less those copied in their stead.
    credit: i64,
    /// The records that were produced between the last two answers.
    growth: i64,
    bytes_per_record: f64,
    is_close: bool,
}

impl Filling {
    pub fn has_begun(&self) -> bool {
        self.watermark.is_some()
    }

    /// Producers wait for a follower that is about to join the in-sync set, so it must not rest.
    pub fn is_close(&self) -> bool {
        self.is_close
    }

    pub fn fetch_bytes(&self, rate: u64) -> u64 {
        let produced = self.credit.saturating_add(self.growth) as f64 * self.bytes_per_record;
        (rate / FETCHES_PER_SECOND)
            .max(1)
            .saturating_add(produced as u64)
    }

    /// Takes in an answer that brought the log from `from` to `to`. Gives its bytes of backlog.
    pub fn note(&mut self, bytes: usize, (from, to): (Offset, Offset), watermark: Offset) -> usize {
        let before = self.watermark.replace(watermark).unwrap_or(watermark);
        self.growth = watermark.since(before).max(0);
        self.credit = self.credit.saturating_add(self.growth);
        let records = to.since(from).max(0);
        self.is_close = watermark.since(to) <= self.growth.saturating_add(records / 2);
        if records > 0 {
            self.bytes_per_record = bytes as f64 / records as f64;
        }
        let covered = self.credit.min(records);
        self.credit -= covered;
        ((records - covered) as f64 * self.bytes_per_record) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backlog_alone_is_charged_however_fast_producers_write() {
        const RECORD: i64 = 100;
        for produced_each_fetch in [0, 10, 100, 5000] {
            let (mut filling, mut end, mut watermark) = (Filling::default(), 0, 100_000);
            let (mut charged, mut fetches) = (0, 0);
            while end < watermark - produced_each_fetch {
                watermark += produced_each_fetch;
                let most = filling.fetch_bytes(640_000) as i64 / RECORD;
                assert!(most <= 100 + 3 * produced_each_fetch, "{most}");
                let (from, to) = (end, watermark.min(end + most));
                let bytes = ((to - from) * RECORD) as usize;
                charged +=
                    filling.note(bytes, (Offset(from), Offset(to)), Offset(watermark)) as i64;
                (end, fetches) = (to, fetches + 1);
                assert!(fetches <= 1010, "it does not catch up");
            }
            let backlog = 100_000 * RECORD;
            assert!(
                (backlog..=backlog + produced_each_fetch * RECORD).contains(&charged),
                "{charged}"
            );
            assert!(filling.is_close());
        }
    }
}

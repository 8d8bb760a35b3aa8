//! The times for which a part of the cluster did not serve the generator.

use std::collections::BTreeSet;
use std::fmt;
use std::mem::swap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::units::{count, figure};
use crate::ids::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    Writes,
    Reads,
    Groups,
    Transactions,
}

/// The first failure of a partition or a coordinator that has not served since.
#[derive(Clone)]
pub struct Trouble {
    pub since: u64,
    pub broker: Option<NodeId>,
    pub cause: String,
}

/// Troubles of one service and broker that overlap in time are one outage.
#[derive(Default, Serialize, Deserialize)]
pub struct Outages(Vec<Episode>);

#[derive(Serialize, Deserialize)]
struct Episode {
    service: Service,
    broker: Option<NodeId>,
    cause: String,
    time: Range<i64>,
    partitions: BTreeSet<(u32, i32)>,
    is_over: bool,
}

/// As the results have it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outage {
    pub service: Service,
    /// The leader that failed, if there was one.
    pub broker: Option<NodeId>,
    pub cause: String,
    /// When it began, from the start of the measured window.
    pub second: f64,
    pub seconds: f64,
    pub partitions: u64,
    /// False if the run ended first.
    pub is_over: bool,
}

impl Outages {
    /// `partition` is a topic's number and its partition.
    pub fn note(
        &mut self,
        service: Service,
        trouble: Trouble,
        until: u64,
        partition: Option<(u32, i32)>,
        is_over: bool,
    ) {
        self.add(Episode {
            service,
            broker: trouble.broker,
            cause: trouble.cause,
            time: trouble.since as i64..until as i64,
            partitions: BTreeSet::from_iter(partition),
            is_over,
        });
    }

    fn add(&mut self, mut new: Episode) {
        let (key, time) = ((new.service, new.broker), new.time.clone());
        let overlaps = |old: &mut Episode| {
            (old.service, old.broker) == key
                && old.time.start <= time.end
                && time.start <= old.time.end
        };
        for mut old in self.0.extract_if(.., overlaps) {
            if old.time.start <= new.time.start {
                new.cause = old.cause;
            }
            if old.partitions.len() > new.partitions.len() {
                swap(&mut old.partitions, &mut new.partitions);
            }
            new.partitions.extend(old.partitions);
            new.time = old.time.start.min(new.time.start)..old.time.end.max(new.time.end);
            new.is_over &= old.is_over;
        }
        self.0.push(new);
    }

    /// Makes the times relative, so that those of different machines agree.
    pub fn count_from(&mut self, origin: u64) {
        for Episode { time, .. } in &mut self.0 {
            *time = time.start - origin as i64..time.end - origin as i64;
        }
    }

    pub fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|episode| self.add(episode));
    }

    /// In order of time.
    pub fn list(&self) -> Vec<Outage> {
        let seconds = |nanoseconds: i64| (nanoseconds as f64 / 1e6).round() / 1e3;
        let mut list = Vec::from_iter(self.0.iter().map(|it| Outage {
            service: it.service,
            broker: it.broker,
            cause: it.cause.clone(),
            second: seconds(it.time.start),
            seconds: seconds(it.time.end - it.time.start),
            partitions: it.partitions.len() as u64,
            is_over: it.is_over,
        }));
        list.sort_by(|left, right| left.second.total_cmp(&right.second));
        list
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = if self.second < 0.0 { "before" } else { "into" };
        write!(
            out,
            "Outage {} s {side} the window: ",
            figure(self.second.abs())
        )?;
        let plural = if self.partitions == 1 { "" } else { "s" };
        let partitions = format!("{} partition{plural}", count(self.partitions));
        match self.service {
            Service::Writes => write!(out, "no writes to {partitions}"),
            Service::Reads => write!(out, "no reads from {partitions}"),
            Service::Groups => write!(out, "no group coordinator"),
            Service::Transactions => write!(out, "no transaction coordinator"),
        }?;
        if let Some(broker) = self.broker {
            write!(out, " of broker {broker}")?;
        }
        let end = if self.is_over {
            ""
        } else {
            ", until the run ended"
        };
        write!(
            out,
            " for {} s{end} ({}).",
            figure(self.seconds),
            self.cause
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::loadgen::pacing;

    #[test]
    fn troubles_of_one_broker_merge_where_they_overlap() {
        let mut outages = Outages::default();
        for (broker, start, end, partition) in [
            (1, 5, 6, 0),
            (1, 2, 3, 1),
            (2, 3, 4, 2),
            (1, 3, 5, 1),
            (1, 8, 9, 0),
        ] {
            outages.add(Episode {
                service: Service::Writes,
                broker: Some(NodeId(broker)),
                cause: format!("at {start}"),
                time: start * 1_000_000_000..end * 1_000_000_000,
                partitions: [(0, partition)].into(),
                is_over: true,
            });
        }
        outages.count_from(pacing::SECOND);
        let list = outages.list();
        assert_eq!(
            Vec::from_iter(list.iter().map(|it| it.seconds)),
            [4.0, 1.0, 1.0]
        );
        assert_eq!(
            list[0].to_string(),
            "Outage 1.00 s into the window: no writes to 2 partitions of broker 1 for 4.00 s (at 2)."
        );
    }
}

//! What every generator of a run is told, and which partitions fall to each of their threads.
//!
//! A partition is written and read by one thread. So its check needs no other, and end-to-end
//! latency is taken on one clock.

use serde::{Deserialize, Serialize};

use super::samples::Samples;
use super::workload::Workload;
use crate::tools::client::Share;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub workload: Workload,
    pub samples: Samples,
    /// The topic, or the start of each topic's name.
    pub name: String,
    /// The start of group ids and transactional ids, which no other run has.
    pub id_prefix: String,
    /// Of all generators.
    pub threads: u32,
}

impl Plan {
    pub fn topic(&self, topic: u32) -> String {
        match self.workload.topics {
            1 => self.name.clone(),
            _ => format!("{}-{topic}", self.name),
        }
    }

    pub fn topics(&self) -> Vec<String> {
        (0..self.workload.topics)
            .map(|topic| self.topic(topic))
            .collect()
    }

    pub fn group(&self, topic: u32, group: u32) -> String {
        format!(
            "{}-group-{}",
            self.id_prefix,
            topic * self.workload.groups + group
        )
    }

    /// Whole topics, or a share of one where there are more threads than topics.
    pub fn shares(&self, thread: u32) -> Vec<(u32, Share)> {
        let topics = self.workload.topics;
        if topics >= self.threads {
            let own = (thread..topics).step_by(self.threads as usize);
            return own.map(|topic| (topic, Share::ALL)).collect();
        }
        let (topic, index) = (thread % topics, thread / topics);
        let count = (self.threads - topic).div_ceil(topics);
        vec![(topic, Share { index, count })]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_falls_to_one_thread_and_no_thread_is_idle() {
        for (topics, threads) in (1..6).flat_map(|topics| (1..8).map(move |it| (topics, it))) {
            let plan = Plan {
                workload: Workload {
                    topics,
                    ..Workload::default()
                },
                samples: Samples::default(),
                name: String::new(),
                id_prefix: String::new(),
                threads,
            };
            assert!((0..threads).all(|thread| !plan.shares(thread).is_empty()));
            let shares = (0..threads).flat_map(|thread| plan.shares(thread));
            let mut partitions = Vec::from_iter(shares.flat_map(|(topic, share)| {
                (0..share.of(7)).map(move |position| topic as i32 * 7 + share.partition(position))
            }));
            partitions.sort_unstable();
            assert_eq!(partitions, Vec::from_iter(0..topics as i32 * 7));
        }
    }
}

//! A producer's transactions, one after another. A thread talks to their coordinator.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;

use super::Seat;
use crate::tools::client::{Cluster, Transactions};
use crate::tools::loadgen::network::{News, Post};
use crate::tools::loadgen::outage::Service;
use crate::tools::loadgen::pacing;
use crate::tools::loadgen::payload::Identity;
use crate::tools::loadgen::recorder::record;
use crate::tools::loadgen::shared::Shared;

/// Kafka's default `transaction.max.timeout.ms`.
const LONGEST_TIMEOUT: Duration = Duration::from_mins(15);
const SHORTEST_TIMEOUT: Duration = Duration::from_mins(1);

enum Order {
    /// The producer is going, and leaves a transaction open.
    Abandon,
    Add(Vec<u32>),
    End {
        is_aborted: bool,
    },
}

#[derive(Clone, Copy)]
enum Stage {
    Idle,
    Open { until: u64 },
    Ending { since: u64 },
}

pub struct Transaction {
    /// Its writes add their partitions, and its sequences start again in each transaction.
    pub is_version_2: bool,
    orders: mpsc::Sender<Order>,
    stage: Stage,
    /// The positions written to, and whether the coordinator has added each.
    positions: HashMap<u32, bool>,
    unasked: Vec<u32>,
    asked: Vec<u32>,
    is_aborted: bool,
    /// Grows by `abort_share` with each transaction, and an abort takes 1 from it.
    aborts_owed: f64,
    abort_share: f64,
    interval: u64,
    records: u32,
    most_records: Option<u32>,
}

impl Transaction {
    pub fn new(seat: Seat, id: &str, shared: &Shared) -> Result<(Self, Identity)> {
        let (workload, portion) = (&shared.workload, &shared.portions[seat.portion]);
        let interval = (workload.transaction_interval).map_or(Duration::ZERO, |span| span.0);
        // An outage that the producer would ride out must not abort its transaction.
        let timeout =
            (interval + workload.delivery_timeout.0).clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT);
        let mut cluster = Cluster::connect(&shared.network.options)?;
        let mut transactions = Transactions::begin(&mut cluster, id, timeout)?;
        let is_version_2 = transactions.is_version_2;
        let (identity, topic, share) =
            (transactions.identity, portion.topic.clone(), portion.share);
        let (orders, received) = mpsc::channel();
        let serve = move |post: &Post| {
            let mut is_open = false;
            for order in received {
                is_open = !matches!(order, Order::End { .. });
                post.noting_setback(Service::Transactions, &mut cluster, |cluster| match order {
                    Order::Abandon => Ok(()),
                    Order::Add(positions) => {
                        let partitions = positions.into_iter().map(|it| share.partition(it));
                        transactions.add(cluster, &topic, partitions.collect())
                    }
                    Order::End { is_aborted } => transactions.end(cluster, !is_aborted),
                })?;
                post.send(News::Transaction(seat.client, transactions.identity));
            }
            // The run has failed. A topic that is kept should not make its readers wait.
            if is_open {
                transactions.end(&mut cluster, false)?;
            }
            Ok(())
        };
        shared.network.post.spawn(serve)?;
        let transaction = Self {
            is_version_2,
            orders,
            stage: Stage::Idle,
            positions: HashMap::default(),
            unasked: Vec::new(),
            asked: Vec::new(),
            is_aborted: false,
            aborts_owed: 0.0,
            abort_share: workload.abort_share,
            interval: interval.as_nanos() as u64,
            records: 0,
            most_records: workload.transaction_records,
        };
        Ok((transaction, identity))
    }

    /// Whether records must wait for the next transaction.
    pub fn is_ending(&self, now: u64) -> bool {
        match self.stage {
            Stage::Idle => false,
            Stage::Open { until } => now >= until || self.is_full(),
            Stage::Ending { .. } => true,
        }
    }

    pub fn is_full(&self) -> bool {
        self.most_records.is_some_and(|most| self.records >= most)
    }

    /// Notes a record for this position, and returns whether it will be aborted.
    pub fn include(&mut self, position: u32, now: u64, unfinished: &mut u64) -> bool {
        if let Stage::Idle = self.stage {
            self.stage = Stage::Open {
                until: now + self.interval,
            };
            self.aborts_owed += self.abort_share;
            self.is_aborted = self.aborts_owed >= 1.0;
            self.aborts_owed -= f64::from(u8::from(self.is_aborted));
            *unfinished += 1;
        }
        self.records = self.records.saturating_add(1);
        self.positions.entry(position).or_insert_with(|| {
            if !self.is_version_2 {
                self.unasked.push(position);
            }
            self.is_version_2
        });
        self.is_aborted
    }

    pub fn has_added(&self, position: u32) -> bool {
        self.positions.get(&position) == Some(&true)
    }

    /// `may_end` says that its records are all acknowledged, and no more will come.
    /// Returns when it is to end, if that is still ahead.
    pub fn advance(&mut self, may_end: bool, now: u64) -> Option<u64> {
        let Stage::Open { until } = self.stage else {
            return None;
        };
        // If the thread has gone, its failure is in the post.
        if may_end {
            self.stage = Stage::Ending { since: now };
            let _ = self.orders.send(Order::End {
                is_aborted: self.is_aborted,
            });
        } else if self.asked.is_empty() && !self.unasked.is_empty() {
            self.asked.append(&mut self.unasked);
            let _ = self.orders.send(Order::Add(self.asked.clone()));
        }
        (!may_end && until > now).then_some(until)
    }

    /// `restart` is given each position whose sequences start again.
    pub fn answered(&mut self, shared: &mut Shared, restart: impl FnMut(u32)) {
        let Stage::Ending { since } = self.stage else {
            return self
                .positions
                .extend(self.asked.drain(..).map(|position| (position, true)));
        };
        (self.stage, self.records) = (Stage::Idle, 0);
        let written = self.positions.drain().map(|(position, _)| position);
        written.filter(|_| self.is_version_2).for_each(restart);
        shared.unfinished -= 1;
        match shared.recorder.coordination_at(since) {
            Some(counts) if self.is_aborted => counts.aborted_transactions += 1,
            Some(counts) => record(&mut counts.transaction_commits, since..pacing::now(), 1),
            None => {}
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if let Stage::Open { .. } = self.stage {
            let _ = self.orders.send(Order::Abandon);
        }
    }
}

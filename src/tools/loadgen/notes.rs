//! What happened in a run besides its throughput and latency, in sentences.

use super::outcome::{Latency, Outcome};
use super::table::printable;
use super::units::count;

/// The JSON has them all.
const MOST_OUTAGES: usize = 20;

impl Outcome {
    /// Its failure, outages, groups and transactions, and what the check found.
    pub fn notes_on_the_course(&self) -> Vec<String> {
        let mut notes = self.workload.not_honoured.clone();
        if let Some(error) = &self.ended_by {
            notes.push(format!(
                "The run FAILED, and the figures are of the part that ran: {error}."
            ));
        }
        notes.extend(
            self.outages
                .iter()
                .take(MOST_OUTAGES)
                .map(ToString::to_string),
        );
        if let more @ 1.. = self.outages.len().saturating_sub(MOST_OUTAGES) {
            notes.push(format!("Further outages: {more}."));
        }
        if let Some(groups) = &self.groups {
            let commits = groups.commit_latency.as_ref().map_or(0, |it| it.records);
            let [commits, rebalances, reread] =
                [commits, groups.rebalances, groups.reread_records].map(count);
            notes.push(format!("Offset commits: {commits}. Rebalances: {rebalances}. Records read again after one: {reread}."));
        }
        if let Some(transactions) = &self.transactions {
            let [committed, aborted] = [transactions.committed, transactions.aborted].map(count);
            notes.push(format!(
                "Transactions committed: {committed}. Aborted: {aborted}."
            ));
        }
        if let Some(queue) = &self.queue {
            let redelivered = self
                .check
                .map(|it| format!(" Delivered again: {}.", count(it.redelivered_records)));
            notes.push(format!(
                "A record is consumed once it is accepted. Records whose acknowledgement failed: {}.{}",
                count(queue.unconfirmed_records),
                redelivered.unwrap_or_default()
            ));
        }
        if self.workload.key_space > 0 {
            let [fewest, most] = self.records_per_partition.map(count);
            notes.push(format!("Partitions took from {fewest} to {most} records."));
        }
        if self.generator.agents > 0 {
            let (agents, threads) = (self.generator.agents, self.generator.threads);
            notes.push(format!(
                "Agents: {agents}. Threads whose figures are merged: {threads}."
            ));
        }
        notes.push(match (self.check, self.faults()) {
            (_, Some(faults)) => format!("Check FAILED: {faults}."),
            (Some(check), None) if check.resent_records > 0 => format!(
                "Check passed: {} records read. Retries without idempotence stored {} of them twice or late.",
                count(check.records_read),
                count(check.resent_records)
            ),
            (Some(check), None) => format!("Check passed: {} records read, {}.", count(check.records_read), self.promise()),
            (None, None) => "The records were not checked.".to_owned(),
        });
        notes.iter().map(|note| printable(note)).collect()
    }

    /// What a check that passes has shown of the records.
    pub fn promise(&self) -> &'static str {
        match self.workload.share {
            true => "and none again once it was accepted",
            false => "each once and in order",
        }
    }

    /// Those of groups and transactions, which are not records' and so no limit of a search.
    pub fn coordination_latencies(&self) -> impl Iterator<Item = (&'static str, &Latency)> {
        let (groups, transactions) = (self.groups.as_ref(), self.transactions.as_ref());
        [
            ("txn commit", transactions.map(|it| &it.commit_latency)),
            (
                "acknowledge",
                self.queue.as_ref().map(|it| &it.acknowledge_latency),
            ),
            ("commit", groups.map(|it| &it.commit_latency)),
            ("rejoin", groups.map(|it| &it.rejoin_latency)),
        ]
        .into_iter()
        .filter_map(|(name, latency)| Some((name, latency?.as_ref()?)))
    }
}

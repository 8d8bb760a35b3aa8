//! What goes with share groups.

use anyhow::{Result, ensure};

use super::Workload;

impl Workload {
    pub(super) fn validate_queue(&self, threads: u32) -> Result<()> {
        let usual = Self::default();
        ensure!(
            self.max_lag.is_none() || (self.consumers > 0 && !self.has_transactions()),
            "max_lag needs consumers, and does not go with transactions"
        );
        if !self.share {
            ensure!(
                self.poll_records == usual.poll_records,
                "poll_records needs share"
            );
            return Ok(());
        }
        ensure!(self.consumers > 0, "share needs consumers");
        for (name, is_set) in [
            ("join_groups = false", !self.join_groups),
            (
                "commit_interval",
                self.commit_interval != usual.commit_interval,
            ),
            ("rebalance_every", self.rebalance_every.is_some()),
            (
                "partition_fetch_size",
                self.partition_fetch_size != usual.partition_fetch_size,
            ),
            ("transaction_interval", self.has_transactions()),
        ] {
            ensure!(!is_set, "{name} does not go with share");
        }
        ensure!(
            self.topics >= threads,
            "the broker assigns a share group's partitions, so each of the {threads} generator cores needs a topic of its own: raise topics"
        );
        Ok(())
    }
}

#[test]
fn what_a_share_group_cannot_do_is_refused_by_name() {
    for (text, threads, cause) in [
        ("share = true", 1, "share needs consumers"),
        ("poll_records = 5", 1, "poll_records needs share"),
        ("max_lag = 5", 1, "max_lag needs consumers"),
        ("share = true\nconsumers = 2", 2, "a topic of its own"),
        (
            "share = true\nconsumers = 2\nrebalance_every = '1s'",
            1,
            "rebalance_every does not go",
        ),
    ] {
        let refusal = Workload::parse("mine", text)
            .unwrap()
            .validate(threads)
            .unwrap_err();
        assert!(refusal.to_string().contains(cause), "{text}: {refusal}");
    }
}

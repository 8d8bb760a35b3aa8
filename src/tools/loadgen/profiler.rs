//! Profiles the measured part of a run, on those of its brokers that are Skidway.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;

use super::table::printable;
use crate::metrics::{Profile, Snapshot};
use crate::tools::client::{Cluster, SnapshotClient, Topic};

pub struct Profiler(Vec<(SnapshotClient, Snapshot)>);

impl Profiler {
    /// Begins a profile on each leader of the topic.
    pub fn begin(cluster: &mut Cluster, topic: &Topic) -> Self {
        let leaders = BTreeSet::from_iter(&topic.leaders);
        let begin = |&node| {
            let mut client = SnapshotClient::of_node(cluster, node)?;
            // It may be another kind of broker, or not let us describe the cluster.
            let snapshot = client.snapshot().ok()?;
            Some((client, snapshot))
        };
        Self(leaders.into_iter().filter_map(begin).collect())
    }

    fn of(clients: impl Iterator<Item = SnapshotClient>) -> Self {
        let begin = |mut client: SnapshotClient| {
            let snapshot = or_say(client.snapshot())?;
            Some((client, snapshot))
        };
        Self(clients.filter_map(begin).collect())
    }

    /// Runs `work`, and leaves its first part, the warm-up, out of the profiles.
    pub fn around(
        self,
        warmup: Duration,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<Profile>> {
        let (working, ended) = mpsc::channel::<()>();
        let warmed = std::thread::scope(|scope| {
            let warming = scope.spawn(move || {
                if warmup.is_zero()
                    || ended.recv_timeout(warmup) != Err(mpsc::RecvTimeoutError::Timeout)
                {
                    return self;
                }
                Self::of(self.0.into_iter().map(|(client, _)| client))
            });
            let worked = work();
            drop(working);
            worked.map(|()| warming.join().expect("taking a snapshot does not panic"))
        })?;
        let finish = |(mut client, earlier): (SnapshotClient, Snapshot)| {
            let later = or_say(client.snapshot())?;
            or_say(Profile::between(&earlier, &later).map_err(Into::into))
        };
        Ok(warmed.0.into_iter().filter_map(finish).collect())
    }
}

/// The run is worth having without a profile.
fn or_say<T>(result: Result<T>) -> Option<T> {
    let say = |error| eprintln!("skidway: no profile: {}", printable(&format!("{error:#}")));
    result.map_err(say).ok()
}

//! A coordinator's partition from its loading to its unloading: replay, serve, and after a failed
//! write replay again.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_lite::FutureExt;

use super::Error;
use super::coordinated::{Coordinated, StateMachine};
use super::runtime::{Runtime, batch_bytes_max};
use crate::batch;
use crate::host::{self, Notify};
use crate::partition::Partition;
use crate::storage::Isolation;

const READ_BYTES: usize = 1 << 20;
/// Keeps a disk that stays full from turning every commit into a replay.
const RELOAD_DELAY: Duration = Duration::from_millis(500);
const UNREADABLE_RETRY_DELAY: Duration = Duration::from_secs(10);

enum State<M> {
    Loading,
    Unreadable,
    Serving(Rc<Runtime<M>>),
    Unloaded,
}

pub struct Loader<M> {
    index: i32,
    /// `None` if the partition is offline.
    partition: Option<Rc<Partition>>,
    state: RefCell<State<M>>,
    unloading: Notify,
}

impl<M: StateMachine> Loader<M> {
    pub fn start(
        all: Rc<Coordinated<M>>,
        index: i32,
        partition: Option<Rc<Partition>>,
    ) -> Rc<Self> {
        let loader = Rc::new(Self {
            index,
            partition,
            state: State::Loading.into(),
            unloading: Notify::default(),
        });
        host::spawn_background(loader.clone().run(all));
        loader
    }

    pub fn reads(&self, partition: Option<&Rc<Partition>>) -> bool {
        self.partition.as_ref().map(Rc::as_ptr) == partition.map(Rc::as_ptr)
    }

    pub fn unload(&self) {
        if let State::Serving(runtime) = self.state.replace(State::Unloaded) {
            runtime.end();
        }
        self.unloading.notify();
    }

    pub fn runtime(&self) -> Result<Rc<Runtime<M>>, Error> {
        match &*self.state.borrow() {
            State::Serving(runtime) if !runtime.has_ended() => Ok(runtime.clone()),
            State::Serving(_) | State::Loading => Err(Error::Loading),
            State::Unreadable => Err(Error::Unreadable),
            State::Unloaded => Err(Error::NotLeader),
        }
    }

    fn is_unloaded(&self) -> bool {
        matches!(*self.state.borrow(), State::Unloaded)
    }

    async fn unloaded(&self) {
        self.unloading.until_true(|| self.is_unloaded()).await;
    }

    async fn run(self: Rc<Self>, all: Rc<Coordinated<M>>) {
        let (topic, index, subject) = (M::TOPIC, self.index, M::SUBJECT);
        while !self.is_unloaded() {
            let delay = match self.replay(&all).await {
                _ if self.is_unloaded() => return,
                Ok((partition, replay)) => {
                    let runtime = Runtime::begin(partition, M::finish_replay(replay, &all.image()));
                    M::on_loaded(&all.shared, &runtime);
                    self.state.replace(State::Serving(runtime.clone()));
                    runtime.ended().await;
                    if !self.is_unloaded() {
                        tracing::error!(
                            "{topic}-{index}: a write failed, so its {subject} are loaded again"
                        );
                    }
                    RELOAD_DELAY
                }
                Err(error) => {
                    if !matches!(self.state.replace(State::Unreadable), State::Unreadable) {
                        tracing::error!("{topic}-{index}: cannot load its {subject}: {error:#}");
                    }
                    UNREADABLE_RETRY_DELAY
                }
            };
            host::sleep(delay).or(self.unloaded()).await;
        }
    }

    async fn replay(&self, all: &Coordinated<M>) -> Result<(Rc<Partition>, M::Replay)> {
        let partition = self.partition.clone().context("the partition is offline")?;
        // What was appended before a failure may yet become durable, and then it counts.
        let end = partition.offsets().end;
        let is_settled =
            || partition.offsets().high_watermark >= end || partition.log.check_readable().is_err();
        let settled = partition.log.changed.until_true(is_settled);
        settled.or(self.unloaded()).await;
        (partition.log.check_readable()).context("the partition is offline")?;

        let mut replay = M::start_replay(&all.shared, &all.image(), batch_bytes_max(&partition));
        let mut offset = partition.offsets().start;
        let (mut unreadable_count, mut first_unreadable) = (0, None);
        while offset < end && !self.is_unloaded() {
            let from = offset;
            let reader = partition.log.reader(Isolation::HighWatermark);
            let records = reader.read(from, READ_BYTES, true).await;
            let records = records.with_context(|| format!("cannot read offset {from}"))?;
            for (header, batch) in batch::batches(&records.into_bytes()) {
                let unreadable = M::replay(&mut replay, batch)
                    .with_context(|| format!("at offset {}", header.base_offset()))?;
                unreadable_count += unreadable.len();
                first_unreadable = first_unreadable.or(unreadable.first().copied());
                offset = header.next_offset();
                host::yield_if_needed().await;
            }
            ensure!(offset > from, "offsets {from} to {end} are missing");
        }
        if let Some(first) = first_unreadable {
            tracing::error!(
                "{}-{}: skipped {unreadable_count} unreadable records, the first at offset {first}",
                M::TOPIC,
                self.index
            );
        }
        Ok((partition, replay))
    }
}

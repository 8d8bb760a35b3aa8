//! The partitions of one internal topic that a core coordinates, each with its state machine.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::Error;
use super::loader::Loader;
use super::runtime::Runtime;
use crate::batch;
use crate::config::BrokerConfig;
use crate::group::Now;
use crate::host;
use crate::ids::Offset;
use crate::metadata::Image;
use crate::partition::Partition;

/// It decides, applies its records at once, and leaves the writing to a [`Runtime`].
pub trait StateMachine: Sized + 'static {
    const TOPIC: &str;
    /// What it coordinates, for log lines.
    const SUBJECT: &str;
    /// What a core's machines of this kind have in common.
    type Shared;
    /// The machine while it reads its log.
    type Replay;

    fn start_replay(shared: &Self::Shared, image: &Image, batch_bytes_max: usize) -> Self::Replay;
    /// Gives the offsets of the records that it cannot read.
    fn replay(replay: &mut Self::Replay, batch: &[u8]) -> Result<Vec<Offset>, batch::Error>;
    fn finish_replay(replay: Self::Replay, image: &Image) -> Self;
    fn on_loaded(_: &Self::Shared, _: &Rc<Runtime<Self>>) {}

    /// Takes the settings that the cluster may change while the machine runs.
    fn follow(&mut self, config: &BrokerConfig);
    fn set_batch_bytes_max(&mut self, bytes: usize);
    fn take_batches(&mut self) -> Vec<Bytes>;
    fn next_deadline(&self, now: Now) -> Option<Instant>;
    fn tick(&mut self, now: Now);
}

pub struct Coordinated<M: StateMachine> {
    pub(super) shared: M::Shared,
    image: RefCell<Arc<Image>>,
    partitions: RefCell<BTreeMap<i32, Rc<Loader<M>>>>,
}

impl<M: StateMachine> Coordinated<M> {
    pub(super) fn new(image: &Arc<Image>, shared: M::Shared) -> Rc<Self> {
        Rc::new(Self {
            shared,
            image: image.clone().into(),
            partitions: RefCell::default(),
        })
    }

    /// The one that the core's partitions follow, so no core has announced a newer one.
    pub(super) fn image(&self) -> Arc<Image> {
        self.image.borrow().clone()
    }

    pub(super) fn apply(&self, image: &Arc<Image>) {
        let previous = self.image.replace(image.clone());
        let leader = |index| Some(image.topic(M::TOPIC)?.partition(index)?.leader);
        self.unload(|index| leader(index) != Some(image.config().node_id));
        if !std::ptr::eq(previous.config(), image.config()) {
            self.decide_in_all(|machine, _| machine.follow(image.config()));
        }
    }

    pub(super) fn load(self: &Rc<Self>, index: i32, partition: Option<Rc<Partition>>) {
        let mut partitions = self.partitions.borrow_mut();
        if !partitions
            .get(&index)
            .is_some_and(|loader| loader.reads(partition.as_ref()))
            && let Some(replaced) =
                partitions.insert(index, Loader::start(self.clone(), index, partition))
        {
            replaced.unload();
        }
    }

    /// Nothing more is appended to those partitions, and the requests that wait on them fail.
    pub(super) fn unload(&self, is_chosen: impl Fn(i32) -> bool) {
        for (_, loader) in
            (self.partitions.borrow_mut()).extract_if(.., |&index, _| is_chosen(index))
        {
            loader.unload();
        }
    }

    /// The runtime that may serve requests.
    pub(super) fn runtime(&self, index: i32) -> Result<Rc<Runtime<M>>, Error> {
        let partitions = self.partitions.borrow();
        let runtime = partitions.get(&index).ok_or(Error::NotLeader)?.runtime()?;
        runtime.check_replicas().map(|()| runtime)
    }

    pub fn is_loaded(&self, index: i32) -> bool {
        (self.partitions.borrow().get(&index)).is_some_and(|loader| loader.runtime().is_ok())
    }

    /// Those with too few replicas too, since they serve again without a replay. One that is still
    /// loading takes the same from the image when it has finished.
    pub(super) fn decide_in_all(&self, step: impl Fn(&mut M, Now)) {
        for runtime in (self.partitions.borrow().values()).flat_map(|loader| loader.runtime()) {
            let _ = runtime.decide(&step);
        }
    }

    /// Decides now, and holds the outcome back until all that it rests on is durable.
    pub fn step<R, S: FnOnce(&mut M, &Image, Now) -> R>(
        &self,
        index: i32,
        step: S,
    ) -> impl Future<Output = Result<R, Error>> + use<M, R, S> {
        let decided = self.runtime(index).and_then(|runtime| {
            let outcome = runtime.decide(|machine, now| step(machine, &self.image(), now))?;
            Ok((outcome, runtime.durable()))
        });
        async move {
            let (outcome, durable) = decided?;
            durable.await.map(|()| outcome)
        }
    }

    /// Joins what `list` gives for each partition. It fails if one is missing from that.
    pub async fn list<R>(&self, list: impl Fn(&M, Now) -> Vec<R>) -> Result<Vec<R>, Error> {
        let mut all = Vec::new();
        for index in self.indexes() {
            let listed = self.step(index, |machine, _, now| list(machine, now));
            all.extend(listed.await?);
            host::yield_if_needed().await;
        }
        Ok(all)
    }

    /// For metrics: shows each machine, durable or not, and says whether all were there to be seen.
    pub async fn inspect(&self, mut visit: impl FnMut(&M)) -> bool {
        let mut is_complete = true;
        for index in self.indexes() {
            let seen = (self.runtime(index))
                .and_then(|runtime| runtime.decide(|machine, _| visit(machine)));
            is_complete &= seen.is_ok();
            host::yield_if_needed().await;
        }
        is_complete
    }

    fn indexes(&self) -> Vec<i32> {
        self.partitions.borrow().keys().copied().collect()
    }
}

//! The one scatter-gather: a request's items cross to each core once, and come back in their order.

use std::rc::Rc;

use futures_util::future::join_all;
use smallvec::SmallVec;

use super::{Location, Shard};
use crate::host;
use crate::storage::PartitionId;

/// One core's items, each with its place in the request.
pub type Items<S, T> = Vec<(S, PartitionId, T)>;

pub struct Scatter<S, T>(SmallVec<[(usize, Items<S, T>); 2]>);

impl<S, T> Default for Scatter<S, T> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<S: Send + 'static, T: Send + 'static> Scatter<S, T> {
    pub fn push(&mut self, slot: S, Location { core, id }: Location, item: T) {
        match self.0.iter_mut().find(|(known, _)| *known == core) {
            Some((_, items)) => items.push((slot, id, item)),
            None => self.0.push((core, vec![(slot, id, item)])),
        }
    }

    pub fn cores(&self) -> usize {
        self.0.len()
    }

    pub fn locations(&self) -> impl Iterator<Item = Location> {
        (self.0.iter()).flat_map(|&(core, ref items)| {
            items.iter().map(move |&(_, id, _)| Location { core, id })
        })
    }

    /// Each call is made as the iterator reaches it, which fixes its order among the shard's.
    /// `work` is told whether the items have come from another core.
    pub fn send<W, F>(
        self,
        shard: &Rc<Shard>,
        work: W,
    ) -> impl Iterator<Item = impl Future<Output = F::Output> + use<S, T, W, F>>
    where
        W: FnOnce(Rc<Shard>, Items<S, T>, bool) -> F + Clone + Send + 'static,
        F: Future<Output: Send> + 'static,
    {
        self.0.into_iter().map(move |(core, items)| {
            let (work, hops) = (work.clone(), core != shard.core);
            shard.call(core, move |owner| work(owner, items, hops))
        })
    }
}

/// A request's results, as they come in.
pub struct Gather<R, E>(Vec<Option<Result<R, E>>>);

impl<R, E> Gather<R, E> {
    /// An item without a location has its result already.
    pub fn of<T: Send + 'static>(
        items: impl IntoIterator<Item = (Result<Location, E>, T)>,
    ) -> (Scatter<usize, T>, Self) {
        let mut scatter = Scatter::default();
        let sort = |(slot, (location, item)): (usize, (Result<Location, E>, T))| {
            let sent = location.map(|at| scatter.push(slot, at, item));
            sent.err().map(Err)
        };
        let results = items.into_iter().enumerate().map(sort).collect();
        (scatter, Self(results))
    }

    pub fn add(&mut self, results: Vec<(usize, Result<R, E>)>) {
        for (slot, result) in results {
            self.0[slot] = Some(result);
        }
    }

    pub fn into_results(self) -> Vec<Result<R, E>> {
        let results = self.0.into_iter();
        Vec::from_iter(results.map(|result| result.expect("a core answers for all its items")))
    }
}

impl Shard {
    /// Each core begins all its items before it finishes any, so that their writes share a sync.
    /// By then their partitions are open.
    pub async fn scatter<T, B, F, R, E>(
        self: &Rc<Self>,
        items: impl IntoIterator<Item = (Result<Location, E>, T)>,
        begin: impl Fn(&Self, PartitionId, T) -> Result<B, E> + Clone + Send + 'static,
        finish: impl Fn(B) -> F + Clone + Send + 'static,
    ) -> Vec<Result<R, E>>
    where
        T: Send + 'static,
        B: 'static,
        F: Future<Output = Result<R, E>> + 'static,
        R: Send + 'static,
        E: Send + 'static,
    {
        let (scatter, mut gather) = Gather::of(items);
        let calls = scatter.send(self, |owner, items, _| async move {
            if owner.replicas.is_node_opening() {
                let ids = Vec::from_iter(items.iter().map(|(_, id, _)| *id));
                Box::pin(owner.replicas.open_first(ids)).await;
            }
            let mut begun = Vec::with_capacity(items.len());
            for (slot, id, item) in items {
                begun.push((slot, begin(&owner, id, item)));
                host::yield_if_needed().await;
            }
            let mut results = Vec::with_capacity(begun.len());
            for (slot, begun) in begun {
                results.push((slot, async { finish(begun?).await }.await));
                host::yield_if_needed().await;
            }
            results
        });
        (join_all(calls).await.into_iter()).for_each(|results| gather.add(results));
        gather.into_results()
    }

    /// Joins the lists that `list` gives on every core.
    pub async fn list_on_every_core<W, F, R, E>(self: &Rc<Self>, list: W) -> Result<Vec<R>, E>
    where
        W: FnOnce(Rc<Self>) -> F + Clone + Send + 'static,
        F: Future<Output = Result<Vec<R>, E>> + 'static,
        R: Send,
        E: Send,
    {
        let calls = (0..self.cores()).map(|core| self.call(core, list.clone()));
        let mut all = Vec::new();
        for part in join_all(calls).await {
            all.append(&mut part?);
        }
        Ok(all)
    }
}

//! What requests for partitions, groups and transactions go through: each item is authorized,
//! located and sent to its core, and the results come back in the request's order.

use std::rc::Rc;

use uuid::Uuid;

use super::Context;
use super::access::{Access, Operation, Target};
use crate::group::{Coordinator, Now};
use crate::metadata::{Image, Topic};
use crate::partition::Partition;
use crate::protocol::ErrorCode;
use crate::shard::{Error, Location};

/// A topic's name, and for each of its partitions the index and the result.
pub type TopicResults<R> = (String, Vec<(i32, Result<R, ErrorCode>)>);

/// A topic as a request gives it, which depends on the request's version.
#[derive(Clone, Copy)]
pub enum TopicKey<'a> {
    Name(&'a str),
    Id(Uuid),
}

impl<'a> TopicKey<'a> {
    pub fn new(is_by_id: bool, name: &'a str, id: Uuid) -> Self {
        if is_by_id {
            Self::Id(id)
        } else {
            Self::Name(name)
        }
    }

    #[inline]
    pub fn find(self, image: &Image) -> Result<&Topic, ErrorCode> {
        let found = match self {
            Self::Name(name) => (image.topic(name)).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            Self::Id(id) => image.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
        };
        found.map(|topic| &**topic)
    }

    /// As [`Self::find`], for a client that needs `operation`. One that lacks it does not learn
    /// whether a name exists.
    #[inline]
    pub fn authorize<'i>(
        self,
        access: &Access,
        operation: Operation,
        image: &'i Image,
    ) -> Result<&'i Topic, ErrorCode> {
        let found = self.find(image);
        let name = match self {
            Self::Name(name) => name,
            Self::Id(_) => &found?.name,
        };
        access.permit(operation, Target::Topic(name)).and(found)
    }
}

impl Context {
    /// Runs `work` on the leader's log of each partition that passes `check`. A topic comes with its
    /// partitions' indexes and items, and the client needs `operation` on it.
    pub async fn on_partitions<T, F, R>(
        &self,
        operation: Option<Operation>,
        topics: impl IntoIterator<Item = (String, impl IntoIterator<Item = (i32, T)>)>,
        check: impl Fn(&str, i32, &T) -> Result<(), ErrorCode>,
        work: impl Fn(Rc<Partition>, T) -> F + Clone + Send + 'static,
    ) -> Vec<TopicResults<R>>
    where
        T: Send + 'static,
        F: Future<Output = Result<R, ErrorCode>> + 'static,
        R: Send + 'static,
    {
        let (access, mut asked, mut items) = (self.access(), Vec::new(), Vec::new());
        for (name, partitions) in topics {
            let permitted = operation.map_or(Ok(()), |it| access.permit(it, Target::Topic(&name)));
            let route = |(index, item)| {
                let checked = permitted.and_then(|()| check(&name, index, &item));
                let location = checked.and_then(|()| self.shard().locate_by_name(&name, index));
                items.push((location, item));
                index
            };
            let indexes = Vec::from_iter(partitions.into_iter().map(route));
            asked.push((name, indexes));
        }
        let mut results = self.shard().on_partitions(items, work).await.into_iter();
        let answer =
            |(name, indexes): (_, Vec<_>)| (name, indexes.into_iter().zip(&mut results).collect());
        asked.into_iter().map(answer).collect()
    }

    /// Where a group is, if the client may do `operation` to it.
    pub fn locate_group(&self, operation: Operation, id: &str) -> Result<Location, Error> {
        self.access().permit(operation, Target::Group(id))?;
        self.shard().locate_group(id)
    }

    /// As in Kafka, a group with an empty id may hold offsets, but not members.
    pub fn locate_members(&self, operation: Operation, id: &str) -> Result<Location, Error> {
        self.access().permit(operation, Target::Group(id))?;
        match id {
            "" => Err(ErrorCode::INVALID_GROUP_ID.into()),
            _ => self.shard().locate_group(id),
        }
    }

    /// Runs a step on each group. One that is named twice is answered once, so that repeating a name
    /// cannot multiply an answer.
    pub async fn on_groups<R: Send + 'static>(
        &self,
        mut ids: Vec<String>,
        locate: impl Fn(&str) -> Result<Location, Error>,
        step: fn(&str, &mut Coordinator, &Image, Now) -> R,
    ) -> impl Iterator<Item = (String, Result<R, Error>)> {
        let mut named = std::collections::BTreeSet::new();
        ids.retain(|id| named.insert(id.clone()));
        let steps = ids.iter().cloned().map(|id| {
            (
                locate(&id),
                move |groups: &mut Coordinator, image: &Image, now| step(&id, groups, image, now),
            )
        });
        let results = self.shard().on_groups(steps).await;
        ids.into_iter().zip(results)
    }

    pub fn permit_transaction(&self, operation: Operation, id: &str) -> Result<(), ErrorCode> {
        self.access()
            .permit(operation, Target::TransactionalId(id))?;
        match id {
            "" => Err(ErrorCode::INVALID_REQUEST),
            _ => Ok(()),
        }
    }

    /// For an answer that no follower vouches for: a coordinator that may have been replaced gives none.
    pub fn check_lease(&self) -> Result<(), ErrorCode> {
        let is_good = self.controller().lease().is_good(crate::host::now());
        is_good.then_some(()).ok_or(ErrorCode::NOT_COORDINATOR)
    }
}

//! A fetch in a session. It handles only the partitions that the request names or that have changed.

use std::sync::{Arc, Weak};

use super::session::{FetchSession, SessionTopic};
use super::{Answers, Reading, Terms};
use crate::host;
use crate::metadata::Image;
use crate::partition::Wanted;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FetchRequest, FetchResponse, FetchableTopicResponse};
use crate::server::Context;
use crate::server::handlers::leader_throttle::Throttled;
use crate::shard::fetch::{Outcome, ReadLimit, fit, size_of_records};
use crate::shard::{Charge, Class, Location, MemoryPool, Subscriber};

const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

type Located = (Result<Location, ErrorCode>, Wanted);

/// A connection's one session, with what it holds on the cores.
pub struct OpenSession {
    state: FetchSession,
    subscriber: Subscriber,
    /// As large as the session has ever been, since its tables do not shrink.
    charge: Charge,
    /// The same bytes, in the pool that sessions share with requests.
    wide_charge: Charge,
    /// What its slots were authorized and located by.
    image: Weak<Image>,
    terms: Terms,
}

fn has_room(sessions: &MemoryPool, bytes: usize) -> bool {
    bytes <= sessions.left(Class::Small)
}

impl OpenSession {
    /// Takes the request's session from its connection, or opens one, and updates it. `None` for a
    /// fetch without one.
    pub fn take_up(
        context: &Context,
        terms: Terms,
        request: &FetchRequest,
    ) -> Result<Option<Box<Self>>, ErrorCode> {
        let (id, epoch) = (request.session_id, request.session_epoch);
        let mut held = context.channel.fetch_session.borrow_mut();
        let mut session = match epoch {
            CLOSING_EPOCH => {
                held.take_if(|session| session.state.id == id);
                return Ok(None);
            }
            OPENING_EPOCH => {
                *held = None;
                match Self::open(context, terms, request) {
                    Some(session) => session,
                    None => return Ok(None),
                }
            }
            _ => {
                if let Some(session) = &mut *held {
                    session.state.advance(id, epoch, terms.is_by_id)?;
                }
                held.take().ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?
            }
        };
        session.update(terms, request)?;
        Ok(Some(session).filter(|session| !session.state.is_empty()))
    }

    fn open(context: &Context, terms: Terms, request: &FetchRequest) -> Option<Box<Self>> {
        let pool = match context.channel.is_follower.get() {
            true => &context.shard().follower_sessions,
            false => &context.shard().consumer_sessions,
        };
        let bytes = FetchSession::bytes_for(request);
        has_room(pool, bytes).then(|| {
            let id = 1 + (host::random::u64() % i32::MAX as u64) as i32;
            Box::new(Self {
                state: FetchSession::new(id, terms.is_by_id),
                subscriber: Subscriber::new(context.shard().clone()),
                charge: pool.charge(bytes),
                wide_charge: context.channel.wide_pool().charge(bytes),
                image: Weak::new(),
                terms,
            })
        })
    }

    fn update(&mut self, terms: Terms, request: &FetchRequest) -> Result<(), ErrorCode> {
        // A follower takes over its leader's log start only as far as it has written, so it needs
        // to hear of that again whenever it has got further.
        self.state.update(request, terms.follower().is_some());
        if request.session_epoch != OPENING_EPOCH {
            (self.state).forget(request, |slot, at| self.subscriber.remove(slot, at));
        }
        let growth = self.state.bytes().saturating_sub(self.charge.bytes());
        if growth > 0 && !has_room(self.charge.pool(), growth) {
            // As if it was evicted. The client begins again with a full fetch.
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        }
        self.charge.resize(self.charge.bytes() + growth);
        self.wide_charge.resize(self.charge.bytes());
        Ok(())
    }

    /// Gives the session back to its connection afterwards.
    pub async fn fetch(
        mut self: Box<Self>,
        context: &Context,
        terms: Terms,
        mut reading: Reading<'_>,
    ) -> FetchResponse {
        let access = context.access();
        let (changed, mut partitions, throttled) = self.locate_changed(context, terms);
        let locations = partitions.iter().filter_map(|(at, _)| at.ok());
        context.shard().open_first(locations).await;
        throttled.limit(context, &mut partitions, &mut reading.deadline);
        let (mut slots, refusals) = self.subscribe(&changed, partitions);
        // Every core must learn that a follower has fetched.
        if terms.follower().is_some() {
            self.subscriber.call_all();
        }
        let long_poll = reading.long_poll();
        if !refusals.is_empty() {
            long_poll.end();
        }

        let (state, subscriber) = (&self.state, &mut self.subscriber);
        let read = async |limit: ReadLimit, earlier: Vec<Outcome>| {
            let (mut found, laps) = subscriber.fetch(limit, &long_poll).await;
            found.extend(slots.drain(..).zip(earlier));
            found.sort_by_key(|(slot, _)| state.slot(*slot).turn);
            found.dedup_by_key(|(slot, _)| *slot);
            let own_limit = |slot| state.slot(slot).asked.partition_max_bytes.max(0) as usize;
            let limited = (found.iter_mut()).map(|(slot, outcome)| (outcome, own_limit(*slot)));
            fit(limited, limit.max_bytes);
            slots.extend(found.iter().map(|(slot, _)| *slot));
            let outcomes = found.into_iter().map(|(_, outcome)| outcome);
            (Vec::from_iter(outcomes), laps)
        };
        let mut outcomes = reading.within_memory(&long_poll, refusals, read).await;

        if context.access().differs_from(&access) {
            let keys = slots.iter().map(|&slot| (state.slot(slot).topic.key(), 1));
            terms.withhold_forbidden(context, keys, &mut outcomes);
        }
        reading.name_largest(&outcomes, |place| state.slot(slots[place]).location);
        // In rising order, as `changed` is.
        let throttled_slots = Vec::from_iter(throttled.slots().iter().map(|&at| changed[at]));
        let sent = (slots.iter().zip(&outcomes))
            .filter(|(slot, _)| throttled_slots.binary_search(slot).is_ok());
        throttled.charge(context, sent.map(|(_, outcome)| size_of_records(outcome)));
        // What they may get is decided anew for each fetch.
        (throttled_slots.into_iter()).for_each(|slot| self.state.change(slot));
        // A quiet client's next record is served soonest by a fetch that already waits beside it.
        if outcomes.iter().all(|it| size_of_records(it) == 0) {
            self.subscriber.call_all();
        }
        let response = self.answer(context, terms, slots.into_iter().zip(outcomes));
        context.channel.fetch_session.replace(Some(self));
        response
    }

    /// The slots that have changed, and in the same order where each is and what is wanted of it.
    fn locate_changed(
        &mut self,
        context: &Context,
        terms: Terms,
    ) -> (Vec<usize>, Vec<Located>, Throttled) {
        let (image, access) = (context.image(), context.access());
        // Rights, topics and throttles all come from the image.
        if self.image.as_ptr() != Arc::as_ptr(&image) || self.terms != terms {
            (self.image, self.terms) = (Arc::downgrade(&image), terms);
            self.state.change_all();
        }
        let changed = Vec::from_iter(self.state.take_changed());
        let (mut partitions, mut throttled) = (Vec::new(), Throttled::default());
        let state = &self.state;
        for same in changed.chunk_by(|&one, &next| state.slot(one).topic == state.slot(next).topic)
        {
            let topic = terms.authorize(context, &access, &image, state.slot(same[0]).topic.key());
            for asked in same.iter().map(|&slot| &state.slot(slot).asked) {
                let index = asked.partition;
                if let (Some(follower), Ok(topic)) = (terms.follower(), topic) {
                    throttled.note(context, partitions.len(), topic, index, follower);
                }
                let location = topic.and_then(|topic| context.shard().locate(topic, index));
                partitions.push((location, terms.wanted(context, &image, topic, asked)));
            }
        }
        (changed, partitions, throttled)
    }

    /// Gives the slots that have no location, and their errors.
    fn subscribe(
        &mut self,
        slots: &[usize],
        partitions: Vec<Located>,
    ) -> (Vec<usize>, Vec<Outcome>) {
        let (mut refused, mut refusals) = (Vec::new(), Vec::new());
        for (&slot, (location, wanted)) in slots.iter().zip(partitions) {
            if let Some(before) = self.state.relocate(slot, location.ok())
                && location.map(|now| now.core) != Ok(before.core)
            {
                self.subscriber.remove(slot, before);
            }
            match location {
                Ok(at) => (self.subscriber).set(slot, at, wanted, self.state.slot(slot).turn),
                Err(code) => {
                    // An error is told in every answer.
                    self.state.change(slot);
                    refused.push(slot);
                    refusals.push(Err(code));
                }
            }
        }
        (refused, refusals)
    }

    fn answer(
        &mut self,
        context: &Context,
        terms: Terms,
        outcomes: impl Iterator<Item = (usize, Outcome)>,
    ) -> FetchResponse {
        let mut answers = Answers::new(context, terms);
        let (mut topics, mut last_topic) = (Vec::<FetchableTopicResponse>::new(), None);
        for (slot, outcome) in outcomes {
            if !self.state.tell(slot, &outcome) {
                continue;
            }
            let slot = self.state.slot(slot);
            let data = answers.partition(slot.topic.key(), slot.asked.partition, outcome);
            let is_same = last_topic.as_ref() == Some(&slot.topic);
            if let Some(topic) = topics.last_mut().filter(|_| is_same) {
                topic.partitions.push(data);
                continue;
            }
            let mut topic = FetchableTopicResponse {
                partitions: vec![data],
                ..Default::default()
            };
            match last_topic.insert(slot.topic.clone()) {
                SessionTopic::Name(name) => topic.topic = name.to_string(),
                SessionTopic::Id(id) => topic.topic_id = *id,
            }
            topics.push(topic);
        }
        FetchResponse {
            session_id: self.state.id,
            ..answers.finish(topics)
        }
    }
}

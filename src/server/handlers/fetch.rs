//! Fetch (key 1). A request names all its partitions, or continues its connection's session.

mod answer;
mod incremental;
mod locality;
mod reading;
mod session;
mod terms;

use super::leader_throttle::Throttled;
use crate::protocol::messages::{FetchRequest, FetchResponse, FetchTopic, FetchableTopicResponse};
use crate::server::Context;
use crate::shard::fetch::{Outcome, size_of_records};
use answer::Answers;
pub use incremental::OpenSession;
use reading::Reading;
pub use terms::READ_COMMITTED;
use terms::Terms;

pub async fn handle(context: &Context, request: FetchRequest) -> FetchResponse {
    if context.must_wait_to_fetch() {
        return FetchResponse::default();
    }
    let terms = Terms::of(context, &request);
    let session = match OpenSession::take_up(context, terms, &request) {
        Ok(session) => session,
        Err(error_code) => {
            return FetchResponse {
                error_code,
                ..Default::default()
            };
        }
    };
    let reading = Reading::begin(context, terms, &request).await;
    let response = match session {
        // Boxed, so that other fetches do not carry its future.
        Some(session) => Box::pin(session.fetch(context, terms, reading)).await,
        None => fetch_named(context, terms, reading, request).await,
    };
    if terms.follower().is_some() && context.config().is_clustered() {
        context.channel.is_follower.set(true);
    }
    response
}

async fn fetch_named(
    context: &Context,
    terms: Terms,
    mut reading: Reading<'_>,
    request: FetchRequest,
) -> FetchResponse {
    let (mut partitions, mut throttled) = (Vec::new(), Throttled::default());
    let (shard, image, access) = (context.shard(), context.image(), context.access());
    for named in &request.topics {
        let topic = terms.authorize(context, &access, &image, terms.key_of(named));
        if let (Some(follower), Ok(topic)) = (terms.follower(), topic) {
            for (slot, asked) in (partitions.len()..).zip(&named.partitions) {
                throttled.note(context, slot, topic, asked.partition, follower);
            }
        }
        partitions.extend(named.partitions.iter().map(|asked| {
            let location = topic.and_then(|topic| shard.locate(topic, asked.partition));
            (location, terms.wanted(context, &image, topic, asked))
        }));
    }
    drop(image);
    (shard.open_first(partitions.iter().filter_map(|(at, _)| at.ok()))).await;
    throttled.limit(context, &mut partitions, &mut reading.deadline);

    let long_poll = reading.long_poll();
    let read = async |limit, _| shard.fetch(&partitions, limit, &long_poll).await;
    let mut outcomes = reading.within_memory(&long_poll, Vec::new(), read).await;
    if context.access().differs_from(&access) {
        let keys = (request.topics.iter()).map(|it| (terms.key_of(it), it.partitions.len()));
        terms.withhold_forbidden(context, keys, &mut outcomes);
    }
    let sizes = (throttled.slots().iter()).map(|&slot| size_of_records(&outcomes[slot]));
    throttled.charge(context, sizes);
    reading.name_largest(&outcomes, |slot| partitions[slot].0.ok());
    answer_named(context, terms, request, outcomes)
}

fn answer_named(
    context: &Context,
    terms: Terms,
    request: FetchRequest,
    outcomes: Vec<Outcome>,
) -> FetchResponse {
    let (mut answers, mut outcomes) = (Answers::new(context, terms), outcomes.into_iter());
    let answer_topic = |topic: FetchTopic| {
        let key = terms.key_of(&topic);
        let partitions = (topic.partitions.iter().zip(outcomes.by_ref()))
            .map(|(asked, outcome)| answers.partition(key, asked.partition, outcome));
        FetchableTopicResponse {
            partitions: partitions.collect(),
            topic: topic.topic,
            topic_id: topic.topic_id,
        }
    };
    let responses = request.topics.into_iter().map(answer_topic).collect();
    answers.finish(responses)
}

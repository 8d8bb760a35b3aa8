//! A member's share session with one broker. It makes the requests, and the caller sends them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{replace, take};
use std::ops::RangeInclusive;

use bytes::Bytes;

use super::SharePartition;
use crate::ids::Offset;
use crate::protocol::messages::{
    AcknowledgementBatch, ForgottenShareTopic, ShareAcknowledgeRequest, ShareFetchRequest,
    ShareTopic, ShareTopicPartition, acknowledge_type, next_session_epoch,
};

const CLOSE: i32 = -1;
/// The Java consumer's default.
const MAX_BYTES: i32 = 50 << 20;

type Runs = Vec<(RangeInclusive<Offset>, u8)>;

/// It ends with its connection, or with an error in the head of an answer. The broker then takes
/// back the records that it holds.
pub struct ShareSession {
    group: String,
    member: String,
    epoch: i32,
    /// Those that the broker has in it.
    partitions: BTreeSet<SharePartition>,
    unsent: BTreeMap<SharePartition, Runs>,
}

impl ShareSession {
    pub fn new(group: &str, member: &str) -> Self {
        Self {
            group: group.into(),
            member: member.into(),
            epoch: 0,
            partitions: BTreeSet::new(),
            unsent: BTreeMap::new(),
        }
    }

    /// Notes an [`acknowledge_type`] for the next request.
    pub fn acknowledge(
        &mut self,
        partition: SharePartition,
        offsets: RangeInclusive<Offset>,
        kind: u8,
    ) {
        self.unsent
            .entry(partition)
            .or_default()
            .push((offsets, kind));
    }

    pub fn has_acknowledgements(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Reads from `wanted` alone, and carries the acknowledgements.
    pub fn fetch(
        &mut self,
        wanted: BTreeSet<SharePartition>,
        max_records: i32,
        max_wait_ms: i32,
    ) -> ShareFetchRequest {
        for &added in wanted.difference(&self.partitions) {
            self.unsent.entry(added).or_default();
        }
        // To acknowledge in a partition also adds it.
        self.partitions.extend(self.unsent.keys());
        let forgotten = self.partitions.difference(&wanted).map(|&it| (it, it.1));
        let forgotten_topics_data = nested(forgotten, |topic_id, partitions| ForgottenShareTopic {
            topic_id,
            partitions,
        });
        self.partitions = wanted;
        ShareFetchRequest {
            group_id: Some(self.group.clone()),
            member_id: Some(self.member.clone()),
            share_session_epoch: self.take_epoch(),
            max_wait_ms,
            min_bytes: 1,
            max_bytes: MAX_BYTES,
            max_records,
            batch_size: max_records,
            topics: self.take_topics(),
            forgotten_topics_data,
            ..Default::default()
        }
    }

    /// The acknowledgements alone. A fetch must have come first.
    pub fn acknowledgements(&mut self) -> ShareAcknowledgeRequest {
        let mut kinds = self.unsent.values().flatten().map(|run| run.1);
        ShareAcknowledgeRequest {
            group_id: Some(self.group.clone()),
            member_id: Some(self.member.clone()),
            is_renew_ack: kinds.any(|kind| kind == acknowledge_type::RENEW),
            share_session_epoch: self.take_epoch(),
            topics: self.take_topics(),
            ..Default::default()
        }
    }

    pub fn close(mut self) -> ShareAcknowledgeRequest {
        self.epoch = CLOSE;
        self.acknowledgements()
    }

    fn take_epoch(&mut self) -> i32 {
        let next = next_session_epoch(self.epoch);
        replace(&mut self.epoch, next)
    }

    fn take_topics(&mut self) -> Vec<ShareTopic> {
        let partitions = take(&mut self.unsent).into_iter().map(|(id, runs)| {
            let partition = ShareTopicPartition {
                partition_index: id.1,
                acknowledgement_batches: batches(runs),
            };
            (id, partition)
        });
        nested(partitions, |topic_id, partitions| ShareTopic {
            topic_id,
            partitions,
        })
    }
}

/// A broker wants them in ascending order.
fn batches(mut runs: Runs) -> Vec<AcknowledgementBatch> {
    runs.sort_unstable_by_key(|run| *run.0.start());
    let joined =
        runs.chunk_by(|left, right| left.1 == right.1 && right.0.start().since(*left.0.end()) == 1);
    let batch = |runs: &[(RangeInclusive<Offset>, u8)]| AcknowledgementBatch {
        first_offset: *runs[0].0.start(),
        last_offset: *runs[runs.len() - 1].0.end(),
        acknowledge_types: Bytes::copy_from_slice(&[runs[0].1]),
    };
    joined.map(batch).collect()
}

fn nested<T, Topic>(
    parts: impl Iterator<Item = (SharePartition, T)>,
    nest: impl Fn(uuid::Uuid, Vec<T>) -> Topic,
) -> Vec<Topic> {
    let mut topics = BTreeMap::<_, Vec<T>>::new();
    parts.for_each(|((topic, _), part)| topics.entry(topic).or_default().push(part));
    (topics.into_iter().map(|(id, parts)| nest(id, parts))).collect()
}

#[test]
fn a_fetch_names_only_what_has_changed() {
    use acknowledge_type::{ACCEPT, RELEASE};
    let id = |index| (uuid::Uuid::from_u128(1), index);
    let named = |request: &ShareFetchRequest| {
        let partitions = request.topics.iter().flat_map(|it| &it.partitions);
        let forgotten = request
            .forgotten_topics_data
            .iter()
            .flat_map(|it| it.partitions.clone());
        let named = Vec::from_iter(partitions.map(|it| it.partition_index));
        (
            request.share_session_epoch,
            named,
            Vec::from_iter(forgotten),
        )
    };
    let mut session = ShareSession::new("g", "m");
    assert_eq!(
        named(&session.fetch([id(0), id(1)].into(), 1, 0)),
        (0, vec![0, 1], vec![])
    );
    assert_eq!(
        named(&session.fetch([id(0), id(1)].into(), 1, 0)),
        (1, vec![], vec![])
    );

    for (first, last, kind) in [
        (7, 7, ACCEPT),
        (0, 2, ACCEPT),
        (3, 4, ACCEPT),
        (5, 5, RELEASE),
    ] {
        session.acknowledge(id(1), Offset(first)..=Offset(last), kind);
    }
    let request = session.fetch([id(0), id(2)].into(), 1, 0);
    assert_eq!(named(&request), (2, vec![1, 2], vec![1]));
    let sent = request.topics[0].partitions[0]
        .acknowledgement_batches
        .iter();
    let sent = sent.map(|it| (it.first_offset.0, it.last_offset.0, it.acknowledge_types[0]));
    assert_eq!(
        Vec::from_iter(sent),
        [(0, 4, ACCEPT), (5, 5, RELEASE), (7, 7, ACCEPT)]
    );
    assert_eq!(session.acknowledgements().share_session_epoch, 3);
    assert_eq!(session.close().share_session_epoch, CLOSE);
}

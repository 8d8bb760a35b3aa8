//! OffsetCommit and TxnOffsetCommit.

use super::{Coordinator, find_topic};
use crate::group::budget::Growth;
use crate::group::offsets::{TOPIC_BYTES, offset_bytes};
use crate::group::record::{CommittedOffset, FIXED_BYTES_MAX, OffsetKey, Record};
use crate::group::{Now, Topic, Topics};
use crate::ids::{ProducerEpoch, ProducerId, Timestamp};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{OffsetCommitRequest, OffsetCommitRequestPartition};

const FIRST_WITH_MEMBER_EPOCH: i16 = 9;

/// One partition of a request, with its topic or the reason that it cannot be committed.
type Entry<'a> = (
    &'a OffsetCommitRequestPartition,
    Result<Topic<'a>, ErrorCode>,
);

impl Coordinator {
    /// Returns each partition's outcome, in the request's order. Those that succeed share a batch.
    pub fn commit(
        &mut self,
        request: &OffsetCommitRequest,
        version: i16,
        topics: &impl Topics,
        now: Now,
    ) -> Vec<ErrorCode> {
        self.commit_as(request, version, None, topics, now)
    }

    /// As [`Self::commit`], for offsets that wait for the marker of this producer and epoch.
    pub fn commit_in_transaction(
        &mut self,
        request: &OffsetCommitRequest,
        producer: (ProducerId, ProducerEpoch),
        topics: &impl Topics,
        now: Now,
    ) -> Vec<ErrorCode> {
        self.commit_as(request, i16::MAX, Some(producer), topics, now)
    }

    fn commit_as(
        &mut self,
        request: &OffsetCommitRequest,
        version: i16,
        producer: Option<(ProducerId, ProducerEpoch)>,
        topics: &impl Topics,
        now: Now,
    ) -> Vec<ErrorCode> {
        let mut entries: Vec<Entry> = Vec::new();
        for given in &request.topics {
            let topic = find_topic(topics, &given.name, given.topic_id);
            entries.extend(given.partitions.iter().map(|partition| match topic {
                Ok(topic) if !topic.has_partition(partition.partition_index) => {
                    (partition, Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
                }
                _ => (partition, topic),
            }));
        }
        let admitted = self.admit_committer(request, &entries, version, now);
        let admitted = admitted.or_else(|code| match producer {
            Some(_) => excuse_in_transaction(request, code),
            None => Err(code),
        });
        let admitted = self.check_commits_offsets(&request.group_id).and(admitted);
        for (partition, topic) in entries.iter_mut().filter(|(_, topic)| topic.is_ok()) {
            if let Err(error) = admitted {
                *topic = Err(error);
            } else if is_too_long(metadata(partition), self.settings.offset_metadata_bytes_max) {
                *topic = Err(ErrorCode::OFFSET_METADATA_TOO_LARGE);
            }
        }
        let written = self.write_commits(request, &entries, producer, now);
        let outcomes = entries.iter().map(|(_, topic)| topic.and(written));
        outcomes
            .map(|outcome| outcome.err().unwrap_or_default())
            .collect()
    }

    fn admit_committer(
        &mut self,
        request: &OffsetCommitRequest,
        entries: &[Entry],
        version: i16,
        now: Now,
    ) -> Result<(), ErrorCode> {
        let generation = request.generation_id_or_member_epoch;
        if let Some(group) = self.any_modern(&request.group_id) {
            if version < FIRST_WITH_MEMBER_EPOCH && group.has_native_member(&request.member_id) {
                return Err(ErrorCode::UNSUPPORTED_VERSION);
            }
            let most = self.settings.offset_metadata_bytes_max;
            let storable = valid(entries).filter(|(it, _)| !is_too_long(metadata(it), most));
            let mut partitions = storable.map(|(it, topic)| (topic, it.partition_index));
            return group.admit_commit(&request.member_id, generation, &mut partitions);
        }
        let instance_id = request.group_instance_id.as_deref();
        let outcome = self.step(&request.group_id, now, |group, _| {
            (group.live).admit_commit(&request.member_id, instance_id, generation, now)
        });
        outcome.unwrap_or(match (generation, version) {
            (..0, _) => Ok(()),
            (_, 9..) => Err(ErrorCode::GROUP_ID_NOT_FOUND),
            _ => Err(ErrorCode::ILLEGAL_GENERATION),
        })
    }

    fn write_commits(
        &mut self,
        request: &OffsetCommitRequest,
        entries: &[Entry],
        producer: Option<(ProducerId, ProducerEpoch)>,
        now: Now,
    ) -> Result<(), ErrorCode> {
        let id = &request.group_id;
        if valid(entries).next().is_none() {
            return Ok(());
        }
        let sizes = valid(entries).map(|(partition, topic)| {
            FIXED_BYTES_MAX + id.len() + topic.name.len() + metadata(partition).len()
        });
        let record_bytes = sizes.sum();
        if !self.settings.fits_a_batch(record_bytes) {
            return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
        }
        self.admit_offsets(id, entries)?;
        match producer {
            Some(producer) => {
                self.budget.admit(Growth::Existing, record_bytes)?;
                self.batches.begin_transactional(producer);
            }
            None => (self.batches).reserve(record_bytes, self.settings.batch_bytes_max),
        }
        let expire_timestamp = match request.retention_time_ms {
            -1 => Timestamp::NONE,
            retention => now.timestamp.saturating_add(retention).max(Timestamp::ZERO),
        };
        for (partition, topic) in valid(entries) {
            let key = OffsetKey::new(id, topic.name, partition.partition_index);
            let committed = CommittedOffset {
                offset: partition.committed_offset,
                leader_epoch: partition.committed_leader_epoch,
                metadata: metadata(partition).to_owned(),
                commit_timestamp: match partition.commit_timestamp {
                    Timestamp::NONE => now.timestamp,
                    given => given,
                },
                topic_id: topic.id,
                expire_timestamp,
                ..Default::default()
            };
            if let Some((producer_id, _)) = producer {
                self.apply_pending(producer_id, &key, committed.clone());
                (self.batches).push(&Record::Offset(key, Some(committed)), now.timestamp);
            } else {
                self.write(Record::Offset(key, Some(committed)), now);
            }
        }
        if producer.is_some() {
            self.batches.close();
        }
        self.settle(id);
        Ok(())
    }

    /// A commit that only moves existing offsets takes no room, so it is never refused.
    fn admit_offsets(&self, id: &str, entries: &[Entry]) -> Result<(), ErrorCode> {
        let offsets = self.groups.get(id).map(|group| &group.offsets);
        let (mut growth, mut bytes, mut counted_topic) = (Growth::Existing, 0, None);
        for (partition, topic) in valid(entries) {
            if let Some(old) =
                offsets.and_then(|offsets| offsets.get(topic.name, partition.partition_index))
            {
                bytes += metadata(partition).len().saturating_sub(old.metadata.len());
                continue;
            }
            growth = Growth::NewMemberOrOffset;
            bytes += offset_bytes(id, topic.name, metadata(partition));
            let known_topic =
                offsets.is_some_and(|offsets| offsets.topics().contains_key(topic.name));
            if !known_topic && counted_topic.replace(topic.id) != Some(topic.id) {
                bytes += TOPIC_BYTES;
            }
        }
        match offsets {
            Some(_) => self.budget.admit(growth, bytes),
            None => self.admit_group(id, bytes),
        }
    }
}

/// A producer need not say which member it commits for, and may commit during a rebalance.
fn excuse_in_transaction(request: &OffsetCommitRequest, code: ErrorCode) -> Result<(), ErrorCode> {
    let is_anonymous = request.generation_id_or_member_epoch < 0
        && request.member_id.is_empty()
        && request.group_instance_id.is_none();
    match code {
        _ if is_anonymous => Ok(()),
        ErrorCode::REBALANCE_IN_PROGRESS => Ok(()),
        _ => Err(code),
    }
}

fn valid<'a>(
    entries: &[Entry<'a>],
) -> impl Iterator<Item = (&'a OffsetCommitRequestPartition, Topic<'a>)> {
    entries
        .iter()
        .filter_map(|&(partition, topic)| Some((partition, topic.ok()?)))
}

fn metadata(partition: &OffsetCommitRequestPartition) -> &str {
    partition.committed_metadata.as_deref().unwrap_or_default()
}

/// Kafka counts Java's characters, whatever the setting's name says.
fn is_too_long(metadata: &str, most: usize) -> bool {
    metadata.len() > most && metadata.encode_utf16().count() > most
}

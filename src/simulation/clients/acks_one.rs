//! A producer with `acks=1`, which retries nothing and reads back what it wrote. Its records may
//! be lost, so it has topics that no other client uses.

use std::ops::Range;

use super::client::is_retriable;
use super::{REPLICATED, Shift, UNREPLICATED};
use crate::batch::{self, BatchBuilder, Codec};
use crate::host::clock::system_ms;
use crate::ids::{LeaderEpoch, NodeId, Offset};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    FetchPartition, FetchRequest, FetchTopic, PartitionProduceData, ProduceRequest,
    TopicProduceData,
};
use crate::simulation::checks::{AcksOneLog, Period, Promise, RecordId};
use crate::simulation::cluster::Cluster;
use crate::simulation::{any, between, one_in, rest};

#[derive(Clone, Copy)]
struct Leader {
    node: NodeId,
    epoch: LeaderEpoch,
}

/// The one partition of a topic.
struct Target<'a> {
    cluster: &'a Cluster,
    topic: &'static str,
    /// Forgotten after any failure.
    leader: Option<Leader>,
    log: AcksOneLog,
}

pub async fn run(shift: &mut Shift, cluster: &Cluster) {
    let target = |topic| Target {
        cluster,
        topic,
        leader: None,
        log: AcksOneLog::default(),
    };
    let mut targets = vec![target(UNREPLICATED)];
    targets.extend((!cluster.layout.is_alone).then(|| target(REPLICATED)));
    let longest_rest = any(&[40, 150, 400]);
    while shift.goes_on() {
        let chosen = if one_in(3) { targets.len() - 1 } else { 0 };
        let acks = (0..any(&[1, 1, 2, 4])).map(|_| if one_in(12) { -1 } else { 1 });
        let acks = Vec::from_iter(acks);
        if targets[chosen].read_and_write(shift, &acks).await.is_some() {
            shift.note_round();
        }
        rest(0..=longest_rest).await;
    }
    for target in &mut targets {
        while target.check_everything(shift).await.is_none() {}
    }
}

impl Target<'_> {
    /// A lone replica may lose records only with the power, however often it is killed. Among
    /// several, whatever ends a leader's epoch may bring another that lacks them.
    fn period(&self, leader: Leader) -> Period {
        match self.topic {
            UNREPLICATED => Period(self.cluster.first().power_losses.get()),
            _ => Period(leader.epoch.0 as u64),
        }
    }

    /// One try. The read comes first, since it shows that the leader has reached its epoch.
    async fn read_and_write(&mut self, shift: &mut Shift, acks: &[i16]) -> Option<Offset> {
        let leader = match self.leader.take() {
            Some(leader) => leader,
            None => self.find_leader(shift).await?,
        };
        self.read(shift, leader).await?;
        let end = self.write(shift, leader, acks).await?;
        self.leader = Some(leader);
        Some(end)
    }

    /// One try. Once `acks=all` is answered, all before it can be read.
    async fn check_everything(&mut self, shift: &mut Shift) -> Option<()> {
        let end = self.read_and_write(shift, &[-1]).await?;
        let leader = self.leader.take()?;
        self.log.read_again();
        self.read(shift, leader).await?;
        let topic = self.topic;
        assert!(self.log.read_end() >= end, "{topic} ends before {end}");
        self.log.check_end(self.period(leader));
        Some(())
    }

    async fn find_leader(&mut self, shift: &mut Shift) -> Option<Leader> {
        self.log.read_again();
        rest(10..=200).await;
        let topics = shift.client.refresh().await?.topics;
        let topic = (topics.iter()).find(|topic| topic.name.as_deref() == Some(self.topic))?;
        let partition = topic.partitions.first()?;
        let (node, epoch) = (partition.leader_id, partition.leader_epoch);
        node.is_some().then_some(Leader { node, epoch })
    }

    /// Up to the high watermark.
    async fn read(&mut self, shift: &mut Shift, leader: Leader) -> Option<()> {
        let topic = self.topic;
        loop {
            let request = FetchRequest {
                topics: vec![FetchTopic {
                    topic: topic.into(),
                    partitions: vec![FetchPartition {
                        current_leader_epoch: leader.epoch,
                        fetch_offset: self.log.read_end(),
                        partition_max_bytes: 1 << 20,
                        ..Default::default()
                    }],
                    ..Default::default()
                }],
                ..Default::default()
            };
            let asked_in = self.period(leader);
            let mut answer = shift.client.call(leader.node, 12, request).await?;
            let answer = answer.responses.remove(0).partitions.remove(0);
            match answer.error_code {
                ErrorCode::NONE => {}
                ErrorCode::FENCED_LEADER_EPOCH | ErrorCode::UNKNOWN_LEADER_EPOCH => return None,
                code => {
                    assert!(is_retriable(code), "{} gets {code} for {topic}", shift.name);
                    return None;
                }
            }
            let periods = [asked_in, self.period(leader)];
            for (_, bytes) in batch::batches(&answer.records.into_bytes()) {
                assert!(batch::crc_matches(bytes), "{topic} serves a damaged batch");
                for record in batch::Records::decode(bytes).unwrap().iter() {
                    let record = record.unwrap();
                    let id = RecordId::from_be_bytes(record.key.unwrap().try_into().unwrap());
                    (self.log).check_read(record.offset, id, record.value.unwrap(), periods);
                }
            }
            if self.log.read_end() >= answer.high_watermark {
                return Some(());
            }
        }
    }

    fn next_request(&mut self, acks: i16, pipeline: usize) -> (ProduceRequest, Range<RecordId>) {
        let (mut builder, first) = (BatchBuilder::new(Codec::None), self.log.next_id());
        let ids = first..first + between(1..=3) as usize;
        for id in ids.clone() {
            // A large batch skips the journal.
            let is_large = id == first && one_in(100);
            let size = if is_large { 70_000 } else { between(0..=300) };
            let value = [self.topic.as_bytes(), &vec![id as u8; size as usize]].concat();
            builder.push(system_ms(), Some(&id.to_be_bytes()), Some(&value));
            self.log.add(value, pipeline);
        }
        let request = ProduceRequest {
            transactional_id: None,
            acks,
            timeout_ms: 2000,
            topic_data: vec![TopicProduceData {
                name: self.topic.into(),
                partition_data: vec![PartitionProduceData {
                    index: 0,
                    records: builder.finish().into(),
                }],
                ..Default::default()
            }],
        };
        (request, ids)
    }

    /// Sends a batch for each of `acks` at once. Gives where the last one ends, if all succeed.
    async fn write(&mut self, shift: &mut Shift, leader: Leader, acks: &[i16]) -> Option<Offset> {
        let (topic, pipeline, period) = (self.topic, self.log.next_id(), self.period(leader));
        let next = |&acks: &i16| self.next_request(acks, pipeline);
        let (requests, batches): (Vec<_>, Vec<_>) = acks.iter().map(next).unzip();
        let answers = shift.client.pipeline(leader.node, 11, &requests).await;
        let mut ends = Vec::new();
        for ((answer, ids), &acks) in answers.iter().zip(batches).zip(acks) {
            let answer = &answer.responses[0].partition_responses[0];
            let (code, base) = (answer.error_code, answer.base_offset);
            tracing::debug!("acks={acks}: records {ids:?} for {topic}: {code} at {base}");
            ids.clone().for_each(|id| self.log.note_answer(id));
            if code != ErrorCode::NONE {
                let is_excused =
                    code == ErrorCode::INVALID_TIMESTAMP && shift.ledger.has_wrong_clock.get();
                assert!(is_retriable(code) || is_excused, "{topic} answers {code}");
                continue;
            }
            let promise = match acks {
                1 => Promise::During(period),
                _ => Promise::Always,
            };
            ends.push(base + ids.len() as i64);
            (ids.zip(base.onwards())).for_each(|(id, offset)| self.log.learn(id, offset, promise));
        }
        if ends.len() < acks.len() {
            return None;
        } else if topic == UNREPLICATED && acks.ends_with(&[1]) {
            shift.ledger.acks_one.note();
        }
        ends.pop()
    }
}

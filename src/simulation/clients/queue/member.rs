//! One member. It fetches from any leader, and answers for those records with its next request there.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::super::client::{Client, Role};
use super::super::{AGING, COMPACTED, FIRST_PLACES, KEPT};
use crate::batch;
use crate::host::simulated::elapsed;
use crate::ids::{NodeId, Offset};
use crate::protocol::ErrorCode;
use crate::protocol::messages::acknowledge_type::{ACCEPT, GAP, REJECT, RELEASE};
use crate::protocol::messages::*;
use crate::simulation::checks::{Ledger, Place, RecordId};
use crate::simulation::cluster::Cluster;
use crate::simulation::{any, one_in};

pub struct Member {
    client: Client,
    ledger: Rc<Ledger>,
    group: &'static str,
    name: &'static str,
    has_joined: bool,
    sessions: BTreeMap<NodeId, Session>,
}

#[derive(Default)]
struct Session {
    epoch: i32,
    places: Vec<Place>,
    /// What it will say of each record, and when it got them.
    answers: BTreeMap<(Place, Offset), u8>,
    received: Duration,
}

impl Member {
    pub fn new(
        cluster: &Cluster,
        ledger: &Rc<Ledger>,
        group: &'static str,
        name: &'static str,
    ) -> Self {
        Self {
            client: Client::new(cluster),
            ledger: ledger.clone(),
            group,
            name,
            has_joined: false,
            sessions: BTreeMap::new(),
        }
    }

    async fn beat(&mut self, member_epoch: i32) {
        let request = ShareGroupHeartbeatRequest {
            group_id: self.group.into(),
            member_id: self.name.into(),
            member_epoch,
            subscribed_topic_names: Some([KEPT, COMPACTED, AGING].map(String::from).into()),
            ..Default::default()
        };
        self.client
            .insist((Role::Group, self.group), 1, request, |it| it.error_code)
            .await;
    }

    pub async fn leave(mut self) {
        self.beat(-1).await;
    }

    /// Says whether a leader has answered without an error.
    pub async fn work(&mut self, is_diligent: bool) -> bool {
        if !std::mem::replace(&mut self.has_joined, true) || one_in(10) {
            self.beat(0).await;
        }
        let place = any(&FIRST_PLACES);
        let node = self.client.leader(place).await;
        let mut session = self.sessions.remove(&node).unwrap_or_default();
        session
            .places
            .extend((!session.places.contains(&place)).then_some(place));
        let request = ShareFetchRequest {
            group_id: Some(self.group.into()),
            member_id: Some(self.name.into()),
            share_session_epoch: session.epoch,
            max_wait_ms: any(&[0, 100]),
            min_bytes: 1,
            max_bytes: if is_diligent {
                i32::MAX
            } else {
                any(&[600, i32::MAX])
            },
            max_records: if is_diligent { 500 } else { any(&[2, 30, 500]) },
            batch_size: 10,
            share_acquire_mode: one_in(2).into(),
            topics: session
                .places
                .iter()
                .map(|&place| self.topic(place, &session))
                .collect(),
            ..Default::default()
        };
        let (asked, answers) = (elapsed(), std::mem::take(&mut session.answers));
        let answer = self.client.call(node, 2, request).await;
        let Some(answer) = answer.filter(|it| !it.error_code.is_error()) else {
            self.client.forget_leader(place);
            return false;
        };
        let (held, mut is_clean) = (session.received..asked, true);
        for topic in answer.responses {
            for data in topic.partitions {
                let place = (self.client.topic_ids[&topic.topic_id], data.partition_index);
                let confirmed = answers
                    .iter()
                    .filter(|((at, _), _)| *at == place && !data.acknowledge_error_code.is_error());
                for (&(_, offset), &kind) in confirmed {
                    self.ledger
                        .queue
                        .borrow_mut()
                        .confirm(place, offset, &held, kind != RELEASE);
                }
                match data.error_code {
                    ErrorCode::NONE => self.receive(place, data, asked, is_diligent, &mut session),
                    // Java's consumer gets over no others.
                    ErrorCode::NOT_LEADER_OR_FOLLOWER
                    | ErrorCode::FENCED_LEADER_EPOCH
                    | ErrorCode::KAFKA_STORAGE_ERROR
                    | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                    | ErrorCode::UNKNOWN_TOPIC_ID => {
                        self.client.forget_leader(place);
                        is_clean = false;
                    }
                    code => panic!("a share fetch of {place:?} gets {code}"),
                }
            }
        }
        (session.epoch, session.received) = (session.epoch + 1, elapsed());
        // Otherwise it opens the session anew, and the locks run out.
        if is_clean && (is_diligent || !one_in(30)) {
            self.sessions.insert(node, session);
        }
        is_clean
    }

    fn topic(&self, place: Place, session: &Session) -> ShareTopic {
        let answers = session.answers.iter().filter(|((at, _), _)| *at == place);
        let batches = answers.map(|(&(_, offset), &kind)| {
            if kind == ACCEPT {
                self.ledger.queue.borrow_mut().try_to_accept(place, offset);
            }
            AcknowledgementBatch {
                first_offset: offset,
                last_offset: offset,
                acknowledge_types: vec![kind].into(),
            }
        });
        let known = self
            .client
            .topic_ids
            .iter()
            .find(|(_, name)| **name == place.0);
        ShareTopic {
            topic_id: *known.unwrap().0,
            partitions: vec![ShareTopicPartition {
                partition_index: place.1,
                acknowledgement_batches: batches.collect(),
            }],
        }
    }

    fn receive(
        &self,
        place: Place,
        data: SharePartitionData,
        asked: Duration,
        is_diligent: bool,
        session: &mut Session,
    ) {
        let mut ids = BTreeMap::new();
        for (_, bytes) in batch::batches(&data.records.into_bytes()) {
            for record in batch::Records::decode(bytes).unwrap().iter() {
                let mut record = record.unwrap();
                let id = record.headers.next().expect("no marker is sent").1.unwrap();
                ids.insert(
                    record.offset,
                    RecordId::from_be_bytes(id.try_into().unwrap()),
                );
            }
        }
        let ranges = data.acquired_records.iter();
        for offset in ranges
            .flat_map(|it| it.first_offset.0..=it.last_offset.0)
            .map(Offset)
        {
            self.ledger.queue.borrow_mut().deliver(place, offset, asked);
            let kind = ids.get(&offset).map_or(GAP, |&id| {
                let mut records = self.ledger.records.borrow_mut();
                records.learn(place, offset, id);
                records.read_committed(id, true);
                match !is_diligent && one_in(8) {
                    true => any(&[RELEASE, RELEASE, REJECT]),
                    false => ACCEPT,
                }
            });
            session.answers.insert((place, offset), kind);
        }
    }
}

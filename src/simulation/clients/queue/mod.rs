//! A share group that reads what the producers write. Now and then it is reset, or deleted and made again.

mod member;

use std::collections::BTreeSet;
use std::rc::Rc;

use futures_lite::future::zip;

use super::client::{Client, Role};
use super::{FIRST_PLACES, KEPT, Shift};
use crate::batch;
use crate::ids::Offset;
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::simulation::checks::Ledger;
use crate::simulation::cluster::Cluster;
use crate::simulation::{between, one_in, rest};
use member::Member;

pub const DEAD_LETTERS: &str = "dlq.queue";
const GROUPS: [&str; 3] = ["queue-0", "queue-1", "queue-2"];
const GROUP_RESOURCE: i8 = 32;
const SETTINGS: [(&str, &str); 4] = [
    ("share.auto.offset.reset", "earliest"),
    ("share.isolation.level", "read_committed"),
    ("errors.deadletterqueue.topic.name", DEAD_LETTERS),
    ("errors.deadletterqueue.copy.record.enable", "true"),
];

/// Before any fault, so that no leader goes by the defaults.
pub async fn configure(client: &mut Client) {
    let configs = SETTINGS.map(|(name, value)| AlterableConfig {
        name: name.into(),
        value: Some(value.into()),
    });
    let resources = GROUPS.map(|group| AlterConfigsResource {
        resource_type: GROUP_RESOURCE,
        resource_name: group.into(),
        configs: configs.to_vec(),
    });
    let request = AlterConfigsRequest {
        resources: resources.into(),
        ..Default::default()
    };
    let is_done =
        |answer: AlterConfigsResponse| answer.responses.iter().all(|it| !it.error_code.is_error());
    while !client
        .call_any(2, request.clone())
        .await
        .is_some_and(is_done)
    {
        rest(50..=100).await;
    }
}

pub async fn run(shift: &mut Shift, cluster: &Cluster) {
    while shift.goes_on() {
        let (number, rounds) = (shift.ledger.queue.borrow().group, between(8..=60));
        let work = async |name| {
            let mut member = Member::new(cluster, &shift.ledger, GROUPS[number], name);
            for _ in (0..rounds).take_while(|_| shift.goes_on()) {
                if member.work(false).await {
                    shift.note_round();
                }
                rest(0..=150).await;
            }
            member.leave().await;
        };
        zip(work("first"), work("second")).await;
        if shift.goes_on() && number + 1 < GROUPS.len() {
            let mut admin = Client::new(cluster);
            let is_done = start_over(&mut admin, GROUPS[number]).await;
            let mut queue = shift.ledger.queue.borrow_mut();
            queue.start_over();
            // A request that may yet take effect would pass for a fault.
            queue.group += usize::from(admin.has_request_astray || !is_done);
        }
    }
}

async fn start_over(admin: &mut Client, group: &str) -> bool {
    let (coordinator, deletes) = ((Role::Group, group), one_in(2));
    let topics = FIRST_PLACES.map(
        |(topic, partition_index)| AlterShareGroupOffsetsRequestTopic {
            topic_name: topic.into(),
            partitions: vec![AlterShareGroupOffsetsRequestPartition {
                partition_index,
                start_offset: Offset::ZERO,
            }],
        },
    );
    let (group_id, groups_names) = (group.into(), vec![group.into()]);
    let code = if deletes {
        let code = |it: &DeleteGroupsResponse| it.results[0].error_code;
        code(
            &admin
                .insist(coordinator, 2, DeleteGroupsRequest { groups_names }, code)
                .await,
        )
    } else {
        let request = AlterShareGroupOffsetsRequest {
            group_id,
            topics: topics.into(),
        };
        admin
            .insist(coordinator, 0, request, |it| it.error_code)
            .await
            .error_code
    };
    match code {
        ErrorCode::NONE | ErrorCode::GROUP_ID_NOT_FOUND => {
            tracing::debug!("a share group starts over")
        }
        // A heartbeat that was given up has arrived after all.
        ErrorCode::NON_EMPTY_GROUP => return false,
        code => panic!("{group} cannot start over: {code}"),
    }
    true
}

/// Works until the group is past every committed record, each of which must then be accounted for.
pub async fn drain(cluster: &Cluster, ledger: &Rc<Ledger>) {
    let group = GROUPS[ledger.queue.borrow().group];
    let (mut member, mut admin) = (
        Member::new(cluster, ledger, group, "last"),
        Client::new(cluster),
    );
    let committed = [0, 1].map(|index| ledger.records.borrow().committed((KEPT, index)));
    let topics = Some(vec![DescribeShareGroupOffsetsRequestTopic {
        topic_name: KEPT.into(),
        partitions: vec![0, 1],
    }]);
    let groups = vec![DescribeShareGroupOffsetsRequestGroup {
        group_id: group.into(),
        topics,
    }];
    let request = DescribeShareGroupOffsetsRequest { groups };
    loop {
        member.work(true).await;
        let answer = admin
            .insist((Role::Group, group), 1, request.clone(), |it| {
                it.groups[0].error_code
            })
            .await;
        let mut starts = answer.groups[0].topics[0].partitions.iter().zip(&committed);
        if starts
            .all(|(found, offsets)| offsets.last().is_none_or(|last| *last < found.start_offset))
        {
            break;
        }
    }
    let dead_letters = read_dead_letters(&mut admin, group).await;
    for (offsets, index) in committed.iter().zip(0..) {
        ledger
            .queue
            .borrow()
            .check_handled((KEPT, index), offsets, &dead_letters);
    }
}

async fn read_dead_letters(client: &mut Client, group: &str) -> BTreeSet<(String, Offset)> {
    let (mut found, mut next) = (BTreeSet::new(), Offset::ZERO);
    loop {
        let answer = client
            .call_any(
                12,
                super::reader::request_for((DEAD_LETTERS, 0), next, 1 << 20),
            )
            .await;
        let data = answer.map(|mut it| it.responses.remove(0).partitions.remove(0));
        let Some(data) = data.filter(|it| !it.error_code.is_error()) else {
            rest(5..=20).await;
            continue;
        };
        for (header, bytes) in batch::batches(&data.records.into_bytes()) {
            for record in batch::Records::decode(bytes).unwrap().iter() {
                let texts = record
                    .unwrap()
                    .headers
                    .map(|(_, value)| str::from_utf8(value.unwrap()).unwrap());
                let [topic, index, offset, by, ..] = Vec::from_iter(texts)[..] else {
                    panic!("a dead letter lacks its headers");
                };
                found.extend(
                    (by == group).then(|| (format!("{topic}-{index}"), offset.parse().unwrap())),
                );
            }
            next = header.next_offset();
        }
        if next >= data.high_watermark {
            return found;
        }
    }
}

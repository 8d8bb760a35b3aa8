//! Share groups: what members get, and what outlasts a restart.

mod administration;
mod dead_letters;
mod member;

use kafka_protocol::ResponseError;

use crate::cli::Cli;
use crate::monitoring::{admin_of, metric};
use crate::support::cluster::Cluster;
use crate::support::{Batch, Broker, Record, wait_for, wait_until};
use member::{ACCEPT, Member, REJECT, RELEASE, configure, progress};

const SETTINGS: [(&str, &str); 8] = [
    ("group.share.assignment.interval.ms", "0"),
    ("offsets.topic.num.partitions", "1"),
    ("share.coordinator.state.topic.num.partitions", "2"),
    ("share.coordinator.state.topic.prune.interval.ms", "100"),
    ("group.share.min.record.lock.duration.ms", "1000"),
    ("group.share.max.record.lock.duration.ms", "600000"),
    ("group.share.record.lock.duration.ms", "600000"),
    ("group.share.max.share.sessions", "4"),
];
const EARLIEST: (&str, &str) = ("share.auto.offset.reset", "earliest");

#[test]
fn answers_and_counts_outlast_a_kill_and_a_trimmed_log() {
    let mut broker = Broker::start_with(&SETTINGS);
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    client.produce(&topic.partition(0), &Batch::of(["too early"]));
    let mut member = Member::join(broker.client(), &topic);
    // The group starts at the end, and that is on record before anything is delivered.
    wait_until("the group has a start", || {
        member.poll(0).is_empty() && progress(&mut client, &topic) == [1]
    });
    broker.kill_and_restart();
    let mut client = broker.client();
    client.produce(&topic.partition(0), &Batch::of(["a", "b", "c", "d"]));
    let mut member = Member::new(broker.client(), &topic);
    assert_eq!(
        member.receive(),
        [(0, 1, 1), (0, 2, 1), (0, 3, 1), (0, 4, 1)]
    );
    assert_eq!(member.answer(0, 1, &[RELEASE, ACCEPT, REJECT]), Ok(()));
    wait_until("the lag is measured", || {
        metric(admin_of(&broker), "skidway_group_lag_records", &[]) == 2.0
    });
    assert_eq!(
        metric(admin_of(&broker), "skidway_share_acquired_records", &[]),
        1.0
    );
    let state = crate::support::Topic {
        name: "__share_group_state".into(),
        id: client.describe_topic("__share_group_state").topic_id,
    };
    wait_until("the state is trimmed", || {
        let ranges = [0, 1].map(|index| client.offsets(&state.partition(index)));
        ranges.iter().map(|it| it.end - it.start).sum::<i64>() == 1
    });

    broker.kill_and_restart();
    let mut member = Member::new(broker.client(), &topic);
    assert_eq!(member.receive(), [(0, 1, 2), (0, 4, 1)]);
    assert_eq!(
        member.answer(0, 2, &[ACCEPT]),
        Err(ResponseError::InvalidRecordState)
    );
}

#[test]
fn a_waiting_fetch_gets_what_is_appended_given_back_or_expired() {
    let broker = Broker::start_with(&SETTINGS);
    let mut client = broker.client();
    configure(&mut client, &[EARLIEST]);
    let topic = client.new_topic(1, &[]);
    let [mut first, mut second, mut third] =
        [(); 3].map(|()| Member::join(broker.client(), &topic));
    let waiting = first.begin_poll(i32::MAX);
    client.produce(&topic.partition(0), &Batch::of(["a"]));
    assert_eq!(first.end_poll(waiting), [(0, 0, 1)]);

    assert_eq!(second.poll(0), []);
    assert_eq!(
        second.answer(0, 0, &[ACCEPT]),
        Err(ResponseError::InvalidRecordState)
    );
    configure(
        &mut client,
        &[EARLIEST, ("share.record.lock.duration.ms", "1000")],
    );
    let waiting = second.begin_poll(i32::MAX);
    drop(first);
    assert_eq!(second.end_poll(waiting), [(0, 0, 2)]);
    assert_eq!(third.poll(i32::MAX), [(0, 0, 3)]);
}

#[test]
fn a_backlog_on_the_disk_is_shared_fairly_between_partitions() {
    let mut broker = Broker::start_with(&SETTINGS);
    let mut client = broker.client();
    configure(&mut client, &[EARLIEST]);
    let topic = client.new_topic(4, &[]);
    for index in (0..4).cycle().take(24) {
        client.produce(&topic.partition(index), &Batch::of(vec![[7; 1000]; 50]));
    }
    broker.restart();
    broker
        .client()
        .delete_records(&topic.partition(3), 75)
        .unwrap();
    let mut member = Member::join(broker.client(), &topic);
    let mut next = [0, 0, 0, 75];
    while next != [300; 4] {
        let got = member.receive();
        for run in got.chunk_by(|left, right| left.0 == right.0) {
            let (index, first, _) = run[0];
            assert_eq!(first, next[index as usize]);
            next[index as usize] += run.len() as i64;
            assert_eq!(
                member.answer(index, first, &vec![ACCEPT; run.len()]),
                Ok(())
            );
        }
        let is_starved = next.contains(&300) && next[..3].contains(&0);
        assert!(!is_starved, "{next:?}");
    }
    assert_eq!(progress(&mut broker.client(), &topic), [300; 4]);
}

#[test]
fn a_group_can_start_some_time_ago() {
    let broker = Broker::start_with(&SETTINGS);
    let mut client = broker.client();
    configure(
        &mut client,
        &[("share.auto.offset.reset", "by_duration:PT1H")],
    );
    let topic = client.new_topic(2, &[]);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let records = [180, 120, 10, 5].map(|minutes| Record::new("job").at(now - minutes * 60_000));
    client.produce(&topic.partition(0), &Batch::new(&records));
    client.produce(&topic.partition(1), &Batch::new(&records[..2]));
    let mut member = Member::join(broker.client(), &topic);
    assert_eq!(member.receive(), [(0, 2, 1), (0, 3, 1)]);
    wait_until(
        "a partition with only old records starts at its end",
        || member.poll(0).is_empty() && progress(&mut client, &topic) == [2, 2],
    );
}

#[test]
fn sessions_are_limited_and_end_with_their_connections() {
    let broker = Broker::start_with(&SETTINGS);
    let topic = broker.client().new_topic(1, &[]);
    let mut members = Vec::from_iter((0..5).map(|_| Member::new(broker.client(), &topic)));
    let codes = Vec::from_iter(members.iter_mut().map(Member::open));
    assert_eq!(codes, [0, 0, 0, 0, 133]);
    members.remove(0);
    wait_until("there is room", || members[3].open() == 0);
}

#[test]
fn records_that_take_the_offsets_of_lost_ones_are_delivered() {
    let mut cluster = Cluster::start(3, &SETTINGS);
    configure(&mut cluster.client(2), &[EARLIEST]);
    let settings = [
        ("unclean.leader.election.enable", "true"),
        ("min.insync.replicas", "1"),
    ];
    let topic = cluster.new_topic(&[&[0, 1]], &settings);
    let partition = topic.partition(0);
    cluster.client(0).produce(&partition, &Batch::of(["kept"]));
    wait_for("the group's coordinator is found", || {
        (0..3).find(|&id| Member::new(cluster.client(id), &topic).beat(0) == 0)
    });
    assert_eq!(Member::new(cluster.client(0), &topic).receive().len(), 1);
    cluster.node(1).terminate();
    cluster.wait_for_isr(&partition, &[0]);
    cluster
        .client(0)
        .produce(&partition, &Batch::of(["lost", "lost"]));
    let (mut member, mut held) = (Member::new(cluster.client(0), &topic), 0);
    while held < 3 {
        held += member.receive().len();
    }
    assert_eq!(member.answer(0, 0, &[ACCEPT; 3]), Ok(()));

    cluster.kill(0);
    cluster.start_nodes(&[1]);
    cluster.wait_for_isr(&partition, &[1]);
    let new = Batch::of(["new"; 3]);
    wait_until("the new leader takes records", || {
        cluster.client(1).try_produce(&partition, &new).is_ok()
    });
    assert_eq!(
        Member::new(cluster.client(1), &topic).receive(),
        [(0, 1, 1), (0, 2, 1), (0, 3, 1)]
    );
}

#[test]
fn a_member_over_its_quota_gets_small_answers_and_nothing_by_connecting_again() {
    let broker = Broker::start_with(&SETTINGS);
    let mut client = broker.client();
    configure(&mut client, &[EARLIEST]);
    let topic = client.new_topic(1, &[]);
    for _ in 0..2 {
        client.produce(&topic.partition(0), &Batch::filler(200_000));
    }
    let mut member = Member::join(broker.client(), &topic);
    Cli(&broker).ok("quotas --alter --user ANONYMOUS --add-config consumer_byte_rate=1000");
    assert_eq!(member.receive(), [(0, 0, 1)]);
    assert!(Member::new(broker.client(), &topic).poll(1000).is_empty());
}

mod recovery;

use std::path::Path;

use super::clients::{Client, create, set_vote};
use super::cluster::{Cluster, DATA_DIR, Member};
use super::runner::{run_seed, run_seeds};
use super::{rest, run, until};
use crate::host::disk::Fs;
use crate::host::disk::simulated::SimulatedFs;
use crate::host::simulated::DiskPace;
use crate::protocol::ErrorCode;

/// A change to the broker changes what a seed does, so each fault also has a test of its own.
const ONCE_FAILED: [u64; 15] = [
    46, 102, 187, 283, 452, 553, 1978, 2452, 3062, 4751, 4758, 12984, 13555, 16743, 19234,
];
/// Its cluster has three nodes.
const OF_THREE: u64 = 2;
const OF_FIVE: u64 = 1;

#[test]
fn a_seed_gives_the_same_trace_in_another_process() {
    let [first, again, other] = [1, 1, 2].map(|seed| run_seed(seed, true).output);
    assert!(first.lines().count() > 100, "{first}");
    let differing = first.lines().zip(again.lines()).find(|(a, b)| a != b);
    assert_eq!((differing, first.len()), (None, again.len()));
    assert_ne!(first, other);
}

#[test]
fn fixed_seeds_keep_every_promise() {
    let summary = run_seeds(ONCE_FAILED.into_iter().chain(100_000..100_070), false);
    assert!(summary.failed.is_empty(), "{:#?}", summary.failed);
    for path in [
        "a kill follows an answer to acks=1",
        "a request waits for a partition to open",
        "a damaged range is mended",
        "the balancer evens the nodes out",
    ] {
        assert!(summary.reached.contains_key(path), "in no seed {path}");
    }
}

async fn keep_down(members: &[Member], milliseconds: u64) {
    for member in members {
        member.holds.set(1);
        member.machine.lose_power();
    }
    rest(milliseconds..=milliseconds).await;
    members.iter().for_each(|member| member.holds.set(0));
}

fn three_of(cluster: &Cluster) -> &[Member; 3] {
    cluster.members[..].try_into().unwrap()
}

#[test]
fn a_node_that_starts_with_a_wrong_clock_deletes_nothing_while_no_majority_can_tell() {
    for wrong in 0..2 {
        run(OF_THREE, async move |cluster, ledger| {
            let members = three_of(cluster);
            rest(2000..=2000).await;
            ledger.has_wrong_clock.set(true);
            members[wrong].machine.set_clock_offset(30 * 86_400_000);
            keep_down(members, 0).await;
            keep_down(&members[2..], 10_000).await;
        });
    }
}

#[test]
fn a_node_with_a_new_disk_outwaits_a_quorum_that_comes_and_goes() {
    run(OF_THREE, async |cluster, _| {
        let members = three_of(cluster);
        members.iter().for_each(|it| it.machine.lose_power());
        members[0].wipe();
        rest(200..=200).await;
        until(|| members[1].image().is_some()).await;
        rest(1500..=1500).await;
        keep_down(&members[1..], 10_000).await;
    });
}

fn text_of(fs: &dyn Fs, name: &str) -> String {
    let bytes = fs.read_whole(&Path::new(DATA_DIR).join(name));
    String::from_utf8(bytes.unwrap_or_default()).unwrap()
}

/// A copy of the node's disk, from the first moment at which the file holds `text`.
async fn copy_when(member: &Member, name: &str, text: &str) -> SimulatedFs {
    let slow = std::time::Duration::from_millis(20);
    member.machine.set_disk_pace(DiskPace::Within(slow));
    while !text_of(&member.machine.fs(), name).contains(text) {
        rest(1..=1).await;
    }
    member.machine.set_disk_pace(DiskPace::USUAL);
    member.machine.fs().copy(true)
}

fn raft_id(member: &Member) -> u64 {
    member.image().unwrap().1.broker(member.id).unwrap().raft_id
}

async fn restart_from(member: &Member, copy: &SimulatedFs) {
    until(|| member.image().is_some()).await;
    member.machine.kill();
    member.machine.replace_disk(copy.copy(true));
    rest(200..=200).await;
    until(|| member.image().is_some()).await;
}

#[test]
fn a_start_from_a_copy_that_was_about_to_register_is_a_new_run_each_time() {
    run(OF_THREE, async |cluster, _| {
        let member = &three_of(cluster)[1];
        member.machine.kill();
        let copy = copy_when(member, "skidway-runs", r#""attempts":["#).await;
        restart_from(member, &copy).await;
        restart_from(member, &copy).await;
    });
}

#[test]
fn a_copy_from_before_the_first_vote_does_not_vote_under_the_same_id() {
    run(OF_THREE, async |cluster, _| {
        let member = &three_of(cluster)[1];
        member.machine.kill();
        member.wipe();
        let copy = copy_when(member, "skidway-runs", "attempts").await;
        until(|| member.image().is_some()).await;
        let first = raft_id(member);
        restart_from(member, &copy).await;
        assert_ne!(raft_id(member), first);
    });
}

#[test]
fn a_replica_that_finds_no_room_for_its_files_is_not_taken_to_have_lost_records() {
    run(OF_THREE, async |cluster, _| {
        let full = &three_of(cluster)[1];
        rest(1000..=1000).await;
        full.is_short_of_space.set(true);
        full.machine.fs().set_available(64 << 10);
        create(&mut Client::new(cluster), "late", 30, "").await;
        rest(2000..=2000).await;
        let image = cluster.image().unwrap();
        let states = &image.topic("late").unwrap().partitions;
        assert!(
            states.iter().any(|it| it.offline == [full.id]),
            "{states:?}"
        );
        assert!(states.iter().all(|it| it.emptied.is_empty()), "{states:?}");
        full.machine.fs().make_unlimited();
        full.machine.kill();
    });
}

#[test]
fn a_copy_does_not_take_former_voters_for_ones_that_have_lost_their_logs() {
    run(OF_FIVE, async |cluster, _| {
        let (members, mut client) = (&cluster.members, Client::new(cluster));
        let mut set_votes = async |votes| {
            for member in &members[3..=4] {
                while set_vote(&mut client, member.id, votes).await != Some(ErrorCode::NONE) {}
            }
            rest(50..=50).await;
        };
        set_votes(true).await;
        let (copy, first) = (members[2].machine.fs().copy(true), raft_id(&members[2]));
        set_votes(false).await;
        members.iter().for_each(|member| member.machine.kill());
        members[2].machine.replace_disk(copy);
        rest(200..=200).await;
        until(|| members[2].image().is_some()).await;
        assert_ne!(raft_id(&members[2]), first);
    });
}

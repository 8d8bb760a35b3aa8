use super::cluster::{Cluster, Member};
use super::runner::{run_seed, run_seeds};
use super::{rest, run, until};

/// A change to the broker changes what a seed does, so each fault also has a test of its own.
const ONCE_FAILED: [u64; 10] = [46, 102, 187, 283, 452, 640, 763, 1592, 1633, 1978];
/// Its cluster has three nodes.
const OF_THREE: u64 = 2;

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
    let summary = run_seeds(ONCE_FAILED.into_iter().chain(100_000..100_100), false);
    assert!(summary.failed.is_empty(), "{:#?}", summary.failed);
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
            members[wrong].machine.set_clock_offset(7_200_000);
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

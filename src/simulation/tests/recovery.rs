//! Two of three voters are lost, and the quorum is rebuilt on the third while the clients run.
//!
//! The two fail one after the other, so the survivor has all that was acknowledged, and every
//! promise of a seed must hold. Among those are that no epoch has two leaders or two runs.

use std::cell::RefCell;
use std::rc::Rc;

use super::{OF_THREE, three_of};
use crate::controller::Recoverer;
use crate::host::simulated::{Machine, network};
use crate::ids::ProducerId;
use crate::simulation::cluster::{Cluster, Member};
use crate::simulation::{in_time, one_in, rest, run, until};

/// Where a recovered quorum's versions begin.
const RECOVERED: u64 = 1 << 40;

fn stop(member: &Member) {
    member.holds.set(1);
    member.machine.kill();
}

fn version(member: &Member) -> Option<u64> {
    member.image().map(|(version, _)| version)
}

async fn wait_for(what: &str, condition: impl FnMut() -> bool) {
    in_time(what, until(condition), String::new).await;
}

/// On the last node, which is stopped. `None` if it crashes, after that many disk operations.
async fn recover(cluster: &Cluster, crash: Option<u64>) -> Option<Result<(), String>> {
    let survivor = &three_of(cluster)[2];
    let (config, outcome) = (
        cluster.config_of(survivor).unwrap(),
        Rc::new(RefCell::new(None)),
    );
    let ended = outcome.clone();
    survivor.machine.start(async move {
        let recovered = async {
            let recoverer = Recoverer::open(config).await?;
            let plan = recoverer.plan().await?;
            recoverer.carry_out(&plan).await
        };
        let result = recovered.await.map_err(|error| format!("{error:#}"));
        if !Machine::current().fs().has_crashed() {
            ended.replace(Some(result));
        }
    });
    if let Some(operations) = crash {
        survivor.crash_after(operations, one_in(2));
    }
    until(|| !survivor.machine.is_running()).await;
    outcome.take()
}

async fn lose_two_voters(cluster: &Cluster) {
    let [first, second, survivor] = three_of(cluster);
    rest(1500..=1500).await;
    cluster.become_whole().await;
    stop(first);
    rest(2500..=2500).await;
    stop(survivor);
    let refusal = recover(cluster, None).await.unwrap().unwrap_err();
    assert!(refusal.contains("just start this node"), "{refusal}");
    stop(second);
}

/// Only a quorum that has its three voters again can fence the survivor.
async fn outlive_the_survivor(cluster: &Cluster) {
    let [first, _, survivor] = three_of(cluster);
    in_time("joining", cluster.become_whole(), || {
        cluster.obstacles().join(", ")
    })
    .await;
    rest(2000..=2000).await;
    stop(survivor);
    let is_fenced = || first.image().is_some_and(|it| !it.1.is_active(survivor.id));
    wait_for("fencing the survivor", is_fenced).await;
    survivor.holds.set(0);
}

#[test]
fn an_interrupted_recovery_is_run_again_and_old_voters_that_reach_the_survivor_never_serve() {
    run(OF_THREE, async |cluster, _| {
        let members = three_of(cluster);
        lose_two_voters(cluster).await;
        let mut operations = 0;
        let outcome = loop {
            match recover(cluster, Some(operations)).await {
                Some(outcome) => break outcome,
                None => operations += 1,
            }
        };
        assert!(operations > 5, "only {operations} attempts crashed");
        // The last crash came after the one write that counts.
        assert!(outcome.unwrap_err().contains("just start this node"));
        members[2].holds.set(0);
        wait_for("starting the survivor", || version(&members[2]).is_some()).await;

        // The first to join dies between its registration and its vote.
        members[0].holds.set(0);
        wait_for("registering", || {
            let (_, image) = members[2].image().unwrap();
            image.broker(members[0].id).unwrap().epoch > RECOVERED as i64
        })
        .await;
        stop(&members[0]);
        rest(100..=100).await;

        members.iter().for_each(|member| member.holds.set(0));
        wait_for("joining", || {
            let versions = members.each_ref().map(version);
            assert!(
                versions.iter().flatten().all(|it| *it > RECOVERED),
                "{versions:?}"
            );
            versions.iter().all(Option::is_some)
        })
        .await;
        outlive_the_survivor(cluster).await;
    });
}

#[test]
fn old_voters_that_went_on_together_give_way_when_they_reach_the_survivor() {
    run(OF_THREE, async |cluster, _| {
        let members @ [first, second, survivor] = three_of(cluster);
        lose_two_voters(cluster).await;
        assert_eq!(recover(cluster, None).await, Some(Ok(())));
        let cut_off_from = |other: Machine| {
            for old in [first, second] {
                network::cut(old.machine, other);
                network::cut(other, old.machine);
            }
        };
        // What the old side told a client would be lost, and rightly fail the checks.
        let clients = Machine::current();
        cut_off_from(clients);
        cut_off_from(survivor.machine);
        members.iter().for_each(|member| member.holds.set(0));
        wait_for("two quorums", || {
            let has_gone_on = first.image().is_some_and(|it| !it.1.is_active(survivor.id));
            has_gone_on && survivor.leads_quorum.get() && version(survivor).is_some()
        })
        .await;
        // Until the old side has ended transactions and dropped members that the survivor still has.
        rest(8000..=8000).await;
        assert!(version(first) < Some(RECOVERED) && version(survivor) > Some(RECOVERED));
        let next_ids = |member: &Member| {
            let (_, image) = member.image().unwrap();
            image.reserve_producer_ids_from(ProducerId::ZERO).1
        };
        assert!(next_ids(first).end < next_ids(survivor).start);

        network::heal();
        cut_off_from(clients);
        let have_joined = || members.iter().all(|it| version(it) > Some(RECOVERED));
        wait_for("joining", have_joined).await;
        network::heal();
        let (_, image) = survivor.image().unwrap();
        let mut states = image.topics().flat_map(|topic| &topic.partitions);
        assert!(
            states.all(|it| !it.emptied.contains(&survivor.id)),
            "it was deposed"
        );
        outlive_the_survivor(cluster).await;
    });
}

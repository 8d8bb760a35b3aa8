use super::*;

#[test]
fn a_kill_loses_no_commit_and_forces_no_rebalance_whatever_the_new_core_count() {
    let mut broker = start_with(&[]);
    let topic = broker.client().new_topic(1, &[]);
    let mut groups: Vec<_> = (0..8)
        .map(|n| Group::named(&broker, &format!("group-{n}")))
        .collect();
    groups.iter_mut().for_each(Group::form);
    let cores = broker.cores.clone();
    // The topic keeps the count that it was created with.
    broker.set("offsets.topic.num.partitions", "7");
    for (round, core_count) in [1, cores.len(), cores.len()].into_iter().enumerate() {
        for (n, group) in groups.iter_mut().enumerate() {
            group.commit(&topic, (10 * round + n) as i64).unwrap();
        }
        broker.cores = cores[..core_count].to_vec();
        if round == 2 {
            broker.restart()
        } else {
            broker.kill_and_restart()
        }
        for (n, group) in groups.iter_mut().enumerate() {
            group.reconnect(&broker);
            assert_eq!(group.committed(&topic), (10 * round + n) as i64);
            assert_eq!(
                (group.heartbeat(4), group.state().as_str()),
                (Ok(()), "Stable")
            );
            assert_eq!(
                group.describe().members[0].member_assignment,
                group.member_id
            );
        }
    }
    assert_eq!(
        broker
            .client()
            .describe_topic(OFFSETS_TOPIC)
            .partitions
            .len(),
        4
    );
}

#[test]
fn a_kill_among_pipelined_commits_keeps_every_one_that_was_answered() {
    let mut broker = start_with(&[("offsets.topic.segment.bytes", "1048576")]);
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(1, &[]);
    for round in 0..3 {
        // Long metadata makes the log roll, and its replay take several reads.
        let sent = (round * 400..(round + 1) * 400).map(|offset| {
            let mut request = group.commit_request(&topic, offset);
            request.topics[0].partitions[0].committed_metadata = Some(text(&"x".repeat(4000)));
            group.client.send(8, &request)
        });
        for pending in sent.collect::<Vec<_>>().into_iter().take(300) {
            assert_eq!(
                group.client.receive(pending).topics[0].partitions[0].error_code,
                0
            );
        }
        broker.kill_and_restart();
        group.reconnect(&broker);
        let committed = group.committed(&topic) - round * 400;
        assert!((299..400).contains(&committed), "{committed}");
    }
}

#[test]
fn deletions_outlast_a_kill() {
    let mut broker = start_with(&[]);
    let (mut deleted, mut kept) = (Group::new(&broker), Group::new(&broker));
    let topic = kept.client.new_topic(1, &[]);
    deleted.form();
    deleted.commit(&topic, 1).unwrap();
    deleted.leave(5).unwrap();
    deleted.delete(2).unwrap();
    kept.commit(&topic, 1).unwrap();
    kept.client.delete_topic(&topic);
    kept.client.create_topic(&topic.name, 1, &[]);
    broker.kill_and_restart();
    for group in [&mut deleted, &mut kept] {
        group.reconnect(&broker);
        assert_eq!(
            (group.committed(&topic), group.state().as_str()),
            (-1, "Dead")
        );
    }
}

#[test]
fn a_waiting_join_does_not_hold_up_a_shutdown() {
    let mut broker = start_with(&[("group.initial.rebalance.delay.ms", "3600000")]);
    let mut group = Group::new(&broker);
    let _waiting = group.client.send(3, &group.join_request());
    let mut observer = Group::named(&broker, &group.id);
    wait_until("the join has arrived", || {
        observer.state() == "PreparingRebalance"
    });
    broker.terminate();
}

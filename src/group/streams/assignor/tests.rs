use std::collections::BTreeSet;

use super::*;

/// A process, its zone, and what it was last given.
type Thread = (String, String, Vec<Task>);

fn work(parts: &[(usize, bool)]) -> Vec<Work> {
    let parts = parts
        .iter()
        .zip(0..)
        .map(|(&(tasks, is_stateful), id)| Work {
            subtopology: format!("{id}").into(),
            tasks,
            is_stateful,
        });
    parts.collect()
}

fn thread(process: usize) -> Thread {
    (format!("{process}"), format!("{}", process % 2), Vec::new())
}

fn run(work: &[Work], threads: &mut [Thread], standbys: usize, has_zones: bool) {
    let members = threads.iter().map(|(process, zone, previous)| Candidate {
        process,
        tags: Vec::from_iter(has_zones.then_some(Some(&**zone))),
        previous,
        reported: &[],
    });
    let targets = assign(work, &Vec::from_iter(members), standbys);
    threads
        .iter_mut()
        .zip(targets)
        .for_each(|(it, new)| it.2 = new);
}

fn active(threads: &[Thread]) -> Vec<BTreeSet<Task>> {
    let tasks = threads
        .iter()
        .map(|it| it.2.iter().filter(|task| task.role == Role::Active));
    tasks.map(|it| it.cloned().collect()).collect()
}

#[test]
fn active_tasks_are_even_and_sticky_and_copies_are_apart() {
    for seed in 0..300 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let work = work(&[(); 3].map(|()| (random.usize(1..9), random.bool())));
        let (mut threads, has_zones) = (vec![thread(0)], random.bool());
        for _ in 0..8 {
            let joins = threads.len() == 1 || random.u8(..3) > 0;
            match joins {
                true => threads.push(thread(random.usize(..5))),
                false => _ = threads.remove(random.usize(..threads.len())),
            }
            let processes = BTreeSet::from_iter(threads.iter().map(|it| &it.0)).len();
            let zones = BTreeSet::from_iter(threads.iter().map(|it| &it.1)).len();
            let (standbys, before) = (random.usize(..3).min(processes - 1), active(&threads));
            run(&work, &mut threads, standbys, has_zones);
            let after = active(&threads);
            let loads = BTreeSet::from_iter(after.iter().map(BTreeSet::len));
            assert!(loads.last().unwrap() - loads.first().unwrap() <= 1);
            for (old, new) in before.iter().zip(&after) {
                assert!(new.is_subset(old) || new.is_superset(old));
            }
            for (part, partition) in work
                .iter()
                .flat_map(|it| (0..it.tasks).map(move |at| (it, at)))
            {
                let is_it = |it: &Task| {
                    it.subtopology == part.subtopology && it.partition as usize == partition
                };
                assert_eq!(after.iter().flatten().filter(|it| is_it(it)).count(), 1);
                let holders = threads.iter().filter(|it| it.2.iter().any(is_it));
                let copies = 1 + standbys * usize::from(part.is_stateful);
                assert_eq!(holders.clone().count(), copies);
                assert_eq!(
                    BTreeSet::from_iter(holders.clone().map(|it| &it.0)).len(),
                    copies
                );
                let spread = BTreeSet::from_iter(holders.map(|it| &it.1)).len();
                assert!(!has_zones || spread == copies.min(zones));
            }
            run(&work, &mut threads, standbys, has_zones);
            assert_eq!(active(&threads), after);
        }
    }
}

#[test]
fn a_lost_members_task_goes_to_its_standby() {
    for lost in 0..4 {
        let (work, mut threads) = (work(&[(4, true)]), Vec::from_iter((0..4).map(thread)));
        run(&work, &mut threads, 1, false);
        let orphan = threads.remove(lost).2.remove(0);
        let copy = orphan.in_role(Role::Standby);
        let heir = threads.iter().position(|it| it.2.contains(&copy)).unwrap();
        run(&work, &mut threads, 1, false);
        assert!(threads[heir].2.contains(&orphan));
    }
}

#[test]
fn a_task_goes_back_to_the_disk_that_has_most_of_its_state() {
    let report = |offset| {
        [TaskOffset {
            subtopology_id: "0".into(),
            partition: 0,
            offset,
        }]
    };
    let reports = [report(5), report(9), report(7)];
    let members = ["a", "b", "c"]
        .iter()
        .zip(&reports)
        .map(|(process, reported)| Candidate {
            process,
            tags: Vec::new(),
            previous: &[],
            reported,
        });
    let targets = assign(&work(&[(1, true)]), &Vec::from_iter(members), 1);
    let roles = Vec::from_iter(targets.iter().map(|it| it.first().map(|task| task.role)));
    assert_eq!(roles, [None, Some(Role::Active), Some(Role::Standby)]);
}

#[test]
fn few_tasks_are_spread_over_the_processes() {
    let mut threads = Vec::from_iter([0, 0, 0, 0, 1, 1, 1, 1].map(thread));
    run(&work(&[(4, false)]), &mut threads, 0, false);
    assert_eq!(threads[..4].iter().flat_map(|it| &it.2).count(), 2);
}

#[test]
fn a_new_member_gets_its_share_of_the_standbys() {
    let (work, mut threads) = (work(&[(4, true)]), Vec::new());
    for process in 0..4 {
        threads.push(thread(process));
        run(&work, &mut threads, process.min(1), false);
        let loads = BTreeSet::from_iter(threads.iter().map(|it| it.2.len()));
        assert!(
            loads.last().unwrap() - loads.first().unwrap() <= 1,
            "{threads:?}"
        );
    }
}

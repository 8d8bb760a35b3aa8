//! Random histories, with threads that come, go, dawdle and lose answers.

use fastrand::Rng;

use super::*;
use crate::group::record::StreamsProtocol;

/// Those who have been removed cannot know it yet, and do not count.
fn check_owners(world: &World, threads: &[Thread]) -> BTreeSet<Task> {
    let group = world.coordinator.modern::<StreamsProtocol>(GROUP);
    let is_member =
        |it: &&Thread| group.is_some_and(|group| group.stored.members().contains_key(&*it.id));
    let (mut active, mut in_process) = (BTreeSet::new(), BTreeMap::new());
    for thread in threads.iter().filter(is_member) {
        for task in &thread.owned {
            assert!(
                task.role != Role::Active || active.insert(task.clone()),
                "{task:?} has two owners"
            );
            let other =
                in_process.insert((&thread.process, task.in_role(Role::Active)), &thread.id);
            assert!(
                other.is_none_or(|it| *it == thread.id),
                "{task:?} is twice in a process"
            );
        }
    }
    active
}

fn step(world: &mut World, threads: &mut Vec<Thread>, random: &mut Rng) {
    match random.u8(..100) {
        0..5 if threads.len() < 6 => {
            let id = format!("{:x}", random.u32(..));
            let instance_id = random.bool().then(|| id.clone());
            threads.push(Thread {
                instance_id,
                ..Thread::new(&id, &random.u8(..3).to_string())
            });
        }
        5 => {
            let standbys = random.u8(..3).to_string();
            let own = [("streams.num.standby.replicas", &*standbys)];
            world.coordinator.configs = configs(1000 * random.u64(..2), &own);
        }
        6 => _ = world.topics.0.remove("log"),
        7..9 => world.restart_compacted::<StreamsProtocol>(random),
        9..14 => world.pass(random.u64(..1500)),
        _ if threads.is_empty() => {}
        _ => {
            let slot = random.usize(..threads.len());
            let thread = &mut threads[slot];
            match random.u8(..60) {
                0 => drop(threads.remove(slot)),
                1 => _ = threads.remove(slot).leave(world, -1),
                2 if thread.leave(world, -2).is_ok() => thread.id += "'",
                3..7 => {
                    _ = world.streams_beat(thread.request());
                    thread.has_reported = false;
                }
                7..22 => thread.let_go(),
                _ => thread.beat(world).unwrap_or_else(|_| thread.start_over()),
            }
        }
    }
}

#[test]
fn a_task_has_one_owner_the_log_tells_all_and_the_group_converges() {
    let scale = std::env::var("SKIDWAY_SIMULATION_SCALE").map_or(1, |it| it.parse().unwrap());
    for seed in 0..50 * scale {
        println!("seed {seed}");
        let (world, random) = (&mut world_with(&[]), &mut Rng::with_seed(seed));
        let mut threads = Vec::new();
        for _ in 0..400 {
            step(world, &mut threads, random);
            check_owners(world, &threads);
        }
        threads.push(Thread::new("last", "0"));
        for _ in 0..20 {
            for thread in &mut threads {
                thread.beat(world).unwrap_or_else(|_| thread.start_over());
                thread.let_go();
            }
            world.pass(1000);
        }
        assert_eq!(world.listed(), "streams Stable");
        assert_eq!(check_owners(world, &threads).len(), 8);
        let processes = BTreeSet::from_iter(threads.iter().map(|it| &it.process)).len();
        let standbys = world.coordinator.configs.get(GROUP).tasks.standby_replicas;
        let copies: usize = threads.iter().map(|it| it.count(Role::Standby)).sum();
        assert_eq!(copies, 4 * standbys.min(processes - 1));
        assert!(
            threads
                .iter()
                .all(|it| it.endpoints.1.len() == threads.len())
        );
    }
}

#[test]
fn a_group_recovers_from_a_log_that_ends_at_any_batch() {
    let world = &mut World::changing(|settings| settings.batch_bytes_max = 400);
    world.topics.1.insert(A, 4);
    let mut threads = ["1", "2", "3", "4"].map(|id| Thread::new(id, id));
    world.settle_threads(&mut threads);
    threads
        .iter_mut()
        .for_each(|it| it.leave(world, -1).unwrap());
    world.coordinator.delete(GROUP, world.now).unwrap();
    world.flush();
    // With one record in each.
    let records = world
        .log
        .iter()
        .flat_map(|batch| compact(std::slice::from_ref(batch), false));
    let log = Vec::from_iter(records);
    for end in 0..=log.len() {
        world.coordinator = world.replay(&log[..end], &world.budget, 0);
        threads.iter_mut().for_each(Thread::start_over);
        world.settle_threads(&mut threads);
        assert_eq!(check_owners(world, &threads).len(), 8);
    }
}

//! Random histories, with members of both protocols that come, go, dawdle and lose answers.

use fastrand::Rng;

use super::classic_client::{ClassicClient, play};
use super::*;

struct History {
    world: World,
    random: Rng,
    natives: Vec<Native>,
    classics: Vec<ClassicClient>,
    has_classics: bool,
    are_eager: bool,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut world = world_with(|settings| settings.initial_rebalance_delay = Duration::ZERO);
        world.coordinator.configs = configs(1000 * random.u64(..2), &[]);
        Self {
            world,
            natives: Vec::new(),
            classics: Vec::new(),
            has_classics: random.bool(),
            are_eager: random.bool(),
            random,
        }
    }

    fn step(&mut self) {
        let (world, random) = (&mut self.world, &mut self.random);
        match random.u8(..100) {
            0..3 if self.natives.len() < 4 - 2 * usize::from(self.has_classics) => {
                let id = format!("{:x}", random.u32(..));
                let instance_id = random.bool().then(|| format!("i{}", random.u8(..3)));
                self.natives.push(Native {
                    instance_id,
                    ..Native::new(&id)
                });
            }
            3..6 if self.has_classics && self.classics.len() < 3 => {
                self.classics.push(ClassicClient::new(self.are_eager));
            }
            6..7 if !self.classics.is_empty() => {
                let leaver = self.classics.remove(random.usize(..self.classics.len()));
                if random.bool() {
                    world.leave(&leaver.id, None);
                }
            }
            7..8 if !self.has_classics => *world.topics.1.entry(A).or_default() += 1,
            8..9 => {
                let id = Uuid::from_u128(random.u32(3..).into());
                world.topics.1.insert(id, random.usize(1..5));
                world.topics.0.insert(["b", "bb"][random.usize(..2)], id);
            }
            9..11 => self.restart(),
            11..16 => world.pass(random.u64(..1500)),
            16..55 if !self.natives.is_empty() => self.step_native(),
            55.. if !self.classics.is_empty() => {
                let slot = random.usize(..self.classics.len());
                self.classics[slot].act(world);
            }
            _ => {}
        }
    }

    fn step_native(&mut self) {
        let (world, random) = (&mut self.world, &mut self.random);
        let slot = random.usize(..self.natives.len());
        let native = &mut self.natives[slot];
        match random.u8(..40) {
            0 => drop(self.natives.remove(slot)),
            1..3 => {
                let is_away = native.instance_id.is_some() && random.bool();
                _ = native.leave(world, if is_away { -2 } else { -1 });
                self.natives.remove(slot);
            }
            3..5 => {
                let topics = ["a", "b"].into_iter().filter(|_| random.bool());
                native.topics = topics.map(Into::into).collect();
                native.pattern = ["", "b+", ".*"][random.usize(..3)].into();
                native.assignor = random.bool().then(|| "range".into());
            }
            5..8 => drop(world.beat(native.request())),
            8..18 => native.let_go(),
            _ => {
                if native.beat(world).is_err() {
                    native.start_over();
                }
            }
        }
    }

    fn restart(&mut self) {
        (self.world).restart_compacted::<ConsumerProtocol>(&mut self.random);
    }

    /// Those who have been removed cannot know it yet, and do not count.
    fn owned(&self) -> BTreeSet<Partition> {
        let ids: Vec<String> = match self.world.stored() {
            Some(stored) => stored.members().keys().map(|id| id.to_string()).collect(),
            None => (self.world.coordinator.describe(GROUP).into_iter())
                .flat_map(|group| group.members.into_iter().map(|it| it.member_id))
                .collect(),
        };
        let natives = self.natives.iter().filter(|it| ids.contains(&it.id));
        let classics = self.classics.iter().filter(|it| ids.contains(&it.id));
        let all = (natives.flat_map(|it| it.owned.iter().copied()))
            .chain(classics.flat_map(|it| it.owned.iter().map(|&index| (A, index))));
        let mut owned = BTreeSet::new();
        for partition in all {
            assert!(owned.insert(partition), "{partition:?} has two owners");
        }
        owned
    }

    fn converge(&mut self) {
        // Of two that claim one instance id, one would be refused for ever.
        let mut seen = BTreeSet::new();
        (self.natives).retain(|it| it.instance_id.clone().is_none_or(|id| seen.insert(id)));
        play(&mut self.world, 25, &mut self.natives, &mut self.classics);
        let expected = match (self.natives.len(), self.classics.len()) {
            (0, 0) => return assert!(!self.world.listed().contains("Stable")),
            (0, _) => "classic Stable",
            _ => "consumer Stable",
        };
        assert_eq!(self.world.listed(), expected);
        let topics = self.world.topics.0.iter().filter(|(name, _)| {
            let wants = |it: &Native| {
                it.topics.iter().any(|topic| topic == *name)
                    || Pattern::compile(&it.pattern).unwrap().matches(name)
            };
            self.natives.iter().any(wants) || (**name == "a" && !self.classics.is_empty())
        });
        let counts = &self.world.topics.1;
        let wanted = topics.flat_map(|(_, &id)| (0..counts[&id] as i32).map(move |it| (id, it)));
        assert_eq!(self.owned(), wanted.collect());
    }
}

#[test]
fn a_partition_has_one_owner_the_log_tells_all_and_the_group_converges() {
    let scale = std::env::var("SKIDWAY_SIMULATION_SCALE").map_or(1, |it| it.parse().unwrap());
    for seed in 0..100 * scale {
        println!("seed {seed}");
        let mut history = History::new(seed);
        for _ in 0..500 {
            history.step();
            history.owned();
        }
        history.converge();
        history.restart();
    }
}

#[test]
fn a_group_recovers_from_a_log_that_ends_at_any_batch() {
    let world = &mut world_with(|settings| settings.batch_bytes_max = 500);
    world.topics.1.insert(A, 12);
    let mut members = ["1", "2", "3", "4", "5", "6"].map(|id| Native::fixed(id, id));
    world.converge(&mut members);
    for member in &mut members {
        member.leave(world, -1).unwrap();
    }
    world.coordinator.delete(GROUP, world.now).unwrap();
    world.flush();
    let log = std::mem::take(&mut world.log);
    for end in 0..=log.len() {
        world.log = log[..end].to_vec();
        world.coordinator = world.replay(&world.log, &world.budget, 0);
        members.iter_mut().for_each(Native::start_over);
        world.converge(&mut members);
        let owned = BTreeSet::from_iter(members.iter().flat_map(|it| &it.owned));
        assert_eq!(owned.len(), 12);
        assert!(members.iter().all(|it| it.owned.len() == 2));
    }
}

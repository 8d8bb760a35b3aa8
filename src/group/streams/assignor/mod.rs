//! The `sticky` assignor. The members' numbers of active tasks differ by one at most. Within that, a
//! task stays where it is, or else goes where its state is. Its standbys are in other processes.

mod loads;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::rc::Rc;

use super::task::{Role, Task};
use crate::protocol::messages::TaskOffset;
use loads::Loads;

pub const NAME: &str = "sticky";

/// A standby looks at no more processes than this for one whose tags differ.
const PROCESSES_COMPARED_MAX: usize = 64;

/// One subtopology's tasks.
pub struct Work {
    pub subtopology: Rc<str>,
    pub tasks: usize,
    pub is_stateful: bool,
}

/// Members are known by their place in a list of these.
pub struct Candidate<'a> {
    pub process: &'a str,
    /// Its value of each tag in which a task's copies should differ.
    pub tags: Vec<Option<&'a str>>,
    pub previous: &'a [Task],
    /// It has state for these on its disk.
    pub reported: &'a [TaskOffset],
}

/// One task, in all its roles.
struct Slot<'a> {
    work: &'a Work,
    partition: i32,
    was_active_on: Option<usize>,
    /// The members that have its state, the most up to date first.
    warm: Vec<usize>,
    /// The active member, and then the standbys.
    holders: Vec<usize>,
}

/// Each member's tasks, sorted. There must be more processes than `standbys`.
pub fn assign(work: &[Work], members: &[Candidate], standbys: usize) -> Vec<Vec<Task>> {
    let mut targets = vec![Vec::new(); members.len()];
    if members.is_empty() {
        return targets;
    }
    let (mut slots, mut loads) = (slots(work, members), Loads::new(members));
    assign_active(&mut slots, &mut loads, members.len());
    assign_standbys(&mut slots, &mut loads, members, standbys);
    for slot in slots {
        let roles = [Role::Active]
            .into_iter()
            .chain(std::iter::repeat(Role::Standby));
        for (member, role) in slot.holders.into_iter().zip(roles) {
            targets[member].push(Task {
                role,
                subtopology: slot.work.subtopology.clone(),
                partition: slot.partition,
            });
        }
    }
    targets.iter_mut().for_each(|target| target.sort_unstable());
    targets
}

/// The stateful ones come first, so that dealing them out in turn spreads those most evenly.
fn slots<'a>(work: &'a [Work], members: &[Candidate]) -> Vec<Slot<'a>> {
    let (mut slots, mut ranges) = (Vec::new(), BTreeMap::new());
    let (stateful, stateless): (Vec<_>, Vec<_>) = work.iter().partition(|it| it.is_stateful);
    for work in stateful.into_iter().chain(stateless) {
        ranges.insert(&*work.subtopology, slots.len()..slots.len() + work.tasks);
        slots.extend((0..work.tasks as i32).map(|partition| Slot {
            work,
            partition,
            was_active_on: None,
            warm: Vec::new(),
            holders: Vec::new(),
        }));
    }
    let find = |id: &str, index: i32| ranges.get(id)?.clone().nth(index.try_into().ok()?);
    for (member, candidate) in members.iter().enumerate() {
        for task in candidate.previous {
            match find(&task.subtopology, task.partition).map(|at| &mut slots[at]) {
                Some(slot) if task.role == Role::Active => slot.was_active_on = Some(member),
                Some(slot) => slot.warm.push(member),
                None => {}
            }
        }
    }
    for slot in slots.iter_mut().filter(|it| it.work.is_stateful) {
        slot.warm.splice(..0, slot.was_active_on);
    }
    let mut reported = Vec::new();
    for (member, candidate) in members.iter().enumerate() {
        let found = (candidate.reported.iter())
            .filter_map(|it| Some((it.offset, find(&it.subtopology_id, it.partition)?, member)));
        reported.extend(found);
    }
    reported.sort_unstable();
    for (_, at, member) in reported.into_iter().rev() {
        slots[at].warm.push(member);
    }
    slots
}

impl Slot<'_> {
    fn give_to(&mut self, member: usize, loads: &mut Loads) {
        self.holders.push(member);
        loads.add(member);
    }

    /// Those that have its state, and then their fellow threads, which share their disk.
    fn near_its_state(&self, loads: &Loads) -> impl Iterator<Item = usize> {
        let warm = self.warm.iter().copied();
        warm.clone().chain(warm.map(|it| loads.lightest_beside(it)))
    }

    fn is_in_process_of(&self, member: usize, loads: &Loads) -> bool {
        (self.holders.iter()).any(|&it| loads.share_a_process(it, member))
    }

    /// In how many tags a member differs from all that have the task.
    fn novelty(&self, member: usize, members: &[Candidate]) -> usize {
        let is_new = |(at, tag): &(usize, &Option<&str>)| {
            tag.is_some() && (self.holders.iter()).all(|&it| members[it].tags[*at] != **tag)
        };
        let tags = members[member].tags.iter().enumerate();
        tags.filter(is_new).count()
    }

    /// The lightest of those whose tags differ most.
    fn best_standby(&self, loads: &Loads, members: &[Candidate]) -> Option<usize> {
        let compared = match members[0].tags.is_empty() {
            true => 1,
            false => PROCESSES_COMPARED_MAX,
        };
        let others = (loads.lightest()).filter(|&it| !self.is_in_process_of(it, loads));
        (others.take(compared)).min_by_key(|&it| std::cmp::Reverse(self.novelty(it, members)))
    }

    /// One that has the state and fewer than `fair` tasks, and whose tags are as good as any.
    fn warm_standby(&self, loads: &Loads, members: &[Candidate], fair: usize) -> Option<usize> {
        let best = self.novelty(self.best_standby(loads, members)?, members);
        self.near_its_state(loads).find(|&it| {
            !self.is_in_process_of(it, loads)
                && loads.of(it) < fair
                && self.novelty(it, members) >= best
        })
    }
}

fn assign_active(slots: &mut [Slot], loads: &mut Loads, member_count: usize) {
    let (fair, mut spare) = (slots.len() / member_count, slots.len() % member_count);
    let mut offer = |slot: &mut Slot, loads: &mut Loads, members: &[usize]| {
        let has_room = |load| load < fair || load == fair && spare > 0;
        if let Some(&member) = members.iter().find(|&&it| has_room(loads.of(it))) {
            spare -= usize::from(loads.of(member) == fair);
            slot.give_to(member, loads);
        }
    };
    // By partition, so that a member that has too many gives up some of each subtopology.
    let mut kept = Vec::from_iter(slots.iter_mut());
    kept.sort_by_key(|slot| slot.partition);
    for slot in kept {
        let previous = slot.was_active_on;
        offer(slot, loads, previous.as_slice());
    }
    for slot in slots.iter_mut().filter(|it| it.holders.is_empty()) {
        let near = Vec::from_iter(slot.near_its_state(loads));
        offer(slot, loads, &near);
    }
    for slot in slots.iter_mut().filter(|it| it.holders.is_empty()) {
        let lightest = loads.lightest().next().unwrap_or_default();
        slot.give_to(lightest, loads);
    }
}

fn assign_standbys(slots: &mut [Slot], loads: &mut Loads, members: &[Candidate], standbys: usize) {
    let stateful = slots.partition_point(|it| it.work.is_stateful);
    let fair = (slots.len() + stateful * standbys).div_ceil(members.len());
    let slots = &mut slots[..stateful];
    // First all that can stay, so that new ones do not take their room.
    for slot in &mut *slots {
        while slot.holders.len() <= standbys
            && let Some(member) = slot.warm_standby(loads, members, fair)
        {
            slot.give_to(member, loads);
        }
    }
    for slot in &mut *slots {
        while slot.holders.len() <= standbys
            && let Some(member) = slot.best_standby(loads, members)
        {
            slot.give_to(member, loads);
        }
    }
    // Those that stayed may have left a new member none that it can take.
    for slot in slots {
        for _ in 1..slot.holders.len() {
            let holder = slot.holders.remove(1);
            loads.remove(holder);
            let lighter = slot.best_standby(loads, members).filter(|&it| {
                loads.of(it) < loads.of(holder)
                    && slot.novelty(it, members) >= slot.novelty(holder, members)
            });
            slot.give_to(lighter.unwrap_or(holder), loads);
        }
    }
}

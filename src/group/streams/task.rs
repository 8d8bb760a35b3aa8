//! Tasks, and the lists in which messages and records hold them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::group::modern::{CurrentAssignment, Item, MemberState};
use crate::group::record::{FIXED_BYTES_MAX, HeldTasks, StoredTasks};
use crate::protocol::messages::{TaskAssignment, TaskIds};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It processes the task's input.
    #[default]
    Active,
    /// It keeps a copy of the task's state.
    Standby,
    /// It catches up before it takes over. None is assigned here, but Kafka's records may have some.
    Warmup,
}

/// In the order of their lists.
pub const ROLES: [Role; 3] = [Role::Active, Role::Standby, Role::Warmup];

/// A subtopology's work on one partition of its inputs, in one role.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task {
    pub role: Role,
    pub subtopology: Rc<str>,
    pub partition: i32,
}

impl Task {
    pub fn in_role(&self, role: Role) -> Self {
        Self {
            role,
            ..self.clone()
        }
    }
}

impl Item for Task {
    const PLURAL: &str = "tasks";

    fn text_bytes(&self) -> usize {
        self.subtopology.len()
    }

    fn record_bytes_max(tasks: &[Self]) -> usize {
        let lists = tasks.chunk_by(|a, b| (a.role, &a.subtopology) == (b.role, &b.subtopology));
        let names = lists.map(|list| 32 + 2 * list[0].subtopology.len());
        FIXED_BYTES_MAX + names.sum::<usize>() + 8 * tasks.len()
    }
}

fn tasks_of(role: Role, subtopology: &str, partitions: &[i32]) -> impl Iterator<Item = Task> {
    let subtopology = Rc::<str>::from(subtopology);
    partitions.iter().map(move |&partition| Task {
        role,
        subtopology: subtopology.clone(),
        partition,
    })
}

pub fn flatten(lists: [&Vec<TaskIds>; 3]) -> BTreeSet<Task> {
    let by_role = ROLES.into_iter().zip(lists).flat_map(|(role, list)| {
        (list.iter()).flat_map(move |it| tasks_of(role, &it.subtopology_id, &it.partitions))
    });
    by_role.collect()
}

fn lists<'a>(sorted: impl IntoIterator<Item = &'a Task>) -> [Vec<TaskIds>; 3] {
    let mut lists = [const { Vec::<TaskIds>::new() }; 3];
    for task in sorted {
        let list = &mut lists[task.role as usize];
        match list.last_mut() {
            Some(last) if last.subtopology_id == *task.subtopology => {
                last.partitions.push(task.partition);
            }
            _ => list.push(TaskIds {
                subtopology_id: task.subtopology.to_string(),
                partitions: vec![task.partition],
            }),
        }
    }
    lists
}

pub fn by_role<'a>(sorted: impl IntoIterator<Item = &'a Task>) -> TaskAssignment {
    let [active_tasks, standby_tasks, warmup_tasks] = lists(sorted);
    TaskAssignment {
        active_tasks,
        standby_tasks,
        warmup_tasks,
    }
}

pub fn read_current(stored: &StoredTasks) -> CurrentAssignment<Task> {
    let read = |lists: [&Vec<HeldTasks>; 3]| {
        let mut held = BTreeMap::new();
        for (role, list) in ROLES.into_iter().zip(lists) {
            for it in list {
                let epochs = it.epochs.iter().flatten().copied();
                let epochs = epochs.chain(std::iter::repeat(stored.epoch.max(0)));
                held.extend(tasks_of(role, &it.subtopology_id, &it.partitions).zip(epochs));
            }
        }
        held
    };
    CurrentAssignment {
        epoch: stored.epoch,
        previous_epoch: stored.previous_epoch,
        state: MemberState::numbered(stored.state.wrapping_sub(1)),
        assigned: read([&stored.active, &stored.standby, &stored.warmup]),
        revoking: read([
            &stored.revoking_active,
            &stored.revoking_standby,
            &stored.revoking_warmup,
        ]),
    }
}

pub fn write_current(current: &CurrentAssignment<Task>) -> StoredTasks {
    let write = |held: &BTreeMap<Task, i32>| {
        let mut lists = lists(held.keys()).map(|list| {
            Vec::from_iter(list.into_iter().map(|it| HeldTasks {
                subtopology_id: it.subtopology_id,
                partitions: it.partitions,
                epochs: None,
            }))
        });
        // The active ones sort first.
        let mut epochs = held.values().copied();
        for active in &mut lists[Role::Active as usize] {
            active.epochs = Some(epochs.by_ref().take(active.partitions.len()).collect());
        }
        lists
    };
    let [active, standby, warmup] = write(&current.assigned);
    let [revoking_active, revoking_standby, revoking_warmup] = write(&current.revoking);
    StoredTasks {
        epoch: current.epoch,
        previous_epoch: current.previous_epoch,
        state: current.state as i8 + 1,
        active,
        standby,
        warmup,
        revoking_active,
        revoking_standby,
        revoking_warmup,
    }
}

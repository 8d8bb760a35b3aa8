//! A machine with one disk, one address and at most one process, and what can happen to it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::world::{Event, with};
use crate::host::clock::AgreedTime;
use crate::host::disk::simulated::SimulatedFs;
use crate::host::disk::simulated::core::{Operation, Schedule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Machine(pub(super) usize);

#[derive(Clone, Copy)]
pub enum DiskPace {
    /// How long most operations take at most.
    Within(Duration),
    Hung,
}

impl DiskPace {
    pub const USUAL: Self = Self::Within(Duration::from_micros(500));
}

pub struct MachineState {
    pub fs: SimulatedFs,
    pub disk_pace: DiskPace,
    pub operations: BTreeMap<u64, Operation>,
    pub clock_offset_ms: i64,
    pub(in crate::host) agreed_time: Rc<AgreedTime>,
    /// While its process is stopped, the tasks that are due.
    pub paused: Option<Vec<u64>>,
    pub has_power: bool,
    is_running: bool,
    /// Whether the crash that its disk has been set for is a power loss.
    crash_takes_power: bool,
}

impl Machine {
    pub fn new() -> Self {
        with(|world| {
            let state = MachineState {
                fs: SimulatedFs::new(world.random.u64(..)),
                disk_pace: DiskPace::USUAL,
                operations: BTreeMap::new(),
                clock_offset_ms: 0,
                agreed_time: Rc::new(AgreedTime::unset(world.origin)),
                paused: None,
                has_power: true,
                is_running: false,
                crash_takes_power: false,
            };
            world.machines.push(state);
            Self(world.machines.len() - 1)
        })
    }

    pub fn current() -> Self {
        with(|world| world.current)
    }

    fn state<T>(self, work: impl FnOnce(&mut MachineState) -> T) -> T {
        with(|world| work(&mut world.machines[self.0]))
    }

    pub fn address(self) -> Ipv4Addr {
        // Set aside for documentation, so that it is nobody's.
        Ipv4Addr::new(192, 0, 2, self.0 as u8)
    }

    pub fn fs(self) -> SimulatedFs {
        self.state(|state| state.fs.clone())
    }

    pub fn replace_disk(self, fs: SimulatedFs) {
        assert!(!self.is_running());
        self.state(|state| state.fs = fs);
    }

    pub fn is_running(self) -> bool {
        self.state(|state| state.is_running)
    }

    /// The process ends when `main` does.
    pub fn start(self, main: impl Future<Output = ()> + 'static) {
        assert!(!self.is_running());
        let process = Box::pin(async move {
            main.await;
            self.kill();
        });
        with(|world| {
            let state = &mut world.machines[self.0];
            (state.is_running, state.has_power) = (true, true);
            state.agreed_time = Rc::new(AgreedTime::unset(world.origin));
            world.spawn(self, process);
            world.retransmit();
        });
    }

    /// As `kill -9`: the kernel closes its connections, and keeps what it wrote.
    pub fn kill(self) {
        self.end_process(true);
        self.fs().kill();
    }

    pub fn lose_power(self) {
        self.end_process(false);
        self.fs().lose_power();
    }

    /// The process dies inside a disk operation, after that many more.
    pub fn crash_after(self, operations: u64, takes_power: bool) {
        self.state(|state| state.crash_takes_power = takes_power);
        self.fs().crash_after(operations);
    }

    pub(super) fn end_if_crashed(self) {
        match self.state(|state| state.fs.has_crashed().then_some(state.crash_takes_power)) {
            Some(true) => self.lose_power(),
            Some(false) => self.kill(),
            None => {}
        }
    }

    /// No destructor runs, just as none does in a process that is killed.
    fn end_process(self, has_power: bool) {
        with(|world| {
            let tasks = world.tasks.extract_if(|_, task| task.machine == self);
            tasks.for_each(std::mem::forget);
            let state = &mut world.machines[self.0];
            state.operations.values().for_each(Operation::abandon);
            std::mem::forget(std::mem::take(&mut state.operations));
            (state.is_running, state.paused) = (false, None);
            state.has_power &= has_power;
            world.close_all_of(self);
        });
    }

    /// As SIGSTOP.
    pub fn pause(self) {
        self.state(|state| state.paused.get_or_insert_default().len());
    }

    pub fn resume(self) {
        with(|world| {
            for task in world.machines[self.0].paused.take().unwrap_or_default() {
                world.schedule_within(Duration::from_micros(200), Event::Poll(task));
            }
        });
    }

    pub fn set_disk_pace(self, pace: DiskPace) {
        with(|world| {
            let state = &mut world.machines[self.0];
            state.disk_pace = pace;
            for number in Vec::from_iter(state.operations.keys().copied()) {
                world.schedule_operation(self, number);
            }
        });
    }

    /// Sets its time of day apart from the true one. Its steady clock is never wrong.
    pub fn set_clock_offset(self, offset_ms: i64) {
        self.state(|state| state.clock_offset_ms = offset_ms);
    }
}

impl Schedule for Machine {
    fn submit(&self, operation: Operation) {
        with(|world| world.submit(*self, operation));
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        with(|world| world.spawn(*self, task));
    }
}

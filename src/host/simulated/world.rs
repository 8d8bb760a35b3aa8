//! The queue of events, and the tasks that they wake.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use fastrand::Rng;
use foldhash::fast::FixedState;
use futures_util::future::LocalBoxFuture;

use super::machine::{DiskPace, Machine, MachineState};
use super::network::Network;
use crate::host::disk::simulated::core::Operation;

/// Far more than any seed needs, so that a task that spins is a failure and not a hang.
const STEP_LIMIT: u64 = 50_000_000;

thread_local! {
    static IS_ACTIVE: Cell<bool> = const { Cell::new(false) };
    /// Never dropped: the tasks in it would reach for it as they went.
    static WORLD: Cell<Option<&'static RefCell<World>>> = const { Cell::new(None) };
    static WOKEN: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// The nanosecond at which it is due, and then when it was scheduled.
pub type EventKey = (u64, u64);

pub enum Event {
    Poll(u64),
    Wake(Waker),
    /// Completes that operation of the machine's disk.
    Disk(Machine, u64),
    /// Lets what has crossed the network reach that end of a connection.
    Deliver(usize),
}

pub struct Task {
    pub machine: Machine,
    /// `None` while it runs.
    future: Option<LocalBoxFuture<'static, ()>>,
    waker: Waker,
    is_queued: bool,
}

struct Signal(u64);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        WOKEN.with_borrow_mut(|woken| woken.push(self.0));
    }
}

pub struct World {
    pub origin: Instant,
    pub now: Duration,
    pub random: Rng,
    pub current: Machine,
    pub machines: Vec<MachineState>,
    pub network: Network,
    pub tasks: HashMap<u64, Task, FixedState>,
    pub events: BTreeMap<EventKey, Event>,
    serial: u64,
}

pub fn is_active() -> bool {
    IS_ACTIVE.get()
}

/// `work` must not poll or drop anything that belongs to a task.
pub fn with<T>(work: impl FnOnce(&mut World) -> T) -> T {
    work(&mut WORLD.get().expect("a simulation runs").borrow_mut())
}

/// Runs `main` on a machine that nothing happens to, and everything else until it ends.
pub fn run<T: 'static>(seed: u64, main: impl Future<Output = T> + 'static) -> T {
    let world = World {
        origin: Instant::now(),
        now: Duration::ZERO,
        random: Rng::with_seed(seed),
        current: Machine(0),
        machines: Vec::new(),
        network: Network::default(),
        tasks: HashMap::default(),
        events: BTreeMap::new(),
        serial: 0,
    };
    WORLD.set(Some(Box::leak(Box::new(RefCell::new(world)))));
    IS_ACTIVE.set(true);
    let outcome = Rc::new(Cell::new(None));
    let report = outcome.clone();
    Machine::new().start(async move { report.set(Some(main.await)) });
    for _ in 0..STEP_LIMIT {
        step();
        if let Some(outcome) = outcome.take() {
            IS_ACTIVE.set(false);
            return outcome;
        }
    }
    panic!("livelock: the simulation never ends");
}

fn step() {
    let event = with(|world| {
        WOKEN.with_borrow_mut(|woken| {
            // Channels wake their waiters in an order of their own.
            woken.sort_unstable();
            woken.drain(..).for_each(|task| world.queue(task));
        });
        let ((due, _), event) = (world.events.pop_first()).expect("deadlock: every task waits");
        world.now = Duration::from_nanos(due);
        event
    });
    match event {
        Event::Poll(task) => poll(task),
        Event::Wake(waker) => waker.wake(),
        Event::Disk(machine, number) => {
            if let Some(operation) = with(|world| world.take_operation(machine, number)) {
                operation.complete();
                machine.end_if_crashed();
            }
        }
        Event::Deliver(end) => with(|world| world.deliver(end)),
    }
}

fn poll(id: u64) {
    let Some((mut future, waker, machine)) = with(|world| world.take_task(id)) else {
        return;
    };
    let polled = future.as_mut().poll(&mut Context::from_waker(&waker));
    let finished = with(|world| match world.tasks.get_mut(&id) {
        Some(task) if polled.is_pending() => task.future.replace(future),
        _ => {
            world.tasks.remove(&id);
            Some(future)
        }
    });
    drop(finished);
    machine.end_if_crashed();
}

impl World {
    pub fn own(&self) -> &MachineState {
        &self.machines[self.current.0]
    }

    pub fn schedule(&mut self, due: Duration, event: Event) -> EventKey {
        self.serial += 1;
        let key = (due.as_nanos().try_into().unwrap_or(u64::MAX), self.serial);
        self.events.insert(key, event);
        key
    }

    /// A few delays are very long, which is how races show.
    pub fn delay(&mut self, usual: Duration) -> Duration {
        let factor = if self.random.u8(..16) == 0 { 30 } else { 1 };
        Duration::from_nanos(self.random.u64(..=usual.as_nanos() as u64 * factor))
    }

    pub fn schedule_within(&mut self, usual: Duration, event: Event) {
        let due = self.now + self.delay(usual);
        self.schedule(due, event);
    }

    pub fn spawn(&mut self, machine: Machine, future: LocalBoxFuture<'static, ()>) {
        self.serial += 1;
        let task = Task {
            machine,
            future: Some(future),
            waker: Arc::new(Signal(self.serial)).into(),
            is_queued: false,
        };
        self.tasks.insert(self.serial, task);
        self.queue(self.serial);
    }

    fn queue(&mut self, id: u64) {
        if let Some(task) = self.tasks.get_mut(&id).filter(|task| !task.is_queued) {
            task.is_queued = true;
            self.schedule_within(Duration::from_micros(20), Event::Poll(id));
        }
    }

    fn take_task(&mut self, id: u64) -> Option<(LocalBoxFuture<'static, ()>, Waker, Machine)> {
        let task = self.tasks.get_mut(&id)?;
        if let Some(held) = &mut self.machines[task.machine.0].paused {
            held.push(id);
            return None;
        }
        (self.current, task.is_queued) = (task.machine, false);
        Some((task.future.take()?, task.waker.clone(), task.machine))
    }

    pub fn submit(&mut self, machine: Machine, operation: Operation) {
        self.serial += 1;
        let operations = &mut self.machines[machine.0].operations;
        operations.insert(self.serial, operation);
        self.schedule_operation(machine, self.serial);
    }

    pub fn schedule_operation(&mut self, machine: Machine, number: u64) {
        if let DiskPace::Within(usual) = self.machines[machine.0].disk_pace {
            self.schedule_within(usual, Event::Disk(machine, number));
        }
    }

    fn take_operation(&mut self, machine: Machine, number: u64) -> Option<Operation> {
        self.current = machine;
        let state = &mut self.machines[machine.0];
        match state.disk_pace {
            DiskPace::Hung => None,
            DiskPace::Within(_) => state.operations.remove(&number),
        }
    }
}

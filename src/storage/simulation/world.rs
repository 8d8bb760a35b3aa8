//! One seed's story: a disk, the model of its partitions, and run after run of the broker.

use std::cell::{Cell, RefCell};
use std::fmt::Arguments;
use std::path::Path;
use std::rc::Rc;

use fastrand::Rng;
use futures_lite::future::zip;
use uuid::Uuid;

use super::model::{LOST, Model};
use super::workload::{Run, Served};
use super::{DATA_DIR, Node, new_disk, small_settings, tamper, verify};
use crate::host::disk::simulated::{Process, SimulatedFs};
use crate::host::disk::{Fs, Priority};
use crate::ids::Timestamp;
use crate::storage::{Description, Durability, Settings, files};

/// Names the one seed to run, with every step printed.
pub const SEED_VARIABLE: &str = "SKIDWAY_SIMULATION_SEED";
const PLENTY: u64 = 1 << 40;

/// What may go wrong, besides kills and power losses.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub io_errors: bool,
    pub full_disk: bool,
    pub wrong_derived_files: bool,
    /// By default it is small, and changes from run to run.
    pub journal_bytes: Option<u64>,
}

pub struct World {
    pub fs: SimulatedFs,
    pub random: RefCell<Rng>,
    pub now_ms: Cell<Timestamp>,
    /// The broker takes fewer steps than this between two requests.
    pub pace: Cell<usize>,
    /// The metadata: each name's topic, and the ids of the deleted ones.
    pub slots: RefCell<Vec<Option<Rc<RefCell<Model>>>>>,
    pub deleted: RefCell<Vec<Uuid>>,
    pub is_full: Cell<bool>,
    /// Whether the broker may still take the disk for full.
    pub was_full: Cell<bool>,
    has_failed: Cell<bool>,
    /// Whether a failed sync may have taken what was only written.
    unsynced_may_be_lost: Cell<bool>,
    topic_count: Cell<u128>,
    pub faults: Faults,
    traces: bool,
}

impl World {
    pub fn new(seed: u64, faults: Faults) -> Rc<Self> {
        let mut random = Rng::with_seed(seed);
        let world = Self {
            fs: new_disk(random.u64(..)),
            now_ms: Timestamp(1000).into(),
            pace: 1.into(),
            slots: vec![None; random.usize(1..=4)].into(),
            deleted: RefCell::default(),
            is_full: false.into(),
            was_full: false.into(),
            has_failed: false.into(),
            unsynced_may_be_lost: false.into(),
            topic_count: 0.into(),
            random: random.into(),
            faults,
            traces: std::env::var_os(SEED_VARIABLE).is_some(),
        };
        if world.traces {
            world.fs.trace();
        }
        Rc::new(world)
    }

    pub fn below(&self, limit: usize) -> usize {
        self.random.borrow_mut().usize(..limit)
    }

    pub fn trace(&self, text: Arguments) {
        if self.traces {
            eprintln!("{text}");
        }
    }

    pub fn create(&self, slot: usize) -> Rc<RefCell<Model>> {
        self.topic_count.set(self.topic_count.get() + 1);
        let topic = Uuid::from_u128(self.topic_count.get());
        let partition = Model::new(slot, topic, &mut self.random.borrow_mut());
        let mut slots = self.slots.borrow_mut();
        slots[slot].insert(Rc::new(partition.into())).clone()
    }

    pub fn partitions(&self) -> Vec<(usize, Rc<RefCell<Model>>)> {
        let slots = self.slots.borrow().clone().into_iter().enumerate();
        slots
            .filter_map(|(slot, model)| Some((slot, model?)))
            .collect()
    }

    pub fn descriptions(&self) -> Vec<Description> {
        let describe = |(_, model): (_, Rc<RefCell<Model>>)| model.borrow().description.clone();
        self.partitions().into_iter().map(describe).collect()
    }

    /// Works out which partitions the injected errors concern. A journal's concern none.
    pub fn note_failures(&self) {
        for path in self.fs.take_failures() {
            self.has_failed.set(true);
            let name = path.file_name().unwrap().to_string_lossy();
            let is_journal =
                name.starts_with("skidway-journal") || name.starts_with("skidway-in-use");
            let is_shared = name == "data" || name.starts_with("skidway-checkpoint");
            if is_journal || name.ends_with(".log") {
                self.unsynced_may_be_lost.set(true);
            }
            for (_, model) in self.partitions() {
                let mut model = model.borrow_mut();
                model.may_fail |= is_shared || path.starts_with(model.directory());
            }
        }
    }

    pub fn has_excuse(&self) -> bool {
        self.note_failures();
        self.has_failed.get() || self.was_full.get()
    }

    /// One run of the broker, to its end. Says whether that was a crash.
    pub fn run_once(self: &Rc<Self>) -> bool {
        self.set_full(false);
        let crashes_at_start = self.below(5) == 0;
        if crashes_at_start {
            self.fs.crash_after(self.below(60) as u64);
        }
        let fails_at_start = self.faults.io_errors && self.below(4) == 0;
        if fails_at_start {
            self.fs.fail_after(self.below(30) as u64);
        }
        let mut is_clean = false;
        if let Some(run) = self.start() {
            if !crashes_at_start {
                self.fs.crash_after(self.below(260) as u64);
            }
            if self.faults.io_errors && !fails_at_start {
                self.fs.fail_after(self.below(80) as u64);
            }
            self.work(&run);
            is_clean = self.below(2) == 0 && self.close(&run);
            self.kill(run);
        }
        self.after_run(self.below(3) > 0);
        if self.faults.wrong_derived_files {
            tamper::spoil_derived_files(self);
        }
        if self.below(4) == 0 {
            self.expect_no_damage();
        }
        !is_clean
    }

    /// No crash or failed write leaves anything that `skidway verify` takes for damage.
    fn expect_no_damage(&self) {
        let (totals, findings) = verify(&self.fs, &self.descriptions(), false).unwrap();
        let findings: Vec<_> = findings.iter().map(ToString::to_string).collect();
        let blames_journal = findings.iter().any(|it| it.contains("skidway-journal"));
        assert!(
            totals.damaged == 0 && !blames_journal,
            "verify finds {findings:?}"
        );
    }

    pub fn kill(&self, run: Run) {
        for served in run.served.take() {
            let high_watermark = served.log.offsets().high_watermark;
            served.model.borrow_mut().see_high_watermark(high_watermark);
        }
    }

    pub fn after_run(&self, loses_power: bool) {
        self.note_failures();
        self.has_failed.set(false);
        if loses_power {
            self.fs.lose_power();
        }
        let may_be_lost = self.unsynced_may_be_lost.take() || loses_power;
        for (_, model) in self.partitions() {
            let mut model = model.borrow_mut();
            model.may_fail = false;
            model.description.leader_epoch += 1;
            if may_be_lost {
                model.written = model.synced;
            }
        }
    }

    fn settings(&self) -> Settings {
        let journal_bytes = [32 << 10, 32 << 10, 96 << 10][self.below(3)];
        Settings {
            cores: 1 + self.below(3),
            journal_bytes: self.faults.journal_bytes.unwrap_or(journal_bytes),
            cache_bytes: [0, 8000, 1 << 20][self.below(3)],
            max_open_files: [2, 8, 64][self.below(3)],
            reserve_bytes: [0, 32 << 10][self.below(2)],
            ..small_settings()
        }
    }

    /// Recovers, and checks all that is there. `None` if a crash or a fault comes first.
    pub fn start(self: &Rc<Self>) -> Option<Run> {
        let slot_count = self.slots.borrow().len();
        for slot in 0..slot_count {
            if self.slots.borrow()[slot].is_none() && self.below(4) > 0 {
                self.create(slot);
            }
        }
        self.was_full.set(self.is_full.get());
        self.pace.set([4, 16, 60][self.below(3)]);
        let (settings, deleted) = (self.settings(), self.deleted.borrow().clone());
        self.trace(format_args!("start on {} cores", settings.cores));
        let process = Process::start(&self.fs);
        let partitions = self.descriptions();
        let starting = Node::start(process.disk(), &settings, &partitions, &deleted);
        let (node, logs) = match process.block_on(starting)? {
            Ok(started) => started,
            Err(_) if self.has_excuse() => return None,
            Err(error) => panic!("the broker cannot start: {error}"),
        };
        self.note_failures();
        let mut served = Vec::new();
        for ((slot, model), log) in self.partitions().into_iter().zip(logs) {
            let Some(log) = log else {
                assert!(model.borrow().may_fail, "{LOST}: topic{slot} is offline");
                continue;
            };
            assert!(!log.is_damaged(), "topic{slot} is taken for damaged");
            model.borrow_mut().adopt(&log);
            let checked = process.block_on(model.borrow().check_content(&log))?;
            assert!(
                checked.is_ok() || self.has_excuse(),
                "{LOST}: topic{slot} gives {checked:?}"
            );
            served.push(Served::new(slot, model, log));
        }
        for entry in self.fs.list(Path::new(DATA_DIR)).unwrap() {
            let is_aside =
                entry.name.ends_with(files::STRAY_SUFFIX) || entry.name.ends_with(".damaged");
            assert!(!is_aside, "{}", entry.name);
        }
        Some(Run {
            world: self.clone(),
            process,
            node: Rc::new(node),
            served: Rc::new(served.into()),
            unanswered: Rc::default(),
        })
    }

    pub fn work(&self, run: &Run) {
        for _ in 0..self.below(70) {
            match self.below(60) {
                _ if self.fs.has_crashed() => return,
                0 => run.settle(),
                1 => run.finish_requests(),
                2..6 if self.faults.full_disk => {
                    self.set_full(!self.is_full.get());
                    if self.below(2) == 0 {
                        run.settle();
                    }
                }
                _ => run.act(),
            }
        }
    }

    pub fn set_full(&self, is_full: bool) {
        let available = [0, 4096, 20_000, 60_000][self.below(4)];
        self.trace(format_args!("the disk is full: {is_full}"));
        self.fs
            .set_available(if is_full { available } else { PLENTY });
        self.is_full.set(is_full);
        self.was_full.set(self.was_full.get() || is_full);
    }

    /// Shuts down cleanly, unless a crash or a fault comes first.
    pub fn close(&self, run: &Run) -> bool {
        // Other requests may overlap the shutdown, but no creation or deletion does.
        if run.served.borrow().len() < self.slots.borrow().len() {
            run.finish_requests();
        }
        self.trace(format_args!("shut down"));
        let served = run.served.borrow().clone();
        let logs: Vec<_> = served.iter().map(|served| served.log.clone()).collect();
        let disk = run.process.disk();
        let late_appends = async {
            for served in &served {
                disk.run(Priority::Normal, Box::new(|| {})).await.unwrap();
                run.append(served.clone());
            }
        };
        let both = zip(run.node.close(&logs), late_appends);
        match run.process.block_on(both).map(|(closed, ())| closed) {
            Some(Ok(())) => {}
            Some(Err(error)) if !self.has_excuse() => panic!("the broker cannot stop: {error}"),
            _ => return false,
        }
        for served in served {
            let mut model = served.model.borrow_mut();
            let end = model.end();
            model.acknowledge(end, Durability::Synced);
        }
        true
    }
}

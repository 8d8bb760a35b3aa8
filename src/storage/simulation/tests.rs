//! The scenarios. `SKIDWAY_SIMULATION_SCALE=100` runs a hundred times as many seeds.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::rc::Rc;

use super::model::LOST;
use super::world::{Faults, SEED_VARIABLE, World};
use crate::host::disk::Fs;

const CRASHES_PER_SEED: usize = 8;

fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    let number = text.parse();
    Some(number.unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// The model's complaint, if it has one.
fn try_seed(seed: u64, faults: Faults, story: impl Fn(&Rc<World>)) -> Option<String> {
    let panic = catch_unwind(AssertUnwindSafe(|| story(&World::new(seed, faults)))).err()?;
    let text = panic.downcast::<String>();
    Some(text.map_or_else(|_| "see above".into(), |text| *text))
}

pub fn for_seeds(count: u64, faults: Faults, story: impl Fn(&Rc<World>)) {
    let mut seeds = 0..count * variable("SKIDWAY_SIMULATION_SCALE").unwrap_or(1);
    let mut _logging = None;
    if let Some(seed) = variable(SEED_VARIABLE) {
        seeds = seed..seed + 1;
        let logger = tracing_subscriber::fmt().with_test_writer().finish();
        _logging = Some(tracing::subscriber::set_default(logger));
    }
    let complain = |seed| {
        let complaint = try_seed(seed, faults, &story)?;
        Some(format!("{SEED_VARIABLE}={seed} fails: {complaint}"))
    };
    let complaints: Vec<_> = seeds.filter_map(complain).take(5).collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

fn crash_repeatedly(world: &Rc<World>) {
    let mut crashes = 0;
    while crashes < CRASHES_PER_SEED {
        crashes += usize::from(world.run_once());
    }
    world.set_full(false);
    assert!(world.start().is_some());
}

#[test]
fn kills_and_power_losses_lose_nothing_acknowledged() {
    for_seeds(200, Faults::default(), crash_repeatedly);
}

#[test]
fn a_failed_write_or_sync_is_never_acknowledged_and_spares_other_partitions() {
    let faults = Faults {
        io_errors: true,
        ..Faults::default()
    };
    for_seeds(100, faults, crash_repeatedly);
}

#[test]
fn a_full_disk_loses_nothing_and_writing_resumes() {
    let faults = Faults {
        full_disk: true,
        ..Faults::default()
    };
    for_seeds(80, faults, crash_repeatedly);
}

#[test]
fn the_broker_starts_after_a_kill_although_the_last_byte_is_taken() {
    let faults = Faults {
        journal_bytes: Some(512 << 10),
        ..Faults::default()
    };
    for_seeds(10, faults, |world| {
        let mut run = world.start().unwrap();
        // The second time, the ballast is what could be reserved on a full disk.
        for round in 0..2 {
            if round == 0 {
                world.work(&run);
            }
            run.finish_requests();
            world.kill(run);
            world.after_run(false);
            world.fs.set_available(0);
            run = world.start().unwrap();
        }
        let path = Path::new("/data/skidway-ballast");
        let ballast = || world.fs.open(path).unwrap().size().unwrap();
        assert!(ballast() < 1 << 20);
        world.set_full(false);
        run.settle();
        assert!(ballast() >= 1 << 20);
        world.work(&run);
    });
}

#[test]
fn wrong_indexes_snapshots_and_checkpoints_are_rebuilt() {
    let faults = Faults {
        wrong_derived_files: true,
        ..Faults::default()
    };
    for_seeds(80, faults, crash_repeatedly);
}

#[test]
fn all_faults_at_once_lose_nothing_acknowledged() {
    let faults = Faults {
        io_errors: true,
        full_disk: true,
        wrong_derived_files: true,
        journal_bytes: None,
    };
    for_seeds(40, faults, crash_repeatedly);
}

/// The simulation is worth something only if it notices a missing sync.
fn assert_loss_is_found(ignored: fn(&Path) -> bool) {
    let story = |world: &Rc<World>| {
        world.fs.ignore_syncs(ignored);
        crash_repeatedly(world);
    };
    let mut complaints = (0..50).filter_map(|seed| try_seed(seed, Faults::default(), story));
    assert!(complaints.any(|complaint| complaint.starts_with(LOST)));
}

#[test]
fn without_segment_syncs_a_loss_is_found() {
    assert_loss_is_found(|path| path.extension().is_some_and(|extension| extension == "log"));
}

#[test]
fn without_journal_syncs_a_loss_is_found() {
    assert_loss_is_found(|path| path.to_string_lossy().contains("journal"));
}

#[test]
fn without_partition_directory_syncs_a_loss_is_found() {
    assert_loss_is_found(|path| {
        path.to_string_lossy().ends_with("-0") && path.to_string_lossy().contains("topic")
    });
}

#[test]
fn without_data_directory_syncs_a_loss_is_found() {
    assert_loss_is_found(|path| path == Path::new(super::DATA_DIR));
}

//! Runs each seed in a process of its own, because a killed node frees none of its memory.

use std::collections::BTreeMap;
use std::env;
use std::process::Command;
use std::sync::Mutex;

use super::trace;

const SEED: &str = "SKIDWAY_SIMULATE_SEED";
const TRACE: &str = "SKIDWAY_SIMULATE_TRACE";
const REACHED: &str = "reached: ";

/// Runs the seed that this process was started for, if it is such a process.
pub fn run_own_seed() -> bool {
    let Ok(seed) = env::var(SEED) else {
        return false;
    };
    let seed = seed.parse().unwrap();
    // The usual report names the thread by an id that differs from run to run.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(1);
    }));
    let run = || super::run(seed, super::faults::inject);
    let reached = trace::record(env::var_os(TRACE).is_some(), run);
    eprintln!("{REACHED}{}", serde_json::to_string(&reached).unwrap());
    true
}

#[test]
#[ignore = "the process that runs one seed"]
fn one_seed() {
    assert!(run_own_seed());
}

pub struct Outcome {
    pub has_passed: bool,
    pub output: String,
}

pub fn run_seed(seed: u64, traces: bool) -> Outcome {
    let mut command = Command::new(env::current_exe().unwrap());
    #[cfg(test)]
    command.args([
        "--exact",
        "simulation::runner::one_seed",
        "--ignored",
        "--nocapture",
    ]);
    command.env(SEED, seed.to_string()).env_remove(TRACE);
    let output = command
        .envs(traces.then_some((TRACE, "1")))
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stderr).into_owned();
    Outcome {
        has_passed: output.status.success() && text.contains(REACHED),
        output: text,
    }
}

#[derive(Default)]
pub struct Summary {
    pub passed: u64,
    pub failed: BTreeMap<u64, String>,
    /// In how many seeds each rare path was reached, and how often in all.
    pub reached: BTreeMap<String, (u64, u64)>,
}

/// On every core, unless it traces.
pub fn run_seeds(seeds: impl Iterator<Item = u64> + Send, traces: bool) -> Summary {
    let (seeds, summary) = (Mutex::new(seeds), Mutex::new(Summary::default()));
    let next = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            let Outcome { has_passed, output } = run_seed(seed, traces);
            let mut summary = summary.lock().unwrap();
            let (trace, reached) = output.split_once(REACHED).unwrap_or((&output, "{}"));
            if traces || !has_passed {
                print!("{trace}");
            }
            if !has_passed {
                println!(
                    "seed {seed} failed; repeat it with scripts/simulate.sh --seed {seed} --trace"
                );
                summary.failed.insert(seed, output);
                continue;
            }
            summary.passed += 1;
            for (name, count) in serde_json::from_str::<BTreeMap<String, u64>>(reached).unwrap() {
                let (seeds, total) = summary.reached.entry(name).or_default();
                (*seeds, *total) = (*seeds + 1, *total + count);
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 0..if traces { 1 } else { cores } {
            scope.spawn(work);
        }
    });
    summary.into_inner().unwrap()
}

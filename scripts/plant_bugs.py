#!/usr/bin/env python3
"""Shows that the simulation can fail: plants bugs in a copy of the source, and finds each.

The copy is built once, with every bug behind a switch, and then run with one switch on at a time.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target/planted"

# Each bug's text in the source, which must occur once, and what takes its place. ON is its switch.
BUGS: dict[str, tuple[str, str]] = {
    "a restarted quorum leader reuses Raft log ids": (
        "enable_leader_restore: Some(false)",
        "enable_leader_restore: Some(ON)",
    ),
    "the quorum's log is not synced": (
        "(file.write_at(&entry, self.length)).and_then(|()| file.sync())",
        "(file.write_at(&entry, self.length)).and_then(|()| if ON { Ok(()) } else { file.sync() })",
    ),
    "a batch is acknowledged before its sync": (
        "let file = if through {",
        "let file = if through && !ON {",
    ),
    "acks=1 is answered before its write": (
        "if self.log.progress().reached(appended.durability) >=",
        "if ON && appended.durability == crate::storage::Durability::Written"
        " || self.log.progress().reached(appended.durability) >=",
    ),
    "a follower does not cut its tail": (
        ".filter(|_| offsets.end > offsets.start)",
        ".filter(|_| offsets.end > offsets.start && !ON)",
    ),
    "the high watermark waits for no follower": (
        "follower.member.is_in_sync || follower.is_joining || follower.is_near",
        "!ON && (follower.member.is_in_sync || follower.is_joining || follower.is_near)",
    ),
    "a retried batch is stored again": (
        "return Ok(Admission::Duplicate {",
        "if ON { return Ok(Admission::New); } return Ok(Admission::Duplicate {",
    ),
    "a replica that is out of sync is elected": (
        "may_elect_uncleanly: topic.config.unclean_leader_election",
        "may_elect_uncleanly: ON || topic.config.unclean_leader_election",
    ),
    "a new leader keeps the old epoch": (
        "if state.leader != before.leader || lost_a_replica {",
        "if !ON && state.leader != before.leader || lost_a_replica {",
    ),
    "a fetch names no aborted transaction": (
        "aborted_transactions: reads_committed.then(|| {",
        "aborted_transactions: (reads_committed && !ON).then(|| {",
    ),
    "a coordinator answers before its records are stored": (
        "let Some(appended) = last_append else {",
        "let Some(appended) = last_append.filter(|_| !ON) else {",
    ),
    "a node goes by its own wrong clock": (
        "if *is_clock_wrong { agreed_ms }",
        "if *is_clock_wrong && !ON { agreed_ms }",
    ),
}

SWITCH = """
fn is_planted(bug: usize) -> bool {
    static PLANTED: std::sync::LazyLock<Option<usize>> =
        std::sync::LazyLock::new(|| std::env::var("SKIDWAY_PLANTED_BUG").ok()?.parse().ok());
    *PLANTED == Some(bug)
}
"""


def plant() -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    for name in ("src", "tests", "bench", "docs"):
        shutil.copytree(ROOT / name, COPY / name)
    for name in ("Cargo.toml", "Cargo.lock", "README.md"):
        shutil.copy(ROOT / name, COPY)
    sources = list(COPY.glob("src/**/*.rs"))
    for number, (bug, (sound, planted)) in enumerate(BUGS.items()):
        places = [path for path in sources for _ in range(path.read_text().count(sound))]
        if len(places) != 1:
            sys.exit(f"{bug}: the source has {sound!r} {len(places)} times, and not once")
        switched = planted.replace("ON", f"crate::is_planted({number})")
        places[0].write_text(places[0].read_text().replace(sound, switched))
    with (COPY / "src/lib.rs").open("a") as root:
        root.write(SWITCH)


def build() -> str:
    command = "cargo build --locked --profile simulation --message-format json-render-diagnostics"
    # Built without incremental state, it has a name of its own, and cannot pass for the sound build.
    settings = {"RUSTFLAGS": "--cfg simulation", "CARGO_INCREMENTAL": "0"}
    environment = {"CARGO_TARGET_DIR": str(ROOT / "target")} | dict(os.environ) | settings
    built = subprocess.run(command.split(), cwd=COPY, env=environment, check=True, stdout=subprocess.PIPE)
    binary = next(filter(None, (json.loads(line).get("executable") for line in built.stdout.splitlines())))
    return str(shutil.copy(binary, COPY))


def failure(binary: str, bug: int | None, seed: int) -> str | None:
    environment = {"SKIDWAY_SIMULATE_SEED": str(seed), "SKIDWAY_PLANTED_BUG": str(bug)}
    run = subprocess.run([binary], env=environment, capture_output=True, text=True, check=False)
    return " ".join(run.stderr.splitlines()[1:2])[:160] if run.returncode else None


def find(binary: str, bug: int, seeds: int) -> tuple[int, str] | None:
    """The first seed that fails with the bug and passes without it, and what its check said."""
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        for first in range(1, seeds + 1, cores):
            batch = range(first, min(first + cores, seeds + 1))
            for seed, message in zip(batch, pool.map(partial(failure, binary, bug), batch), strict=True):
                if message is not None and failure(binary, None, seed) is None:
                    return seed, message
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="the most seeds to try for each bug")
    seeds = parser.parse_args().seeds
    plant()
    binary = build()
    missed = 0
    for number, bug in enumerate(BUGS):
        found = find(binary, number, seeds)
        missed += found is None
        print(f"{bug}: " + (f"seed {found[0]}: {found[1]}" if found else f"MISSED in {seeds} seeds"), flush=True)
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()

"""What every benchmark script needs: the binary, cores, a directory, and `skidway bench`."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.broker import ROOT, TARGET, Fault, tied_to_us, usable_cores

from . import machine
from .servers import Server, Skidway

Json = dict[str, Any]
Hook = Callable[[], object]

# What makes one measurement fail and lets the others go on.
FAILURES = (Fault, OSError, subprocess.SubprocessError)
# What the binary is built from.
SOURCES = ("src", "bench", "Cargo.toml", "Cargo.lock")


@dataclass
class Rig:
    binary: Path
    directory: Path
    # The broker has the first, and the generator and this script have the last.
    cores: list[int]

    def skidway(self, overrides: Sequence[str] = (), core_count: int = 1) -> Skidway:
        return Skidway(self.binary, self.directory, self.cores[:core_count], overrides)

    def provenance(self) -> Json:
        """What a row records of where it ran, most of it as a moment of `skidway bench` finds it."""
        with self.skidway() as server:
            server.start()
            setup = self.bench(server, "latency --rate 100 --warmup 0 --duration 10ms")["setup"]
        broker = setup["brokers"][0]
        if (broker["disk"] or "").startswith(("tmpfs", "ramfs")):
            raise Fault(f"{self.directory} is in memory: give --data-dir a directory on a disk")
        return {
            "date": f"{datetime.now(UTC):%Y-%m-%d}",
            "version": f"{broker['version'].removeprefix('Skidway ')} {commit_of(self.binary)}",
            "machine": f"{setup['machine']}, {broker['disk'] or 'an unknown disk'}",
            **host_of(setup),
        }

    def bench(
        self,
        server: Server | None,
        arguments: str,
        before: Hook | None = None,
        after: Hook | None = None,
        tls: bool = False,
        append_to: Path | None = None,
    ) -> Json:
        """The last trial's results, with the `setup`. The generator waits while a hook runs.

        Without a server, it starts brokers of its own on the broker's core.
        """
        results = append_to or self.directory / "run.json"
        command = [str(self.binary), "bench", *arguments.split(), "--output", str(results)]
        command += ["--append"] if append_to else []
        if server:
            command += [*server.connection(tls), "--label", server.label]
        else:
            cores = f"{self.cores[0]},{self.cores[-1]}"
            command = ["env", f"TMPDIR={self.directory}", "taskset", "--cpu-list", cores, *command]
        hooks = {name: hook for name, hook in (("--before", before), ("--after", after)) if hook}
        for name in hooks:
            command += [f"{name}=echo {name}; read -r line"]
        pipe, said = subprocess.PIPE, []
        process = subprocess.Popen(tied_to_us(command), stdin=pipe, stdout=subprocess.DEVNULL, stderr=pipe, text=True)
        with process:
            assert process.stdin and process.stderr
            try:
                for line in map(str.strip, process.stderr):
                    if line in hooks:
                        hooks[line]()
                        print(file=process.stdin, flush=True)
                    else:
                        said.append(line)
            except BaseException:
                process.kill()
                raise
        if process.returncode != 0:
            # A broker of its own may have complained just before.
            causes = [line.removeprefix("skidway: ") for line in said[-2:] if line.startswith("skidway: ")] or said[-1:]
            raise Fault("; ".join(causes) or f"the generator ended with status {process.returncode}")
        saved: Json = json.loads(results.read_text())
        last: Json = saved["trials"][-1]["outcome"] if "trials" in saved else saved
        return last | {"setup": saved["setup"]}

    def publish(self, run: Path, directory: Path) -> Path:
        """Copies whole results, but for the name of our directory, which means nothing on another machine."""
        copy = directory / "runs" / run.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(run.read_text().replace(str(self.directory), "DIR"))
        return copy

    def report(self, runs: Sequence[Path], directory: Path, name: str) -> None:
        """Replaces the report of this name, which an earlier run may have left."""
        shutil.rmtree(directory / "reports" / name, ignore_errors=True)
        if runs:
            machine.output_of(self.binary, "report", *runs, "--output", directory / "reports" / name, "--title", name)


def host_of(setup: Json) -> Json:
    """The host that Skidway ran on, and why."""
    return {name: setup["brokers"][0][name] for name in ("io", "io_reason") if setup["brokers"][0][name]}


def commit_of(binary: Path) -> str:
    """The commit of this checkout, as far as the binary can be taken for its build."""

    def git(*arguments: str) -> list[str]:
        said = subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, text=True, check=False)
        return said.stdout.splitlines()

    sources = [ROOT / name for name in git("ls-files", "--", *SOURCES)]
    is_ours = "SKIDWAY_BIN" not in os.environ or (
        binary in (TARGET / "release" / "skidway", TARGET / "debug" / "skidway")
        and all(path.exists() and path.stat().st_mtime <= binary.stat().st_mtime for path in sources)
    )
    if not (is_ours and sources):
        return "of an unknown commit"
    commit = git("rev-parse", "--short", "HEAD")[0]
    return f"{commit} with changes" if git("status", "--porcelain", "--", *SOURCES) else commit


def parser(program: str, description: str, has_windows: bool = True) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(
        program,
        description=description,
        epilog="SKIDWAY_BIN names a binary to measure. Without it, a release build is made.",
    )
    flags.add_argument("--rounds", type=positive(int), default=3, help="times each figure is measured (3)")
    if has_windows:
        flags.add_argument("--seconds", type=positive(float), default=4, help="length of a measured window (4)")
    flags.add_argument("--results", type=Path, metavar="DIR", help="where results are merged into (results/)")
    flags.add_argument("--data-dir", type=Path, default=TARGET / "tmp", metavar="DIR", help="the disk to measure")
    return flags


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < (number := kind(text)) < 1e9:
            raise ValueError
        return number

    return positive_number


def subset_of(names: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(names):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(names)}")
        return [name for name in names if name in text.split(",")]

    return parse


@contextmanager
def prepared(data_dir: Path, programs: Sequence[str] = ()) -> Iterator[Rig]:
    """Ends the script with one line if it cannot run, and removes its data however it ends."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        if missing := [name for name in ("taskset", "setpriv", "git", *programs) if not shutil.which(name)]:
            raise Fault(f"install {' and '.join(missing)} first")
        cores = usable_cores()
        if len(cores) < 2:
            raise Fault("two cores are needed: one for the broker and one for the generator")
        binary = Path(os.environ.get("SKIDWAY_BIN", TARGET / "release" / "skidway")).absolute()
        if "SKIDWAY_BIN" not in os.environ:
            subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
        os.sched_setaffinity(0, cores[-1:])
        data_dir.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="benchmarks-", dir=data_dir) as directory:
            yield Rig(binary, Path(directory).absolute(), cores)
    except FAILURES as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")


class Progress:
    """Each line shows the time since the start, and how long its step took."""

    def __init__(self) -> None:
        self.start = self.last_line = time.monotonic()

    def __call__(self, done: str, if_longer_than: float = 0) -> None:
        now = time.monotonic()
        if now - self.last_line >= if_longer_than:
            minutes, seconds = divmod(int(now - self.start), 60)
            print(f"{minutes:2}:{seconds:02} {now - self.last_line:5.1f} s  {done}", file=sys.stderr, flush=True)
            self.last_line = now


say = Progress()

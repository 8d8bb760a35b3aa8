"""Runs `skidway serve` as a child process."""

import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "target"
BINARY = Path(os.environ.get("SKIDWAY_BIN", TARGET / "debug" / "skidway"))
# The host that brokers run on. It is passed as a setting, since a wrapper such as sudo drops variables.
HOST = {"skidway.io": os.environ["SKIDWAY_IO"]} if "SKIDWAY_IO" in os.environ else {}
# How long anything is waited for, in seconds. Generous, because test machines are busy.
PATIENCE = 60

T = TypeVar("T")


class Fault(Exception):
    """The broker did not do what it promises."""


def wait_for(what: str, probe: Callable[[], T | None], interval: float = 0.01, patience: float = PATIENCE) -> T:
    """Polls until `probe` gives something true."""
    deadline = time.monotonic() + patience
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise Fault(f"gave up waiting until {what}")
        time.sleep(interval)
    return value


@contextmanager
def scratch_directory() -> Iterator[Path]:
    """A directory on a real file system, since tmpfs has no direct I/O."""
    (TARGET / "tmp").mkdir(parents=True, exist_ok=True)
    directory = Path(tempfile.mkdtemp(dir=TARGET / "tmp"))
    try:
        yield directory
    finally:
        shutil.rmtree(directory)


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


class Broker:
    """A data directory and the process that serves it. `cores` and `overrides` apply at each start."""

    def __init__(self, data_dir: Path, log_path: Path, overrides: Mapping[str, object]) -> None:
        self.data_dir = data_dir
        self.log_path = log_path
        self.overrides: dict[str, object] = {"skidway.journal.bytes": 1 << 20, **HOST, **overrides}
        self.cores = usable_cores()[:2]
        self.address = "127.0.0.1:0"
        self.addresses: list[str] = []
        # A command that runs the broker's, such as one that enters a network namespace.
        self.wrapper: list[str] = []
        self.process: subprocess.Popen[str] | None = None

    def launch(self) -> subprocess.Popen[str]:
        """Starts the process without waiting for it."""
        command = [*self.wrapper, str(BINARY), "serve", "--data-dir", str(self.data_dir)]
        if self.cores:
            command += ["--cores", ",".join(map(str, self.cores))]
        if "listeners" not in self.overrides:
            command += ["--listen", self.address]
        for key, value in self.overrides.items():
            command += ["--override", f"{key}={value}"]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(tied_to_us(command), stdout=subprocess.PIPE, stderr=log, text=True)
        return self.process

    def start(self) -> None:
        """Starts the process and waits until it is ready. Later starts keep the first one's port."""
        self.launch()
        self.await_ready()

    def await_ready(self) -> None:
        assert self.process is not None
        line = read_line(self.process)
        if " is ready on " not in line:
            raise Fault("the broker did not start")
        self.addresses = line.split(" is ready on ")[1].split(" (")[0].split(", ")
        self.address = self.addresses[0]

    def kill(self) -> None:
        process = self._take_running()
        process.kill()
        process.communicate()

    def terminate(self) -> None:
        process = self._take_running()
        process.terminate()
        self.process = process
        self.await_exit()

    def await_exit(self) -> None:
        """After a SIGTERM."""
        process, self.process = self.process, None
        assert process is not None
        try:
            process.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
        if process.returncode != 0:
            raise Fault(f"after SIGTERM the broker's exit status was {process.returncode}")

    def discard(self) -> None:
        """Kills the process, if there is one."""
        process, self.process = self.process, None
        if process:
            process.kill()
            process.communicate()

    def end_of_log(self, name: str) -> str:
        lines = self.log_path.read_text(errors="replace").splitlines() if self.log_path.exists() else []
        return "\n".join([f"--- the end of {name}'s log ---", *lines[-40:]])

    def _take_running(self) -> subprocess.Popen[str]:
        process, self.process = self.process, None
        if process is None or process.poll() is not None:
            raise Fault("the broker had stopped by itself")
        return process


def tied_to_us(command: list[str]) -> list[str]:
    """The same command, but killed if this thread dies, so that no interrupted run leaves it behind."""
    return ["setpriv", "--pdeathsig", "KILL", *command]


def read_line(process: subprocess.Popen[str]) -> str:
    """The next line of output; empty if the process ends, or is silent for so long that it is killed."""
    assert process.stdout is not None
    watchdog = threading.Timer(PATIENCE, process.kill)
    watchdog.daemon = True
    watchdog.start()
    try:
        return str(process.stdout.readline())
    finally:
        watchdog.cancel()


@contextmanager
def running_broker(
    overrides: Mapping[str, object], data_dir: Path | None = None, cores: list[int] | None = None
) -> Iterator[Broker]:
    """A started broker that must stop cleanly at the end. A failure carries the end of its log."""
    with scratch_directory() as directory:
        broker = Broker(data_dir or directory / "data", directory / "stderr", overrides)
        broker.cores = cores or broker.cores
        try:
            broker.start()
            yield broker
            if broker.process:
                broker.terminate()
        except Exception as error:
            error.add_note(broker.end_of_log("the broker"))
            raise
        finally:
            broker.discard()

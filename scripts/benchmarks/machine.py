"""The machine under a benchmark: its CPU time, its page cache and its disk."""

import json
import os
import resource
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.broker import Fault

MIB = 1 << 20
GIB = 1 << 30
MICROSECONDS = 1e6
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
KERNEL_THREAD = 0x200000
SLOW_PROBE_SECONDS = 0.02


def output_of(*command: str | Path, timeout: float = 300) -> str:
    finished = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
    if finished.returncode != 0:
        raise Fault(f"{' '.join(map(str, command))} failed: {finished.stderr.strip()[-500:]}")
    return finished.stdout


def field(path: str, name: str) -> str:
    """The value of a line such as `MemFree: 123 kB`, or nothing."""
    lines = (line.partition(":") for line in Path(path).read_text().splitlines())
    return next((value.strip() for key, _, value in lines if key.strip() == name), "")


def bytes_in(path: str, name: str) -> int:
    size = field(path, name)
    if not size:
        raise Fault(f"{path} has no {name}: the process has ended")
    return int(size.split()[0]) * 1024


class CpuMeter:
    """The CPU time that a broker costs, with what the kernel does on its behalf."""

    def __init__(self, pid: int, cores: list[int]) -> None:
        self.pid = pid
        self.cores = cores
        self.threads_at_start = self._threads()
        self.idle_at_start = self._idle()
        self.own_at_start = own_system_time()
        self.start = time.monotonic()

    def seconds(self) -> float:
        """The larger of two counts: threads miss the interrupts, and cores miss write-back that ran elsewhere."""
        # Syncing is write-back too, and it is this process that asks for it.
        threads = own_system_time() - self.own_at_start
        cores = (time.monotonic() - self.start) * len(self.cores) - (self._idle() - self.idle_at_start)
        threads += sum(now - self.threads_at_start.get(pid, 0) for pid, now in self._threads().items())
        return max(threads, cores)

    def _threads(self) -> dict[int, float]:
        """The broker, whose io_uring workers are threads of its process, and every kernel thread."""
        times = {}
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                fields = path.read_text().rpartition(")")[2].split()
                pid = int(path.parent.name)
                if pid == self.pid or int(fields[6]) & KERNEL_THREAD:
                    times[pid] = (int(fields[11]) + int(fields[12])) / TICKS_PER_SECOND
        return times

    def _idle(self) -> float:
        lines = {line.split()[0]: line.split() for line in Path("/proc/stat").read_text().splitlines()}
        idle, waiting_for_disk, stolen = 4, 5, 8
        ticks = (int(lines[f"cpu{core}"][column]) for core in self.cores for column in (idle, waiting_for_disk, stolen))
        return sum(ticks) / TICKS_PER_SECOND


def cpu_seconds_of(pid: int) -> float:
    """A process's own CPU time: the sum of its threads' `schedstat`, with the threads that have ended."""
    # The clock that clock_getcpuclockid(3) gives, which Python lacks.
    return time.clock_gettime(~pid << 3 | 2)


def own_system_time() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_stime


def flush() -> float:
    """Waits until every write has reached the disk, and returns how long that took."""
    start = time.monotonic()
    os.sync()
    return time.monotonic() - start


def settle(directory: Path, calm_seconds: float = 1) -> None:
    """Waits until the disk has discarded nothing, and has answered small synced writes promptly, for a while.

    Freed blocks can keep a disk busy after their files are gone. A disk that is never calm is measured as it is.
    """
    flush()
    calm_since = time.monotonic()
    deadline = calm_since + 10 * calm_seconds
    discarded = sectors_discarded(directory)
    probe = os.open(directory / "probe", os.O_WRONLY | os.O_CREAT | os.O_DSYNC)
    try:
        while (began := time.monotonic()) < min(calm_since + calm_seconds, deadline):
            os.pwrite(probe, bytes(4096), 0)
            earlier, discarded = discarded, sectors_discarded(directory)
            if time.monotonic() - began > SLOW_PROBE_SECONDS or discarded - earlier > MIB // 512:
                calm_since = time.monotonic()
            time.sleep(0.01)
    finally:
        os.close(probe)


def sectors_discarded(directory: Path) -> int:
    """By the directory's device so far, or 0 if the kernel does not say."""
    device = directory.stat().st_dev
    with suppress(OSError, IndexError):
        return int(Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text().split()[13])
    return 0


def evict(directory: Path) -> None:
    """Drops a directory's files from the page cache, which needs no privilege."""
    flush()
    for path in directory.rglob("*"):
        with suppress(OSError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class CacheFiller:
    """Keeps the page cache full, as on a broker that has been up for an hour.

    A virtual machine may hand free pages back to its host, and then a buffered write into them is
    several times slower than one into recycled pages. That would count against Kafka alone.
    """

    LEFT_FREE = 512 * MIB
    MOST_AT_ONCE = 64 * GIB

    def __init__(self, directory: Path) -> None:
        self.path = directory / "holes"
        self.path.touch()
        self.position = 0

    def top_up(self) -> None:
        wanted = min(bytes_in("/proc/meminfo", "MemFree") - self.LEFT_FREE, self.MOST_AT_ONCE)
        end = self.position + max(wanted, 0)
        # Reading the holes of a sparse file takes pages and no disk.
        os.truncate(self.path, end)
        with self.path.open("rb") as holes, open(os.devnull, "wb") as nowhere:
            while self.position < end:
                self.position += os.sendfile(nowhere.fileno(), holes.fileno(), self.position, end - self.position)

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Takes pages as they are freed, which is much quicker than once the host has them."""
        finished = threading.Event()

        def fill() -> None:
            # This thread only: a generator on the same core goes first.
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
            while not finished.wait(0.01):
                self.top_up()

        thread = threading.Thread(target=fill, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
        thread.join()
        self.top_up()


FIO_OPTIONS = ("--ioengine=io_uring", "--direct=1", "--bs=1M", "--iodepth=8")


def fio(directory: Path, core: int, direction: str, seconds: float, size: int) -> float:
    """MiB/s of sequential direct I/O, until `size` bytes or `seconds`."""
    path = directory / "fio"
    command = ["fio", "--name=disk", "--output-format=json", *FIO_OPTIONS, f"--size={size}"]
    command += ["--filename=" + str(path).replace(":", r"\:")]
    on_core = ["taskset", "--cpu-list", str(core)]
    try:
        settle(directory, 0.3)
        if direction == "read":
            output_of(*on_core, *command, "--rw=write")
        report = output_of(*on_core, *command, f"--rw={direction}", f"--runtime={int(seconds * 1000)}ms")
        return float(json.loads(report)["jobs"][0][direction]["bw_bytes"]) / MIB
    finally:
        path.unlink(missing_ok=True)
        flush()

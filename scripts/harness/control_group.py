"""Control groups like a container's, in whichever version this machine has. Making one needs root or sudo."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.broker import wait_for

TOP = Path("/sys/fs/cgroup")
IS_UNIFIED = (TOP / "cgroup.controllers").exists()
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
PERIOD_US = 100_000


def write(path: Path, value: object) -> None:
    subprocess.run([*AS_ROOT, "tee", path], input=str(value), text=True, stdout=subprocess.DEVNULL, check=True)


def numbers(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, path.read_text().splitlines())}


@dataclass(frozen=True)
class ControlGroup:
    """Its two directories are the same in version 2."""

    cpu: Path
    memory: Path

    def wrapper(self) -> list[str]:
        """Put before a command, this runs it in the group."""
        files = " ".join(str(directory / "cgroup.procs") for directory in {self.cpu, self.memory})
        return ["sh", "-c", f'echo $$ | {" ".join(AS_ROOT)} tee {files} >/dev/null && exec "$@"', "sh"]

    def kills(self) -> int:
        return numbers(self.memory / ("memory.events" if IS_UNIFIED else "memory.oom_control"))["oom_kill"]

    def anonymous_bytes(self) -> int:
        return numbers(self.memory / "memory.stat")["anon" if IS_UNIFIED else "rss"]

    def socket_bytes(self) -> int:
        """Version 2 counts these against the limit. Version 1 only counts them."""
        if IS_UNIFIED:
            return numbers(self.memory / "memory.stat")["sock"]
        return int((self.memory / "memory.kmem.tcp.usage_in_bytes").read_text())


@contextmanager
def new_group(controller: str) -> Iterator[Path]:
    # In version 2, a group with processes of its own can hand no controller down.
    parent = TOP
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        if controller in controllers.split(","):
            parent = TOP / controller / own.lstrip("/")
    directory = parent / f"skidway-test-{os.getpid()}"
    subprocess.run([*AS_ROOT, "mkdir", directory], check=True)
    try:
        yield directory
    finally:
        # The threads of a killed process leave a moment after it has gone.
        remove = [*AS_ROOT, "rmdir", str(directory)]
        wait_for("the control group is empty", lambda: subprocess.call(remove, stderr=subprocess.DEVNULL) == 0, 0.1)


@contextmanager
def control_group(cpus: float, memory: int) -> Iterator[ControlGroup]:
    """As `docker run --cpus CPUS --memory MEMORY` makes it, without swap."""
    quota = round(cpus * PERIOD_US)
    with ExitStack() as stack:
        first = stack.enter_context(new_group("cpu"))
        if IS_UNIFIED:
            group = ControlGroup(first, first)
            limits = {"cpu.max": f"{quota} {PERIOD_US}", "memory.max": memory, "memory.swap.max": 0}
        else:
            group = ControlGroup(first, stack.enter_context(new_group("memory")))
            limits = {"cpu.cfs_period_us": PERIOD_US, "cpu.cfs_quota_us": quota, "memory.limit_in_bytes": memory}
            # Sockets are counted only once they have a limit, here one that is never reached.
            limits |= {"memory.swappiness": 0, "memory.kmem.tcp.limit_in_bytes": 1 << 40}
        for name, value in limits.items():
            path = (group.cpu if name.startswith("cpu") else group.memory) / name
            if "swap" not in name or path.exists():
                write(path, value)
        yield group

"""Plants each cause of a latency spike, and checks that `skidway profile --since` names it.

A fresh broker runs on the first core, and a client sends it a hundred acks=all appends a second. After some calm
seconds the cause acts for about three. The profile must then have a spike with that cause and culprit, and with
evidence. A quiet run must have no spike at all, so the machine must be quiet too. Stealing a core and throttling
need root.
"""

import argparse
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.broker import BINARY, PATIENCE, Broker, Fault, running_broker, tied_to_us, usable_cores
from harness.cluster import running_cluster
from soak.librdkafka import Admin, Sender, succeed

CALM_SECONDS = 5
CAUSE_SECONDS = 3
BACKLOG_PARTITIONS = 64
NOISY_CONNECTIONS, NOISY_IN_FLIGHT = 64, 10
BROKER_CORE, OTHER_CORE = usable_cores()[0], usable_cores()[-1]


def run_beside(*command: object) -> None:
    """Off the broker's core."""
    words = ["taskset", "-c", str(OTHER_CORE), *map(str, command)]
    done = subprocess.run(tied_to_us(words), capture_output=True, text=True, check=False, timeout=5 * PATIENCE)
    if done.returncode:
        raise Fault(f"{command[0]} failed: {done.stderr}")


def bench(broker: Broker, flags: str) -> None:
    run_beside(BINARY, "bench", "--bootstrap-server", broker.address, "--warmup", "0", "--no-check", *flags.split())


def stay_quiet(_: Broker) -> None:
    time.sleep(2 * CAUSE_SECONDS)


def write_to_the_disk(broker: Broker) -> None:
    flags = "--name=other --rw=write --direct=1 --ioengine=libaio --bs=4M --iodepth=128 --size=512M --numjobs=2"
    file = broker.data_dir.parent / "other"
    run_beside("fio", *flags.split(), "--time_based", f"--runtime={CAUSE_SECONDS}", f"--filename={file}")


def freeze(broker: Broker, seconds: float = 2) -> None:
    assert broker.process is not None
    broker.process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    broker.process.send_signal(signal.SIGCONT)


def steal_the_core(_: Broker) -> None:
    spin = "import time\nend = time.monotonic() + 0.3\nwhile time.monotonic() < end: pass"
    for _round in range(CAUSE_SECONDS):
        run_beside("taskset", "-c", BROKER_CORE, "chrt", "--fifo", 1, sys.executable, "-c", spin)
        time.sleep(0.7)


def throttle(broker: Broker) -> None:
    """To a millisecond in 400, in a cgroup that is made for the purpose."""
    assert broker.process is not None
    lines = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    names, path = max(line for line in lines if not line[0] or "cpu" in line[0].split(","))
    own = Path("/sys/fs/cgroup", names, path.lstrip("/"))
    # In version 2, a cgroup with processes has no children with limits.
    group = (own if names else Path("/sys/fs/cgroup")) / f"skidway-soak-{os.getpid()}"
    limits = {"cpu.cfs_period_us": "400000", "cpu.cfs_quota_us": "1000"} if names else {"cpu.max": "1000 400000"}
    lifted = {"cpu.cfs_quota_us": "-1"} if names else {"cpu.max": "max"}
    group.mkdir()
    try:
        (group / "cgroup.procs").write_text(str(broker.process.pid))
        # The broker reads the cgroup's count once a second, so it stays there a little longer.
        for settings in (limits, lifted):
            for name, value in settings.items():
                (group / name).write_text(value)
            time.sleep(CAUSE_SECONDS if settings is limits else 1.5)
    finally:
        (own / "cgroup.procs").write_text(str(broker.process.pid))
        group.rmdir()


def write_dense_batches(broker: Broker) -> None:
    """Small batches that expand to a megabyte, all of which the broker must check."""
    batches = "--compression zstd --compressibility 1 --record-size 100 --batch-records 10000"
    bench(broker, f"--topic dense --keep-topic --partitions 1 --producers 1 {batches} --rate 100000 --duration 0.5s")


def make_noise(broker: Broker) -> None:
    """Sends one such batch again and again, since making each anew costs a client more than it does the broker."""
    segment = min((broker.data_dir / "dense-0").glob("*.log")).read_bytes()
    batch = segment[: 12 + int.from_bytes(segment[8:12])]
    request = struct.pack(">hhih5shhiih5siii", 0, 7, 0, 5, b"noisy", -1, 1, 30000, 1, 5, b"dense", 1, 0, len(batch))
    frame = struct.pack(">i", len(request) + len(batch)) + request + batch
    host, port = broker.address.rsplit(":", 1)
    end = time.monotonic() + CAUSE_SECONDS

    def flood(_: int) -> None:
        with socket.create_connection((host, int(port))) as connection:
            while time.monotonic() < end:
                connection.sendall(frame * NOISY_IN_FLIGHT)
                for _answer in range(NOISY_IN_FLIGHT):
                    connection.recv(int.from_bytes(connection.recv(4, socket.MSG_WAITALL)), socket.MSG_WAITALL)

    with ThreadPoolExecutor(NOISY_CONNECTIONS) as pool:
        list(pool.map(flood, range(NOISY_CONNECTIONS)))


def write_backlog(broker: Broker) -> None:
    flags = f"--topic backlog --keep-topic --partitions {BACKLOG_PARTITIONS} --batch-records 256 --rate 100MiB"
    bench(broker, f"{flags} --duration 3s")
    # So that nothing is left in memory.
    broker.terminate()
    broker.start()


def read_backlog(broker: Broker, client_id: str, pause: float) -> None:
    """Fetches every partition from its start again and again, and pauses after each mebibyte."""
    partitions = b"".join(struct.pack(">iqi", index, 0, 1 << 20) for index in range(BACKLOG_PARTITIONS))
    request = struct.pack(">hhih", 1, 4, 0, len(client_id)) + client_id.encode()
    request += struct.pack(">iiiibih7si", -1, 0, 1, 50 << 20, 0, 1, 7, b"backlog", BACKLOG_PARTITIONS) + partitions
    host, port = broker.address.rsplit(":", 1)
    end, sink = time.monotonic() + CAUSE_SECONDS, bytearray(1 << 20)
    with socket.create_connection((host, int(port))) as connection:
        while time.monotonic() < end:
            connection.sendall(struct.pack(">i", len(request)) + request)
            left = int.from_bytes(connection.recv(4, socket.MSG_WAITALL))
            while left:
                # MSG_TRUNC drops the bytes without copying them.
                count = connection.recv_into(sink, min(left, len(sink)), socket.MSG_WAITALL | socket.MSG_TRUNC)
                if not count:
                    raise Fault("the broker closed a reader's connection")
                left -= count
                time.sleep(pause)


def read_quickly(broker: Broker) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: read_backlog(broker, "replay", 0), range(8)))


@dataclass(frozen=True)
class Plant:
    """`cause` and `culprit` are what the profile must say."""

    act: Callable[[Broker], None]
    cause: str | None
    culprit: str | None = None
    prepare: Callable[[Broker], None] | None = None


PLANTS = {
    "quiet": Plant(stay_quiet, None),
    "disk-writer": Plant(write_to_the_disk, "other_disk_user"),
    "frozen": Plant(freeze, "frozen"),
    "stolen-core": Plant(steal_the_core, "stolen_core"),
    "throttled": Plant(throttle, "throttled"),
    "slow-follower": Plant(lambda follower: freeze(follower, 1), "slow_follower"),
    "noisy-client": Plant(make_noise, "noisy_client", "noisy", write_dense_batches),
    "backlog-reader": Plant(read_quickly, "backlog_reader", "replay", write_backlog),
    "slow-reader": Plant(lambda broker: read_backlog(broker, "sleepy", 0.03), "slow_reader", "sleepy", write_backlog),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--causes", nargs="+", choices=PLANTS, default=list(PLANTS), help="default: all")
    parser.add_argument("--keep", type=Path, help="a directory for each run's page, trace and history")


def create_topic(address: str) -> None:
    admin = Admin(address)
    succeed("create a topic", admin.create_topic("orders", 1, {}))


@contextmanager
def brokers(name: str) -> Iterator[list[Broker]]:
    if name == "slow-follower":
        with running_cluster({}) as cluster:
            create_topic(cluster.address)
            leader = cluster.wait_for_view("the topic exists", lambda view: ("orders", 0) in view.partitions)
            first = leader.partitions["orders", 0].leader
            yield cluster.nodes[first:] + cluster.nodes[:first]
    else:
        with running_broker({"skidway.journal.bytes": 64 << 20}, cores=[BROKER_CORE]) as broker:
            create_topic(broker.address)
            yield [broker]


@contextmanager
def steady_appends(address: str) -> Iterator[None]:
    sender, stop = Sender(address, "orders"), threading.Event()
    # A partition's first append makes its files durable, which may be slow by itself.
    sender.send(0, b"first")

    def append() -> None:
        while not stop.wait(0.01):
            sender.send(0, bytes(100))

    with ThreadPoolExecutor() as pool:
        appending = pool.submit(append)
        try:
            yield
        finally:
            stop.set()
            appending.result()


def history_of(broker: Broker, since: float) -> Any:
    admin = broker.log_path.read_text().rsplit("http://", 1)[1].split()[0]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{admin}/history?from={int(since * 1000)}&to={int(time.time() * 1000)}") as answer:
        return json.load(answer)


def check(name: str, keep: Path | None) -> str:
    """Gives what was said of the worst spike with the planted cause."""
    plant = PLANTS[name]
    with brokers(name) as nodes:
        first, target = nodes[0], nodes[-1]
        if plant.prepare:
            plant.prepare(first)
        with steady_appends(first.address):
            time.sleep(1)
            began = time.time()
            time.sleep(CALM_SECONDS)
            plant.act(target)
            time.sleep(2)
        since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(began + 1))
        command = [str(BINARY), "profile", "--bootstrap-server", first.address, "--since", since, "--json"]
        if keep:
            keep.mkdir(parents=True, exist_ok=True)
            command += ["--html", str(keep / f"{name}.html"), "--trace", str(keep / f"{name}.trace.json")]
            (keep / f"{name}.history.json").write_text(json.dumps([history_of(node, began) for node in nodes]))
        spikes = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["spikes"]

    culprit = str(target.overrides["node.id"]) if len(nodes) > 1 else plant.culprit
    named = [spike for spike in spikes if (spike["cause"], spike["culprit"]) == (plant.cause, culprit)]
    if plant.cause is None and not spikes:
        return "no spike"
    if not named or not all(spike["evidence"] and spike["clients"] for spike in named[:1]):
        raise Fault(f"{name} should give {plant.cause or 'no spike'}, and gave {json.dumps(spikes, indent=2)}")
    worst = max(named, key=lambda spike: spike["worst_us"])
    others = sorted({spike["cause"] for spike in spikes} - {plant.cause})
    print(f"{name}: {worst['explanation']}", *worst["evidence"], f"Other causes: {others}", sep="\n  ", flush=True)
    return f"{plant.cause} at {worst['worst_us'] / 1000:.0f} ms"


def run(arguments: argparse.Namespace) -> dict[str, object]:
    if BROKER_CORE == OTHER_CORE:
        raise Fault("this soak needs two cores")
    figures: dict[str, object] = {}
    faults = []
    for name in arguments.causes:
        try:
            figures[name] = check(name, arguments.keep)
        except Fault as fault:
            faults.append(str(fault))
    if faults:
        raise Fault("\n".join(faults))
    return figures

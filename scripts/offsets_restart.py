"""Measures whether the size of __consumer_offsets and the restart time follow the keys or the commits."""

import argparse
import json
import os
import platform
import socket
import statistics
import struct
import sys
import time
from pathlib import Path

from harness.broker import BINARY, PATIENCE, ROOT, Broker, Fault, running_broker, wait_for

GROUPS = [f"group-{number}" for number in range(10)]
PARTITIONS = 100
KEYS = len(GROUPS) * PARTITIONS
TOPIC = "measured"
IN_FLIGHT = 50
RESTARTS = 5
SETTINGS = {
    "offsets.topic.segment.bytes": 1 << 20,
    "num.partitions": PARTITIONS,
    "log.cleaner.backoff.ms": 100,
    "skidway.journal.bytes": 64 << 20,
}
METHOD = (
    f"{len(GROUPS)} groups commit to the {PARTITIONS} partitions of one topic, {PARTITIONS} commits to a request and "
    f"{IN_FLIGHT} requests in flight, with the cleaner off. The broker is measured, run with the cleaner on until "
    "every closed segment has been rewritten, and measured again. Size is the total of the .log files of "
    "__consumer_offsets after a clean stop. Restart time runs from launch, after a clean stop, until OffsetFetch has "
    f"returned every key's last commit; it is the median of {RESTARTS}. The active segment of each partition is never "
    "cleaned, so up to one segment for each group remains."
)

METADATA, OFFSET_COMMIT, OFFSET_FETCH, FIND_COORDINATOR = 3, 8, 9, 10
COORDINATOR_LOAD_IN_PROGRESS = 14


def string(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode()


# Requests and answers both name one topic with all its partitions.
TOPIC_PREFIX = struct.pack(">i", 1) + string(TOPIC) + struct.pack(">i", PARTITIONS)
INDEXES = [struct.pack(">i", index) for index in range(PARTITIONS)]


def each_partition(fields: bytes) -> bytes:
    return TOPIC_PREFIX + fields.join(INDEXES) + fields


class Connection:
    def __init__(self, broker: Broker) -> None:
        host, port = broker.address.rsplit(":", 1)
        with socket.create_connection((host, int(port)), timeout=PATIENCE) as stream:
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.file = stream.makefile("rwb")

    def send(self, key: int, version: int, body: bytes) -> None:
        self.file.write(struct.pack(">ihhih", 10 + len(body), key, version, 0, 0) + body)
        self.file.flush()

    def receive(self) -> bytes:
        header = self.file.read(8)
        if len(header) < 8:
            raise Fault("the broker hung up")
        return self.file.read(struct.unpack(">ii", header)[0] - 4)

    def call(self, key: int, version: int, body: bytes) -> bytes:
        self.send(key, version, body)
        return self.receive()

    def expect_offsets(self, offset: int) -> None:
        """Waits until every group has loaded, and checks each of its offsets."""
        loading = struct.pack(">h", COORDINATOR_LOAD_IN_PROGRESS)
        deadline = time.monotonic() + PATIENCE
        for group in GROUPS:
            while (answer := self.call(OFFSET_FETCH, 2, string(group) + each_partition(b""))).endswith(loading):
                if time.monotonic() > deadline:
                    raise Fault(f"{group} did not load")
                time.sleep(0.001)
            if answer != each_partition(struct.pack(">qhh", offset, 0, 0)) + bytes(2):
                raise Fault(f"{group} is not at offset {offset}")


def commit(broker: Broker, rounds: int) -> float:
    """Commits the offsets 1 to `rounds` to every key. Returns the seconds that it took."""
    connection = Connection(broker)
    connection.call(METADATA, 1, struct.pack(">i", 1) + string(TOPIC))
    connection.call(FIND_COORDINATOR, 0, string(GROUPS[0]))
    connection.expect_offsets(-1)
    heads = [string(group) + struct.pack(">ihq", -1, 0, -1) for group in GROUPS]
    accepted = each_partition(bytes(2))
    requests = rounds * len(GROUPS)
    start = time.monotonic()
    for number in range(requests + IN_FLIGHT):
        if number >= IN_FLIGHT and connection.receive() != accepted:
            raise Fault("a commit was refused")
        if number < requests:
            done, group = divmod(number, len(GROUPS))
            connection.send(OFFSET_COMMIT, 2, heads[group] + each_partition(struct.pack(">qh", done + 1, 0)))
    return time.monotonic() - start


def segments(broker: Broker) -> list[Path]:
    return sorted(broker.data_dir.glob("__consumer_offsets-*/*.log"))


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def measure_stopped(broker: Broker, offset: int) -> dict[str, float]:
    sizes = [size_of(segment) for segment in segments(broker)]
    times = []
    for _ in range(RESTARTS):
        start = time.monotonic()
        broker.start()
        Connection(broker).expect_offsets(offset)
        times.append(round((time.monotonic() - start) * 1000, 1))
        broker.terminate()
    return {"topic_bytes": sum(sizes), "segments": len(sizes), "restart_ms": statistics.median(times)}


def clean(broker: Broker) -> None:
    active = {segment.parent: segment for segment in segments(broker)}
    closed = {segment: size_of(segment) for segment in segments(broker) if segment != active[segment.parent]}
    broker.overrides["log.cleaner.enable"] = "true"
    broker.start()
    for segment, size in closed.items():
        wait_until_rewritten(segment, size)
    broker.terminate()
    broker.overrides["log.cleaner.enable"] = "false"


def wait_until_rewritten(segment: Path, size: int) -> None:
    wait_for(f"{segment.name} is cleaned", lambda: size_of(segment) != size)


def main() -> None:
    parser = argparse.ArgumentParser(prog="offsets-restart.sh", description=__doc__)
    parser.add_argument("--commits", type=int, nargs="+", default=[1_000_000, 10_000_000], help="one run for each")
    parser.add_argument("--output", type=Path, default=ROOT / "results" / "offsets-restart.json")
    arguments = parser.parse_args()
    if any(commits <= 0 or commits % KEYS for commits in arguments.commits):
        parser.error(f"--commits takes positive multiples of {KEYS}")

    runs, findings = [], []
    for commits in arguments.commits:
        with running_broker({**SETTINGS, "log.cleaner.enable": "false"}) as broker:
            seconds = commit(broker, commits // KEYS)
            broker.terminate()
            before = measure_stopped(broker, commits // KEYS)
            clean(broker)
            after = measure_stopped(broker, commits // KEYS)
        runs.append(
            {"commits": commits, "commits_per_second": round(commits / seconds), "uncleaned": before, "cleaned": after}
        )
        findings.append(
            f"{commits:,} commits take {after['topic_bytes'] / 2**20:.1f} MiB and restart in "
            f"{after['restart_ms']:.0f} ms ({before['topic_bytes'] / 2**20:.0f} MiB and "
            f"{before['restart_ms']:.0f} ms before)"
        )
        print(findings[-1], file=sys.stderr)

    cpus = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    result = {
        "summary": f"After a cleaning, with {KEYS:,} keys: {'; '.join(findings)}.",
        "command": "scripts/offsets-restart.sh --commits " + " ".join(map(str, arguments.commits)),
        "method": METHOD,
        "settings": SETTINGS,
        "build": BINARY.parent.name,
        "machine": {
            "cpu": cpus[0].split(":", 1)[1].strip() if cpus else platform.machine(),
            "cores": os.cpu_count(),
            "broker_cores": len(broker.cores),
            "kernel": platform.release(),
        },
        "runs": runs,
    }
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()

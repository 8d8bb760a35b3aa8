"""Measures whether the size of __consumer_offsets and the restart time follow the keys or the commits."""

import argparse
import json
import signal
import socket
import statistics
import struct
import time
from contextlib import suppress
from pathlib import Path

from harness.broker import PATIENCE, Fault, wait_for

from . import machine, page, wire
from .results import DEFAULT_DIRECTORY
from .rig import Json, Rig, parser, prepared, say
from .servers import Server
from .text import figure
from .wire import FIND_COORDINATOR, METADATA, OFFSET_COMMIT, OFFSET_FETCH

GROUPS = [f"group-{number}" for number in range(10)]
PARTITIONS = 100
KEYS = len(GROUPS) * PARTITIONS
TOPIC = "measured"
IN_FLIGHT = 50
SETTINGS = ["offsets.topic.segment.bytes=1048576", f"num.partitions={PARTITIONS}", "log.cleaner.backoff.ms=100"]
CLEANER_OFF = "log.cleaner.enable=false"
METHOD = (
    f"{len(GROUPS)} groups commit to the {PARTITIONS} partitions of one topic, {PARTITIONS} commits to a request and "
    f"{IN_FLIGHT} requests in flight, on one core with the cleaner off. The broker is measured, run with the cleaner "
    "on until every closed segment has been rewritten, and measured again. Size is the total of the .log files of "
    "__consumer_offsets after a clean stop. Restart time runs from launch, after a clean stop, until OffsetFetch has "
    "returned every key's last commit; it is the median of the rounds. The active segment of each partition is never "
    "cleaned, so up to one segment for each group remains."
)

COORDINATOR_LOAD_IN_PROGRESS = struct.pack(">h", 14)

# Requests and answers both name one topic with all its partitions.
ONE_TOPIC = struct.pack(">i", 1) + wire.string(TOPIC)
INDEXES = [struct.pack(">i", index) for index in range(PARTITIONS)]


def each_partition(fields: bytes) -> bytes:
    return ONE_TOPIC + struct.pack(">i", PARTITIONS) + fields.join(INDEXES) + fields


def serves(server: Server, offset: int) -> bool:
    """False until every group has loaded. Each of its keys must then be at `offset`."""
    for group in GROUPS:
        answer = wire.ask(server.port, wire.request(OFFSET_FETCH, 2, wire.string(group) + each_partition(b"")))
        if answer is None or answer.endswith(COORDINATOR_LOAD_IN_PROGRESS):
            return False
        if answer != each_partition(struct.pack(">qhh", offset, 0, 0)) + bytes(2):
            raise Fault(f"{group} is not at offset {offset}")
    return True


def commit(server: Server, last_offset: int) -> float:
    """Commits the offsets from 1 to every key, and returns the seconds that it took."""
    wire.ask(server.port, wire.request(METADATA, 1, ONE_TOPIC))
    wire.ask(server.port, wire.request(FIND_COORDINATOR, 0, wire.string(GROUPS[0])))
    wait_for("the groups are loaded", lambda: serves(server, -1))
    heads = [wire.string(group) + struct.pack(">ihq", -1, 0, -1) for group in GROUPS]
    accepted = each_partition(bytes(2))
    requests = last_offset * len(GROUPS)
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as link, link.makefile("rb") as answers:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        start = time.monotonic()
        for number in range(requests + IN_FLIGHT):
            if number >= IN_FLIGHT and wire.read_answer(answers) != accepted:
                raise Fault("a commit was refused")
            if number < requests:
                done, group = divmod(number, len(GROUPS))
                body = heads[group] + each_partition(struct.pack(">qh", done + 1, 0))
                link.sendall(wire.request(OFFSET_COMMIT, 2, body))
        return time.monotonic() - start


def segment_sizes(server: Server) -> dict[Path, int]:
    sizes = {}
    for path in sorted(server.data.glob("__consumer_offsets-*/*.log")):
        # The cleaner may remove a segment between the listing and the look at it.
        with suppress(FileNotFoundError):
            sizes[path] = path.stat().st_size
    return sizes


def measure_stopped(server: Server, offset: int, rounds: int) -> Json:
    sizes, times = segment_sizes(server), []
    for _ in range(rounds):
        times.append(server.start(lambda: serves(server, offset)))
        server.stop(signal.SIGTERM)
    restart_ms = round(1000 * statistics.median(times), 1)
    return {"topic_bytes": sum(sizes.values()), "segments": len(sizes), "restart_ms": restart_ms}


def clean(server: Server) -> None:
    sizes = segment_sizes(server)
    active = {path.parent: path for path in sizes}
    closed = {(path, size) for path, size in sizes.items() if path != active[path.parent]}
    if not closed:
        raise Fault("no segment is full, so there is nothing to clean: give more --commits")

    def untouched() -> int:
        return len(closed & segment_sizes(server).items())

    def await_fewer_than(count: int) -> None:
        wait_for("the cleaner makes progress", lambda: untouched() < count)

    without_cleaner = server.command
    server.command = [word.replace(CLEANER_OFF, "log.cleaner.enable=true") for word in without_cleaner]
    server.start()
    while count := untouched():
        await_fewer_than(count)
        # Looking takes CPU time, which the cleaner gets only when nobody else wants it.
        time.sleep(0.2)
    server.stop(signal.SIGTERM)
    server.command = without_cleaner


def run(rig: Rig, commits: int, rounds: int) -> Json:
    last_offset = commits // KEYS
    with rig.skidway([*SETTINGS, CLEANER_OFF]) as server:
        server.start()
        seconds = commit(server, last_offset)
        server.stop(signal.SIGTERM)
        before = measure_stopped(server, last_offset, rounds)
        clean(server)
        after = measure_stopped(server, last_offset, rounds)
    return {"commits": commits, "commits_per_second": round(commits / seconds), "uncleaned": before, "cleaned": after}


def finding(outcome: Json) -> str:
    def state(name: str) -> str:
        mib, restart_ms = outcome[name]["topic_bytes"] / machine.MIB, outcome[name]["restart_ms"]
        return f"{figure(mib)} MiB and a restart of {figure(restart_ms)} ms"

    return f"{outcome['commits']:,} commits leave {state('cleaned')} (uncleaned, {state('uncleaned')})"


def commit_count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0 or int(text) % KEYS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive multiple of {KEYS}")
    return int(text)


def main() -> None:
    flags = parser("scripts/offsets-restart.sh", __doc__, has_windows=False)
    flags.add_argument(
        "--commits",
        type=commit_count,
        nargs="+",
        default=[1_000_000, 10_000_000],
        help="one run for each (1000000 10000000)",
    )
    options = flags.parse_args()
    runs = []
    with prepared(options.data_dir) as rig:
        provenance = rig.provenance()
        for commits in options.commits:
            runs.append(run(rig, commits, options.rounds))
            say(finding(runs[-1]))
    result = {
        "summary": f"With {KEYS:,} keys and after a cleaning, {'; '.join(map(finding, runs))}.",
        "command": f"{flags.prog} --rounds {options.rounds} --commits {' '.join(map(str, options.commits))}",
        **provenance,
        "method": METHOD,
        "settings": SETTINGS,
        "runs": runs,
    }
    directory = options.results or DEFAULT_DIRECTORY
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "offsets-restart.json").write_text(json.dumps(result, indent=1) + "\n")
    page.write(directory)


if __name__ == "__main__":
    main()

"""What deleting a topic costs beside many groups that never read it."""

import argparse
import socket
import struct
import time
from collections.abc import Iterator

from harness.broker import PATIENCE, Fault, wait_for

from . import machine, topics, wire
from .results import Sample
from .rig import Rig
from .servers import Server

GROUPS = 20_000
TOPICS = 300
KEPT = "kept"
COMMITS_AT_ONCE = 200


def measure(rig: Rig, options: argparse.Namespace) -> Iterator[tuple[str, Sample]]:
    names = [f"bench-{number}" for number in range(max(int(TOPICS * options.fraction), 1))]
    with rig.skidway() as bare, rig.skidway() as crowded:
        for server, groups in ((bare, 0), (crowded, max(int(GROUPS * options.fraction), 1))):
            server.start()
            topics.create(server.port, [KEPT], 1)
            if groups:
                commit_for(server, groups)
            server.pause()
        for number in range(options.rounds):
            for name, server in [("no-groups", bare), ("groups", crowded)][:: -1 if number % 2 else 1]:
                with server.awake():
                    sample = create_and_delete(server, names)
                yield name, sample


def commit_for(server: Server, groups: int) -> None:
    """Each group commits one offset of the topic that stays."""
    offset = struct.pack(">ihq", -1, 0, -1) + wire.one_topic(KEPT, [struct.pack(">iqh", 0, 0, 0)])
    accepted = wire.one_topic(KEPT, [bytes(6)])
    waiting = [wire.request(wire.OFFSET_COMMIT, 2, wire.string(f"group-{group}") + offset) for group in range(groups)]
    wire.ask(server.port, wire.request(wire.FIND_COORDINATOR, 0, wire.string("group-0")))
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as link, link.makefile("rb") as answers:

        def commit_waiting() -> bool:
            """A coordinator refuses until it has loaded."""
            refused = []
            for first in range(0, len(waiting), COMMITS_AT_ONCE):
                commits = waiting[first : first + COMMITS_AT_ONCE]
                link.sendall(b"".join(commits))
                refused += [commit for commit in commits if wire.read_answer(answers) != accepted]
            waiting[:] = refused
            return not refused

        wait_for("every group has committed", commit_waiting, interval=0.1)


def create_and_delete(server: Server, names: list[str]) -> Sample:
    topics.create(server.port, names, 1)
    wait_until_idle(server)
    machine.settle(server.directory.parent, 0.3)
    cpu_before, start = server.cpu_seconds(), time.monotonic()
    for name in names:
        topics.delete(server.port, name)
    seconds = time.monotonic() - start
    # Work that is put off until after the answer counts too.
    server.wait_for_deletions()
    wait_until_idle(server)
    cpu = server.cpu_seconds() - cpu_before
    if any(server.data.glob("*bench-*")):
        raise Fault("a deleted topic is still on the disk")
    return {"mean_ms": seconds / len(names) * 1000, "cpu_us": cpu / len(names) * machine.MICROSECONDS}


def wait_until_idle(server: Server) -> None:
    def is_idle() -> bool:
        before = server.cpu_seconds()
        time.sleep(0.2)
        return server.cpu_seconds() - before < 0.02

    wait_for("the broker is idle", is_idle)

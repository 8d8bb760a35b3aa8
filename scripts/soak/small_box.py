"""Overloads a broker that has half a core, 128 MiB and a 256 MiB volume, and no settings. Needs root or sudo.

The broker runs in a control group of its own, with its data on a loop-mounted ext4. In waves, and
then all at once, it gets the largest requests, compression bombs, requests that stay half sent,
small batches for a thousand partitions, keys to compact, consumers that read and consumers that
never do, and more connections than it admits. librdkafka appends meanwhile. At the height of the
load the broker is killed, and must recover in the same group, with every acknowledged record.

The soak fails if the kernel kills the broker, if its heap and sockets together ever reach the
limit, or if it pins a thread although it has only a share of the cores.
"""

import argparse
import os
import random
import shutil
import socket
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from confluent_kafka import KafkaError, Message, Producer

from harness.broker import PATIENCE, Broker, Fault, scratch_directory, usable_cores, wait_for
from harness.control_group import ControlGroup, control_group
from soak.crowd import GZIP, ZSTD, Crowd, Role, batch, fetch, produce
from soak.full_disk import MEBIBYTE, small_file_system
from soak.librdkafka import Admin, properties, read_to_end, succeed

WIDE, BULK = 1000, 6
WAVE_SECONDS = 6
TOPICS: dict[str, tuple[int, dict[str, object]]] = {
    "witness": (1, {}),
    "backlog": (BULK, {}),
    "bulk": (BULK, {"retention.bytes": MEBIBYTE}),
    "wide": (WIDE, {"retention.ms": 1000}),
    "compacted": (2, {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0.01, "segment.ms": 1}),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=float, default=120, help="of load; default: %(default)s")
    parser.add_argument("--cpus", type=float, default=0.5, help="default: %(default)s")
    parser.add_argument("--memory-mib", type=int, default=128, help="default: %(default)s")
    parser.add_argument("--volume-mib", type=int, default=256, help="default: %(default)s")
    parser.add_argument("--io", default="auto", help="the broker's skidway.io; default: %(default)s")


def waves(large: bytes, scale: int, choices: random.Random) -> list[list[Role]]:
    """`scale` is 1 for 128 MiB. Some loads starve others, so each also gets a turn without them."""
    keys = [(choices.randbytes(8), b"") for _ in range(60_000)]
    zeros = [(bytes([key]), bytes(39_000)) for key in range(100)]
    largest, reading = produce("bulk", range(BULK), large, acks=1), fetch("backlog", range(BULK))
    producing = [Role(produce("bulk", [0], large), 10 * scale), Role(largest, scale)]
    wide = [
        Role(produce("wide", range(WIDE), batch([(b"", bytes(300))]), acks=1), 4),
        Role(fetch("wide", range(WIDE)), 4),
    ]
    expanding = [
        Role(produce("bulk", [1], batch([(b"", bytes(200 * MEBIBYTE))], ZSTD)), 1),
        Role(produce("bulk", [2], batch([(b"", bytes(MEBIBYTE))] * 30, GZIP)), 1),
        # This expands to nearly the most that is allowed.
        Role(produce("compacted", [0], batch(zeros, ZSTD)), 1),
        Role(produce("compacted", [1], batch(keys, ZSTD)), 1),
    ]
    consuming = [Role(reading, 30 * scale)]
    stuck = [Role(reading * 1000, 250 * scale, reads=False), Role(b"\0", 100 * scale, repeats=False)]
    half_sent = [Role(largest[:-1], 4 * scale, repeats=False)]
    return [
        producing + consuming,
        wide + expanding,
        producing + stuck,
        producing + wide + expanding + consuming,
        producing + wide + expanding + consuming + half_sent + stuck,
    ]


class Peaks:
    """Samples what the kernel cannot reclaim of the group's memory."""

    def __init__(self, group: ControlGroup) -> None:
        self.heap = self.sockets = self.together = 0
        self.is_over = threading.Event()
        self.thread = threading.Thread(target=self.watch, args=[group])
        self.thread.start()

    def watch(self, group: ControlGroup) -> None:
        while not self.is_over.wait(0.02):
            heap, sockets = group.anonymous_bytes(), group.socket_bytes()
            self.heap, self.sockets = max(self.heap, heap), max(self.sockets, sockets)
            self.together = max(self.together, heap + sockets)

    def close(self) -> None:
        self.is_over.set()
        self.thread.join()


class Witness:
    """A well-behaved producer, which remembers where its records were stored."""

    def __init__(self, address: str) -> None:
        self.producer = Producer(properties(address) | {"enable.idempotence": True, "linger.ms": 50})
        self.acknowledged: dict[int, bytes] = {}
        self.sent = 0

    def note(self, error: KafkaError | None, message: Message) -> None:
        if not error:
            self.acknowledged[message.offset() or 0] = message.value() or b""

    def send(self) -> None:
        self.producer.poll(0)
        if len(self.producer) < 10:
            self.sent += 1
            self.producer.produce("witness", b"record %d" % self.sent, on_delivery=self.note)

    def finish(self, address: str) -> None:
        if self.producer.flush(PATIENCE) or len(self.acknowledged) < self.sent:
            raise Fault(f"only {len(self.acknowledged)} of the witness's {self.sent} records were acknowledged")
        found = {offset: value for _, offset, value in read_to_end(address, {("witness", 0): 0})}
        if found != self.acknowledged:
            raise Fault(f"the {len(found)} records that were read are not the {self.sent} that were acknowledged")


def affinities(broker: Broker) -> set[tuple[int, ...]]:
    """The CPUs that each core's thread may run on."""
    assert broker.process is not None
    found = set()
    for thread in Path(f"/proc/{broker.process.pid}/task").iterdir():
        # Other threads come and go.
        with suppress(FileNotFoundError, ProcessLookupError):
            if (thread / "comm").read_text().startswith("core-"):
                found.add(tuple(sorted(os.sched_getaffinity(int(thread.name)))))
    return found


def send_once(address: str, request: bytes) -> None:
    host, port = address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), PATIENCE) as connection:
        connection.sendall(request)
        connection.recv(4096)


def overload(broker: Broker, arguments: argparse.Namespace) -> dict[str, object]:
    choices = random.Random(arguments.seed)
    large = batch([(b"", choices.randbytes(1_000_000))])
    cast = waves(large, max(1, arguments.memory_mib // 128), choices)
    broker.start()
    if arguments.cpus < len(usable_cores()) and affinities(broker) != {tuple(usable_cores())}:
        raise Fault("a core is pinned under a quota")
    admin = Admin(broker.address)
    for name, (partitions, configs) in TOPICS.items():
        succeed(f"create {name}", admin.create_topic(name, partitions, configs))
    for index in list(range(BULK)) * 3:
        send_once(broker.address, produce("backlog", [index], large))
    if set(admin.high_watermarks(("backlog", index) for index in range(BULK)).values()) != {3}:
        raise Fault("the backlog was not stored")
    admin.committed("group")
    witness = Witness(broker.address)
    witness.send()
    witness.producer.flush(PATIENCE)

    totals = {"sent_mib": 0, "received_mib": 0, "hangups": 0}
    turns = cast * max(1, round(arguments.seconds / WAVE_SECONDS / len(cast)))
    for turn, wave in enumerate(turns, 1):
        end = time.monotonic() + arguments.seconds / len(turns)
        with closing(Crowd(broker.address, wave)) as crowd:
            while time.monotonic() < end and broker.process and broker.process.poll() is None:
                crowd.turn()
                witness.send()
            if turn == len(turns):
                broker.kill()
        totals["sent_mib"] += crowd.sent // MEBIBYTE
        totals["received_mib"] += crowd.received // MEBIBYTE
        totals["hangups"] += crowd.hangups
    under_load = len(witness.acknowledged) - 1
    broker.start()
    # Whatever the load has left of the volume, deleting a topic must give room again.
    admin = Admin(broker.address)
    for name in ("bulk", "compacted"):
        succeed(f"delete {name}", admin.delete_topic(name))
    wait_for("there is room", lambda: shutil.disk_usage(broker.data_dir).free > arguments.volume_mib * MEBIBYTE / 10)
    witness.finish(broker.address)
    broker.terminate()
    return {**totals, "acknowledged_under_load": under_load}


def run(arguments: argparse.Namespace) -> dict[str, object]:
    limit = arguments.memory_mib * MEBIBYTE
    with (
        scratch_directory() as directory,
        small_file_system(arguments.volume_mib * MEBIBYTE) as disk,
        control_group(arguments.cpus, limit) as group,
        closing(Peaks(group)) as peaks,
    ):
        broker = Broker(disk / "data", directory / "stderr", {})
        broker.overrides = {} if arguments.io == "auto" else {"skidway.io": arguments.io}
        broker.cores, broker.wrapper = [], group.wrapper()
        try:
            figures = overload(broker, arguments)
        except Fault as fault:
            fault.add_note(broker.end_of_log("the broker"))
            if group.kills():
                fault.add_note(f"the kernel killed the broker for memory, with a heap of {peaks.heap >> 20} MiB")
            raise
        finally:
            broker.discard()
    if peaks.together >= limit:
        raise Fault(f"the heap and the sockets together reached {peaks.together >> 20} MiB")
    return figures | {
        "peak_heap_mib": peaks.heap >> 20,
        "peak_sockets_mib": peaks.sockets >> 20,
        "peak_together_mib": peaks.together >> 20,
    }

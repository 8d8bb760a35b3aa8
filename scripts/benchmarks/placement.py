"""What a small request costs when its partition is on the connection's core, and when it is on the other.

`skidway bench` writes to every partition from every connection, so this has a generator of its own.
"""

import re
import select
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from harness.broker import PATIENCE, Fault, wait_for

from . import batch, machine, topics, wire
from .measure import Length
from .results import Sample
from .rig import Rig
from .servers import Server

TOPIC = "placed"
# As in the workload `small`.
PARTITIONS, CONNECTIONS, IN_FLIGHT, RECORD_SIZE = 4, 16, 5, 100
# A size, a correlation id, one topic with one partition's outcome, and a throttle time.
ANSWER_SIZE = 8 + len(wire.one_topic(TOPIC, [bytes(22)])) + 4

# Whether a connection writes to a partition, given the core of each.
PLACEMENTS: dict[str, Callable[[int, int], bool]] = {
    "local": lambda connection, partition: connection == partition,
    "remote": lambda connection, partition: connection != partition,
    "half": lambda _connection, _partition: True,
}


class Producer:
    """One connection, which sends its requests in turn and a new one for each answer."""

    def __init__(self, link: socket.socket, requests: Sequence[bytes]) -> None:
        self.link = link
        self.turns = [
            b"".join(requests[(first + step) % len(requests)] for step in range(IN_FLIGHT))
            for first in range(len(requests))
        ]
        self.request_size = len(requests[0])
        self.sent = self.bytes_read = 0

    @property
    def answered(self) -> int:
        return self.bytes_read // ANSWER_SIZE

    def send(self) -> None:
        count = self.answered + IN_FLIGHT - self.sent
        self.link.sendall(self.turns[self.sent % len(self.turns)][: count * self.request_size])
        self.sent += count

    def read(self) -> None:
        if not (answers := self.link.recv(4096)):
            raise Fault("the broker closed a connection")
        self.bytes_read += len(answers)


def drive(producers: Sequence[Producer], seconds: float) -> int:
    """Returns how many requests it sent, once all are answered."""
    by_descriptor = {producer.link.fileno(): producer for producer in producers}
    sent_before = sum(producer.sent for producer in producers)
    end, waiting = time.monotonic() + seconds, len(producers)
    with select.epoll() as poll:
        for producer in producers:
            poll.register(producer.link, select.EPOLLIN)
            producer.send()
        while waiting:
            if not (ready := poll.poll(PATIENCE)):
                raise Fault("the broker stopped answering")
            goes_on = time.monotonic() < end
            for descriptor, _ in ready:
                producer = by_descriptor[descriptor]
                producer.read()
                if goes_on:
                    producer.send()
                elif producer.answered == producer.sent:
                    waiting -= 1
    return sum(producer.sent for producer in producers) - sent_before


def counts_by_core(server: Server, metric: str) -> dict[int, float]:
    page = server.metrics()
    return {int(core): float(count) for core, count in re.findall(rf'^{metric}{{core="(\d+)"}} (\S+)', page, re.M)}


def core_that_counts(server: Server, metric: str, action: Callable[[], object]) -> int:
    """Asks the broker where something happened, so that a change to how it places things cannot go unnoticed."""
    before = counts_by_core(server, metric)
    action()
    cores = [core for core, count in counts_by_core(server, metric).items() if count > before.get(core, 0)]
    if len(cores) != 1:
        raise Fault(f"{metric} rose on the cores {cores}, and not on one")
    return cores[0]


def connect(server: Server, link: socket.socket) -> None:
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.settimeout(PATIENCE)
    link.connect(("127.0.0.1", server.port))
    link.sendall(wire.API_VERSIONS)
    with link.makefile("rb") as answers:
        wire.read_answer(answers)
    # With a timeout, Python would poll before every call.
    link.settimeout(None)


def cost(server: Server, owners: Sequence[int], placement: str, length: Length) -> Sample:
    records = batch.of_one(bytes(RECORD_SIZE))
    held_before = wire.records_held(server.port, TOPIC, PARTITIONS) or 0
    with ExitStack() as links:
        producers = []
        for _ in range(CONNECTIONS):
            link = links.enter_context(socket.socket())
            core = core_that_counts(server, "skidway_connections_opened_total", partial(connect, server, link))
            chosen = [partition for partition, owner in enumerate(owners) if PLACEMENTS[placement](core, owner)]
            producers.append(Producer(link, [topics.produce_request(TOPIC, [each], records, 1) for each in chosen]))
        warming = drive(producers, length.warmup / 2)
        cpu_before, start = server.cpu_seconds(), time.monotonic()
        requests = drive(producers, length.flat_out)
        cpu, seconds = server.cpu_seconds() - cpu_before, time.monotonic() - start
    written = (wire.records_held(server.port, TOPIC, PARTITIONS) or 0) - held_before
    if written != warming + requests:
        raise Fault(f"{warming + requests} requests were answered, and {written} records were written")
    return {"cpu_us": cpu / requests * machine.MICROSECONDS, "batches_per_second": requests / seconds}


def measure(rig: Rig, overrides: Sequence[str], seconds: float, rounds: int) -> Iterator[tuple[str, Sample]]:
    length = Length(seconds, half_window=True)
    with rig.skidway(overrides, core_count=2) as server:
        server.start()
        topics.create(server.port, [TOPIC], PARTITIONS)
        wait_for("the topic answers", lambda: wire.records_held(server.port, TOPIC, PARTITIONS) is not None)
        writes = [partial(topics.produce, server.port, TOPIC, [each], batch.of_one(b"")) for each in range(PARTITIONS)]
        owners = [core_that_counts(server, "skidway_produced_records_total", write) for write in writes]
        if 2 * owners.count(owners[0]) != PARTITIONS:
            raise Fault(f"the partitions are not shared evenly: their cores are {owners}")
        machine.settle(rig.directory, 0.3)
        for number in range(rounds):
            for placement in list(PLACEMENTS)[:: -1 if number % 2 else 1]:
                yield placement, cost(server, owners, placement, length)

"""Creating, writing, reading and deleting topics with the scripts' own requests."""

import struct
from collections.abc import Collection, Sequence

from harness.broker import PATIENCE, Fault, wait_for
from harness.wire import Answer

from . import batch, wire
from .machine import MIB

PRODUCE, FETCH, CREATE_TOPICS, DELETE_TOPICS = 0, 1, 19, 20
TIMEOUT_MS = PATIENCE * 1000
ALL_REPLICAS = -1


def create(port: int, names: Sequence[str], partitions: int, replicas: int = 1) -> None:
    topics = wire.array([wire.string(name) + struct.pack(">ihii", partitions, replicas, 0, 0) for name in names])
    body = wire.ask(port, wire.request(CREATE_TOPICS, 2, topics + struct.pack(">i?", TIMEOUT_MS, False)))
    if body is None:
        raise Fault("the broker did not answer a request to create topics")
    answer = Answer(body[4:])
    for name, error, message in answer.array(lambda: (answer.text(), answer.number(2), answer.text())):
        if error:
            raise Fault(f"the broker refused to create {name} with error {error}: {message}")


def delete(port: int, name: str) -> None:
    names = wire.array([wire.string(name)])
    answer = wire.ask(port, wire.request(DELETE_TOPICS, 1, names + struct.pack(">i", TIMEOUT_MS)))
    if answer is None or answer[4:] != names + bytes(2):
        raise Fault(f"the broker did not delete {name}")


def produce_request(topic: str, partitions: Collection[int], records: bytes, acks: int = ALL_REPLICAS) -> bytes:
    each = [struct.pack(">ii", partition, len(records)) + records for partition in partitions]
    return wire.request(PRODUCE, 3, struct.pack(">hhi", -1, acks, TIMEOUT_MS) + wire.one_topic(topic, each))


def produce(port: int, topic: str, partitions: Collection[int], records: bytes) -> dict[int, int]:
    """The offset of the batch in each of the partitions that took it."""
    answer = wire.ask(port, produce_request(topic, partitions, records))
    if answer is None:
        return {}
    outcomes = struct.iter_unpack(">ihqq", answer[len(wire.one_topic(topic, [])) : -4])
    return {partition: offset for partition, error, offset, _ in outcomes if not error}


def write_to_each(ports: Sequence[int], topic: str, partitions: int) -> None:
    """Offers every node a record for each partition, until its leader has taken it."""
    unwritten, records = set(range(partitions)), batch.of_one(bytes(100))

    def offer() -> bool:
        for port in ports:
            if unwritten:
                unwritten.difference_update(produce(port, topic, unwritten, records))
        return not unwritten

    wait_for(f"every partition of {topic} has a record", offer, interval=0.2)


def fetch_request(topic: str, partitions: Collection[int], offset: int) -> bytes:
    """With the Java consumer's default limits, which allow 1 MiB a partition."""
    each = [struct.pack(">iqi", partition, offset, MIB) for partition in partitions]
    return wire.request(FETCH, 4, struct.pack(">iiiib", -1, 500, 1, 50 * MIB, 0) + wire.one_topic(topic, each))

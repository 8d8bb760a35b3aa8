"""The few requests that must go to one chosen node, which client libraries do not allow."""

import io
import socket
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

# A topic's name and a partition's index.
Partition = tuple[str, int]

T = TypeVar("T")


class Answer:
    def __init__(self, body: bytes) -> None:
        self._body = io.BytesIO(body)

    def number(self, size: int) -> int:
        return int.from_bytes(self._body.read(size), signed=True)

    def text(self) -> str:
        return self._body.read(max(self.number(2), 0)).decode()

    def array(self, element: Callable[[], T]) -> list[T]:
        return [element() for _ in range(self.number(4))]

    def ids(self) -> list[int]:
        return self.array(lambda: self.number(4))


def call(address: str, key: int, version: int, body: bytes, timeout: float) -> Answer:
    """One request on a connection of its own. Raises `OSError` if no answer comes."""
    request = struct.pack(">hhih", key, version, 0, -1) + body
    host, port = address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), timeout) as connection, connection.makefile("rb") as stream:
        connection.sendall(struct.pack(">i", len(request)) + request)
        size = int.from_bytes(stream.read(4))
        answer = stream.read(size)
    if size == 0 or len(answer) < size:
        raise ConnectionError(f"{address} closed the connection")
    return Answer(answer[4:])


@dataclass(frozen=True)
class State:
    """A partition. `leader` is -1 if it has none."""

    leader: int
    leader_epoch: int
    replicas: tuple[int, ...]
    isr: frozenset[int]

    def is_in_sync(self) -> bool:
        return self.leader >= 0 and self.isr == set(self.replicas)


@dataclass(frozen=True)
class View:
    """The cluster as one node tells of it. `nodes` are those that it counts as running."""

    nodes: frozenset[int]
    controller: int
    partitions: dict[Partition, State]


def view(address: str, timeout: float) -> View:
    """Metadata v7, for all topics."""
    answer = call(address, 3, 7, struct.pack(">ib", -1, 0), timeout)

    def node() -> int:
        node_id, _host, _port, _rack = answer.number(4), answer.text(), answer.number(4), answer.text()
        return node_id

    def partition() -> tuple[int, State]:
        _error, index, leader, epoch = answer.number(2), answer.number(4), answer.number(4), answer.number(4)
        replicas, isr, _offline = answer.ids(), answer.ids(), answer.ids()
        return index, State(leader, epoch, tuple(replicas), frozenset(isr))

    def topic() -> dict[Partition, State]:
        _error, name, _internal = answer.number(2), answer.text(), answer.number(1)
        return {(name, index): state for index, state in answer.array(partition)}

    _throttle, nodes, _cluster_id, controller = answer.number(4), answer.array(node), answer.text(), answer.number(4)
    partitions = {key: state for states in answer.array(topic) for key, state in states.items()}
    return View(frozenset(nodes), controller, partitions)

"""The few requests that the scripts send by themselves, where a client's start-up would be in the way."""

import socket
import struct
from collections.abc import Sequence
from typing import BinaryIO

from harness.broker import PATIENCE

METADATA, OFFSET_COMMIT, OFFSET_FETCH, FIND_COORDINATOR = 3, 8, 9, 10


def request(key: int, version: int, body: bytes = b"") -> bytes:
    message = struct.pack(">hhih", key, version, 0, -1) + body
    return struct.pack(">i", len(message)) + message


def string(text: str) -> bytes:
    return struct.pack(">h", len(text.encode())) + text.encode()


def array(items: Sequence[bytes]) -> bytes:
    return struct.pack(">i", len(items)) + b"".join(items)


def one_topic(name: str, partitions: Sequence[bytes]) -> bytes:
    return array([string(name) + array(partitions)])


API_VERSIONS = request(18, 0)
METADATA_OF_NO_TOPICS = request(METADATA, 4, struct.pack(">i?", 0, False))


def read_answer(stream: BinaryIO) -> bytes | None:
    """The body of the next answer, or None if the broker has hung up."""
    length = stream.read(4)
    return stream.read(int.from_bytes(length))[4:] if len(length) == 4 else None


def ask(port: int, question: bytes) -> bytes | None:
    """The body of the answer, or None if nothing answers on the port."""
    try:
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection, connection.makefile("rb") as answer:
            connection.sendall(question)
            return read_answer(answer)
    except ConnectionError:
        return None


def records_held(port: int, topic: str, partitions: int) -> int | None:
    """The sum of a topic's end offsets, once every partition answers."""
    latest = -1
    front = struct.pack(">i", 1) + string(topic) + struct.pack(">i", partitions)
    wanted = b"".join(struct.pack(">iq", partition, latest) for partition in range(partitions))
    answer = ask(port, request(2, 1, struct.pack(">i", -1) + front + wanted))
    if answer is None:
        return None
    ends = [offset for _, error, _, offset in struct.iter_unpack(">ihqq", answer[len(front) :]) if not error]
    return sum(ends) if len(ends) == partitions else None

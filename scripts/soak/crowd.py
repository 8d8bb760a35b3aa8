"""Hundreds of connections that each send one request over and over, as no client library would."""

import functools
import gzip
import selectors
import socket
import struct
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import zstandard

PLAIN, GZIP, ZSTD = 0, 1, 4
RECONNECT_AFTER = 0.5


def _crc_of_byte(crc: int) -> int:
    return functools.reduce(lambda crc, _: crc >> 1 ^ (0x82F63B78 if crc & 1 else 0), range(8), crc)


CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def varint(number: int) -> bytes:
    """Of a number that is not negative."""
    groups = [number << 1 >> shift & 0x7F for shift in range(0, number.bit_length() + 1, 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def batch(records: Sequence[tuple[bytes, bytes]], codec: int = PLAIN) -> bytes:
    def encode(index: int, key: bytes, value: bytes) -> bytes:
        record = b"".join([b"\0\0", varint(index), varint(len(key)), key, varint(len(value)), value, b"\0"])
        return varint(len(record)) + record

    body = b"".join(encode(index, *record) for index, record in enumerate(records))
    if codec != PLAIN:
        body = gzip.compress(body, 6) if codec == GZIP else zstandard.compress(body, 1)
    now = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhii", codec, len(records) - 1, now, now, -1, -1, -1, len(records)) + body
    return struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked


def _frame(key: int, version: int, body: bytes) -> bytes:
    return struct.pack(">ihhih", len(body) + 10, key, version, 0, -1) + body


def _one_topic(topic: str, partitions: list[bytes]) -> bytes:
    return struct.pack(f">ih{len(topic)}si", 1, len(topic), topic.encode(), len(partitions)) + b"".join(partitions)


def produce(topic: str, partitions: Iterable[int], records: bytes, acks: int = -1) -> bytes:
    entries = [struct.pack(">ii", index, len(records)) + records for index in partitions]
    return _frame(0, 7, struct.pack(">hhi", -1, acks, 30_000) + _one_topic(topic, entries))


def fetch(topic: str, partitions: Iterable[int]) -> bytes:
    """From the start, and as much as the broker will give."""
    entries = [struct.pack(">iqi", index, 0, 50 << 20) for index in partitions]
    return _frame(1, 4, struct.pack(">iiiib", -1, 100, 1, 50 << 20, 0) + _one_topic(topic, entries))


@dataclass(frozen=True)
class Role:
    request: bytes
    connections: int
    reads: bool = True
    repeats: bool = True


@dataclass
class Member:
    role: Role
    sent: int = 0
    connects_at: float = 0


class Crowd:
    """One that the broker hangs up on comes back."""

    def __init__(self, address: str, roles: Iterable[Role]) -> None:
        host, port = address.rsplit(":", 1)
        self.address = (host, int(port))
        self.selector = selectors.DefaultSelector()
        self.absent = [Member(role) for role in roles for _ in range(role.connections)]
        self.space = bytearray(1 << 20)
        self.sent = self.received = self.hangups = 0

    def turn(self) -> None:
        now = time.monotonic()
        while self.absent and self.absent[0].connects_at <= now:
            member, connection = self.absent.pop(0), socket.socket()
            connection.setblocking(False)
            # Hundreds of these at the kernel's default would press on the whole machine's sockets.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 128 << 10)
            connection.connect_ex(self.address)
            reading = selectors.EVENT_READ if member.role.reads else 0
            self.selector.register(connection, selectors.EVENT_WRITE | reading, (member, connection))
        # It would otherwise spin, and leave a small machine's cores to nobody else.
        time.sleep(0.002)
        for key, events in self.selector.select(0.01):
            member, connection = key.data
            try:
                self.serve(member, connection, events)
            except BlockingIOError:
                pass
            except OSError:
                self.selector.unregister(connection)
                connection.close()
                self.hangups += 1
                self.absent.append(Member(member.role, connects_at=now + RECONNECT_AFTER))

    def serve(self, member: Member, connection: socket.socket, events: int) -> None:
        if events & selectors.EVENT_READ:
            if not (count := connection.recv_into(self.space)):
                raise ConnectionError
            self.received += count
        if events & selectors.EVENT_WRITE:
            count = connection.send(memoryview(member.role.request)[member.sent :])
            self.sent += count
            member.sent += count
            if member.sent == len(member.role.request):
                member.sent = 0
                if not member.role.repeats:
                    self.selector.modify(connection, selectors.EVENT_READ, (member, connection))

    def close(self) -> None:
        for key in self.selector.get_map().values():
            key.data[1].close()
        self.selector.close()

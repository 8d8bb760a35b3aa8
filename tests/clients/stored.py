"""The headers of stored batches, read without a client library, which would hide them."""

import socket
import struct
from dataclasses import dataclass

from harness.broker import PATIENCE
from harness.drivers import CODECS, Access

HEADER = struct.Struct(">qiibIhiqqqhii")


@dataclass(frozen=True)
class Header:
    codec: str
    producer_id: int
    base_sequence: int
    count: int


def stored_headers(plaintext: Access, topic: str) -> list[Header]:
    """Of the first 16 MiB of partition 0, with one Fetch v4."""
    name = struct.pack(">h", len(topic)) + topic.encode()
    limit = 16 << 20
    request = struct.pack(">hhihiiiibi", 1, 4, 0, -1, -1, 0, 0, limit, 0, 1) + name
    request += struct.pack(">iiqi", 1, 0, 0, limit)
    host, port = plaintext.address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), PATIENCE) as connection, connection.makefile("rb") as stream:
        connection.sendall(struct.pack(">i", len(request)) + request)
        answer = stream.read(int.from_bytes(stream.read(4)))
    partition = struct.Struct(f">{12 + len(name) + 8}xh16xii")
    error, aborted, size = partition.unpack_from(answer)
    assert error == 0 and aborted <= 0 and len(answer) == partition.size + size

    headers, position = [], partition.size
    while position < len(answer):
        _, length, _, _, _, attributes, _, _, _, producer_id, _, sequence, count = HEADER.unpack_from(answer, position)
        headers.append(Header(CODECS[attributes & 7], producer_id, sequence, count))
        position += 12 + length
    return headers

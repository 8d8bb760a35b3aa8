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
    producer_epoch: int


def stored_headers(plaintext: Access, topic: str) -> list[Header]:
    """Of all of partition 0."""
    headers, offset, high_watermark = [], 0, 1
    while offset < high_watermark:
        batches, high_watermark = fetch(plaintext, topic, offset)
        position = 0
        while position < len(batches):
            fields = HEADER.unpack_from(batches, position)
            base_offset, length, _, _, _, attributes, last_delta, _, _, producer_id, epoch, sequence, count = fields
            headers.append(Header(CODECS[attributes & 7], producer_id, sequence, count, epoch))
            position += 12 + length
            offset = base_offset + last_delta + 1
    return headers


def fetch(plaintext: Access, topic: str, offset: int) -> tuple[bytes, int]:
    """One Fetch v4, which ends with its segment. Gives the batches and the high watermark."""
    name = struct.pack(">h", len(topic)) + topic.encode()
    limit = 16 << 20
    request = struct.pack(">hhihiiiibi", 1, 4, 0, -1, -1, 0, 0, limit, 0, 1) + name
    request += struct.pack(">iiqi", 1, 0, offset, limit)
    host, port = plaintext.address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), PATIENCE) as connection, connection.makefile("rb") as stream:
        connection.sendall(struct.pack(">i", len(request)) + request)
        answer = stream.read(int.from_bytes(stream.read(4)))
    partition = struct.Struct(f">{12 + len(name) + 8}xhq8xii")
    error, high_watermark, aborted, size = partition.unpack_from(answer)
    assert error == 0 and aborted <= 0 and len(answer) == partition.size + size
    assert size > 0 or offset == high_watermark
    return answer[partition.size :], high_watermark

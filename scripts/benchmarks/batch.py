"""A record batch, for the requests that the scripts send by themselves."""

import struct
import time

CASTAGNOLI = 0x82F63B78
NULL = -1


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ CASTAGNOLI * (crc & 1)
    return crc ^ 0xFFFFFFFF


def varint(number: int) -> bytes:
    rest, encoded = number << 1 ^ number >> 63, bytearray()
    while rest >= 0x80:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def of_one(value: bytes) -> bytes:
    """One record without a key, from a producer that is not idempotent."""
    record = bytes(3) + varint(NULL) + varint(len(value)) + value + varint(0)
    now = int(time.time() * 1000)
    covered = struct.pack(">hiqqqhii", 0, 0, now, now, NULL, NULL, NULL, 1) + varint(len(record)) + record
    rest = struct.pack(">ibI", NULL, 2, crc32c(covered)) + covered
    return struct.pack(">qi", 0, len(rest)) + rest

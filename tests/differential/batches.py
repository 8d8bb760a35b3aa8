"""Record batches: writing them, rightly or wrongly, and reading those that are fetched."""

import gzip
import struct
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .codec import Reader, varint

PLAIN, GZIP, SNAPPY, LZ4, ZSTD = CODECS = range(5)
LOG_APPEND_TIME, TRANSACTIONAL, CONTROL, DELETE_HORIZON = 8, 16, 32, 64
# Records bear times from before the test, so that none is taken for a reading of a broker's clock.
PAST = int(time.time() - 3600) * 1000

HEADER = struct.Struct(">qiibIhiqqqhii")
HEADER_FIELDS = (
    *("BaseOffset", "Length", "LeaderEpoch", "Magic", "Crc", "Attributes", "LastOffsetDelta", "BaseTimestamp"),
    *("MaxTimestamp", "ProducerId", "ProducerEpoch", "BaseSequence", "Count"),
)
LENGTH_END, CRC_END = 12, 21


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def compress(codec: int, data: bytes) -> bytes:
    """All but gzip hold the data as one literal block, which needs no library."""
    size = len(data)
    if codec == GZIP:
        return gzip.compress(data, mtime=0)
    if codec == SNAPPY:
        return varint(size) + b"\xf4" + struct.pack("<H", size - 1) + data
    if codec == LZ4:
        return bytes.fromhex("04224d18604082") + struct.pack("<I", size | 1 << 31) + data + bytes(4)
    if codec == ZSTD:
        return bytes.fromhex("28b52ffd0038") + (size << 3 | 1).to_bytes(3, "little") + data
    return data


def zigzag(number: int) -> bytes:
    return varint(number << 1 ^ number >> 63)


def _sized(data: bytes | None) -> bytes:
    return zigzag(-1) if data is None else zigzag(len(data)) + data


@dataclass(frozen=True)
class Record:
    key: bytes | None = b"key"
    value: bytes | None = b"value"
    timestamp: int = PAST
    headers: Sequence[tuple[bytes | None, bytes | None]] = ()
    offset_delta: int | None = None

    def encode(self, index: int, base_timestamp: int) -> bytes:
        delta = index if self.offset_delta is None else self.offset_delta
        parts = [b"\0", zigzag(self.timestamp - base_timestamp), zigzag(delta), _sized(self.key), _sized(self.value)]
        parts += [zigzag(len(self.headers)), *(_sized(key) + _sized(value) for key, value in self.headers)]
        return _sized(b"".join(parts))


@dataclass(frozen=True)
class Batch:
    """`header` overrides fields. The three functions change the records, their compressed form and the whole."""

    records: Sequence[Record] = (Record(),)
    codec: int = PLAIN
    flags: int = 0
    header: dict = field(default_factory=dict)
    edit_records: Callable[[bytes], bytes] = bytes
    edit_payload: Callable[[bytes], bytes] = bytes
    edit_whole: Callable[[bytes], bytes] = bytes

    def encode(self, resolve: Callable[[dict], dict]) -> bytes:
        """`resolve` turns the alias of a producer id into one broker's id."""
        times = [record.timestamp for record in self.records] or [-1]
        body = b"".join(record.encode(index, times[0]) for index, record in enumerate(self.records))
        payload = self.edit_payload(compress(self.codec, self.edit_records(body)))
        count, length = len(self.records), HEADER.size - LENGTH_END + len(payload)
        usual = (0, length, -1, 2, 0, self.codec | self.flags, count - 1, times[0], max(times), -1, -1, -1, count)
        header = dict(zip(HEADER_FIELDS, usual, strict=True)) | resolve(self.header)
        if "Crc" not in self.header:
            header["Crc"] = crc32c(HEADER.pack(*header.values())[CRC_END:] + payload)
        return self.edit_whole(HEADER.pack(*header.values()) + payload)


def read_batches(data: bytes) -> list[dict]:
    """What a consumer sees, which excludes a last batch that is cut off."""
    batches = []
    while len(data) >= HEADER.size:
        batch = dict(zip(HEADER_FIELDS, HEADER.unpack_from(data), strict=True))
        end = LENGTH_END + batch.pop("Length")
        if end > len(data):
            break
        batch["Crc"] = "right" if batch["Crc"] == crc32c(data[CRC_END:end]) else "wrong"
        payload, codec = data[HEADER.size : end], batch["Attributes"] & 7
        if codec in (PLAIN, GZIP):
            reader = Reader(gzip.decompress(payload) if codec == GZIP else payload)
            batch["Contents"] = [_read_record(reader, batch) for _ in range(batch["Count"])]
        else:
            batch["Compressed"] = payload
        batches.append(batch)
        data = data[end:]
    return batches


def _read_record(batch_reader: Reader, batch: dict) -> dict:
    def signed(reader: Reader) -> int:
        number = reader.varint()
        return number >> 1 ^ -(number & 1)

    reader = Reader(batch_reader.take(signed(batch_reader)))
    attributes, timestamp = reader.number("int8"), batch["BaseTimestamp"] + signed(reader)
    return {"Attributes": attributes, "Timestamp": timestamp, "OffsetDelta": signed(reader), "Rest": reader.rest()}

"""What the broker has promised, and the rules that what it serves must keep. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from harness.broker import Fault

# A batch header and a record's own fields: the most that storing one value adds to it.
OVERHEAD = 100
# librdkafka takes the success of one batch for that of earlier ones too, whose offsets it then does not know.
UNKNOWN_OFFSET = -1


class Entry(NamedTuple):
    """A record. Its value spells it out again and again, so that any change shows."""

    writer: str
    serial: int
    size: int
    key: str
    # A producer that is not idempotent may be stored twice when it retries.
    idempotent: bool

    def value(self) -> str:
        label = f"{self.writer},{self.serial},{self.size},{self.key},{self.idempotent:d};"
        return label * (1 + self.size // len(label))

    @staticmethod
    def parse(value: bytes) -> "Entry":
        try:
            writer, serial, size, key, idempotent = value[: value.index(b";")].decode().split(",")
            entry = Entry(writer, int(serial), int(size), key, idempotent == "1")
            if entry.size <= len(value) and entry.value().encode() == value:
                return entry
        except ValueError:
            pass
        raise Fault(f"nobody wrote this value: {value[:100]!r}")


def check_order(name: str, read: Sequence[tuple[int, Entry]]) -> None:
    """Offsets rise, and so do the serials of each idempotent writer."""
    if any(earlier[0] >= later[0] for earlier, later in pairwise(read)):
        raise Fault(f"{name} was served out of order")
    previous: dict[str, Entry] = {}
    for offset, entry in read:
        if entry.idempotent:
            if (earlier := previous.get(entry.writer, entry)).serial > entry.serial:
                raise Fault(f"{name} is reordered: {entry} is at offset {offset}, after {earlier}")
            previous[entry.writer] = entry


@dataclass
class Log:
    """One partition. A record that was acknowledged or read must stay, but for the topic's policy."""

    name: str
    compacted: bool = False
    retention_bytes: int | None = None
    entries: dict[int, Entry] = field(default_factory=dict)
    offsets: dict[Entry, int] = field(default_factory=dict)
    unplaced: list[Entry] = field(default_factory=list)

    def observe(self, offset: int, entry: Entry) -> None:
        if offset == UNKNOWN_OFFSET:
            self.unplaced.append(entry)
            return
        if (known := self.entries.setdefault(offset, entry)) != entry:
            raise Fault(f"{self.name} has had two records at offset {offset}: {known} and {entry}")
        if entry.idempotent and (first := self.offsets.setdefault(entry, offset)) != offset:
            raise Fault(f"{self.name} has {entry} twice: at offsets {first} and {offset}")

    def end(self) -> int:
        return max(self.entries, default=-1) + 1

    def check(self, start: int, read: list[tuple[int, Entry]], log_start: int) -> int:
        """Judges a read from `start` to the end, given the log start offset just after it.

        All that was observed before must have been known when the read began. Gives the number of
        known records that retention or compaction has rightly removed.
        """
        for offset, entry in read:
            self.observe(offset, entry)
        check_order(self.name, read)
        if log_start > 0 and self.retention_bytes is None:
            raise Fault(f"{self.name} starts at {log_start}, and nothing allows that")
        for entry in self.unplaced:
            if entry not in self.offsets and not self.compacted and log_start == 0:
                raise Fault(f"{self.name} has lost {entry}")

        present = {offset for offset, _ in read}
        latest = {entry.key: offset for offset, entry in read}
        removed = 0
        for offset in range(start, self.end()):
            if offset in present:
                continue
            absent = self.entries.get(offset)
            superseded = self.compacted and (absent is None or latest.get(absent.key, -1) > offset)
            if offset >= log_start and not superseded:
                raise Fault(f"{self.name} has lost offset {offset}: {absent or 'there is a gap'}")
            removed += 1
        return removed

    def needed(self) -> list[int]:
        """The offsets that no replica may have removed."""
        if self.compacted:
            return list({entry.key: offset for offset, entry in sorted(self.entries.items())}.values())
        if self.retention_bytes is None:
            return list(self.entries)
        return sorted(self.entries)[-1:]

    def check_retention(self, log_start: int) -> None:
        """Only when nobody is writing, and all that is left has been observed."""
        kept = sum(len(entry.value()) + OVERHEAD for offset, entry in self.entries.items() if offset >= log_start)
        if log_start > 0 and kept < (self.retention_bytes or 0):
            raise Fault(f"retention left {self.name} only {kept} bytes")


@dataclass
class Commits:
    """Committed offsets. Each key's attempts count upwards, so the answer lies in a known range."""

    attempted: dict[object, int] = field(default_factory=lambda: defaultdict(int))
    acknowledged: dict[object, int] = field(default_factory=dict)

    def check(self, key: object, found: int | None) -> None:
        least, most = self.acknowledged.get(key, 0), self.attempted[key]
        if not least <= (found or 0) <= most:
            raise Fault(f"the commit of {key} is {found}, though {least} was acknowledged and {most} last sent")
        self.acknowledged[key] = found or 0


@dataclass
class GroupOffsets:
    """What the members of a group have committed for each partition."""

    acknowledged: dict[object, int] = field(default_factory=lambda: defaultdict(int))
    sent: set[tuple[object, int]] = field(default_factory=set)
    # Commits of which a copy may still be on its way, and land after later ones.
    in_doubt: set[tuple[object, int]] = field(default_factory=set)
    count: int = 0

    def sending(self, offsets: Mapping[Any, int]) -> None:
        self.sent.update(offsets.items())
        self.in_doubt.update(offsets.items())

    def acknowledge(self, offsets: Mapping[Any, int], may_repeat: bool) -> None:
        """`may_repeat` if the client may have sent it more than once."""
        self.count += 1
        self.acknowledged.update(offsets)
        if not may_repeat:
            self.in_doubt.difference_update(offsets.items())

    def check(self, key: object, least: int, found: int) -> None:
        """`least` had been acknowledged when the fetch that gave `found` began."""
        if found != 0 and (key, found) not in self.sent:
            raise Fault(f"the committed offset of {key} is {found}, which nobody sent")
        if found < least and (key, found) not in self.in_doubt:
            raise Fault(f"the committed offset of {key} went back from {least} to {found}")


class Batch(NamedTuple):
    """As a replica stores it."""

    offsets: range
    record_count: int
    # Of its bytes, the leader epoch among them.
    digest: str


def check_replicas(name: str, copies: Mapping[int, list[Batch]], may_shrink: bool, needed: Iterable[int]) -> int:
    """Gives the number of batches that were the same in every copy.

    Each replica applies retention and compaction by itself. So if the log `may_shrink`, only the
    batches that two replicas both have in full are compared.
    """
    ends = {node: batches[-1].offsets.stop if batches else 0 for node, batches in copies.items()}
    if len(set(ends.values())) > 1:
        raise Fault(f"the replicas of {name} end at different offsets: {ends}")
    needed = set(needed)
    holders: dict[int, dict[int, Batch]] = defaultdict(dict)
    for node, batches in copies.items():
        held = (batch for batch in batches if batch.record_count)
        if lacking := needed.difference(*(batch.offsets for batch in held)):
            raise Fault(f"the replica of {name} on node {node} lacks offset {min(lacking)}")
        for batch in batches:
            if not may_shrink or batch.record_count == len(batch.offsets):
                holders[batch.offsets.start][node] = batch
    for offset, found in sorted(holders.items()):
        if len(set(found.values())) > 1 or (not may_shrink and len(found) < len(copies)):
            raise Fault(f"the replicas of {name} differ at offset {offset}: {found}")
    return sum(len(found) == len(copies) for found in holders.values())

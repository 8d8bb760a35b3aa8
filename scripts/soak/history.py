"""What the broker has promised, and the rules that what it serves must keep. No I/O."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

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

"""Group members, each a process that can be killed."""

import json
import threading

from harness.broker import wait_for
from harness.drivers import Access, Driver


class Member:
    """Reads until it is closed, and commits only when it reads the value "commit"."""

    def __init__(self, client: str, access: Access, group: str, topic: str, assignor: str = "range") -> None:
        self.partitions: frozenset[int] = frozenset()
        self._read: list[tuple[int, int]] = []
        self._error: str | None = None
        self._driver = Driver(client)
        self._driver.send(access, "join", group=group, topic=topic, assignor=assignor)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in self._driver.process.stdout:
            match json.loads(line):
                case {"assigned": partitions}:
                    self.partitions |= set(partitions)
                case {"revoked": partitions}:
                    self.partitions -= set(partitions)
                case {"read": [partition, offset]}:
                    self._read.append((partition, offset))
                case {"error": error}:
                    self._error = error

    def offsets_read(self, partition: int) -> list[int]:
        assert self._error is None, self._error
        return [offset for index, offset in self._read.copy() if index == partition]

    def close(self) -> None:
        self._driver.close()


def await_even_shares(members: list[Member], partitions: int) -> None:
    def settled() -> bool:
        shares = [member.partitions for member in members]
        even = all(len(share) == partitions // len(members) for share in shares)
        return even and frozenset().union(*shares) == set(range(partitions))

    wait_for(f"{len(members)} members share {partitions} partitions", settled)


def await_offset(members: list[Member], partitions: int, offset: int) -> None:
    def everywhere() -> bool:
        return all(any(offset in member.offsets_read(index) for member in members) for index in range(partitions))

    wait_for(f"offset {offset} of every partition is read", everywhere)

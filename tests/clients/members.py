"""Group members, each a process that can be killed."""

import json
import threading

from harness.broker import wait_for
from harness.drivers import Access, Driver


class Member:
    """Reads until it leaves or is closed, and commits only when it reads the value "commit"."""

    def __init__(
        self,
        client: str,
        access: Access,
        group: str,
        topic: str = "",
        assignor: str | None = "range",
        *,
        protocol: str = "classic",
        instance_id: str | None = None,
        pattern: str | None = None,
        isolation: str = "read_uncommitted",
        session_ms: int = 30_000,
    ) -> None:
        self.assignment: frozenset[tuple[str, int]] = frozenset()
        self.revocations: list[tuple[str, int]] = []
        self.read: list[tuple[str, int, int]] = []
        self.error: str | None = None
        self._access = access
        self._left = False
        self._driver = Driver(client)
        options = {"protocol": protocol, "instance_id": instance_id, "isolation": isolation, "session_ms": session_ms}
        self._driver.send(access, "join", group=group, topic=topic, pattern=pattern, assignor=assignor, **options)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in self._driver.process.stdout:
            match json.loads(line):
                case {"assigned": partitions}:
                    self.assignment |= set(map(tuple, partitions))
                case {"revoked": partitions}:
                    self.revocations += map(tuple, partitions)
                    self.assignment -= set(map(tuple, partitions))
                case {"read": [topic, partition, offset]}:
                    self.read.append((topic, partition, offset))
                case {"error": error}:
                    self.error = error
                case {"result": "left"}:
                    self._left = True
                    return

    @property
    def partitions(self) -> frozenset[int]:
        assert self.error is None, self.error
        return frozenset(partition for _, partition in self.assignment)

    def offsets_read(self, partition: int) -> list[int]:
        assert self.error is None, self.error
        return [offset for _, index, offset in self.read.copy() if index == partition]

    def leave(self) -> None:
        """Closes the consumer as an application would."""
        self._driver.send(self._access, "leave")
        wait_for("the member has left", lambda: self._left)

    def close(self) -> None:
        """`kill -9`."""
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

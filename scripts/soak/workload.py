"""What the soaks' clients do while brokers are killed under them."""

import itertools
import queue
import random
import subprocess
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from harness.broker import PATIENCE, Fault
from harness.drivers import CODECS, Access, Driver, record
from harness.wire import Partition
from soak.history import Commits, Entry
from soak.librdkafka import Admin, is_committed


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    segment_bytes: int
    # Values are mostly small. One in 200 has up to this many bytes.
    largest_value: int
    compacted: bool = False
    retention_bytes: int | None = None

    def configs(self) -> dict[str, object]:
        return {
            "internal.segment.bytes": self.segment_bytes,
            "cleanup.policy": "compact" if self.compacted else "delete",
            "retention.bytes": self.retention_bytes or -1,
            "min.cleanable.dirty.ratio": 0.05,
        }


TOPICS = [
    Topic("mixed", 4, segment_bytes=2 << 20, largest_value=600_000),
    Topic("rolling", 2, segment_bytes=64 << 10, largest_value=5_000),
    Topic("expiring", 2, segment_bytes=40 << 10, largest_value=5_000, retention_bytes=100_000),
    Topic("compacted", 2, segment_bytes=40 << 10, largest_value=5_000, compacted=True),
]
GROUPS = ["first", "second", "third"]
COMMIT_KEYS = [
    (group, (topic.name, index)) for group in GROUPS for topic in TOPICS for index in range(topic.partitions)
]


class Worker:
    """A thread that repeats until told to stop, and whose failure reaches whoever asks."""

    def __init__(self, work: Callable[[threading.Event], None]) -> None:
        self.stopping = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=[work], daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[threading.Event], None]) -> None:
        try:
            work(self.stopping)
        except Exception as failure:
            self._failure = failure

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def finish(self) -> None:
        self.stopping.set()
        self._thread.join(PATIENCE)
        self.check()
        if self._thread.is_alive():
            raise Fault("a client is stuck")


Acknowledgements = queue.SimpleQueue[tuple[Partition, int, Entry]]


def write(
    client: str,
    access: Access,
    seed: int,
    acknowledged: Acknowledgements,
    all_started: threading.Barrier,
    stopping: threading.Event,
) -> None:
    """Appends bursts of records. The library's own retries carry each burst across a kill."""
    choices = random.Random(f"{seed} {client}")
    serials = itertools.count()
    # Each pair of settings is a producer of its own, so there are few.
    producers = [("none", True), (choices.choice(CODECS[1:]), True), ("none", False)]
    with closing(Driver(client, stderr=subprocess.DEVNULL)) as driver:
        # The quick clients' load would leave a JVM too little time to start on a busy machine.
        first = Entry(client, next(serials), 0, "0", idempotent=True)
        (offset,) = driver.produce(access, TOPICS[0].name, [record(first.value(), first.key)])
        acknowledged.put(((TOPICS[0].name, 0), offset, first))
        all_started.wait()
        while not stopping.is_set():
            topic, (codec, idempotent) = choices.choice(TOPICS), choices.choice(producers)
            burst = []
            for _ in range(choices.randint(1, 30)):
                size = choices.randrange(topic.largest_value if choices.random() < 0.005 else 600)
                entry = Entry(client, next(serials), size, str(choices.randrange(300)), idempotent)
                burst.append((choices.randrange(topic.partitions), entry))
            records = [record(entry.value(), entry.key, index) for index, entry in burst]
            offsets = driver.produce(access, topic.name, records, codec, idempotent)
            for (index, entry), offset in zip(burst, offsets, strict=True):
                acknowledged.put(((topic.name, index), offset, entry))


def commit(admin: Admin, commits: Commits, choices: random.Random, stopping: threading.Event) -> None:
    """Each commit is to another key than the last, so a retry of one cannot hide the loss of others."""
    for key in itertools.cycle(choices.sample(COMMIT_KEYS, len(COMMIT_KEYS))):
        if stopping.is_set():
            return
        commits.attempted[key] += 1
        # The bulk makes the offsets topic roll and be compacted.
        if is_committed(admin.commit(*key, commits.attempted[key], metadata="x" * 4000)):
            commits.acknowledged[key] = commits.attempted[key]
        stopping.wait(0.002)

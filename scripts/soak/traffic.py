"""What the cluster soak's clients do, and what they have been told."""

import itertools
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from harness.broker import PATIENCE, Fault, wait_for
from harness.drivers import Access
from harness.wire import Partition
from soak import workload
from soak.history import UNKNOWN_OFFSET, Entry, GroupOffsets, Log
from soak.librdkafka import (
    IMPATIENT,
    READING,
    REQUEST_SECONDS,
    Admin,
    committed,
    is_committed,
    properties,
    read_to_end,
)
from soak.workload import TOPICS, Acknowledgements, Worker

T = TypeVar("T")

GROUP = "readers"
MEMBERS = 2
PARTITIONS = [(topic.name, index) for topic in TOPICS for index in range(topic.partitions)]
# The group reads the topics that keep everything.
SUBSCRIBED = [topic.name for topic in TOPICS if not topic.compacted and not topic.retention_bytes]
CONSUMED = [partition for partition in PARTITIONS if partition[0] in SUBSCRIBED]
MOST_UNANSWERED = 100


class Traffic:
    """The workers only queue the records that they were told of. `collect` judges them."""

    def __init__(self, address: str, seed: int, drivers: Sequence[str]) -> None:
        self.address = address
        self.counts: Counter[str] = Counter()
        self.logs = {
            (topic.name, index): Log(f"{topic.name}-{index}", topic.compacted, topic.retention_bytes)
            for topic in TOPICS
            for index in range(topic.partitions)
        }
        self.acknowledged, self.consumed = Acknowledgements(), Acknowledgements()
        self.consumed_offsets: dict[Partition, set[int]] = defaultdict(set)
        self.offsets = GroupOffsets()
        # Of the steady writer: the last serial that it used, and the last that each partition acknowledged.
        self.last_serial = 0
        self.last_acknowledged: dict[Partition, int] = defaultdict(int)
        self.drivers = drivers

        admin = Admin(address)
        for partition in CONSUMED:
            # With a start for each partition, any reset of a member's position is an error.
            wait_for("the group has offsets", partial(lambda key: is_committed(admin.commit(GROUP, key, 0)), partition))
        all_started = threading.Barrier(len(drivers) or 1)
        write = partial(workload.write, is_gentle=True)
        self.writers = [Worker(partial(self.write_steadily, random.Random(f"{seed} steady")))]
        self.writers += [
            Worker(partial(write, client, Access(address), seed, self.acknowledged, all_started)) for client in drivers
        ]
        self.members = [Worker(self.consume) for _ in range(MEMBERS)]

    def write_steadily(self, choices: random.Random, stopping: threading.Event) -> None:
        """Unlike a driver, it goes on with the other partitions while one is stuck."""
        # What piles up during a fault must not make a batch that is larger than a segment.
        settings = {"enable.idempotence": True, "acks": "all", "linger.ms": 0, "batch.size": 16_000}
        producer = Producer(properties(self.address) | IMPATIENT | settings)
        unanswered: Counter[Partition] = Counter()

        def delivered(partition: Partition, entry: Entry, error: KafkaError | None, message: Message) -> None:
            if error:
                raise Fault(f"a send to {partition} failed: {error}")
            unanswered[partition] -= 1
            offset = message.offset()
            self.acknowledged.put((partition, UNKNOWN_OFFSET if offset is None else offset, entry))
            self.last_acknowledged[partition] = entry.serial

        serials = itertools.count(1)
        while not stopping.wait(0.04):
            for partition in choices.choices(PARTITIONS, k=7):
                if unanswered[partition] < MOST_UNANSWERED:
                    unanswered[partition] += 1
                    self.last_serial = next(serials)
                    key = str(choices.randrange(50))
                    entry = Entry("librdkafka", self.last_serial, choices.randrange(2000), key, idempotent=True)
                    callback = partial(delivered, partition, entry)
                    producer.produce(partition[0], entry.value().encode(), key.encode(), partition[1], callback)
            producer.poll(0)
        if producer.flush(PATIENCE):
            raise Fault("some sends never had an answer")

    def consume(self, stopping: threading.Event) -> None:
        settings = {
            "group.id": GROUP,
            "auto.offset.reset": "error",
            "session.timeout.ms": 4000,
            "heartbeat.interval.ms": 200,
        }
        positions: dict[Partition, int] = {}
        with closing(Consumer(properties(self.address) | READING | IMPATIENT | settings)) as consumer:
            consumer.subscribe(SUBSCRIBED, on_revoke=lambda *_: positions.clear())
            while not stopping.wait(0.1):
                while (message := consumer.poll(0)) is not None:
                    if message.error():
                        raise Fault(f"a member of the group got {message.error()}")
                    partition, offset = (message.topic() or "", message.partition() or 0), message.offset() or 0
                    self.consumed.put((partition, offset, Entry.parse(message.value() or b"")))
                    positions[partition] = offset + 1
                if positions and self.commit(consumer, positions):
                    positions.clear()

    def commit(self, consumer: Consumer, positions: dict[Partition, int]) -> bool:
        """Looks at the last commit first, since this one would hide its loss."""
        least = {partition: self.offsets.acknowledged[partition] for partition in positions}
        for partition, found in committed(consumer, positions).items():
            self.offsets.check(partition, least[partition], found)
        self.offsets.sending(positions)
        began = time.monotonic()
        try:
            offsets = [TopicPartition(*partition, offset) for partition, offset in positions.items()]
            if any(answer.error for answer in consumer.commit(offsets=offsets, asynchronous=False) or []):
                return False
        except KafkaException:
            return False
        self.offsets.acknowledge(positions, may_repeat=time.monotonic() - began >= REQUEST_SECONDS)
        return True

    def collect(self) -> None:
        for _ in range(self.acknowledged.qsize()):
            partition, offset, entry = self.acknowledged.get()
            self.logs[partition].observe(offset, entry)
            self.counts[f"acknowledged_to_{entry.writer}"] += 1
        for _ in range(self.consumed.qsize()):
            partition, offset, entry = self.consumed.get()
            self.logs[partition].observe(offset, entry)
            self.consumed_offsets[partition].add(offset)
            self.counts["read_by_the_group"] += 1
        for worker in [*self.writers, *self.members]:
            worker.check()

    def wait_for(self, what: str, probe: Callable[[], T | None]) -> T:
        def probe_after_collecting() -> T | None:
            self.collect()
            return probe()

        return wait_for(what, probe_after_collecting, interval=0.02)

    def await_writes(self, partitions: Iterable[Partition]) -> None:
        """Until each has acknowledged a record that was sent from now on."""
        sent = self.last_serial
        for partition in partitions:
            has_written = partial(lambda key: self.last_acknowledged[key] > sent, partition)
            self.wait_for(f"{partition} acknowledges a new record", has_written)

    def await_progress(self) -> None:
        """Until every producer is answered, and the group has committed new records of every partition."""
        self.collect()
        before, ends = self.counts.copy(), {partition: self.logs[partition].end() for partition in CONSUMED}
        self.await_writes(PARTITIONS)
        for client in self.drivers:
            is_answered = partial(lambda name: self.counts[name] > before[name], f"acknowledged_to_{client}")
            self.wait_for(f"{client} has an acknowledgement", is_answered)
        self.await_commits(ends, beyond=1)

    def await_commits(self, ends: dict[Partition, int], beyond: int) -> None:
        for partition, end in ends.items():
            has_committed = partial(lambda key, least: self.offsets.acknowledged[key] >= least, partition, end + beyond)
            self.wait_for(f"the group commits offset {end + beyond} of {partition}", has_committed)

    def stop(self) -> None:
        """The group must have read everything by then."""
        for writer in self.writers:
            writer.finish()
        self.collect()
        ends = {partition: self.logs[partition].end() for partition in CONSUMED}
        self.await_commits(ends, beyond=0)
        for member in self.members:
            member.stopping.set()
        for member in self.members:
            member.finish()
        self.collect()
        for partition, end in ends.items():
            if skipped := set(range(end)) - self.consumed_offsets[partition]:
                raise Fault(f"the group was not given offset {min(skipped)} of {partition}")

    def check(self) -> Counter[str]:
        """Reads everything back, after `stop`. Gives how many records each topic's policy has removed."""
        self.collect()
        admin = Admin(self.address)
        found = admin.committed(GROUP)
        for partition in CONSUMED:
            self.offsets.check(partition, self.offsets.acknowledged[partition], found.get(partition, 0))
        read = defaultdict(list)
        for partition, offset, value in read_to_end(self.address, dict.fromkeys(PARTITIONS, 0)):
            read[partition].append((offset, Entry.parse(value)))
        removed: Counter[str] = Counter()
        for partition, log_start in admin.log_starts(PARTITIONS).items():
            removed[partition[0]] += self.logs[partition].check(0, read[partition], log_start)
        return removed

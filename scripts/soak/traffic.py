"""What the cluster soak's clients do, and what they have been told."""

import itertools
import random
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial

from confluent_kafka import Consumer, KafkaError, Message, Producer

from harness.broker import PATIENCE, Fault, wait_for
from harness.wire import Partition
from soak.history import UNKNOWN_OFFSET, Entry, Log
from soak.librdkafka import IMPATIENT, READING, Admin, properties, read_to_end, succeed
from soak.workload import Acknowledgements, Worker

TOPIC = "records"
# So that each node leads one.
PARTITIONS = [(TOPIC, index) for index in range(3)]
MOST_UNANSWERED = 300


class Traffic:
    """A producer and a member of a group. They only queue the records that they were told of, for `collect`."""

    def __init__(self, address: str, seed: int) -> None:
        self.address = address
        self.counts: Counter[str] = Counter()
        self.logs = {partition: Log(f"{TOPIC}-{partition[1]}") for partition in PARTITIONS}
        self.acknowledged, self.consumed = Acknowledgements(), Acknowledgements()
        self.consumed_offsets: dict[Partition, set[int]] = defaultdict(set)
        # The last serial that was sent, and the last that each partition acknowledged.
        self.last_serial = 0
        self.last_acknowledged: dict[Partition, int] = defaultdict(int)
        admin = Admin(address)
        succeed("create a topic", admin.create_topic(TOPIC, len(PARTITIONS), {"internal.segment.bytes": 1 << 18}))
        self.writer = Worker(partial(self.write, random.Random(f"{seed} writer")))
        self.reader = Worker(self.read)

    def write(self, choices: random.Random, stopping: threading.Event) -> None:
        # What piles up during a fault must not make a batch that is larger than a segment.
        settings = {"enable.idempotence": True, "acks": "all", "linger.ms": 0, "batch.size": 16_000}
        producer = Producer(properties(self.address) | IMPATIENT | settings)

        def delivered(partition: Partition, entry: Entry, error: KafkaError | None, message: Message) -> None:
            if error:
                raise Fault(f"a send to {partition} failed: {error}")
            offset = message.offset()
            self.acknowledged.put((partition, UNKNOWN_OFFSET if offset is None else offset, entry))
            self.last_acknowledged[partition] = entry.serial

        serials = itertools.count(1)
        while not stopping.wait(0.02):
            for partition in PARTITIONS if len(producer) < MOST_UNANSWERED else []:
                self.last_serial = next(serials)
                entry = Entry("librdkafka", self.last_serial, choices.randrange(2000), "", idempotent=True)
                callback = partial(delivered, partition, entry)
                producer.produce(TOPIC, entry.value().encode(), partition=partition[1], on_delivery=callback)
            producer.poll(0)
        if producer.flush(PATIENCE):
            raise Fault("some sends never had an answer")

    def read(self, stopping: threading.Event) -> None:
        settings = {
            "enable.auto.commit": True,
            "auto.commit.interval.ms": 100,
            "auto.offset.reset": "earliest",
            "session.timeout.ms": 4000,
            "heartbeat.interval.ms": 200,
        }
        with closing(Consumer(properties(self.address) | READING | IMPATIENT | settings)) as consumer:
            consumer.subscribe([TOPIC])
            while not stopping.is_set():
                if (message := consumer.poll(0.1)) is None:
                    continue
                if message.error():
                    raise Fault(f"the member of the group got {message.error()}")
                partition = (TOPIC, message.partition() or 0)
                self.consumed.put((partition, message.offset() or 0, Entry.parse(message.value() or b"")))

    def collect(self) -> None:
        for _ in range(self.acknowledged.qsize()):
            partition, offset, entry = self.acknowledged.get()
            self.logs[partition].observe(offset, entry)
            self.counts["acknowledged"] += 1
        for _ in range(self.consumed.qsize()):
            partition, offset, entry = self.consumed.get()
            self.logs[partition].observe(offset, entry)
            self.consumed_offsets[partition].add(offset)
            self.counts["read_by_the_group"] += 1
        self.writer.check()
        self.reader.check()

    def wait_for(self, what: str, probe: Callable[[], bool]) -> None:
        def probe_after_collecting() -> bool:
            self.collect()
            return probe()

        wait_for(what, probe_after_collecting, interval=0.02)

    def await_writes(self) -> None:
        """Until each partition has acknowledged a record that was sent from now on."""
        sent = self.last_serial
        self.wait_for(
            "each partition acknowledges a new record",
            lambda: all(self.last_acknowledged[partition] > sent for partition in PARTITIONS),
        )

    def await_reads(self) -> None:
        """Until the group has been given every record that is known by now."""
        self.collect()
        wanted = {partition: set(range(log.end())) for partition, log in self.logs.items()}
        self.wait_for(
            "the group has read every record",
            lambda: all(offsets <= self.consumed_offsets[partition] for partition, offsets in wanted.items()),
        )

    def stop(self) -> None:
        self.writer.finish()
        self.await_reads()
        self.reader.finish()
        self.collect()

    def check(self) -> None:
        """Reads everything back, after `stop`."""
        read = defaultdict(list)
        for partition, offset, value in read_to_end(self.address, dict.fromkeys(PARTITIONS, 0)):
            read[partition].append((offset, Entry.parse(value)))
        for partition, log_start in Admin(self.address).log_starts(PARTITIONS).items():
            self.logs[partition].check(0, read[partition], log_start)

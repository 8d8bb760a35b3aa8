"""Transactional producers and a `read_committed` consumer, for the crash and cluster soaks."""

import itertools
import logging
import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from harness.broker import PATIENCE, Fault, wait_for
from harness.wire import Partition
from soak.history import Entry
from soak.ledger import Ledger, Outcome, Transaction
from soak.librdkafka import IMPATIENT, READING, REQUEST_SECONDS, Admin, committed, properties, read_to_end, succeed
from soak.workload import Worker

TOPICS = {"orders": 3, "payments": 2}
PARTITIONS = [(topic, index) for topic, count in TOPICS.items() for index in range(count)]
# Each transaction commits offsets for these.
CONSUMED = [("orders", 0), ("payments", 1)]
WRITERS = ["teller-1", "teller-2"]
SETTINGS = {"transaction.state.log.num.partitions": 3, "transaction.state.log.segment.bytes": 1 << 20}
# A slow transaction is fenced, or librdkafka gives up on it with the last error that it had. Any other is a fault.
TOO_SLOW = {
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.CONCURRENT_TRANSACTIONS,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError._TRANSPORT,
    KafkaError._FATAL,
    KafkaError._FENCED,
    KafkaError._TIMED_OUT,
    KafkaError._MSG_TIMED_OUT,
    KafkaError.INVALID_PRODUCER_EPOCH,
    KafkaError.PRODUCER_FENCED,
    KafkaError.INVALID_TXN_STATE,
    KafkaError._INCONSISTENT,
}
# librdkafka does not retry a transaction's request if its node leaves the metadata meanwhile.
NODE_DROPPED = KafkaError._DESTROY_BROKER
TIMEOUT_SECONDS = 5
# librdkafka prints that it was fenced, whatever its log level.
SILENT = logging.Logger("silent", logging.CRITICAL + 1)


def insist(step: Callable[..., object], *arguments: object) -> None:
    """librdkafka leaves some retries to the application."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            step(*arguments, PATIENCE)
            return
        except KafkaException as error:
            if not error.args[0].retriable() or time.monotonic() > deadline:
                raise
        time.sleep(0.02)


def started_producer(address: str, name: str, timeout_seconds: float = TIMEOUT_SECONDS) -> Producer:
    """Any earlier producer of that name is fenced, and its transaction is over."""
    settings = {"transactional.id": name, "transaction.timeout.ms": int(timeout_seconds * 1000), "linger.ms": 1}
    # If a group's coordinator was missing from the metadata for a while, librdkafka holds the offsets for it
    # until some connection opens or closes, whatever the call's timeout.
    settings["connections.max.idle.ms"] = 2000
    producer = Producer(properties(address) | IMPATIENT | settings | {"logger": SILENT})
    try:
        # Without a connection, the search for the coordinator waits for a timer.
        producer.list_topics(timeout=PATIENCE)
        insist(producer.init_transactions)
    except KafkaException as error:
        raise Fault(f"could not start the producer {name}: {error}") from None
    return producer


class Teller:
    """Writes transactions one after another, and looks at its offsets after each."""

    def __init__(self, address: str, name: str, ledger: Ledger, seed: int) -> None:
        self.address, self.name, self.ledger = address, name, ledger
        self.choices = random.Random(f"{seed} {name}")
        self.serials, self.numbers = itertools.count(), itertools.count(1)

    def begin(self, producer: Producer) -> Transaction:
        def entry() -> Entry:
            size = self.choices.randrange(100_000 if self.choices.random() < 0.005 else 600)
            return Entry(self.name, next(self.serials), size, "", idempotent=True)

        partitions = self.choices.sample(PARTITIONS, self.choices.randint(2, len(PARTITIONS)))
        records = [(partition, entry()) for partition in partitions * self.choices.randint(1, 3)]
        transaction = Transaction(self.name, next(self.numbers), records)
        self.ledger.begin(transaction)
        producer.begin_transaction()
        return transaction

    def write(self, producer: Producer, transaction: Transaction) -> None:
        for (topic, index), entry in transaction.records:
            producer.produce(topic, entry.value().encode(), partition=index)
        # An abort would otherwise drop them before they are sent.
        producer.flush(PATIENCE)

    def complete(self, producer: Producer, consumer: Consumer, transaction: Transaction) -> bool:
        """Says whether it ended the transaction, which it otherwise leaves for its successor to abort."""
        self.write(producer, transaction)
        offsets = [TopicPartition(*partition, transaction.number) for partition in CONSUMED]
        insist(producer.send_offsets_to_transaction, offsets, consumer.consumer_group_metadata())
        (end,) = self.choices.choices(["commit", "abort", "leave"], [70, 28, 2])
        if end == "commit":
            transaction.outcome = Outcome.UNKNOWN
            insist(producer.commit_transaction)
            transaction.outcome = Outcome.COMMITTED
        elif end == "abort":
            insist(producer.abort_transaction)
        return end != "leave"

    def run(self, stopping: threading.Event) -> None:
        settings = {"group.id": self.name, "isolation.level": "read_committed"}
        with closing(Consumer(properties(self.address) | IMPATIENT | settings)) as consumer:
            producer = started_producer(self.address, self.name)
            while not stopping.wait(0.02):
                transaction, began = self.begin(producer), time.monotonic()
                try:
                    # A request that timed out may still arrive. Under the same epoch Kafka's protocol
                    # lets it act on the next transaction, so a slow one is followed by a new epoch.
                    goes_on = self.complete(producer, consumer, transaction)
                    goes_on &= time.monotonic() - began < REQUEST_SECONDS
                except KafkaException as error:
                    code = error.args[0].code()
                    if code not in TOO_SLOW | {NODE_DROPPED}:
                        raise Fault(f"{transaction} failed: {error}") from None
                    if code in TOO_SLOW and (taken := time.monotonic() - began) < REQUEST_SECONDS:
                        raise Fault(f"{transaction} failed after only {taken:.1f} s: {error}") from None
                    goes_on = False
                if not goes_on:
                    producer = started_producer(self.address, self.name)
                transaction.offsets_after = tuple(committed(consumer, CONSUMED).values())

    def abandon(self, stopping: threading.Event) -> None:
        """Now and then leaves a transaction that only its timeout will end."""
        for turn in itertools.count():
            producer = started_producer(self.address, f"{self.name}-{turn}", timeout_seconds=REQUEST_SECONDS + 0.1)
            try:
                self.write(producer, self.begin(producer))
            except KafkaException as error:
                if error.args[0].code() not in TOO_SLOW | {NODE_DROPPED, KafkaError._STATE}:
                    raise
            del producer
            if stopping.wait(self.choices.uniform(10, 20)):
                return


class Transactions:
    def __init__(self, address: str, seed: int, isolation: str = "read_committed") -> None:
        self.address, self.isolation = address, isolation
        self.ledger = Ledger()
        # The newest transaction of each writer that the consumer has been given, in each partition.
        self.newest_read: dict[tuple[str, Partition], int] = defaultdict(int)
        admin = Admin(address)
        for topic, count in TOPICS.items():
            succeed("create a topic", admin.create_topic(topic, count, {"internal.segment.bytes": 256 << 10}))
        self.tellers = [Teller(address, name, self.ledger, seed) for name in WRITERS]
        self.workers = [Worker(teller.run) for teller in self.tellers]
        self.workers += [Worker(Teller(address, "leaver", self.ledger, seed).abandon), Worker(self.follow)]

    def follow(self, stopping: threading.Event) -> None:
        settings = {"isolation.level": self.isolation, "auto.offset.reset": "error"}
        with closing(Consumer(properties(self.address) | READING | IMPATIENT | settings)) as consumer:
            consumer.assign([TopicPartition(*partition, 0) for partition in PARTITIONS])
            while not stopping.is_set():
                for message in consumer.consume(500, 0.05):
                    partition = (message.topic() or "", message.partition() or 0)
                    if message.error():
                        raise Fault(f"could not read {partition}: {message.error()}")
                    entry = Entry.parse(message.value() or b"")
                    transaction = self.ledger.observe(partition, message.offset() or 0, entry)
                    self.newest_read[transaction.writer, partition] = transaction.number

    def check_workers(self) -> None:
        for worker in self.workers:
            worker.check()

    def await_progress(self) -> None:
        """Until a transaction that begins from now on has been read in every partition."""
        begun = {transaction.writer: transaction.number for transaction in list(self.ledger.transactions)}

        def has_moved(partition: Partition) -> bool:
            self.check_workers()
            return any(self.newest_read[writer, partition] > begun.get(writer, 0) for writer in WRITERS)

        for partition in PARTITIONS:
            wait_for(f"the last stable offset of {partition} moves on", partial(has_moved, partition))

    def stop(self) -> None:
        for worker in self.workers:
            worker.stopping.set()
        for worker in self.workers:
            worker.finish()

    def check(self) -> dict[str, int]:
        """After `stop`. Gives the figures."""
        admin = Admin(self.address)
        wait_for(
            "no last stable offset is stuck below its high watermark",
            lambda: admin.last_stable_offsets(PARTITIONS) == admin.high_watermarks(PARTITIONS),
            interval=0.1,
        )
        reads = defaultdict(list)
        for partition, offset, value in read_to_end(self.address, dict.fromkeys(PARTITIONS, 0)):
            reads[partition].append((offset, Entry.parse(value)))
        for name in WRITERS:
            last = next(one for one in reversed(self.ledger.transactions) if one.writer == name)
            found = admin.committed(name)
            if (now := tuple(found.get(partition, 0) for partition in CONSUMED)) != last.offsets_after:
                raise Fault(f"the offsets of {name} are {now}, and were {last.offsets_after}")
        counts = self.ledger.check(reads)
        if not (counts["committed"] and counts["aborted"]):
            raise Fault(f"the run was too short to show anything: its transactions were {dict(counts)}")
        return {f"transactions_{outcome.value}": counts[outcome.value] for outcome in reversed(Outcome)}

"""The soaks' own use of librdkafka: administering, committing and reading back."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec
from confluent_kafka.cimpl import NewTopic

from harness.broker import PATIENCE, Fault, wait_for
from harness.wire import Partition

# For clients that must soon find out that a silent node has been replaced.
IMPATIENT: dict[str, Any] = {
    "socket.timeout.ms": 1500,
    "socket.connection.setup.timeout.ms": 1000,
    "topic.metadata.refresh.interval.ms": 500,
    "metadata.max.age.ms": 600_000,
    "retry.backoff.ms": 20,
    "retry.backoff.max.ms": 100,
    "socket.nagle.disable": True,
}
READING: dict[str, Any] = {
    "group.id": "reader",
    "enable.auto.commit": False,
    "check.crcs": True,
    "fetch.wait.max.ms": 100,
    "fetch.error.backoff.ms": 20,
    "fetch.queue.backoff.ms": 10,
}


def properties(address: str) -> dict[str, Any]:
    """Quick to reconnect, and silent about the lost connections that the soaks cause."""
    return {
        "bootstrap.servers": address,
        "reconnect.backoff.ms": 20,
        "reconnect.backoff.max.ms": 50,
        "log_level": 0,
        # After bootstrapping again, librdkafka sends a group's requests to a connection that it has given up.
        "metadata.recovery.strategy": "none",
    }


def sole(futures: Mapping[Any, Future[Any]]) -> Future[Any]:
    (future,) = futures.values()
    return future


def error_of(future: Future[Any]) -> KafkaError | None:
    error = future.exception(PATIENCE)
    if error is None:
        return None
    if not isinstance(error, KafkaException):
        raise error
    code: KafkaError = error.args[0]
    return code


def succeed(what: str, future: Future[Any]) -> Any:
    if error := error_of(future):
        raise Fault(f"could not {what}: {error}")
    return future.result()


class Admin:
    """Methods that give a future have only sent their request."""

    def __init__(self, address: str) -> None:
        self.client = AdminClient(properties(address) | {"retry.backoff.ms": 20})

    def create_topic(self, name: str, partitions: int, configs: Mapping[str, object]) -> Future[Any]:
        topic = NewTopic(name, partitions, -1, config={key: str(value) for key, value in configs.items()})
        return sole(self.client.create_topics([topic]))

    def delete_topic(self, name: str) -> Future[Any]:
        return sole(self.client.delete_topics([name]))

    def topics(self) -> dict[str, int]:
        return {name: len(topic.partitions) for name, topic in self.client.list_topics(timeout=PATIENCE).topics.items()}

    def commit(self, group: str, partition: Partition, offset: int, metadata: str = "") -> Future[Any]:
        request = ConsumerGroupTopicPartitions(group, [TopicPartition(*partition, offset, metadata)])
        return sole(self.client.alter_consumer_group_offsets([request]))

    def committed(self, group: str) -> dict[Partition, int]:
        def answered() -> Future[Any] | None:
            future = sole(self.client.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]))
            return None if is_passing(error_of(future)) else future

        answer = succeed(f"fetch the offsets of {group}", wait_for(f"group {group} is loaded", answered))
        return {(entry.topic, entry.partition): entry.offset for entry in answer.topic_partitions}

    def log_starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._list_offsets(partitions, OffsetSpec.earliest())

    def high_watermarks(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._list_offsets(partitions, OffsetSpec.latest())

    def _list_offsets(self, partitions: Iterable[Partition], which: OffsetSpec) -> dict[Partition, int]:
        request = {TopicPartition(*key): which for key in partitions}

        def answered() -> dict[TopicPartition, Future[Any]] | None:
            futures = self.client.list_offsets(request, isolation_level=IsolationLevel.READ_UNCOMMITTED)
            return None if any(is_passing(error_of(future)) for future in futures.values()) else futures

        futures = wait_for("the leaders list their offsets", answered)
        return {(key.topic, key.partition): succeed("list offsets", future).offset for key, future in futures.items()}


def is_passing(error: KafkaError | None) -> bool:
    """Unlike a consumer, the admin client does not retry while a leader or a coordinator takes over."""
    return error is not None and error.code() in (
        KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
        KafkaError.COORDINATOR_NOT_AVAILABLE,
        KafkaError.NOT_COORDINATOR,
        KafkaError.NOT_LEADER_FOR_PARTITION,
        KafkaError.OFFSET_NOT_AVAILABLE,
    )


def is_committed(future: Future[Any]) -> bool:
    return error_of(future) is None and future.result().topic_partitions[0].error is None


class Sender:
    """Sends one record at a time, waits for the answer, and never retries."""

    def __init__(self, address: str, topic: str, acks: str = "all") -> None:
        self.topic = topic
        settings = {"acks": acks, "linger.ms": 0, "retries": 0, "socket.nagle.disable": True}
        self.producer = Producer(properties(address) | settings)
        self.producer.list_topics(topic, timeout=PATIENCE)

    def send(self, partition: int, value: bytes) -> Message:
        answers: list[Message] = []
        self.producer.produce(self.topic, value, partition=partition, on_delivery=lambda _, sent: answers.append(sent))
        # Unlike poll, this does not return at the news of a lost connection to some other node.
        self.producer.flush(PATIENCE)
        if not answers:
            raise Fault(f"an append had no answer in {PATIENCE} s")
        return answers[0]


def read_to_end(address: str, starts: Mapping[Partition, int]) -> Iterator[tuple[Partition, int, bytes]]:
    """Each partition's offsets and values, until it first catches up. Checksums are checked."""
    settings = READING | {"enable.partition.eof": True, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10}
    with closing(Consumer(properties(address) | settings)) as consumer:
        consumer.assign([TopicPartition(*partition, offset) for partition, offset in starts.items()])
        unfinished = set(starts)
        while unfinished:
            message = consumer.poll(PATIENCE)
            if message is None:
                raise Fault(f"reading made no progress on {sorted(unfinished)}")
            partition, error = (message.topic() or "", message.partition() or 0), message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise Fault(f"could not read {partition}: {error}")
            if error:
                unfinished.discard(partition)
            elif partition in unfinished:
                yield partition, message.offset() or 0, message.value() or b""

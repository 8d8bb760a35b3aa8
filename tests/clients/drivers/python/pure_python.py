"""What kafka-python and aiokafka share, since the second began as a port of the first."""

import ssl
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from commands import BACKOFF_MS, Json, Library, announce, emit, text


def connection(command: Json) -> Json:
    """Reads the properties under librdkafka's names."""
    given = command["properties"]
    options = {"bootstrap_servers": given["bootstrap.servers"], "retry_backoff_ms": BACKOFF_MS}
    if "security.protocol" in given:
        context = ssl.create_default_context(cafile=given["ssl.ca.location"])
        if "ssl.key.location" in given:
            context.load_cert_chain(given["ssl.certificate.location"], given["ssl.key.location"])
        options |= {"security_protocol": given["security.protocol"], "ssl_context": context}
    if "sasl.mechanism" in given:
        options["sasl_mechanism"] = given["sasl.mechanism"]
        options |= {"sasl_plain_username": given["sasl.username"], "sasl_plain_password": given["sasl.password"]}
    return options


def producer_options(command: Json) -> Json:
    if "transactional_id" in command:
        own = {"transactional_id": command["transactional_id"], "transaction_timeout_ms": command["timeout_ms"]}
    else:
        own = {
            "compression_type": None if command["codec"] == "none" else command["codec"],
            "enable_idempotence": command["idempotent"],
            "acks": "all" if command["idempotent"] else 1,
        }
    return connection(command) | own


def consumer_options(command: Json) -> Json:
    own = {"enable_auto_commit": False, "fetch_max_wait_ms": 100}
    return connection(command) | own | {"isolation_level": command.get("isolation", "read_uncommitted")}


def encoded(value: str | None) -> bytes | None:
    return None if value is None else value.encode()


def outgoing(record: Json) -> Json:
    return {
        "partition": record["partition"],
        "key": encoded(record["key"]),
        "value": encoded(record["value"]),
        "headers": [(name, encoded(value)) for name, value in record["headers"]],
        "timestamp_ms": record["timestamp"],
    }


def received(record: Any) -> Json:
    return {
        "partition": record.partition,
        "offset": record.offset,
        "key": text(record.key),
        "value": text(record.value),
        "headers": [(name, text(value)) for name, value in record.headers],
        "timestamp": record.timestamp,
        "append_time": record.timestamp_type == 1,
    }


class Announcer:
    def on_partitions_assigned(self, assigned: Any) -> None:
        announce("assigned", assigned)

    def on_partitions_revoked(self, revoked: Any) -> None:
        announce("revoked", revoked)


class PurePython(Library):
    """`package` is the library's top module."""

    package: Any

    @abstractmethod
    def assignor(self, name: str) -> type: ...

    @abstractmethod
    def consumer(self, options: Json) -> AbstractContextManager[Any]: ...

    @abstractmethod
    def poll(self, consumer: Any) -> Json: ...

    @abstractmethod
    def position(self, offset: int) -> object:
        """As the library commits it."""

    def subscribe(self, consumer: Any, topic: str, listener: object) -> None:
        consumer.subscribe([topic], listener=listener)

    def _records(self, consumer: Any) -> Iterator[Any]:
        for records in self.poll(consumer).values():
            yield from records

    def send_offsets(self, producer: Any, command: Json) -> None:
        positions = {
            self.package.TopicPartition(given["topic"], given["partition"]): self.position(given["offset"])
            for given in command["offsets"]
        }
        producer.send_offsets_to_transaction(positions, command["group"])

    def consume(self, command: Json) -> list[Json]:
        partition = self.package.TopicPartition(command["topic"], command["partition"])
        records: list[Json] = []
        with self.consumer(consumer_options(command)) as consumer:
            consumer.assign([partition])
            consumer.seek(partition, command["offset"])
            while len(records) < command["count"]:
                records += map(received, self._records(consumer))
        return records

    def read_as_member(self, command: Json) -> None:
        class Listener(Announcer, self.package.ConsumerRebalanceListener):
            pass

        own = {
            "group_id": command["group"],
            "group_instance_id": command["instance_id"],
            "partition_assignment_strategy": [self.assignor(command["assignor"])],
            "auto_offset_reset": "earliest",
            "session_timeout_ms": command["session_ms"],
            "heartbeat_interval_ms": 200,
        }
        with self.consumer(consumer_options(command) | own) as consumer:
            self.subscribe(consumer, command["topic"], Listener())
            while not self.leaving.is_set():
                for record in self._records(consumer):
                    if record.value == b"commit":
                        partition = self.package.TopicPartition(record.topic, record.partition)
                        consumer.commit({partition: self.position(record.offset + 1)})
                    emit("read", [record.topic, record.partition, record.offset])

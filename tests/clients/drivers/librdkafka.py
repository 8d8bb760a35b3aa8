"""The librdkafka driver. docs/testing.md describes the commands."""

import json
import sys
from contextlib import closing
from functools import partial
from typing import Any

from confluent_kafka import (
    TIMESTAMP_LOG_APPEND_TIME,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

Json = dict[str, Any]

# Short waits, so that the client is back soon after a broker restarts.
IMPATIENT = {"reconnect.backoff.ms": 20, "reconnect.backoff.max.ms": 50, "retry.backoff.ms": 20}

# Producers outlive a command, and so keep their ids and sequences.
producers: dict[str, Producer] = {}


def emit(name: str, value: object) -> None:
    print(json.dumps({name: value}), flush=True)


def text(value: bytes | None) -> str | None:
    return None if value is None else value.decode()


def produce(command: Json, properties: Json) -> list[int]:
    properties |= {
        "compression.type": command["codec"],
        "enable.idempotence": command["idempotent"],
        "acks": "all" if command["idempotent"] else 1,
        "retry.backoff.max.ms": 50,
    }
    key = json.dumps(properties)
    if key not in producers:
        producers[key] = Producer(properties)
    answers: dict[int, Message] = {}

    def delivered(index: int, _error: KafkaError | None, message: Message) -> None:
        answers[index] = message

    for index, record in enumerate(command["records"]):
        record["headers"] = [tuple(header) for header in record["headers"]]
        producers[key].produce(command["topic"], **record, on_delivery=partial(delivered, index))
    producers[key].flush()
    return [checked(answers[index]).offset() for index in sorted(answers)]


def checked(message: Message) -> Message:
    if message.error():
        raise KafkaException(message.error())
    return message


def consumer(properties: Json) -> closing[Consumer]:
    defaults = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 100, "check.crcs": True}
    return closing(Consumer(defaults | properties))


def received(message: Message) -> Json:
    timestamp_type, timestamp = message.timestamp()
    return {
        "partition": message.partition(),
        "offset": message.offset(),
        "key": text(message.key()),
        "value": text(message.value()),
        "headers": [(name, text(value)) for name, value in message.headers() or []],
        "timestamp": timestamp,
        "append_time": timestamp_type == TIMESTAMP_LOG_APPEND_TIME,
    }


def consume(command: Json, properties: Json) -> list[Json]:
    with consumer(properties) as client:
        client.assign([TopicPartition(command["topic"], command["partition"], command["offset"])])
        return [received(checked(client.poll())) for _ in range(command["count"])]


def join(command: Json, properties: Json) -> None:
    def announce(event: str, _client: Consumer, partitions: list[TopicPartition]) -> None:
        emit(event, [partition.partition for partition in partitions])

    properties |= {
        "group.id": command["group"],
        "partition.assignment.strategy": command["assignor"],
        "auto.offset.reset": "earliest",
        "session.timeout.ms": 3000,
        "heartbeat.interval.ms": 200,
    }
    with consumer(properties) as client:
        client.subscribe(
            [command["topic"]], on_assign=partial(announce, "assigned"), on_revoke=partial(announce, "revoked")
        )
        while True:
            message = checked(client.poll())
            if message.value() == b"commit":
                client.commit(message, asynchronous=False)
            emit("read", [message.partition(), message.offset()])


def sole(futures: dict[Any, Any]) -> Any:
    (future,) = futures.values()
    return future.result()


def administer(command: Json, properties: Json) -> object:
    admin = AdminClient(properties)
    topic = command.get("topic", "")
    match command["command"]:
        case "create_topic":
            return sole(admin.create_topics([NewTopic(topic, command["partitions"], 1, config=command["configs"])]))
        case "delete_topic":
            return sole(admin.delete_topics([topic]))
        case "list_topics":
            return {name: len(listed.partitions) for name, listed in admin.list_topics().topics.items()}
        case "grow_topic":
            return sole(admin.create_partitions([NewPartitions(topic, command["partitions"])]))
        case "set_configs":
            changes = [
                ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
                for name, value in command["configs"].items()
            ]
            resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=changes)
            return sole(admin.incremental_alter_configs([resource]))
        case "get_configs":
            entries = sole(admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]))
            return {name: entry.value for name, entry in entries.items()}
        case "find_time":
            time = OffsetSpec.for_timestamp(command["timestamp"])
            return sole(admin.list_offsets({TopicPartition(topic, command["partition"]): time})).offset
        case "delete_records":
            below = TopicPartition(topic, command["partition"], command["offset"])
            return sole(admin.delete_records([below])).low_watermark
        case name:
            raise ValueError(f"the driver has no command {name}")


def main() -> None:
    for line in sys.stdin:
        command = json.loads(line)
        run = {"produce": produce, "consume": consume, "join": join}.get(command["command"], administer)
        try:
            emit("result", run(command, IMPATIENT | command["properties"]))
        except KafkaException as error:
            emit("error", str(error))


if __name__ == "__main__":
    main()

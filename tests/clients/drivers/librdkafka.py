"""The librdkafka driver. docs/testing.md describes the commands."""

import json
import sys
import threading
from contextlib import closing
from functools import partial
from typing import Any

from confluent_kafka import (
    TIMESTAMP_LOG_APPEND_TIME,
    Consumer,
    ConsumerGroupTopicPartitions,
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
in_transaction: set[str] = set()
members: list[threading.Thread] = []
leaving = threading.Event()


def emit(name: str, value: object) -> None:
    print(json.dumps({name: value}) + "\n", end="", flush=True)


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
    return send(producers[key], command)


def send(producer: Producer, command: Json) -> list[int]:
    answers: dict[int, Message] = {}

    def delivered(index: int, _error: KafkaError | None, message: Message) -> None:
        answers[index] = message

    for index, record in enumerate(command["records"]):
        record["headers"] = [tuple(header) for header in record["headers"]]
        producer.produce(command["topic"], **record, on_delivery=partial(delivered, index))
    producer.flush()
    return [checked(answers[index]).offset() for index in sorted(answers)]


def transact(command: Json, properties: Json) -> list[int]:
    own = {"transactional.id": command["transactional_id"], "transaction.timeout.ms": command["timeout_ms"]}
    key = json.dumps([properties, own, command["instance"]])
    if key not in producers:
        made = Producer(properties | own)
        made.list_topics()
        made.init_transactions()
        producers[key] = made
    producer = producers[key]
    if key not in in_transaction:
        producer.begin_transaction()
        in_transaction.add(key)
    offsets = send(producer, command)
    if command["offsets"]:
        with consumer(properties | {"group.id": command["group"]}) as outsider:
            positions = [TopicPartition(**given) for given in command["offsets"]]
            producer.send_offsets_to_transaction(positions, outsider.consumer_group_metadata())
    if command["end"] != "open":
        {"commit": producer.commit_transaction, "abort": producer.abort_transaction}[command["end"]]()
        in_transaction.remove(key)
    return offsets


def close_producers(_command: Json, _properties: Json) -> None:
    producers.clear()
    in_transaction.clear()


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
    with consumer(properties | {"isolation.level": command["isolation"]}) as client:
        client.assign([TopicPartition(command["topic"], command["partition"], command["offset"])])
        return [received(checked(client.poll())) for _ in range(command["count"])]


def join(command: Json, properties: Json) -> None:
    properties |= {
        "group.id": command["group"],
        "group.protocol": command["protocol"],
        "group.instance.id": command["instance_id"],
        "isolation.level": command["isolation"],
        "auto.offset.reset": "earliest",
    }
    if command["protocol"] == "consumer":
        properties["group.remote.assignor"] = command["assignor"]
    else:
        properties["partition.assignment.strategy"] = command["assignor"]
        properties |= {"session.timeout.ms": command["session_ms"], "heartbeat.interval.ms": 200}
    given = {name: value for name, value in properties.items() if value is not None}
    leaving.clear()
    members.append(threading.Thread(target=read_as_member, args=(command, given), daemon=True))
    members[-1].start()


def read_as_member(command: Json, properties: Json) -> None:
    def announce(event: str, _client: Consumer, partitions: list[TopicPartition]) -> None:
        emit(event, [(each.topic, each.partition) for each in partitions])

    wanted = f"^{command['pattern']}" if command["pattern"] else command["topic"]
    try:
        with consumer(properties) as client:
            client.subscribe([wanted], on_assign=partial(announce, "assigned"), on_revoke=partial(announce, "revoked"))
            while not leaving.is_set():
                if (message := client.poll(0.1)) is not None:
                    if checked(message).value() == b"commit":
                        client.commit(message, asynchronous=False)
                    emit("read", [message.topic(), message.partition(), message.offset()])
    except (KafkaException, SystemError) as error:
        emit("error", f"{error} {error.__cause__ or ''}")


def leave(_command: Json, _properties: Json) -> str:
    leaving.set()
    members.pop().join()
    return "left"


def sole(futures: dict[Any, Any]) -> Any:
    (future,) = futures.values()
    return future.result()


def administer(command: Json, properties: Json) -> object:
    admin = AdminClient(properties)
    topic = command.get("topic", "")
    match command["command"]:
        case "create_topic":
            wanted = NewTopic(topic, command["partitions"], command.get("replicas", 1), config=command["configs"])
            return sole(admin.create_topics([wanted]))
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
        case "committed":
            asked = ConsumerGroupTopicPartitions(command["group"], [TopicPartition(topic, command["partition"])])
            (found,) = sole(admin.list_consumer_group_offsets([asked], require_stable=True)).topic_partitions
            if found.error:
                raise KafkaException(found.error)
            return max(found.offset, -1)
        case name:
            raise ValueError(f"the driver has no command {name}")


def main() -> None:
    own = {run.__name__: run for run in (produce, transact, close_producers, consume, join, leave)}
    for line in sys.stdin:
        command = json.loads(line)
        run = own.get(command["command"], administer)
        try:
            emit("result", run(command, IMPATIENT | command["properties"]))
        except (KafkaException, SystemError) as error:
            emit("error", f"{error} {error.__cause__ or ''}")


if __name__ == "__main__":
    main()

"""The librdkafka driver."""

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

from commands import BACKOFF_MS, Json, Library, announce, emit, text


def properties(command: Json, own: Json) -> Json:
    impatient = {"reconnect.backoff.ms": BACKOFF_MS, "reconnect.backoff.max.ms": 50, "retry.backoff.ms": BACKOFF_MS}
    # Bootstrapping again while no broker answers, librdkafka can discard its last connection and never make another.
    steady = {"metadata.recovery.strategy": "none"}
    given = impatient | steady | command["properties"] | own
    return {name: value for name, value in given.items() if value is not None}


def checked(message: Message) -> Message:
    if message.error():
        raise KafkaException(message.error())
    return message


def is_of_missing_topic(message: Message) -> bool:
    error = message.error()
    return error is not None and error.name().lstrip("_").startswith(("UNKNOWN_TOPIC", "UNKNOWN_PARTITION"))


def consumer(command: Json, own: Json) -> closing[Consumer]:
    defaults = {"enable.auto.commit": False, "fetch.wait.max.ms": 100, "check.crcs": True}
    own = defaults | {"isolation.level": command.get("isolation")} | own
    return closing(Consumer({"group.id": "unused"} | properties(command, own)))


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


def sole(futures: dict[Any, Any]) -> Any:
    (future,) = futures.values()
    return future.result()


class Librdkafka(Library):
    def new_producer(self, command: Json) -> Producer:
        if "transactional_id" in command:
            own = {"transactional.id": command["transactional_id"], "transaction.timeout.ms": command["timeout_ms"]}
            producer = Producer(properties(command, own))
            # Without a connection, it waits half a second before it looks for its coordinator again.
            producer.list_topics()
            producer.init_transactions()
            return producer
        own = {
            "compression.type": command["codec"],
            "enable.idempotence": command["idempotent"],
            "acks": "all" if command["idempotent"] else 1,
            "retry.backoff.max.ms": 50,
        }
        return Producer(properties(command, own))

    def close_producer(self, producer: Producer) -> None:
        """It closes with its last reference."""

    def send(self, producer: Producer, command: Json) -> list[int]:
        answers: dict[int, Message] = {}

        def delivered(index: int, _error: KafkaError | None, message: Message) -> None:
            answers[index] = message

        for index, record in enumerate(command["records"]):
            record["headers"] = [tuple(header) for header in record["headers"]]
            producer.produce(command["topic"], **record, on_delivery=partial(delivered, index))
        producer.flush()
        return [checked(answers[index]).offset() for index in sorted(answers)]

    def send_offsets(self, producer: Producer, command: Json) -> None:
        with consumer(command, {"group.id": command["group"]}) as outsider:
            positions = [TopicPartition(**given) for given in command["offsets"]]
            producer.send_offsets_to_transaction(positions, outsider.consumer_group_metadata())

    def consume(self, command: Json) -> list[Json]:
        with consumer(command, {}) as client:
            client.assign([TopicPartition(command["topic"], command["partition"], command["offset"])])
            return [received(checked(client.poll())) for _ in range(command["count"])]

    def read_as_member(self, command: Json) -> None:
        own = {
            "group.id": command["group"],
            "group.protocol": command["protocol"],
            "group.instance.id": command["instance_id"],
            "auto.offset.reset": "earliest",
        }
        if command["protocol"] == "consumer":
            own["group.remote.assignor"] = command["assignor"]
        else:
            own["partition.assignment.strategy"] = command["assignor"]
            own |= {"session.timeout.ms": command["session_ms"], "heartbeat.interval.ms": 200}
        with consumer(command, own) as client:
            client.subscribe(
                [f"^{command['pattern']}" if command["pattern"] else command["topic"]],
                on_assign=lambda _, partitions: announce("assigned", partitions),
                on_revoke=lambda _, partitions: announce("revoked", partitions),
            )
            while not self.leaving.is_set():
                message = client.poll(0.1)
                # It tells of a topic that was deleted, and goes on.
                if message is not None and not (command["pattern"] and is_of_missing_topic(message)):
                    if checked(message).value() == b"commit":
                        client.commit(message, asynchronous=False)
                    emit("read", [message.topic(), message.partition(), message.offset()])

    def administer(self, command: Json) -> object:
        admin = AdminClient(properties(command, {}))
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


if __name__ == "__main__":
    Librdkafka().serve()

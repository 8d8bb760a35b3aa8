"""The kafka-python driver."""

from contextlib import closing

import kafka
from kafka.admin import ConfigResource, KafkaAdminClient
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor

from commands import BACKOFF_MS, Json
from pure_python import PurePython, connection, outgoing, producer_options

IMPATIENT = {"reconnect_backoff_ms": BACKOFF_MS, "reconnect_backoff_max_ms": 50}


class KafkaPython(PurePython):
    package = kafka

    def assignor(self, name: str) -> type:
        return {"range": RangePartitionAssignor, "cooperative-sticky": CooperativeStickyAssignor}[name]

    def new_producer(self, command: Json) -> kafka.KafkaProducer:
        producer = kafka.KafkaProducer(**producer_options(command), **IMPATIENT)
        if "transactional_id" in command:
            producer.init_transactions()
        return producer

    def close_producer(self, producer: kafka.KafkaProducer) -> None:
        producer.close(timeout=0)

    def send(self, producer: kafka.KafkaProducer, command: Json) -> list[int]:
        answers = [producer.send(command["topic"], **outgoing(record)) for record in command["records"]]
        return [answer.get().offset for answer in answers]

    def consumer(self, options: Json) -> closing[kafka.KafkaConsumer]:
        return closing(kafka.KafkaConsumer(**options, **IMPATIENT))

    def subscribe(self, consumer: kafka.KafkaConsumer, topic: str, listener: object) -> None:
        super().subscribe(consumer, topic, listener)
        # A leader that assigns before it knows the partitions joins again, and can overlook the end of that join.
        consumer.partitions_for_topic(topic)

    def poll(self, consumer: kafka.KafkaConsumer) -> Json:
        try:
            return consumer.poll(timeout_ms=100)
        except kafka.errors.KafkaConnectionError:
            # The library leaves it to the application to try again when a node has died.
            return {}

    def position(self, offset: int) -> kafka.OffsetAndMetadata:
        return kafka.OffsetAndMetadata(offset, "", -1)

    def administer(self, command: Json) -> object:
        with closing(KafkaAdminClient(**connection(command))) as admin:
            return administer(admin, command)


def administer(admin: KafkaAdminClient, command: Json) -> object:
    topic = command.get("topic", "")
    partition = kafka.TopicPartition(topic, command.get("partition", 0))
    match command["command"]:
        case "create_topic":
            size = {"num_partitions": command["partitions"], "replication_factor": command.get("replicas", 1)}
            admin.create_topics({topic: size | {"configs": command["configs"]}})
        case "delete_topic":
            admin.delete_topics([topic])
        case "list_topics":
            return {listed["name"]: len(listed["partitions"]) for listed in admin.describe_topics()}
        case "grow_topic":
            admin.create_partitions({topic: command["partitions"]})
        case "set_configs":
            outcome = admin.alter_configs([ConfigResource("topic", topic, command["configs"])])["topic"][topic]
            if outcome != "OK":
                raise RuntimeError(outcome)
        case "get_configs":
            entries = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")["topic"][topic]
            return {name: entry["value"] for name, entry in entries.items()}
        case "find_time":
            return admin.list_partition_offsets({partition: command["timestamp"]})[partition].offset
        case "delete_records":
            return admin.delete_records({partition: command["offset"]})[partition]["low_watermark"]
        case "committed":
            found = admin.list_group_offsets({command["group"]: [partition]})[command["group"]].get(partition)
            return found.offset if found else -1
        case name:
            raise ValueError(f"the driver has no command {name}")
    return None


if __name__ == "__main__":
    KafkaPython().serve()

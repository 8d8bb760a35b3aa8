"""The aiokafka driver. Its event loop has a thread, so that producers live on between commands."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import aiokafka
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.errors import for_code

from commands import Json
from pure_python import PurePython, connection, consumer_options, outgoing, producer_options

loop = asyncio.new_event_loop()


def on_loop(function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    async def call() -> Any:
        result = function(*arguments, **named)
        return await result if inspect.iscoroutine(result) else result

    return asyncio.run_coroutine_threadsafe(call(), loop).result()


class Blocking:
    """A started client, whose methods run on the loop and are waited for."""

    def __init__(self, kind: type, options: Json) -> None:
        self.client = on_loop(kind, **options)
        self.start()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(on_loop, getattr(self.client, name))


@contextmanager
def ending(client: Blocking, method: str) -> Iterator[Blocking]:
    try:
        yield client
    finally:
        getattr(client, method)()


def check(answers: list[tuple[Any, ...]], code_at: int) -> None:
    """The admin client hands over raw responses."""
    for answer in answers:
        if answer[code_at]:
            raise for_code(answer[code_at])(*answer)


class Aiokafka(PurePython):
    package = aiokafka

    def assignor(self, name: str) -> type:
        return {"range": RangePartitionAssignor}[name]

    def new_producer(self, command: Json) -> Blocking:
        return Blocking(aiokafka.AIOKafkaProducer, producer_options(command))

    def close_producer(self, producer: Blocking) -> None:
        producer.stop()

    def send(self, producer: Blocking, command: Json) -> list[int]:
        async def send_all() -> list[int]:
            send = partial(producer.client.send, command["topic"])
            answers = [await send(**outgoing(record)) for record in command["records"]]
            return [answer.offset for answer in await asyncio.gather(*answers)]

        return on_loop(send_all)

    def consumer(self, options: Json) -> AbstractContextManager[Blocking]:
        return ending(Blocking(aiokafka.AIOKafkaConsumer, options), "stop")

    def poll(self, consumer: Blocking) -> Json:
        return consumer.getmany(timeout_ms=100)

    def position(self, offset: int) -> int:
        return offset

    def administer(self, command: Json) -> object:
        topic = command.get("topic", "")
        partition = aiokafka.TopicPartition(topic, command.get("partition", 0))
        if command["command"] == "find_time":
            with self.consumer(consumer_options(command)) as consumer:
                return consumer.offsets_for_times({partition: command["timestamp"]})[partition].offset
        with ending(Blocking(AIOKafkaAdminClient, connection(command)), "close") as admin:
            return administer(admin, command, partition)


def administer(admin: Blocking, command: Json, partition: aiokafka.TopicPartition) -> object:
    topic = partition.topic
    resource = ConfigResource(ConfigResourceType.TOPIC, topic, command.get("configs"))
    match command["command"]:
        case "create_topic":
            size = (command["partitions"], command.get("replicas", 1))
            check(admin.create_topics([NewTopic(topic, *size, topic_configs=command["configs"])]).topic_errors, 1)
        case "delete_topic":
            check(admin.delete_topics([topic]).topic_error_codes, 1)
        case "list_topics":
            return {listed["topic"]: len(listed["partitions"]) for listed in admin.describe_topics()}
        case "grow_topic":
            admin.create_partitions({topic: NewPartitions(command["partitions"])})
        case "set_configs":
            check(admin.alter_configs([resource])[0].resources, 0)
        case "get_configs":
            described = admin.describe_configs([resource])[0].resources
            check(described, 0)
            return {name: value for name, value, *_ in described[0][-1]}
        case "delete_records":
            return admin.delete_records({partition: RecordsToDelete(command["offset"])})[partition]
        case "committed":
            return admin.list_consumer_group_offsets(command["group"], partitions=[partition])[partition].offset
        case name:
            raise ValueError(f"the driver has no command {name}")
    return None


if __name__ == "__main__":
    threading.Thread(target=loop.run_forever, daemon=True).start()
    Aiokafka().serve()

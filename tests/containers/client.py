"""librdkafka, as a program beside the containers would use it."""

import time
import uuid

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient

from harness.broker import PATIENCE


class Client:
    def __init__(self, address, settings=None):
        quick = {"reconnect.backoff.max.ms": 200, "log_level": 0}
        self.settings = {"bootstrap.servers": address, **quick, **(settings or {})}

    def metadata(self, topic=None):
        admin = AdminClient(self.settings)
        return admin.list_topics(topic, timeout=PATIENCE)

    def producer(self):
        return Producer({**self.settings, "enable.idempotence": True, "message.timeout.ms": 2000 * PATIENCE})

    def write(self, topic, values):
        producer, errors = self.producer(), []
        for value in values:
            producer.produce(topic, value, key=value, on_delivery=lambda error, _: errors.append(error))
        producer.flush(PATIENCE)
        assert errors == [None] * len(values)

    def read(self, topic, count):
        """As the member of a new group. The values are sorted."""
        consumer = Consumer({**self.settings, "group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"})
        values, deadline = [], time.monotonic() + PATIENCE
        try:
            consumer.subscribe([topic])
            while len(values) < count and time.monotonic() < deadline:
                message = consumer.poll(0.1)
                if message is not None and not message.error():
                    values.append(message.value().decode())
        finally:
            consumer.close()
        return sorted(values)

    def round_trip(self, topic):
        values = [f"{number:02}" for number in range(20)]
        self.write(topic, values)
        assert self.read(topic, len(values)) == values

"""A producer that meets `skidway.max.producers` waits, and does not fail."""

import logging

from confluent_kafka import Producer

from harness.broker import PATIENCE, running_broker, usable_cores, wait_for
from harness.drivers import Access, record


def test_librdkafka_delivers_once_there_is_room(driver_of, caplog):
    caplog.set_level(logging.DEBUG)
    other = driver_of("franz-go")
    with running_broker({"skidway.max.producers": 1}, cores=usable_cores()[:1]) as broker:
        access = Access(broker.address)
        for topic in "crowded", "waiting":
            other.call(access, "create_topic", topic=topic, partitions=1, configs={})
        other.produce(access, "crowded", [record("takes the only place")])

        options = {"enable.idempotence": True, "batch.num.messages": 1, "debug": "msg", "logger": logging.getLogger()}
        producer, errors = Producer(access.properties("librdkafka") | options), []
        for value in "abc":
            producer.produce("waiting", value, on_delivery=lambda error, _: errors.append(error))

        def was_refused():
            producer.poll(0)
            return "encountered error" in caplog.text

        wait_for("a batch is refused", was_refused)
        other.call(access, "delete_topic", topic="crowded")
        producer.flush(PATIENCE)
        assert errors == [None] * 3
        assert [it["value"] for it in other.consume(access, "waiting", 3)] == list("abc")

"""What one client writes, every client reads."""

import time
from itertools import accumulate

import pytest

from harness.drivers import CODECS, Refused, record
from stored import stored_headers


def now():
    return time.time_ns() // 1_000_000


def test_every_field_of_a_record_reaches_every_client(access, driver, drivers, new_topic):
    topic = new_topic(partitions=2)
    records = [
        record("value", key="key", partition=1),
        record(None, key="tombstone", partition=1, timestamp=now() - 86_400_000),
        record("", key="", partition=1),
        record("消费者 😀", partition=1, headers=[("twice", "1"), ("twice", "2"), ("empty", ""), ("null", None)]),
        record("large " * 150_000, partition=1),
    ]
    assert driver.produce(access, topic, records) == [0, 1, 2, 3, 4]
    expected = [sent | {"offset": offset, "append_time": False} for offset, sent in enumerate(records)]
    for reader in drivers.values():
        assert reader.consume(access, topic, 5, partition=1) == expected, reader.client
    assert driver.consume(access, topic, 3, partition=1, offset=2) == expected[2:]


@pytest.mark.parametrize("codec", CODECS)
def test_the_chosen_codec_is_the_stored_codec(access, plaintext, driver, drivers, new_topic, codec):
    """A client that doubts the broker sends plain data without a word."""
    topic = new_topic()
    values = [f"{index} {'compressible ' * 100}" for index in range(200)]
    driver.produce(access, topic, [record(value) for value in values], codec)
    assert {header.codec for header in stored_headers(plaintext, topic)} == {codec}
    for reader in drivers.values():
        assert [read["value"] for read in reader.consume(access, topic, 200)] == values, reader.client


@pytest.mark.parametrize("codec", CODECS[1:])
def test_every_client_reads_what_the_broker_compressed(access, plaintext, drivers, new_topic, codec):
    topic = new_topic(configs={"compression.type": codec})
    values = [f"{index} {'compressible ' * 20_000}" for index in range(3)]
    drivers["franz-go"].produce(access, topic, [record(value) for value in values])
    assert {header.codec for header in stored_headers(plaintext, topic)} == {codec}
    for reader in drivers.values():
        assert [read["value"] for read in reader.consume(access, topic, 3)] == values, reader.client


def test_log_append_time_replaces_the_producers_time(access, driver, new_topic):
    topic = new_topic(configs={"message.timestamp.type": "LogAppendTime"})
    before = now()
    driver.produce(access, topic, [record("old " * 100, timestamp=1000)] * 2, "gzip")
    for read in driver.consume(access, topic, 2):
        assert read["append_time"]
        assert before <= read["timestamp"] <= now()


def test_an_idempotent_producer_numbers_its_batches(access, plaintext, driver, new_topic):
    topic = new_topic()
    for turn in range(3):
        assert driver.produce(access, topic, [record("a"), record("b")]) == [2 * turn, 2 * turn + 1]
    assert driver.produce(access, topic, [record("plain")], idempotent=False) == [6]

    *numbered, plain = stored_headers(plaintext, topic)
    (producer_id,) = {header.producer_id for header in numbered}
    assert (producer_id >= 0, plain.producer_id) == (True, -1)
    assert [header.base_sequence for header in numbered] == [0, *accumulate(h.count for h in numbered[:-1])]


def test_a_refused_record_reaches_the_application_as_an_error(access, driver, new_topic):
    topic = new_topic(configs={"max.message.bytes": "1000"})
    with pytest.raises(Refused, match=r"(?i)too.?large"):
        driver.produce(access, topic, [record("x" * 2000)])
    assert driver.produce(access, topic, [record("fits")]) == [0]

"""What one client writes, every client reads."""

import time
from itertools import accumulate

import pytest

from features import clients_with, each_client, has
from harness.drivers import ALL_CLIENTS, CODECS, Refused, record
from stored import stored_headers


def now():
    return time.time_ns() // 1_000_000


def as_told_by(client, record):
    return record if has(client, "timestamp type") else record | {"append_time": None}


@each_client()
def test_every_field_of_a_record_reaches_every_client(access, driver, driver_of, new_topic):
    topic = new_topic(partitions=2)
    headers = [("twice", "1"), ("twice", "2"), ("empty", "")]
    if has(driver.client, "null header"):
        headers.append(("null", None))
    records = [
        record("value", key="key", partition=1),
        record(None, key="tombstone", partition=1, timestamp=now() - 86_400_000),
        record("", key="", partition=1),
        record("消费者 😀", partition=1, headers=headers),
        record("large " * 150_000, partition=1),
    ]
    assert driver.produce(access, topic, records) == [0, 1, 2, 3, 4]
    stored = [sent | {"offset": offset, "append_time": False} for offset, sent in enumerate(records)]
    for reader in ALL_CLIENTS:
        assert driver_of(reader).consume(access, topic, 5, partition=1) == [as_told_by(reader, r) for r in stored], (
            reader
        )
    assert driver.consume(access, topic, 3, partition=1, offset=2) == [as_told_by(driver.client, r) for r in stored[2:]]


def assert_all_read(access, driver_of, topic, codec, values):
    for reader in clients_with(codec):
        assert [read["value"] for read in driver_of(reader).consume(access, topic, len(values))] == values, reader


@pytest.mark.parametrize("codec", CODECS)
def test_the_chosen_codec_is_the_stored_codec(access, plaintext, driver_of, new_topic, codec):
    """A client that doubts the broker sends plain data without a word."""
    topic, values = new_topic(), []
    for writer in clients_with(codec):
        own = [f"{writer} {index} {'compressible ' * 100}" for index in range(200)]
        driver_of(writer).produce(access, topic, [record(value) for value in own], codec)
        assert {header.codec for header in stored_headers(plaintext, topic)} == {codec}, writer
        values += own
    assert_all_read(access, driver_of, topic, codec, values)


@pytest.mark.parametrize("codec", CODECS[1:])
def test_every_client_reads_what_the_broker_compressed(access, plaintext, driver_of, new_topic, codec):
    topic = new_topic(configs={"compression.type": codec})
    values = [f"{index} {'compressible ' * 20_000}" for index in range(3)]
    driver_of("franz-go").produce(access, topic, [record(value) for value in values])
    assert {header.codec for header in stored_headers(plaintext, topic)} == {codec}
    assert_all_read(access, driver_of, topic, codec, values)


@each_client()
def test_log_append_time_replaces_the_producers_time(access, driver, new_topic):
    topic = new_topic(configs={"message.timestamp.type": "LogAppendTime"})
    before = now()
    driver.produce(access, topic, [record("old " * 100, timestamp=1000)] * 2, "gzip")
    for read in driver.consume(access, topic, 2):
        assert read["append_time"] or not has(driver.client, "timestamp type")
        assert before <= read["timestamp"] <= now()


@each_client()
def test_an_idempotent_producer_numbers_its_batches(access, plaintext, driver, new_topic):
    topic = new_topic()
    for turn in range(3):
        assert driver.produce(access, topic, [record("a"), record("b")]) == [2 * turn, 2 * turn + 1]
    assert driver.produce(access, topic, [record("plain")], idempotent=False) == [6]

    *numbered, plain = stored_headers(plaintext, topic)
    (producer_id,) = {header.producer_id for header in numbered}
    assert (producer_id >= 0, plain.producer_id) == (True, -1)
    assert [header.base_sequence for header in numbered] == [0, *accumulate(h.count for h in numbered[:-1])]


@each_client()
def test_a_refused_record_reaches_the_application_as_an_error(access, driver, new_topic):
    topic = new_topic(configs={"max.message.bytes": "1000"})
    with pytest.raises(Refused, match=r"(?i)too.?large"):
        driver.produce(access, topic, [record("x" * 2000)])
    if not has(driver.client, "writing after a refusal"):
        driver.call(access, "close_producers")
    assert driver.produce(access, topic, [record("fits")]) == [0]

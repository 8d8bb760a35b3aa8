"""Sarama can be told a release of Kafka, and then sends that release's versions without asking."""

from contextlib import closing
from dataclasses import replace

import pytest

from harness.drivers import record
from members import Member, await_offset

# From the first with today's record format to the last that sarama knows.
RELEASES = ["0.11.0.0", "1.0.0", "2.1.0", "2.4.0", "2.8.0", "3.6.0", "4.3.1"]


@pytest.fixture(params=RELEASES)
def access(request, plaintext):
    return replace(plaintext, security={"sarama": {"release": request.param}})


def test_topics_records_and_a_group(access, driver_of, name):
    sarama = driver_of("sarama")
    sarama.call(access, "create_topic", topic=name, partitions=1, configs={"retention.ms": "-1"})
    sarama.call(access, "set_configs", topic=name, configs={"retention.ms": "-1", "segment.ms": "86400000"})
    assert sarama.call(access, "get_configs", topic=name)["segment.ms"] == "86400000"
    assert sarama.call(access, "list_topics")[name] == 1

    records = [record(value, timestamp=time) for value, time in (("a", 1000), ("commit", 2000), ("b", 3000))]
    assert sarama.produce(access, name, records, "gzip") == [0, 1, 2]
    assert [read["value"] for read in sarama.consume(access, name, 3)] == ["a", "commit", "b"]
    assert sarama.call(access, "find_time", topic=name, partition=0, timestamp=1001) == 1

    with closing(Member("sarama", access, name, name)) as member:
        await_offset([member], 1, 2)
        member.leave()
    assert sarama.committed(access, name, name) == 2

    assert sarama.call(access, "delete_records", topic=name, partition=0, offset=1) == 1
    sarama.call(access, "close_producers")
    sarama.call(access, "delete_topic", topic=name)


def test_transactions(access, driver_of, new_topic, name):
    sarama, topic = driver_of("sarama"), new_topic()
    sarama.transact(access, name, topic, [record("aborted")], "abort", name, [(topic, 0, 7)])
    sarama.transact(access, name, topic, [record("committed")], "commit", name, [(topic, 0, 3)])
    assert [read["value"] for read in sarama.consume(access, topic, 1, isolation="read_committed")] == ["committed"]
    assert driver_of("franz-go").committed(access, name, topic) == 3
    sarama.call(access, "close_producers")

"""Transactions in each of the seven libraries, which between them speak every generation of the protocol."""

import pytest

from features import each_client
from harness.broker import wait_for
from harness.drivers import Refused, record


def committed_values(driver, access, topic, count, partition=0):
    return [read["value"] for read in driver.consume(access, topic, count, partition, isolation="read_committed")]


@each_client()
def test_only_what_was_committed_is_read(access, driver, new_topic, name):
    topic = new_topic(partitions=2)
    for offset, (value, end) in enumerate([("first", "commit"), ("aborted", "abort"), ("last", "commit")]):
        records = [record(value, partition=index) for index in range(2)]
        # A marker follows each transaction.
        assert driver.transact(access, name, topic, records, end, name, [(topic, 0, offset)]) == [2 * offset] * 2
    driver.transact(access, name, topic, [record("aborted")], "abort", name, [(topic, 0, 9)])

    for partition in range(2):
        assert committed_values(driver, access, topic, 2, partition) == ["first", "last"]
    assert [read["value"] for read in driver.consume(access, topic, 4)] == ["first", "aborted", "last", "aborted"]
    wait_for("the last committed offset is the group's", lambda: driver.committed(access, name, topic) == 2)


@each_client()
def test_a_new_producer_fences_the_old_one(access, driver, new_topic, name):
    topic = new_topic()
    driver.transact(access, name, topic, [record("old")], "open")
    driver.transact(access, name, topic, [record("new")], instance=1)
    with pytest.raises(Refused, match=r"(?i)fence|epoch"):
        driver.transact(access, name)
    assert committed_values(driver, access, topic, 1) == ["new"]

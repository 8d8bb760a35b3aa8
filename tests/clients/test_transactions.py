"""Transactions with real clients, and Kafka's tools on what they leave behind."""

import re

import pytest

from harness.broker import running_broker, wait_for
from harness.drivers import KAFKA_SCRIPT, Access, Refused, record
from stored import stored_headers
from tools import kafka_tool, run


def committed_values(driver, access, topic, count, partition=0):
    return [read["value"] for read in driver.consume(access, topic, count, partition, isolation="read_committed")]


def test_records_and_offsets_count_only_when_committed(access, driver, new_topic, name):
    topic = new_topic(partitions=2)
    for step, end in enumerate(["abort", "commit", "abort", "commit", "abort"]):
        records = [record(f"{end} {step}", partition=partition) for partition in (0, 1)]
        driver.transact(access, name, topic, records, end, group=name, offsets=[(topic, 0, step)])
    for partition in (0, 1):
        assert committed_values(driver, access, topic, 2, partition) == ["commit 1", "commit 3"]
    assert len(driver.consume(access, topic, 5)) == 5
    assert driver.committed(access, name, topic) == 3


def test_a_new_instance_aborts_and_fences_the_old(access, driver, new_topic, name):
    topic = new_topic()
    driver.transact(access, name, topic, [record("old")], "open")
    driver.transact(access, name, topic, [record("new")], instance=1)
    with pytest.raises(Refused, match=r"(?i)fenced|epoch"):
        driver.transact(access, name, topic, [], "commit")
    assert committed_values(driver, access, topic, 1) == ["new"]


def test_kafkas_tool_shows_an_open_transaction_and_aborts_it(access, driver_of, new_topic, name):
    driver, topic = driver_of("franz-go"), new_topic()
    driver.transact(access, name, topic, [record("hanging")], "open", timeout_ms=600_000)
    driver.produce(access, topic, [record("behind")])

    assert re.search(rf"{name}\s+0\s+\d+\s+Ongoing", kafka_tool(access, "transactions", "list"))
    described = kafka_tool(access, "transactions", "describe", "--transactional-id", name)
    assert re.search(rf"Ongoing\s+600000\s.*{topic}-0", described)
    # It finds the producer and its epochs with DescribeProducers.
    kafka_tool(access, "transactions", "abort", "--topic", topic, "--partition", "0", "--start-offset", "0")
    assert committed_values(driver, access, topic, 1) == ["behind"]


def test_kafka_reads_the_abort_index_the_snapshot_and_the_coordinators_records(driver_of):
    driver = driver_of("franz-go")
    with running_broker({"transaction.state.log.num.partitions": 1}) as broker:
        access = Access(broker.address)
        driver.call(access, "create_topic", topic="orders", partitions=1, configs={})
        for end in ("commit", "abort", "open"):
            driver.transact(access, "till", "orders", [record(end)], end)
        wait_for("all are there", lambda: driver.consume(access, "orders", 3))
        broker.terminate()

        def dump(*files_and_flags):
            done = run([KAFKA_SCRIPT, "dump-log", "--files", *files_and_flags])
            assert done.stderr == ""
            return done.stdout

        orders = broker.data_dir / "orders-0"
        dumped = dump(f"{orders / f'{0:020}.txnindex'},{orders / f'{5:020}.snapshot'}")
        assert re.search(r"version: 0 producerId: \d+ firstOffset: 2 lastOffset: 3 lastStableOffset: 4\n", dumped)
        assert "currentTxnFirstOffset: OptionalLong[4]" in dumped
        dumped = dump(str(broker.data_dir / "__transaction_state-0" / f"{0:020}.log"), "--transaction-log-decoder")
        assert '"transactionalId":"till"' in dumped
        assert '"transactionPartitions":[{"topic":"orders","partitionIds":[0]}]' in dumped
        states = "Empty Ongoing PrepareCommit CompleteCommit Ongoing PrepareAbort CompleteAbort Ongoing"
        assert re.findall(r'"transactionStatus":"(\w+)"', dumped) == states.split()


def test_producers_go_on_while_the_level_falls_and_rises(driver_of):
    def epochs(topic):
        return [header.producer_epoch for header in stored_headers(access, topic)]

    with running_broker({"transaction.state.log.num.partitions": 1}) as broker:
        access, clients = Access(broker.address), ["java", "franz-go"]

        def transact(end):
            for client in clients:
                driver_of(client).transact(access, client, client, [record(end)], end, client, [(client, 0, 1)])

        for client in clients:
            driver_of("franz-go").call(access, "create_topic", topic=client, partitions=1, configs={})
        transact("commit")
        for client in clients:
            wait_for("the marker has the next epoch", lambda topic=client: epochs(topic) == [0, 1])
        for change, level in ("downgrade", 1), ("upgrade", 2):
            transact("open")
            kafka_tool(access, "features", change, "--feature", f"transaction.version={level}")
            # Clients learn of features on a new connection.
            broker.kill()
            broker.start()
            for end in "commit", "abort", "commit":
                transact(end)
            *_, first, marker = wait_for("the marker is there", lambda: ended(stored_headers(access, "java")))
            assert marker.producer_epoch - first.producer_epoch == level - 1
        for client in clients:
            values = committed_values(driver_of(client), access, client, 7)
            assert values == ["commit", *["open", "commit", "commit"] * 2]


def ended(headers):
    return headers if headers[-1].base_sequence < 0 else None

"""Kafka's own tool sets quotas, and Java's and librdkafka's clients are held to them without losing a record."""

import time

import pytest

from harness.broker import BINARY, running_broker
from harness.drivers import Access, record
from tools import kafka_tool, run

RATE = 50_000
# One second's worth is free.
SETTINGS = {"quota.window.num": 2}


def test_kafkas_tool_sets_and_describes_quotas():
    with running_broker({}) as broker:
        access, entity = Access(broker.address), ["--user", "ann", "--client-defaults"]
        kafka_tool(
            access, "configs", "--alter", *entity, "--add-config", "producer_byte_rate=1024,request_percentage=2.5"
        )
        described = kafka_tool(access, "configs", "--describe", *entity)
        assert "producer_byte_rate=1024.0" in described
        assert "request_percentage=2.5" in described


@pytest.mark.parametrize("client", ["java", "librdkafka"])
def test_a_client_is_held_to_its_quotas(client, driver_of, name):
    with running_broker(SETTINGS) as broker:
        access, driver = Access(broker.address), driver_of(client)
        driver.call(access, "create_topic", topic=name, partitions=1, configs={})
        quotas = f"producer_byte_rate={RATE},consumer_byte_rate={RATE}"
        run(
            [
                str(BINARY),
                "quotas",
                "--bootstrap-server",
                access.address,
                "--alter",
                "--user-defaults",
                "--add-config",
                quotas,
            ]
        )
        values = [f"{number:04}" * (RATE // 16) for number in range(10)]

        began = time.monotonic()
        assert [driver.produce(access, name, [record(value)]) for value in values] == [[it] for it in range(10)]
        assert time.monotonic() - began > 1

        began = time.monotonic()
        assert [read["value"] for read in driver.consume(access, name, 10)] == values
        assert time.monotonic() - began > 0.5

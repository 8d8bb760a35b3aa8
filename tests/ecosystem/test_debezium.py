"""Debezium streams a table of PostgreSQL to three nodes, exactly once, in a Connect worker."""

import json
import subprocess
from contextlib import contextmanager
from functools import partial

from clients.applications import call_rest
from harness.cluster import free_port, running_cluster
from harness.drivers import KAFKA_SCRIPT, Access

from .postgres import HOST, USER, running_postgres
from .programs import (
    CONNECT_ROUTINE,
    INSTALLED,
    OUTAGE,
    SLOWNESS,
    complaints,
    eventually,
    read_until,
    running_kafka_class,
)

TOPIC = "shop.public.customers"


@contextmanager
def worker(address, log):
    url = f"http://{HOST}:{free_port(HOST)}"
    settings = {
        "bootstrap.servers": address,
        "group.id": "connect",
        "listeners": url,
        "exactly.once.source.support": "enabled",
        "plugin.path": INSTALLED / "debezium",
        "plugin.discovery": "service_load",
        # So that the killed worker is soon forgotten.
        "scheduled.rebalance.max.delay.ms": 0,
    }
    for store in ("config", "offset", "status"):
        settings[f"{store}.storage.topic"] = f"connect-{store}"
    for converter in ("key.converter", "value.converter"):
        settings |= {converter: "org.apache.kafka.connect.json.JsonConverter", f"{converter}.schemas.enable": "false"}
    libraries = subprocess.check_output([KAFKA_SCRIPT, "classpath"], text=True).strip()
    with running_kafka_class(libraries, "org.apache.kafka.connect.cli.ConnectDistributed", settings, log) as process:
        rest = partial(call_rest, process, url)
        eventually("the worker is healthy", lambda: rest("/health"))
        yield rest


def connector(postgres):
    return {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": HOST,
        "database.port": postgres.port,
        "database.user": USER,
        "database.dbname": "postgres",
        "plugin.name": "pgoutput",
        "topic.prefix": "shop",
        "exactly.once.support": "required",
        "topic.creation.default.replication.factor": -1,
        "topic.creation.default.partitions": 1,
        "topic.creation.default.cleanup.policy": "compact",
    }


def event(message):
    """The row's id, the operation and the name afterwards. A tombstone has only the first."""
    row = json.loads(message.key())["id"]
    if message.value() is None:
        return (row,)
    change = json.loads(message.value())
    return row, change["op"], change["after"] and change["after"]["name"]


def insert(rows):
    return [f"INSERT INTO customers VALUES ({row}, 'name {row}')" for row in rows]


def events(operation, rows):
    return [(row, operation, f"name {row}") for row in rows]


def test_snapshot_and_changes_outlive_the_nodes_and_the_worker(driver, tmp_path):
    with running_postgres() as postgres, running_cluster({}) as cluster:
        expected = []

        def check(*added):
            expected.extend(added)
            read = read_until(cluster.address, TOPIC, lambda message: event(message) == expected[-1])
            assert [event(message) for message in read] == expected

        postgres.run("CREATE TABLE customers (id integer PRIMARY KEY, name text)", *insert(range(100)))
        with worker(cluster.address, tmp_path / "first.log") as rest:
            eventually("the connector is made", lambda: rest("/connectors/shop/config", connector(postgres)))
            check(*events("r", range(100)))
            assert driver.call(Access(cluster.address), "get_configs", topic=TOPIC)["cleanup.policy"] == "compact"

            postgres.run("UPDATE customers SET name = 'Zoë' WHERE id = 1", "DELETE FROM customers WHERE id = 2")
            check((1, "u", "Zoë"), (2, "d", None), (2,))
            assert complaints(tmp_path / "first.log", *CONNECT_ROUTINE) == []

            postgres.run(*insert(range(100, 150)))
            cluster.stop()
            postgres.run(*insert(range(150, 200)))
            cluster.start()
            check(*events("c", range(100, 200)))
            # The worker is killed while it copies these.
            postgres.run(*insert(range(200, 250)))

        cluster.stop()
        postgres.run(*insert(range(250, 300)), "DELETE FROM customers WHERE id = 3")
        cluster.start()
        with worker(cluster.address, tmp_path / "second.log") as rest:
            check(*events("c", range(200, 300)), (3, "d", None), (3,))
            assert [task["state"] for task in rest("/connectors/shop/status")["tasks"]] == ["RUNNING"]
            assert complaints(tmp_path / "second.log", *CONNECT_ROUTINE) == []
        assert complaints(tmp_path / "first.log", *CONNECT_ROUTINE, *OUTAGE) == []
        assert [line for node in cluster.nodes for line in complaints(node.log_path, *SLOWNESS)] == []

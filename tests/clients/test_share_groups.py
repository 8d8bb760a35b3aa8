"""Java's share consumer and Kafka's tools, through a failover and a restart."""

import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from harness.broker import PATIENCE, running_broker, tied_to_us, wait_for
from harness.cluster import running_cluster
from harness.drivers import KAFKA_SCRIPT, LIBRARY_PATHS, Access, record
from tools import kafka_tool, run

PARTITIONS = 3
SETTINGS = {
    # With one partition each, a kill takes the coordinator of every share partition.
    "offsets.topic.num.partitions": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.share.min.heartbeat.interval.ms": 100,
    "group.share.heartbeat.interval.ms": 100,
    "group.share.assignment.interval.ms": 0,
    "errors.deadletterqueue.auto.create.topics.enable": "true",
}


def configure(address: str, settings: dict[str, str]) -> None:
    entries = [
        ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET) for name, value in settings.items()
    ]
    admin = AdminClient({"bootstrap.servers": address})
    resource = ConfigResource(ResourceType.GROUP, "workers", incremental_configs=entries)
    for done in admin.incremental_alter_configs([resource]).values():
        done.result(PATIENCE)


@contextmanager
def working(address: str) -> Iterator[list[tuple[str, int, int]]]:
    """Gives the workers' lines as they come."""
    command = tied_to_us([KAFKA_SCRIPT, "class", "Worker", address])
    events: list[tuple[str, int, int]] = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | LIBRARY_PATHS) as process:

        def listen() -> None:
            for event, index, offset in map(str.split, process.stdout or ()):
                events.append((event, int(index), int(offset)))

        listener = threading.Thread(target=listen)
        listener.start()
        try:
            yield events
            assert process.poll() is None, "a consumer has thrown"
        finally:
            process.kill()
            listener.join()


def test_workers_lose_and_repeat_nothing_through_a_failover_and_a_restart(driver_of):
    driver = driver_of("franz-go")
    with running_cluster(SETTINGS) as cluster:
        access = Access(cluster.address)
        settings = {"share.auto.offset.reset": "earliest", "share.isolation.level": "read_committed"}
        letters = {"errors.deadletterqueue.topic.name": "dlq.jobs", "errors.deadletterqueue.copy.record.enable": "true"}
        configure(cluster.address, settings | letters)
        driver.call(access, "create_topic", topic="jobs", partitions=PARTITIONS, replicas=3, configs={})
        cluster.wait_until_in_sync()
        sent: set[tuple[int, int]] = set()

        def send(*values: str) -> None:
            records = [record(value, partition=index) for index in range(PARTITIONS) for value in values]
            offsets = driver.produce(access, "jobs", records)
            sent.update((it["partition"], offset) for it, offset in zip(records, offsets, strict=True))

        def await_work(bad: str) -> None:
            wait_for("every record is handled", lambda: {it[1:] for it in events if it[0] == "got"} >= sent)

            def has_letters() -> bool:
                return bad in [it["value"] for it in driver.consume(access, "dlq.jobs", 1)]

            wait_for(
                "the topic of dead letters exists",
                lambda: ("dlq.jobs", 0) in cluster.wait_for_view("", bool).partitions,
            )
            wait_for(f"{bad} is a dead letter", has_letters)

        with working(cluster.address) as events:
            driver.transact(access, "aborter", "jobs", [record("aborted")], "abort")
            send("good", "later", "bad 1", *["good"] * 10)
            await_work("bad 1")
            wait_for("every answer is confirmed", lambda: {it[1:] for it in events if it[0] == "settled"} >= sent)
            coordinator = cluster.wait_until_in_sync().partitions["__share_group_state", 0].leader
            send("later", *["good"] * 100)
            cluster.kill(coordinator)
            send("bad 2", "good")
            await_work("bad 2")
            cluster.stop()
            cluster.start()
            send("later", "bad 3")
            await_work("bad 3")

        settled = set()
        for event, *place in events:
            assert tuple(place) in sent - settled, (event, place)
            settled |= {tuple(place)} if event == "settled" else set()


def test_kafkas_tools_read_describe_reset_and_delete(driver_of):
    driver = driver_of("franz-go")
    with running_broker(SETTINGS) as broker:
        access = Access(broker.address)
        driver.call(access, "create_topic", topic="jobs", partitions=1, configs={})
        driver.produce(access, "jobs", [record(value) for value in "abcde"])

        def share_groups(*arguments: str) -> list[str]:
            return kafka_tool(access, "share-groups", "--group", "workers", *arguments).split()

        share_groups("--reset-offsets", "--topic", "jobs", "--to-earliest", "--execute")
        command = [KAFKA_SCRIPT, "console-share-consumer", "--bootstrap-server", broker.address, "--topic", "jobs"]
        assert run([*command, "--group", "workers", "--max-messages", "5"]).stdout.split() == list("abcde")
        driver.produce(access, "jobs", [record("f"), record("g")])
        assert share_groups("--describe")[-5:] == ["workers", "jobs", "0", "5", "2"]
        assert "successful" in " ".join(share_groups("--delete"))

"""What Prometheus watches: a loaded cluster of three, and a lone broker on a small disk."""

import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Consumer, Producer

from harness.broker import BINARY, PATIENCE, Broker, Fault, running_broker, scratch_directory
from harness.cluster import Cluster, free_port, started
from monitoring.alerts import shortened_rules
from monitoring.prometheus import Prometheus, running_prometheus
from soak.full_disk import small_file_system
from soak.librdkafka import properties

INSTANCES = ("node-0", "node-1", "node-2", "lone")
RECORDS_A_SECOND = 200
# The image is sparse, and the faults take its space without writing.
DISK_BYTES = 2 << 30
SETTINGS = {"offsets.topic.num.partitions": 3, "group.initial.rebalance.delay.ms": 0, "skidway.memory.bytes": "256M"}


@dataclass(frozen=True)
class Fleet:
    cluster: Cluster
    lone: Broker
    disk: Path
    prometheus: Prometheus


def skidway(address: str, command: str, records: str = "") -> None:
    arguments = [str(BINARY), *command.split(), "--bootstrap-server", address]
    done = subprocess.run(arguments, input=records, capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode != 0:
        raise Fault(f"skidway {command} failed: {done.stderr}")


@contextmanager
def repeating(action: Callable[[], object], pause: float) -> Iterator[None]:
    """On a thread, whose failure is raised at the end."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(pause):
            action()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
            running.result()


@contextmanager
def load(address: str) -> Iterator[None]:
    """A producer with acks=all at a steady rate, and a group that reads its records."""
    producer = Producer(properties(address) | {"enable.idempotence": True})
    group = {"group.id": "steady", "auto.commit.interval.ms": 500}
    began, sent = time.monotonic(), 0
    with closing(Consumer(properties(address) | group)) as consumer:
        consumer.subscribe(["load"])

        def step() -> None:
            nonlocal sent
            while sent < (time.monotonic() - began) * RECORDS_A_SECOND:
                producer.produce("load", bytes(200), partition=sent % 3)
                sent += 1
            producer.poll(0)
            consumer.consume(1000, timeout=0)

        with repeating(step, pause=0.2):
            yield


@contextmanager
def running_fleet() -> Iterator[Fleet]:
    def address() -> str:
        return f"127.0.0.1:{free_port('127.0.0.1')}"

    admins = {name: address() for name in INSTANCES}
    with scratch_directory() as directory, small_file_system(DISK_BYTES) as disk:
        cluster = Cluster(directory, [(address(), address()) for _ in range(3)], SETTINGS)
        for index, node in enumerate(cluster.nodes):
            node.overrides |= {
                "skidway.admin.listener": admins[f"node-{index}"],
                "skidway.metrics.partitions": "strict",
            }
        settings = SETTINGS | {"skidway.admin.listener": admins["lone"], "listeners": f"PLAINTEXT://{address()}"}
        with (
            started(cluster),
            running_broker(settings, disk / "data") as lone,
            running_prometheus(directory, admins, shortened_rules()) as prometheus,
        ):
            skidway(cluster.address, "topics --create --topic load --replica-assignment 0:1:2,1:2:0,2:0:1")
            with load(cluster.address):
                yield Fleet(cluster, lone, disk, prometheus)

"""The two brokers, set up alike."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.broker import Fault, running_broker, scratch_directory, tied_to_us, wait_for
from harness.cluster import free_port
from harness.drivers import KAFKA_SCRIPT

HOST = "127.0.0.1"
# Whoever comes in on the first is a super user. ACLs limit those who log in on the second.
OPEN, GUARDED = "PLAINTEXT", "SASL_PLAINTEXT"
PLAIN_USER, PLAIN_PASSWORD = "alice", "wonderland"

SETTINGS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
        f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{PLAIN_USER}="{PLAIN_PASSWORD}";'
    ),
    **{
        f"listener.name.sasl_plaintext.scram-sha-{bits}.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        )
        for bits in (256, 512)
    },
    "connection.failed.authentication.delay.ms": 0,
    "group.consumer.assignment.interval.ms": 0,
    "group.initial.rebalance.delay.ms": 0,
    "group.share.assignment.interval.ms": 0,
    "group.streams.assignment.interval.ms": 0,
    "group.streams.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 2,
    "offsets.topic.replication.factor": 1,
    "share.coordinator.state.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
}
# These keep Kafka from putting off what it has decided, which would make its answers depend on timing.
KAFKA_SETTINGS = {
    "controller.quorum.append.linger.ms": 0,
    "group.coordinator.append.linger.ms": 0,
    "group.consumer.assignor.offload.enable": "false",
    "share.coordinator.append.linger.ms": 0,
    "listener.security.protocol.map": f"{OPEN}:{OPEN},{GUARDED}:{GUARDED},CONTROLLER:{OPEN}",
    # A pause of the machine must not fence the only broker.
    "broker.session.timeout.ms": 600_000,
    "offsets.commit.timeout.ms": 60_000,
}
# The run ends before the optimising compiler pays off.
JVM_OPTIONS = "-Xmx768m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@dataclass(frozen=True)
class Server:
    ports: dict[str, int]
    data_dir: str


def _listeners(ports: dict[str, int]) -> str:
    return ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items())


@contextmanager
def running_skidway() -> Iterator[Server]:
    with running_broker(SETTINGS | {"listeners": _listeners({OPEN: 0, GUARDED: 0})}) as broker:
        ports = [int(address.rpartition(":")[2]) for address in broker.addresses]
        yield Server(dict(zip((OPEN, GUARDED), ports, strict=True)), str(broker.data_dir))


@contextmanager
def running_kafka() -> Iterator[Server]:
    ports = {name: free_port(HOST) for name in (OPEN, GUARDED, "CONTROLLER")}
    with scratch_directory() as directory, (directory / "stderr").open("w+") as log:
        data_dir = str((directory / "data").resolve())
        command = [KAFKA_SCRIPT, "start", "--data-dir", data_dir, "--controller-port", str(ports["CONTROLLER"])]
        for name, value in (SETTINGS | KAFKA_SETTINGS | {"listeners": _listeners(ports)}).items():
            command += ["--override", f"{name}={value}"]
        process = subprocess.Popen(tied_to_us(command), stderr=log, env=os.environ | {"KAFKA_OPTS": JVM_OPTIONS})

        def is_listening() -> bool:
            if process.poll() is not None:
                raise Fault(f"Kafka stopped:\n{(directory / 'stderr').read_text()[-4000:]}")
            with socket.socket() as probe:
                return probe.connect_ex((HOST, ports[OPEN])) == 0

        try:
            wait_for("Kafka listens", is_listening)
            yield Server(ports, data_dir)
        finally:
            process.kill()
            process.wait()

"""A directory that Kafka and Skidway serve in turn, on one address, by the commands in docs/migration.md."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, TopicCollection, TopicPartition
from confluent_kafka.admin import (
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ConfigResource,
    ConfigSource,
    ResourcePatternType,
    ResourceType,
)

from gate import Gate
from harness import wire
from harness.broker import BINARY, PATIENCE, ROOT, tied_to_us, usable_cores, wait_for
from harness.cluster import free_port
from harness.drivers import KAFKA_SCRIPT

PROGRAMS = {"skidway": [str(BINARY)], "kafka-server-start.sh": [KAFKA_SCRIPT, "class", "kafka.Kafka"]}
ENVIRONMENT = {
    "SKIDWAY_JOURNAL_BYTES": "1M",
    "SKIDWAY_CORES": ",".join(map(str, usable_cores()[:2])),
    "SKIDWAY_ADMIN_LISTENER": "",
    "KAFKA_LOG_LEVEL": "info",
}
# An address of their own, since the ports are free while the brokers change.
HOST = "127.0.0.7"
READY = re.compile(r" is ready on |Kafka Server started")


def documented(heading: str) -> list[list[str]]:
    """The commands of the first block under a heading. The last one starts a broker."""
    section = (ROOT / "docs" / "migration.md").read_text().split(f"\n## {heading}\n")[1]
    block = section.split("```sh\n")[1].split("```")[0]
    return [shlex.split(line, comments=True) for line in block.splitlines()]


class Site:
    """A working directory with `server.properties` and `kafka-logs`, and the broker that runs there.

    Clients come through a gate that is open only while the broker lists itself. As it stops, and perhaps as it starts,
    Kafka answers that there are no brokers, and librdkafka does not always recover from that.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.logs = directory / "kafka-logs"
        self.output = directory / "output"
        self.output.touch()
        self.process: subprocess.Popen[bytes] | None = None
        self.gate: Gate | None = None
        addresses = (f"{HOST}:{free_port(HOST)}" for _ in range(4))
        self.address, self.behind_gate, self.sasl_address, self.controller = addresses

    def configure(self, settings: dict[str, object]) -> None:
        others = f"SASL_PLAINTEXT://{self.sasl_address},CONTROLLER://{self.controller}"
        common = {
            "process.roles": "broker,controller",
            "node.id": 7,
            "log.dirs": "kafka-logs",
            "listeners": f"PLAINTEXT://{self.behind_gate},{others}",
            "advertised.listeners": f"PLAINTEXT://{self.address},{others}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "offsets.topic.num.partitions": 2,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.consumer.assignment.interval.ms": 0,
            "log.cleaner.backoff.ms": 100,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "broker.session.timeout.ms": 600_000,
            "broker.heartbeat.interval.ms": 250,
        }
        lines = (f"{name}={value}\n" for name, value in (common | settings).items())
        (self.directory / "server.properties").write_text("".join(lines))

    def run(self, words: list[str], status: int = 0) -> str:
        done = subprocess.run(
            PROGRAMS.get(words[0], words[:1]) + words[1:],
            cwd=self.directory,
            env=os.environ | ENVIRONMENT,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def start(self, words: list[str]) -> None:
        with self.output.open("w") as output:
            self.process = process = subprocess.Popen(
                tied_to_us(PROGRAMS[words[0]] + words[1:]),
                cwd=self.directory,
                env=os.environ | ENVIRONMENT,
                stdout=output,
                stderr=output,
            )
        wait_for("the broker is ready", lambda: READY.search(self.output.read_text()) or process.poll() is not None)
        assert process.poll() is None
        wait_for("the broker lists itself", lambda: wire.view(self.behind_gate, PATIENCE).nodes)
        self.gate = Gate(self.address, self.behind_gate)

    def follow(self, heading: str, *more: str) -> str:
        """Runs the documented commands, with `more` for all but the last, and gives what those printed."""
        *steps, start = documented(heading)
        printed = "".join(self.run([*step, *more]) for step in steps)
        self.start(start)
        return printed

    def stop(self, kill: bool = False) -> None:
        if gate := self.gate:
            self.gate = None
            gate.close()
        if process := self.process:
            self.process = None
            process.kill() if kill else process.terminate()
            process.wait(PATIENCE)

    def files(self) -> dict[Path, tuple[int, int]]:
        found = (path for path in self.logs.rglob("*") if path.is_file())
        return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in found}

    def client(self, **more: object) -> dict[str, object]:
        """librdkafka's properties, for a client that may outlive the broker."""
        patient = {"reconnect.backoff.max.ms": 200, "retry.backoff.max.ms": 200, "log_level": 0}
        # Bootstrapping again while the brokers change, it can discard its last connection and never make another.
        patient["metadata.recovery.strategy"] = "none"
        return {"bootstrap.servers": self.address} | patient | {key.replace("_", "."): it for key, it in more.items()}

    def read(self, partitions: list[tuple[str, int]], isolation: str) -> dict[tuple[str, int], list[tuple]]:
        """Each record's offset, key, value and timestamp."""
        quick = {"enable_partition_eof": True, "fetch_wait_max_ms": 10, "enable_auto_commit": False}
        consumer = Consumer(self.client(group_id="none", isolation_level=isolation, check_crcs=True, **quick))
        try:
            # Left to find the beginning itself, librdkafka idles for half a second.
            starts = [consumer.get_watermark_offsets(TopicPartition(*it), PATIENCE)[0] for it in partitions]
            consumer.assign([TopicPartition(*it, start) for it, start in zip(partitions, starts, strict=True)])
            records, unfinished = {partition: [] for partition in partitions}, set(partitions)
            while unfinished:
                message = consumer.poll(PATIENCE)
                assert message is not None
                partition = message.topic(), message.partition()
                if error := message.error():
                    assert error.code() == KafkaError._PARTITION_EOF
                    unfinished.discard(partition)
                else:
                    records[partition].append((message.offset(), message.key(), message.value(), message.timestamp()))
            return records
        finally:
            consumer.close()

    def values(self, topic: str, isolation: str = "read_committed") -> list[str]:
        return [value.decode() for _, _, value, _ in self.read([(topic, 0)], isolation)[topic, 0]]

    def committed(self, group: str, topic: str) -> int:
        consumer = Consumer(self.client(group_id=group))
        try:
            return consumer.committed([TopicPartition(topic, 0)], PATIENCE)[0].offset
        finally:
            consumer.close()

    def everything(self) -> dict[object, object]:
        """All that a client can see and a move must keep."""
        admin = AdminClient(self.client())
        cluster = admin.list_topics(timeout=PATIENCE)
        seen: dict[object, object] = {"cluster": (cluster.cluster_id, list(cluster.brokers))}
        for topic, described in admin.describe_topics(TopicCollection(list(cluster.topics))).items():
            (settings,) = admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
            settings = settings.result(PATIENCE)
            own = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
            seen[topic] = {
                "id": str(described.result(PATIENCE).topic_id),
                "partitions": len(cluster.topics[topic].partitions),
                "own settings": {name: it.value for name, it in settings.items() if it.source == own},
                "settings": [settings[name].value for name in ("retention.ms", "max.message.bytes")],
            }
        public = [(name, index) for name, it in cluster.topics.items() if name[0] != "_" for index in it.partitions]
        for isolation in "read_committed", "read_uncommitted":
            for (topic, index), records in self.read(public, isolation).items():
                is_compacted = seen[topic]["own settings"].get("cleanup.policy") == "compact"
                seen[topic, index, isolation] = {it[1]: it for it in records} if is_compacted else records
        anything = AclBindingFilter(
            ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
        )
        seen["acls"] = sorted(admin.describe_acls(anything).result(PATIENCE))
        seen["users"] = sorted(admin.describe_user_scram_credentials().result(PATIENCE))
        return seen

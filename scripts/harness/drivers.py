"""Real clients, each in a process of its own behind the same JSON commands."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.broker import ROOT, TARGET, Fault, read_line, tied_to_us

KAFKA_SCRIPT = str(ROOT / "scripts" / "kafka.sh")
SOURCES = ROOT / "tests" / "clients" / "drivers"
COMMANDS = {
    "java": [KAFKA_SCRIPT, "class", "Driver"],
    "librdkafka": [sys.executable, str(SOURCES / "python" / "librdkafka.py")],
    "franz-go": [str(TARGET / "drivers" / "franz-go")],
    "sarama": [str(TARGET / "drivers" / "sarama")],
    "kafka-python": [sys.executable, str(SOURCES / "python" / "kafka_python.py")],
    "aiokafka": [sys.executable, str(SOURCES / "python" / "aio_kafka.py")],
    "kafkajs": ["node", str(SOURCES / "kafkajs" / "driver.js")],
}
LIBRARY_PATHS = {"CLASSPATH": str(TARGET / "drivers"), "NODE_PATH": str(TARGET / "node" / "node_modules")}
ALL_CLIENTS = list(COMMANDS)
# Those that have every feature of the protocol.
CLIENTS = ["java", "librdkafka", "franz-go"]
CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]

Json = dict[str, Any]


@dataclass(frozen=True)
class Access:
    """How to reach a listener. `security` has each client's own properties for TLS or SASL."""

    address: str
    security: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def properties(self, client: str) -> dict[str, str]:
        return {"bootstrap.servers": self.address, **self.security.get(client, {})}


class Refused(Fault):
    """The client reported an error."""


def record(
    value: str | None,
    key: str | None = None,
    partition: int = 0,
    timestamp: int | None = None,
    headers: Sequence[Sequence[str | None]] = (),
) -> Json:
    return {
        "partition": partition,
        "key": key,
        "value": value,
        "headers": [list(header) for header in headers],
        "timestamp": timestamp or time.time_ns() // 1_000_000,
    }


class Driver:
    """One client library's process. Each command says which broker it is for."""

    def __init__(self, client: str, stderr: int | None = None) -> None:
        self.client = client
        self.process = subprocess.Popen(
            tied_to_us(COMMANDS[client]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            env=os.environ | LIBRARY_PATHS,
        )

    def send(self, access: Access, command: str, **arguments: object) -> None:
        assert self.process.stdin is not None
        line = {"command": command, "properties": access.properties(self.client), **arguments}
        print(json.dumps(line), file=self.process.stdin, flush=True)

    def call(self, access: Access, command: str, **arguments: object) -> Any:
        self.send(access, command, **arguments)
        line = read_line(self.process)
        if not line:
            raise Fault(f"{self.client} did not finish {command}")
        answer = json.loads(line)
        if "error" in answer:
            raise Refused(f"{self.client} could not {command}: {answer['error']}")
        return answer["result"]

    def produce(
        self, access: Access, topic: str, records: list[Json], codec: str = "none", idempotent: bool = True
    ) -> list[int]:
        """Gives each record's offset. An idempotent producer asks for acks=all, any other for acks=1."""
        return list(self.call(access, "produce", topic=topic, records=records, codec=codec, idempotent=idempotent))

    def transact(
        self,
        access: Access,
        transactional_id: str,
        topic: str = "",
        records: Sequence[Json] = (),
        end: Literal["commit", "abort", "open"] = "commit",
        group: str = "",
        offsets: Sequence[tuple[str, int, int]] = (),
        instance: int = 0,
        timeout_ms: int = 60_000,
    ) -> list[int]:
        """Begins a transaction unless one is open. `offsets` are the group's, each a topic, a partition and an offset.

        Each id, `instance` and timeout has a producer of its own, which fences the earlier ones when it is first used.
        """
        positions = [dict(zip(("topic", "partition", "offset"), given, strict=True)) for given in offsets]
        producer = {"transactional_id": transactional_id, "instance": instance, "timeout_ms": timeout_ms}
        work = {"topic": topic, "records": records, "group": group, "offsets": positions, "end": end}
        return list(self.call(access, "transact", **producer, **work))

    def consume(
        self,
        access: Access,
        topic: str,
        count: int,
        partition: int = 0,
        offset: int = 0,
        isolation: str = "read_uncommitted",
    ) -> list[Json]:
        """Waits for `count` records, and gives at least those."""
        start = {"topic": topic, "partition": partition, "offset": offset}
        return list(self.call(access, "consume", **start, count=count, isolation=isolation))

    def committed(self, access: Access, group: str, topic: str, partition: int = 0) -> int:
        """The group's stable offset, or -1."""
        return int(self.call(access, "committed", group=group, topic=topic, partition=partition))

    def close(self) -> None:
        """`kill -9`: the client says no goodbye."""
        self.process.kill()
        self.process.wait()

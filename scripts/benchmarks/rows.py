"""What compare.sh runs: each row's workload, and who runs it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Contender:
    name: str
    broker: Literal["skidway", "kafka"]
    arguments: str = ""
    core_count: int = 1
    tls: bool = False


SKIDWAY = Contender("skidway", "skidway")
KAFKA = Contender("kafka", "kafka")
KAFKA_SYNCED = Contender("kafka-synced", "kafka", "--topic-config flush.messages=1")
SKIDWAY_TLS = Contender("skidway-tls", "skidway", tls=True)
KAFKA_TLS = Contender("kafka-tls", "kafka", tls=True)
TWO_CORES = Contender("two-cores", "skidway", core_count=2)


@dataclass(frozen=True)
class Row:
    name: str
    kind: Literal["flat out", "paced", "cold backlog", "warm backlog", "start", "cross-check"]
    contenders: tuple[Contender, ...] = (SKIDWAY, KAFKA)
    fio: Literal["write", "read"] | None = None
    # The built-in workload, where it is not named as the row is.
    workload: str = ""
    # Whether the page shows its latency by percentile.
    charted: bool = False


ROWS = {
    row.name: row
    for row in (
        Row("bulk", "flat out", fio="write"),
        Row("small", "flat out"),
        Row("wide", "flat out", (SKIDWAY, KAFKA, KAFKA_SYNCED)),
        Row("synced", "paced", (SKIDWAY, KAFKA_SYNCED), charted=True),
        Row("tail", "paced", charted=True),
        Row("backlog", "cold backlog", fio="read"),
        Row("backlog-busy", "cold backlog", charted=True),
        Row("start", "start"),
        Row("latency", "paced"),
        Row("reread", "warm backlog"),
        Row("zstd", "flat out"),
        Row("lz4", "flat out"),
        Row("tls", "flat out", (SKIDWAY, SKIDWAY_TLS, KAFKA, KAFKA_TLS), workload="bulk"),
        Row("connections", "flat out"),
        Row("cores", "flat out", (SKIDWAY, TWO_CORES), workload="small"),
        Row("cross-check", "cross-check"),
    )
}

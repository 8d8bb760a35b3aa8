"""What compare.sh runs: each row's workload, and who runs it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "flat out",
    "paced",
    "sweep",
    "cold backlog",
    "warm backlog",
    "just written",
    "start",
    "cross-check",
    "placement",
    "clean start",
    "end to end",
    "recorder",
    "transactions",
    "queue",
    "scrub",
]

IDLE_PARTITIONS = 2000
# Requests a second, from a light load to more than either broker is sure to take on one core.
SWEPT_RATES = ",".join(str(5000 << step) for step in range(6))


@dataclass(frozen=True)
class Contender:
    name: str
    broker: Literal["skidway", "kafka"]
    arguments: str = ""
    core_count: int = 1
    tls: bool = False
    # Where it runs otherwise than its row does.
    kind: Kind | None = None
    # Of the topic, in the row `end-to-end`.
    partitions: int = 1
    # The host that Skidway is made to run on. Otherwise it chooses.
    io: str = ""

    @property
    def process(self) -> tuple[str, int, str]:
        """Contenders with the same share a broker."""
        return (self.broker, self.core_count, self.io)


SKIDWAY = Contender("skidway", "skidway")
KAFKA = Contender("kafka", "kafka")
KAFKA_SYNCED = Contender("kafka-synced", "kafka", "--topic-config flush.messages=1")
SKIDWAY_TLS = Contender("skidway-tls", "skidway", tls=True)
KAFKA_TLS = Contender("kafka-tls", "kafka", tls=True)
TWO_CORES = Contender("two-cores", "skidway", core_count=2)
NO_READER = Contender("no-reader", "skidway", "--consumers 0 --backlog 0", kind="paced")
SKIDWAY_IDLE = Contender("skidway-idle", "skidway", partitions=IDLE_PARTITIONS)
PORTABLE = Contender("portable", "skidway", io="portable")
URING = Contender("uring", "skidway", io="uring")
KAFKA_IDLE = Contender("kafka-idle", "kafka", partitions=IDLE_PARTITIONS)


@dataclass(frozen=True)
class Row:
    name: str
    kind: Kind
    contenders: tuple[Contender, ...] = (SKIDWAY, KAFKA)
    fio: Literal["write", "read"] | None = None
    # The arguments of `skidway bench`, where they are not just the row's name.
    workload: str = ""
    # Whether the page shows a chart of its report.
    charted: bool = False
    # A row that this one is read against, and so never runs without.
    beside: str = ""
    # For a row without a target that writes gigabytes in a second. Its warm-up stays whole.
    half_window: bool = False

    @property
    def has_kafka(self) -> bool:
        return any(contender.broker == "kafka" for contender in self.contenders)

    @property
    def runs_last(self) -> bool:
        """Whether its rounds come together after all others, so that it is set up once and burdens none of them."""
        return self.kind in ("placement", "clean start", "end to end", "recorder", "transactions", "queue", "scrub")


ROWS = {
    row.name: row
    for row in (
        Row("java", "flat out"),
        Row("java-paced", "paced", workload="java --rate 100MiB"),
        # As many batches as fit the default max.request.size of 1 MiB.
        Row("java-full", "flat out", workload="java --batches-per-request 67"),
        Row("bulk", "flat out", fio="write"),
        Row("tls", "flat out", (SKIDWAY_TLS, KAFKA_TLS), workload="bulk", beside="bulk", half_window=True),
        Row("small", "flat out"),
        Row("wide", "flat out", (SKIDWAY, KAFKA, KAFKA_SYNCED)),
        Row("synced", "paced", (SKIDWAY, KAFKA_SYNCED), charted=True),
        Row("tail", "paced", charted=True),
        Row("backlog", "cold backlog", fio="read"),
        Row("backlog-busy", "cold backlog", (NO_READER, SKIDWAY, KAFKA), charted=True),
        Row("start", "start"),
        Row("latency", "paced"),
        Row("sweep", "sweep", workload="latency", charted=True),
        Row("reread", "warm backlog"),
        Row("read-back", "just written", workload="backlog --producers 1 --consumers 1 --batch-records 15"),
        Row("zstd", "flat out", half_window=True),
        Row("lz4", "flat out", half_window=True),
        Row("connections", "flat out"),
        Row("cores", "flat out", (SKIDWAY, TWO_CORES), workload="small"),
        *(
            Row(f"portable-{workload}", "flat out", (PORTABLE, URING, KAFKA), workload=workload)
            for workload in ("small", "bulk", "wide")
        ),
        Row("cross-check", "cross-check"),
        Row("placement", "placement", (SKIDWAY,)),
        Row("clean-start", "clean start", (SKIDWAY,)),
        Row("end-to-end", "end to end", (SKIDWAY, KAFKA, SKIDWAY_IDLE, KAFKA_IDLE)),
        Row("transactions", "transactions", (SKIDWAY, KAFKA_SYNCED)),
        Row("queue", "queue", (SKIDWAY, KAFKA_SYNCED)),
        Row("recorder", "recorder", (SKIDWAY,)),
        Row("scrub", "scrub", (SKIDWAY,)),
    )
}


def selected(names: Collection[str]) -> list[Row]:
    wanted = {*names, *(ROWS[name].beside for name in names)}
    return [row for row in ROWS.values() if row.name in wanted]

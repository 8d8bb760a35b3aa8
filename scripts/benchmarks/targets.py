"""The lines of the page: which two figures each compares, and the ratio that it must reach."""

from dataclasses import dataclass

from .results import Results

RETENTION_PERIODS = 6
STUCK_COUNTS = (100, 300, 1000)
# A cost counts as the same up to this factor, and memory as given back.
SAME_COST = 1.3
MEMORY_BACK = 1.5

# Each metric's unit, and whether more is better.
METRICS = {
    "mib_per_second": ("MiB/s", True),
    "batches_per_second": ("batches/s", True),
    "cpu_seconds_per_gib": ("CPU s/GiB", False),
    "cpu_us": ("CPU µs", False),
    "transactions_per_second": ("transactions/s", True),
    "commit_p50": ("ms", False),
    "commit_p99": ("ms", False),
    "accepted_per_second": ("records/s", True),
    "acknowledge_p50": ("ms", False),
    "acknowledge_p99": ("ms", False),
    "mean_ms": ("ms", False),
    "serving_ms": ("ms", False),
    "publish_p50": ("ms", False),
    "publish_p99": ("ms", False),
    "publish_p99_9": ("ms", False),
    "end_to_end_p99": ("ms", False),
    "end_to_end_p99_9": ("ms", False),
    "start_ms": ("ms", False),
    "outage_ms": ("ms", False),
    "resident_mib": ("MiB", False),
    "produce": ("MiB/s", True),
    "consume": ("MiB/s", True),
    "records": ("records", True),
}

NAMES = {
    "kafka": "Kafka",
    "kafka-synced": "Kafka, synced",
    "kafka-tls": "Kafka, TLS",
    "skidway": "one core",
    "kafka-idle": "Kafka",
    "no-reader": "no reader",
    "local": "its own core",
    "no-groups": "no groups",
    "start": "at the start",
    "1": "1 partition",
    "1000": "1,000",
    "1-gib": "1 GiB",
    "tenth-1": "100,000",
    "period-2": "second sixth",
    "skidway-by-kafka-tools": "Kafka's tool",
    "kafka-by-kafka-tools": "Kafka's tool",
}


@dataclass(frozen=True)
class Line:
    title: str
    row: str
    metric: str
    # Ours divided by theirs: at least this where more is better, and otherwise at most.
    target: float | None = None
    # With nothing to compare with, the target is for our figure itself.
    theirs: str | None = "kafka"
    ours: str = "skidway"
    # What the page calls theirs, if not as `NAMES` does.
    against: str = ""

    @property
    def unit(self) -> str:
        return METRICS[self.metric][0]

    @property
    def more_is_better(self) -> bool:
        return METRICS[self.metric][1]

    def ratio(self, results: Results) -> float | None:
        if self.theirs is None:
            return None
        ours, theirs = (results.median(self.row, side, self.metric) for side in (self.ours, self.theirs))
        return ours / theirs if ours is not None and theirs else None

    def verdict(self, results: Results) -> str:
        if results.rows.get(self.row, {}).get("errors"):
            return "FAILED"
        value = self.ratio(results) if self.theirs else results.median(self.row, self.ours, self.metric)
        if value is None:
            return "not measured"
        if self.target is None:
            return ""
        return "met" if (value >= self.target if self.more_is_better else value <= self.target) else "MISSED"


COMPARED = [
    Line("Default Java producers", "java", "mib_per_second", 3),
    Line("Default Java producers, CPU", "java", "cpu_seconds_per_gib", 1 / 2),
    Line("Java producers at 100 MiB/s, CPU", "java-paced", "cpu_seconds_per_gib", 1 / 2),
    Line("Java producers with full requests", "java-full", "mib_per_second", 3),
    Line("Java producers with full requests, CPU", "java-full", "cpu_seconds_per_gib", 1 / 2),
    Line("Bulk, `acks=1`", "bulk", "mib_per_second", 0.9, "fio"),
    Line("Bulk, CPU", "bulk", "cpu_seconds_per_gib", 1 / 4),
    Line("Small requests", "small", "batches_per_second", 2.5),
    Line("1,000 producer connections", "connections", "batches_per_second", 2),
    Line("Wide, synced", "wide", "batches_per_second", 30, "kafka-synced"),
    Line("Wide, synced, against Kafka syncing nothing", "wide", "batches_per_second", 3),
    Line("Median latency at 5,000 requests/s, `acks=1`", "latency", "publish_p50", 1),
    Line("Synced at 1,000 requests/s, p99", "synced", "publish_p99", 1 / 4, "kafka-synced"),
    Line("100 MiB/s, publish p99", "tail", "publish_p99", 1 / 3),
    Line("100 MiB/s, publish p99.9", "tail", "publish_p99_9", 1 / 3),
    Line("100 MiB/s, end-to-end p99", "tail", "end_to_end_p99", 1 / 3),
    Line("100 MiB/s, end-to-end p99.9", "tail", "end_to_end_p99_9", 1 / 3),
    Line("`EndToEndLatency`, 1 partition", "end-to-end", "mean_ms", 1),
    Line("`EndToEndLatency`, 2,000 partitions", "end-to-end", "mean_ms", 1 / 1.2, "kafka-idle", "skidway-idle"),
    Line("The same, CPU for a record", "end-to-end", "cpu_us", SAME_COST, "skidway", "skidway-idle", "1 partition"),
    Line("Transactions, both syncing", "transactions", "transactions_per_second", 3, "kafka-synced"),
    Line("Transactions, commit p99", "transactions", "commit_p99", 1 / 3, "kafka-synced"),
    Line("A queue, records accepted, both syncing", "queue", "accepted_per_second", 3, "kafka-synced"),
    Line("Reading a backlog from disk", "backlog", "mib_per_second", 1),
    Line("Reading a backlog from disk", "backlog", "mib_per_second", 0.9, "fio"),
    Line("Reading a backlog while producers write", "backlog-busy", "mib_per_second", 1.2),
    Line("Publish p99 at 100 MiB/s while a backlog is read", "backlog-busy", "publish_p99", 1 / 3),
    Line("Publish p99 at 100 MiB/s while a backlog is read", "backlog-busy", "publish_p99", 2, "no-reader"),
    Line("One consumer reads the 1 GiB just written", "read-back", "mib_per_second", 1),
    Line("A request for a partition on another core", "placement", "cpu_us", SAME_COST, "local", "remote"),
    Line("Start to first answer", "start", "start_ms", 1 / 20),
    Line("Start with 10,000 partitions, until one serves", "clean-start", "serving_ms", 500, None, "10000"),
    Line("Start with 10,000 partitions, until all answer", "clean-start", "start_ms", 10, "1000", "10000"),
    Line("Idle memory", "start", "resident_mib", 1 / 8),
]

PUBLISHED = [
    Line("Bulk, `acks=1`", "bulk", "mib_per_second"),
    Line("Bulk, publish p99", "bulk", "publish_p99"),
    Line("Bulk over TLS", "tls", "mib_per_second", theirs="kafka-tls", ours="skidway-tls"),
    Line("Bulk over TLS, CPU", "tls", "cpu_seconds_per_gib", theirs="kafka-tls", ours="skidway-tls"),
    Line("zstd batches, before compression", "zstd", "mib_per_second"),
    Line("lz4 batches, before compression", "lz4", "mib_per_second"),
    Line("Java producers at 100 MiB/s, publish p99", "java-paced", "publish_p99"),
    Line("Transactions, median commit", "transactions", "commit_p50", theirs="kafka-synced"),
    Line("A queue, median acknowledgement", "queue", "acknowledge_p50", theirs="kafka-synced"),
    Line("A queue, acknowledgement p99", "queue", "acknowledge_p99", theirs="kafka-synced"),
    Line("Reading recent data again", "reread", "mib_per_second"),
    Line(
        "`EndToEndLatency`, 2,000 partitions", "end-to-end", "mean_ms", None, "skidway", "skidway-idle", "1 partition"
    ),
    Line("The same, CPU for a record", "end-to-end", "cpu_us", None, "kafka-idle", "skidway-idle"),
]

HOSTS = [
    Line(f"{title}, {host}", f"portable-{workload}", metric, target if ours == "portable" else None, ours=ours)
    for title, workload, metric, target in (
        ("Small requests", "small", "batches_per_second", 2),
        ("Bulk, `acks=1`", "bulk", "mib_per_second", 2),
        ("Wide, synced against Kafka syncing nothing", "wide", "batches_per_second", 3),
    )
    for host, ours in (("portable", "portable"), ("io_uring", "uring"))
]

BETWEEN_CORES = [
    Line("Every partition on the other core", "placement", "cpu_us", None, "local", "remote"),
    Line("Half of them on the other core", "placement", "cpu_us", None, "local", "half"),
    Line("Small requests on two cores, CPU", "cores", "cpu_us", None, "skidway", "two-cores"),
    Line("Small requests on two cores", "cores", "batches_per_second", None, "skidway", "two-cores"),
]

CROSS_CHECKED = [
    Line(f"{what} {name}", "cross-check", metric, theirs=f"{broker}-by-kafka-tools", ours=broker)
    for broker, name in (("skidway", "Skidway"), ("kafka", "Kafka"))
    for what, metric in (("Producing to", "produce"), ("Consuming from", "consume"), ("Records counted in", "records"))
]

REPLICATED = [
    Line("Bulk, synced on three nodes", "bulk", "mib_per_second", 1.5, "kafka-synced"),
    Line("Wide, synced on three nodes", "wide", "batches_per_second", 1.5, "kafka-synced"),
    Line("Write outage after `kill -9` of a leader", "outage", "outage_ms", 1 / 3),
    Line("Bulk, against Kafka syncing nothing", "bulk", "mib_per_second"),
    Line("Wide, against Kafka syncing nothing", "wide", "batches_per_second"),
]

SCALE = [
    Line("`acks=all`, 1 KiB batches, 100 partitions", "partitions", "batches_per_second", 1 / 2, "1", "100"),
    Line("`acks=all`, 1 KiB batches, 1,000 partitions", "partitions", "batches_per_second", 1 / 2, "1", "1000"),
    Line("Restart after `kill -9` with 10 GiB", "restart", "start_ms", 2, "1-gib", "10-gib"),
    Line("Memory with 10,000 partitions and connections", "size", "resident_mib", 10, "1000", "10000"),
    Line("Memory after 1,000,000 connections", "churn", "resident_mib", 1.1, "tenth-1", "tenth-10"),
]

GROWTH = [
    Line("Deleting a topic beside 20,000 groups", "deletion", "mean_ms", SAME_COST, "no-groups", "groups"),
    Line("Deleting a topic beside 20,000 groups, CPU", "deletion", "cpu_us", SAME_COST, "no-groups", "groups"),
    Line("A produce to one of 2,000 replicated partitions", "idle-replicas", "cpu_us", SAME_COST, "200", "2000"),
    *(
        Line(f"{whose} p99 beside {count:,} stuck consumers", "stuck", metric, 2, "alone", f"beside-{count}")
        for whose, metric in (("A consumer's", "end_to_end_p99"), ("A producer's", "publish_p99"))
        for count in STUCK_COUNTS
    ),
    Line("Peak memory beside stuck consumers", "stuck", "resident_mib", None, "start", "peak"),
    Line("Memory within a minute of their leaving", "stuck", "resident_mib", MEMORY_BACK, "start", "afterwards"),
]

# The first period is left out, since the cache and the log are still filling in it.
RETENTION = [
    Line(f"{title} in the last sixth", "retention", metric, target, "period-2", f"period-{RETENTION_PERIODS}")
    for title, metric, target in (
        ("Memory", "resident_mib", 1.1),
        ("Publish p99", "publish_p99", 1.5),
        ("End-to-end p99", "end_to_end_p99", 1.5),
    )
]

HEADLINE = [
    Line("Bulk writes", "bulk", "mib_per_second"),
    Line("Small requests", "small", "batches_per_second"),
    Line("100 partitions, both syncing", "wide", "batches_per_second", theirs="kafka-synced"),
    Line("Reading a backlog from disk", "backlog", "mib_per_second"),
    Line("p99 of a synced write", "synced", "publish_p99", theirs="kafka-synced"),
    Line("End-to-end p99 at 100 MiB/s", "tail", "end_to_end_p99"),
    Line("Median at acks=1, light load", "latency", "publish_p50"),
    Line("Start to first answer", "start", "start_ms"),
    Line("Idle memory", "start", "resident_mib"),
]

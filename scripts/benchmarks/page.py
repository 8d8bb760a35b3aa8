"""results/README.md, written from the JSON files beside it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from . import deletion, end_to_end, headline, placement, queues, recorder, scrub, stuck, sweep, transactions
from .machine import FIO_OPTIONS
from .nodes import KAFKA_REPLICATING
from .results import Results
from .rig import Json
from .rows import ROWS
from .servers import KAFKA_JVM_TUNING, KAFKA_TUNING
from .targets import BETWEEN_CORES, COMPARED, CROSS_CHECKED, GROWTH, HOSTS, PUBLISHED, REPLICATED, RETENTION, SCALE
from .text import figure, grid, measured, plain, spread, table, tally, without_empty_columns

INTRODUCTION = """\
# Results

Written by the scripts named below, from the JSON files in this directory. A figure is the median
of its rounds, with the lowest and highest in brackets. A ratio is Skidway's median divided by the other.
† marks a figure that the load generator limited, and ‡ a rate that the broker did not sustain.
[The benchmarking page](../docs/benchmarking.md) describes the workloads and how to run them."""

METHOD = f"""\
## Method

- The broker has one core and `skidway bench` has another. The brokers take turns in each row, and the one that is
  not being measured is paused. On a machine with two cores, the broker's second core is the generator's.
- The rows {", ".join(f"`{name}`" for name, row in ROWS.items() if row.half_window)} have half a window.
- Before each measurement the last one's topic is deleted, and the disk is given time to discard its blocks.
- Skidway runs on its defaults, where `acks=all` means synced to disk. "Kafka, synced" has `flush.messages=1`;
  otherwise Kafka syncs nothing before it answers.
- Kafka has {", ".join(f"`{setting}`" for setting in KAFKA_TUNING)} and
  `{KAFKA_JVM_TUNING}`.
  One process serves all rounds, after a warm-up on the same workloads.
- A write rate counts the time until the writes are on the disk. CPU is the larger of two counts: the busy time of the
  broker's core, and the broker's process, io_uring workers included, plus all kernel threads.
- At a fixed rate, latency counts from when a record was due. Every acknowledged record is read back and checked,
  though flat-out rows do so only for Skidway and in their first round.
- The Java producers are `skidway bench` in their shape: idempotent, with `acks=all`, five requests in flight and
  15 records of 1 KiB to a batch, over 100 partitions. A request has one batch. A full one has 67, which is 1 MiB.
- `EndToEndLatency` is Kafka's own tool, on the generator's core. Its consumer holds every partition of the topic.
  Its producer sends one record of {end_to_end.RECORD_SIZE} bytes at a time with `acks=1`:
  {end_to_end.RECORDS_FOR_A_SECOND} of them for each second of a window. The figure is the tool's mean, which includes
  its own cold start and its own work for each partition. So the CPU time of the broker's process is given too.
{transactions.METHOD}
{queues.METHOD}
- Before a backlog is read from disk, the broker's files are synced and dropped from the page cache. What was just
  written is read at once, in 16 KiB batches, from wherever the broker has it.
- `fio` runs in the same round on the broker's core, with `{" ".join(FIO_OPTIONS)}`.
- Start is from launch on an empty data directory, which for Kafka is already formatted, to the first Metadata answer.
  Idle memory is resident memory a second later. For these two, Kafka has its default heap of 1 GiB.
- A start with many partitions follows a clean stop, with a record in each and the files still in the page cache.
  One serves when a partition chosen at random has taken a record with `acks=all` and returned it to a fetch.
  All answer when ListOffsets has then given the end of each."""

CORES_METHOD = f"""\
CPU is that of the broker's process for each request, flat out, with one {placement.RECORD_SIZE}-byte record in each.
In the first two lines, {placement.CONNECTIONS} connections are spread over both cores, and only the partitions that
each writes to differ. A connection's core is the one that it had when it was opened. The last two lines are the
workload `small`, where every connection writes to every partition.

The generator runs on the broker's second core. So the rate on two cores does not show what a core of its own would
add, and the two get in each other's way, which changes how many requests share a wake-up. Nor can two cores show how
the cost grows with more of them, where nearly every partition is on another core, or across sockets."""

SWEEP_METHOD = """\
The workload `latency`: one record of 1 KiB a request, with `acks=1`. In each round, each broker gets one trial at each
rate from `skidway bench --sweep`. In the charts a dot is a trial, and a hollow one did not sustain its rate. Beyond
what a broker can take, latency grows with the length of the trial and says no more than that."""

HOSTS_METHOD = """\
Skidway with `skidway.io=portable` and with `skidway.io=uring`, taking turns with Kafka in the same rounds. A row fails
if a broker does not report the host that it was given."""

MEMORY_METHOD = """\
Skidway's resident memory, on its defaults. One process serves all loads in turn, so a peak includes what it kept from
those before. Kafka is left out, since its heap is fixed and its data is in the page cache."""

GROWTH_METHOD = f"""\
- {deletion.TOPICS} topics are deleted, one request after another. Each group has an offset in another topic.
  CPU is the process's, until it is idle again.
- The replicated partitions are on three nodes that share this machine's cores, and all but one are idle.
  CPU is that of the three processes, for one 1 KiB record at a time with `acks=all`.
- A stuck consumer asks for 1 MiB from each of {stuck.PARTITIONS} partitions, and never reads its socket. All ask at
  once, early in the window. Their neighbours write 1,000 records a second to another topic with `acks=1`, and read
  them. A consumer's p99 is from end to end.
- Memory at the start is taken before the first stuck consumer. The wait after the last ends once the target is met."""

CLUSTER_METHOD = f"""\
- Three replicas, `acks=all` and `min.insync.replicas=2`. The nodes and the generator share all cores and one disk,
  so the rates say little of three machines. The clusters take turns, and the other one idles.
- Skidway is on its defaults. Kafka's timeouts are its defaults too, and it has
  {", ".join(f"`{setting}`" for setting in KAFKA_REPLICATING)}.
- A row fails if a request is refused, as after a false failover, or if a replica is out of sync at its end.
- The outage is the longest time between two acknowledgements to `kcat`, which sends 100 records a second on its default
  timeouts. Each round kills another node, whether or not it also leads the quorum.
- A killed process is Skidway's best case, because its machine refuses new connections. A machine that falls silent is
  [fenced after a timeout](../docs/failures.md), which this does not measure."""


def write(directory: Path) -> None:
    files = [Results(directory, name) for name in ("compare", "compare-cluster", "scale", "retention")]
    compare, cluster, scale, retention = files
    directory.mkdir(parents=True, exist_ok=True)
    blocks = [INTRODUCTION]
    if chart := headline.draw(compare):
        (directory / "headline.svg").write_text(chart)
        blocks.append("![Skidway and Apache Kafka side by side](headline.svg)")
    blocks += [*comparison(compare), *three_nodes(cluster), *growth(scale), *long_run(retention), METHOD]
    blocks += other_files(directory, {results.path for results in files})
    (directory / "README.md").write_text("\n\n".join(blocks) + "\n")


def comparison(results: Results) -> Iterator[str]:
    yield "## Against Apache Kafka"
    yield from origin(results, "scripts/compare.sh")
    if not results.rows:
        return
    yield tally(results, COMPARED)
    yield table(results, COMPARED)
    yield "### Without a target"
    yield table(results, PUBLISHED)
    yield from against_rate(results)
    yield "### On each host"
    yield HOSTS_METHOD
    yield tally(results, HOSTS)
    yield table(results, HOSTS)
    yield "### The flight recorder's cost"
    yield when(results, "recorder")
    if results.rows.get("recorder", {}).get("samples"):
        yield recorder.table(results)
        yield recorder.METHOD
    if results.rows.get("scrub", {}).get("samples"):
        yield "### The scrubber's cost"
        yield when(results, "scrub")
        yield scrub.table(results)
        yield scrub.METHOD
    yield "### Between cores"
    yield table(results, BETWEEN_CORES)
    yield CORES_METHOD
    yield from peak_memory(results)
    yield "### Latency by percentile"
    yield "Each chart is the round with the middle p99, and links to its report. `runs/` has the generator's results."
    for name in (name for name, row in ROWS.items() if row.charted and row.kind != "sweep"):
        if (results.path.parent / "reports" / name / "publish-latency.svg").exists():
            yield f"`{name}`. {when(results, name)}"
            yield f"[![Publish latency](reports/{name}/publish-latency.svg)](reports/{name}/index.html)"
    yield "### Cross-check with Kafka's own tools"
    yield (
        "One producer and one consumer of 1 KiB records in 16 KiB batches, by `skidway bench` and by\n"
        "`kafka-producer-perf-test` and `kafka-consumer-perf-test`. The counts must be equal. The Java tools spend\n"
        "more on each record and start cold on their one core, so their rates are a floor for the broker's."
    )
    yield table(results, CROSS_CHECKED, ours="`skidway bench`")


def when(results: Results, row: str) -> str:
    if row not in results.rows:
        return f"Not measured yet: run `scripts/compare.sh --only {row}`."
    failed = " **The row failed.**" if results.rows[row]["errors"] else ""
    return f"Measured on Skidway {plain(results.build(row))}.{failed}"


def against_rate(results: Results) -> Iterator[str]:
    yield "### Latency against rate"
    yield when(results, "sweep")
    directory = results.path.parent
    if "sweep" in results.rows and (directory / "reports" / "sweep").exists():
        for name in ("p99", "p50"):
            chart = f"reports/sweep/publish-{name}-against-rate.svg"
            yield f"[![Publish {name} against rate]({chart})](reports/sweep/index.html)"
        yield sweep.table(directory / "runs")
        yield SWEEP_METHOD


def peak_memory(results: Results) -> Iterator[str]:
    cells = [
        [
            f"`{row.name}`" + ("" if contender.name == "skidway" else f", `{contender.name}`"),
            *(spread(results.values(row.name, contender.name, metric)) for metric in ("before_mib", "peak_mib")),
            measured(results, row.name),
        ]
        for row in ROWS.values()
        for contender in row.contenders
        if contender.broker == "skidway" and results.values(row.name, contender.name, "peak_mib")
    ]
    if cells:
        yield "### Memory under each load"
        yield without_empty_columns(["Load", "Before, MiB", "Peak, MiB", "Measured"], cells)
        yield MEMORY_METHOD


def three_nodes(results: Results) -> Iterator[str]:
    yield "## Three nodes against three of Apache Kafka"
    yield from origin(results, "scripts/compare-cluster.sh")
    if results.rows:
        yield table(results, REPLICATED)
        yield CLUSTER_METHOD


def growth(results: Results) -> Iterator[str]:
    yield "## As partitions, data and connections grow"
    yield from origin(results, "scripts/scale.sh")
    if results.rows:
        yield table(results, SCALE)
        yield (
            "All under `ulimit -n 20000`. A restart ends when every partition answers. The kill comes during writes\n"
            "at 100 MiB/s, and the page cache is dropped after it. Each of the million connections gets one answer."
        )
        yield "### Growth and neighbours"
        yield tally(results, GROWTH)
        yield table(results, GROWTH)
        yield GROWTH_METHOD


def long_run(results: Results) -> Iterator[str]:
    yield "## While retention deletes"
    yield from origin(results, "scripts/compare.sh --retention 30m")
    if not results.rows:
        return
    yield "100 MiB/s with consumers at the tail, and retention checked every 5 s. Medians of each sixth of the run."
    columns = {
        "minute": "Up to minute",
        "written_mib": "Written, MiB",
        "disk_mib": "On disk, MiB",
        "resident_mib": "Memory, MiB",
        "publish_p99": "Publish p99, ms",
        "end_to_end_p99": "End-to-end p99, ms",
    }
    periods = [samples[0] for samples in results.rows["retention"]["samples"].values()]
    cells = [[figure(period[name]) if name in period else "" for name in columns] for period in periods]
    yield grid(list(columns.values()), cells)
    yield table(results, RETENTION)
    yield "[![Publish p99 over time](reports/retention/publish-p99.svg)](reports/retention/index.html)"


def origin(results: Results, command: str) -> Iterator[str]:
    """Where and when the rows were measured, and what went wrong."""
    if not results.rows:
        yield f"Not measured yet: run `{command}`."
        return
    rows_by_origin = defaultdict(list)
    for name, row in results.rows.items():
        words = f"Skidway {row['version']} on {row['date']}, in windows of {figure(row['seconds'])} s."
        words += f" It chose the {row['io']} host ({row.get('io_reason')})." if "io" in row else ""
        rows_by_origin[plain(f"{words} {row['machine']}.")].append(name)
    for words, names in rows_by_origin.items():
        words = " ".join(
            [words, *{kafka_in(results.rows[name]): None for name in names if "kafka" in results.rows[name]}]
        )
        yield words if len(rows_by_origin) == 1 else f"Rows {', '.join(names)}: {words}"
    yield f"Every round is in [{results.path.name}]({results.path.name})."
    if errors := [
        f"- **{name} failed.** {plain(error)}" for name, row in results.rows.items() for error in row["errors"]
    ]:
        yield "\n".join(errors)


def kafka_in(row: Json) -> str:
    words = f"Kafka {row['kafka']} on {row['java']}, warmed for {figure(row['kafka_warmup_seconds'])} s"
    return plain(words + (", with the page cache kept full." if row["cache_filled"] else "."))


def other_files(directory: Path, ours: set[Path]) -> Iterator[str]:
    items = []
    for path in sorted(set(directory.glob("*.json")) - ours):
        item = f"- [{plain(path.name)}]({quote(path.name)})"
        with suppress(ValueError, LookupError, TypeError):
            item += f": {plain(json.loads(path.read_bytes())['summary'])}"
        items.append(item)
    if items:
        yield "## Other measurements"
        yield "\n".join(items)

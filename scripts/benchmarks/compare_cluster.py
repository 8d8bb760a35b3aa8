"""Runs three nodes of Skidway and three of Apache Kafka on this machine, and writes results/.

The default takes about 7 minutes and needs a quiet machine, kcat, Java 17 and Maven.
"""

import argparse
import sys
from contextlib import ExitStack, closing, nullcontext

from harness.broker import Fault

from . import machine, measure, outage, page, text
from .compare import BROKERS, SHORT_STEP
from .measure import Length
from .nodes import NODE_COUNT, REPLICATION, Nodes, kafka_nodes, skidway_nodes
from .results import DEFAULT_DIRECTORY, Results, Sample
from .rig import FAILURES, Rig, parser, positive, prepared, say, subset_of
from .rows import KAFKA, KAFKA_SYNCED, SKIDWAY, Contender
from .servers import kafka_provenance
from .targets import REPLICATED

# Each node leads as many partitions as the others.
WORKLOADS = {"bulk": "bulk --partitions 6", "wide": "wide --partitions 99"}
ROWS = (*WORKLOADS, "outage")


def throughput(rig: Rig, nodes: Nodes, row: str, contender: Contender, length: Length, check: bool) -> Sample:
    flushes: list[float] = []

    def after() -> None:
        flushes.append(machine.flush())
        names = [each["topic"] for each in nodes.metadata()["topics"] if each["topic"].startswith("bench-")]
        if not names or not all(map(nodes.is_whole, names)):
            raise Fault("a leader or an in-sync set changed under load")

    arguments = f"{WORKLOADS[row]} {REPLICATION} {contender.arguments} {'' if check else '--no-check'}"
    arguments += f" --warmup {length.warmup:.3f}s --duration {length.flat_out:.3f}s"
    outcome = rig.bench(nodes.servers[0], arguments, lambda: machine.settle(rig.directory, 0.3), after)
    # The generator waits for its core because the nodes are using it, which is no limit of its own.
    sample = {name: value for name, value in measure.figures(outcome).items() if not name.startswith("generator")}
    return sample | measure.write_rates(outcome, length, flushes[0])


def warm_up(rig: Rig, kafka: Nodes, seconds: float) -> None:
    """Small requests call the common code most often; then each workload gets its turn."""
    runs = [
        (f"{workload} {each.arguments}", 1 / 16) for workload in WORKLOADS.values() for each in (KAFKA, KAFKA_SYNCED)
    ]
    for arguments, share in [("small --partitions 6", 3 / 4), *runs]:
        window = f"--warmup 0 --duration {seconds * share:.3f}s --no-check"
        rig.bench(kafka.servers[0], f"{arguments} {REPLICATION} {window}")
    say(f"Kafka is warm, after {seconds:g} s of load")


def run_round(
    rig: Rig,
    clusters: dict[str, Nodes],
    filler: machine.CacheFiller,
    options: argparse.Namespace,
    row: str,
    number: int,
    results: Results,
) -> None:
    contenders = (SKIDWAY, KAFKA) if row == "outage" else (SKIDWAY, KAFKA_SYNCED, KAFKA)
    for contender in contenders[:: -1 if number % 2 else 1]:
        if not (nodes := clusters.get(contender.broker)):
            continue
        try:
            if row == "outage":
                nodes.start()
                say("Every node runs", if_longer_than=SHORT_STEP)
                sample = outage.measure(rig, nodes, victim=number % NODE_COUNT)
            else:
                if contender.broker == "kafka":
                    filler.top_up()
                check = number == 0 and contender.broker == "skidway"
                sample = throughput(rig, nodes, row, contender, Length(options.seconds), check)
            results.add(row, contender.name, sample)
            say(f"{row}, {contender.name}: {text.in_one_line(sample)}")
            if row != "outage":
                with filler.filling() if contender.broker == "kafka" else nullcontext():
                    nodes.wait_for_deletions()
                say("The topic is gone", if_longer_than=SHORT_STEP)
        except FAILURES as error:
            results.add_error(row, contender.name, error)
            say(f"{row}, {contender.name} FAILED: {error}")


def main() -> int:
    flags = parser("scripts/compare-cluster.sh", __doc__)
    flags.add_argument("--only", type=subset_of(ROWS), default=ROWS, metavar="ROW,...", help=", ".join(ROWS))
    flags.add_argument(
        "--brokers", type=subset_of(BROKERS), default=BROKERS, metavar="LIST", help="with one alone, nothing is written"
    )
    flags.add_argument("--kafka-warmup", type=positive(float), default=100, metavar="SECONDS", help="(100)")
    options = flags.parse_args()
    directory = options.results or DEFAULT_DIRECTORY
    results = Results(directory, "compare-cluster")
    has_kafka = "kafka" in options.brokers
    with prepared(options.data_dir, ["kcat", "java"] if has_kafka else ["kcat"]) as rig, ExitStack() as stack:
        provenance = rig.provenance() | {"seconds": options.seconds}
        makers = {"skidway": skidway_nodes, "kafka": kafka_nodes}
        clusters = {name: stack.enter_context(closing(makers[name](rig))) for name in options.brokers}
        filler = machine.CacheFiller(rig.directory)
        if has_kafka:
            provenance |= kafka_provenance(options.kafka_warmup, cache_filled=True)
            with filler.filling():
                clusters["kafka"].start()
                say("Kafka has started")
                warm_up(rig, clusters["kafka"], options.kafka_warmup)
                clusters["kafka"].wait_for_deletions()
            say("The page cache is full")
        for nodes in clusters.values():
            nodes.start()
        # The kills come last, since a restarted JVM is cold again.
        for row in (row for row in ROWS if row in options.only):
            results.renew(row, provenance)
            for number in range(options.rounds):
                run_round(rig, clusters, filler, options, row, number, results)
            if len(clusters) == len(BROKERS):
                results.save()
                page.write(directory)
    print(text.table(results, [line for line in REPLICATED if line.row in options.only]))
    return int(results.has_new_errors())


if __name__ == "__main__":
    sys.exit(main())

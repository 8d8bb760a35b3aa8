"""Measures producers' p99 before and while a fourth node takes its share at the default throttle.

The default takes about a minute and needs a quiet machine and kcat.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from contextlib import closing

from harness.broker import Fault, wait_for

from . import machine, page, text
from .measure import figures
from .nodes import NODE_COUNT, REPLICATION, Nodes
from .results import DEFAULT_DIRECTORY, Results, Sample
from .rig import Rig, parser, positive, prepared, say
from .servers import Server, Skidway

ROW, TOPIC = "filling", "kept"
PHASES = ("before", "during")
TARGET = 2
# The fourth node runs through both phases, so that only the copying differs.
SETTINGS = ("skidway.balance.enable=false", "skidway.balance.delay.ms=200")
PARTITIONS = 12
WARMUP = 1
# Only to choose a backlog that outlasts the rounds.
DEFAULT_THROTTLE, SECONDS_BETWEEN_ROUNDS = 32 * machine.MIB, 2


def metric(server: Server, start: str) -> float:
    lines = server.metrics().splitlines()
    return sum(float(line.rsplit(" ", 1)[1]) for line in lines if line.startswith(start))


def copied_to(server: Server) -> float:
    return metric(server, f'skidway_topic_size_bytes{{topic="{TOPIC}"')


def produce(rig: Rig, newcomer: Server, options: argparse.Namespace) -> Sample:
    """The measured topic is on all four nodes, so its producers also wait for the one that is copying."""
    readings: list[tuple[float, float]] = []

    def read() -> None:
        readings.append((time.monotonic(), copied_to(newcomer)))

    shape = f"--producers 4 --partitions {PARTITIONS} --record-size 1KiB --batch-records 1 --rate {options.rate}"
    window = f"--warmup {WARMUP}s --duration {options.seconds:.3f}s"
    outcome = rig.bench(newcomer, f"{shape} {REPLICATION} {window} --no-check", read, read)
    (began, before), (ended, after) = readings
    return figures(outcome) | {"copied_mib_per_second": (after - before) / machine.MIB / (ended - began)}


def measure(rig: Rig, options: argparse.Namespace) -> Iterator[tuple[str, Sample]]:
    *old, newcomer = (Skidway(rig.binary, rig.directory, rig.cores, SETTINGS) for _ in range(NODE_COUNT + 1))
    with closing(Nodes(old)) as nodes, newcomer:
        nodes.start()
        seconds = options.rounds * (WARMUP + options.seconds + SECONDS_BETWEEN_ROUNDS) + SECONDS_BETWEEN_ROUNDS
        backlog = int(DEFAULT_THROTTLE * seconds * (NODE_COUNT + 1) / NODE_COUNT)
        shape = f"--partitions {PARTITIONS} --batch-records 60 --consumers 1 --join-groups=false --backlog {backlog}"
        rig.bench(old[0], f"{shape} {REPLICATION} --duration 2m --topic {TOPIC} --keep-topic --no-check")
        say(f"{backlog / machine.GIB:.2f} GiB are on each of three nodes")
        nodes.admit(newcomer)
        machine.settle(rig.directory)
        for _ in range(options.rounds):
            yield "before", produce(rig, newcomer, options)
        enable = "--alter --entity-type brokers --entity-default --add-config skidway.balance.enable=true"
        machine.output_of(rig.binary, "configs", *enable.split(), "--bootstrap-server", nodes.addresses)
        wait_for("the new node is being filled", lambda: copied_to(newcomer), interval=0.1)
        for _ in range(options.rounds):
            sample = produce(rig, newcomer, options)
            if not metric(newcomer, "skidway_moving_partitions") or sample["copied_mib_per_second"] <= 0:
                raise Fault("the new node was not being filled throughout a round")
            yield "during", sample


def table(results: Results) -> str:
    metrics = {"p50, ms": "publish_p50", "p99, ms": "publish_p99", "Copied, MiB/s": "copied_mib_per_second"}
    rows = [[phase, *(text.spread(results.values(ROW, phase, it)) for it in metrics.values())] for phase in PHASES]
    return text.grid(["Filling", *metrics], rows)


def summary(results: Results) -> str:
    before, during = (results.median(ROW, phase, "publish_p99") or 1 for phase in PHASES)
    copied = results.median(ROW, "during", "copied_mib_per_second") or 0
    verdict = "met" if during <= TARGET * before else "MISSED"
    return (
        f"With four nodes on one disk, producers' p99 is {text.figure(before)} ms before the new one is filled and "
        f"{text.figure(during)} ms while it copies {text.figure(copied)} MiB/s (within {TARGET} times: {verdict})."
    )


def publish(results: Results) -> None:
    results.save()
    saved = json.loads(results.path.read_text()) | {"summary": summary(results)}
    results.path.write_text(json.dumps(saved, indent=1) + "\n")
    page.write(results.path.parent)


def main() -> int:
    flags = parser("scripts/filling.sh", __doc__)
    flags.add_argument("--rate", type=positive(int), default=1000, help="produce requests a second (1000)")
    options = flags.parse_args()
    directory = options.results or DEFAULT_DIRECTORY
    results = Results(directory, ROW)
    with prepared(options.data_dir, ["kcat"]) as rig:
        results.renew(ROW, rig.provenance() | {"seconds": options.seconds, "rate": options.rate})
        for phase, sample in measure(rig, options):
            results.add(ROW, phase, sample)
            say(f"{phase}: {text.in_one_line(sample)}")
    publish(results)
    print(table(results), summary(results), sep="\n\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())

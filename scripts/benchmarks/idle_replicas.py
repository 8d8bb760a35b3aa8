"""What a produce to one partition costs three nodes that also replicate many idle ones."""

import argparse
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from harness.broker import Fault, wait_for

from . import machine, topics
from .measure import Length, figures
from .nodes import NODE_COUNT, REPLICATION, Nodes, skidway_nodes
from .results import Sample
from .rig import Rig, say

PARTITION_COUNTS = (200, 2000)
ONE_AT_A_TIME = "--producers 1 --partitions 1 --batch-records 1 --in-flight 1"


def measure(rig: Rig, options: argparse.Namespace) -> Iterator[tuple[str, Sample]]:
    """One cluster grows, since a second could be neither paused nor left to use the same cores."""
    with closing(skidway_nodes(rig)) as nodes:
        nodes.start()
        ports = [server.port for server in nodes.servers]
        # The one that is written to.
        existing = 1
        idle_topics = []
        for count in PARTITION_COUNTS:
            topic, added = f"idle-{count}", max(int(count * options.fraction) - existing, 1)
            topics.create(ports[0], [topic], added, NODE_COUNT)
            topics.write_to_each(ports, topic, added)
            wait_for("the idle partitions are in sync", partial(nodes.is_whole, topic), interval=0.2)
            existing += added
            say(f"{existing:,} partitions are replicated")
            idle_topics.append(topic)
            for _ in range(options.rounds):
                sample = produce(rig, nodes, Length(options.seconds, half_window=True))
                if not all(map(nodes.is_whole, idle_topics)):
                    raise Fault("a leader or an in-sync set of an idle partition changed")
                yield str(count), sample


def produce(rig: Rig, nodes: Nodes, length: Length) -> Sample:
    readings = []

    def read_cpu() -> None:
        readings.append(sum(server.cpu_seconds() for server in nodes.servers))

    def before() -> None:
        machine.settle(rig.directory, 0.3)
        read_cpu()

    window = f"--warmup 0 --duration {length.flat_out:.3f}s"
    outcome = rig.bench(nodes.servers[0], f"{ONE_AT_A_TIME} {REPLICATION} {window}", before, read_cpu)
    cpu = (readings[1] - readings[0]) / outcome["all_produced_records"]
    return {"cpu_us": cpu * machine.MICROSECONDS, "publish_p50": figures(outcome)["publish_p50"]}

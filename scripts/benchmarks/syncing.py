"""Rounds on brokers of their own, of which Kafka's syncs every write, those of its coordinators too."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from .results import Sample
from .rig import Rig, say
from .servers import KAFKA_ALONE, KAFKA_JVM_TUNING, Kafka, Server

# For every topic, so the internal ones too.
KAFKA_SYNCING = "log.flush.interval.messages=1"
LONGEST_WARMUP = 40


@dataclass(frozen=True)
class SyncingPair:
    rig: Rig
    # The arguments of `skidway bench` that warm Kafka.
    warming: str
    kafka_settings: Sequence[str] = ()

    def run(
        self,
        brokers: Collection[str],
        overrides: Sequence[str],
        rounds: int,
        warmup: float,
        trial: Callable[[Server, int], Sample],
    ) -> Iterator[tuple[str, Sample]]:
        """A trial is told the number of its round."""
        rig = self.rig
        with ExitStack() as stack:
            servers: dict[str, Server] = {}
            if "skidway" in brokers:
                servers["skidway"] = stack.enter_context(rig.skidway(overrides))
            if "kafka" in brokers:
                settings = (*KAFKA_ALONE, KAFKA_SYNCING, *self.kafka_settings)
                kafka = Kafka(rig.directory, rig.cores[:1], KAFKA_JVM_TUNING, settings)
                servers["kafka-synced"] = stack.enter_context(kafka)
            for server in servers.values():
                server.start()
                if isinstance(server, Kafka):
                    rig.bench(server, f"{self.warming} --warmup 0 --duration {warmup:.3f}s --no-check")
                    say(f"Kafka is warm, after {warmup:g} s of {self.warming}")
                    server.wait_for_deletions()
                server.pause()
            for number in range(rounds):
                for name, server in list(servers.items())[:: -1 if number % 2 else 1]:
                    with server.awake():
                        sample = trial(server, number)
                        server.wait_for_deletions()
                    yield name, sample

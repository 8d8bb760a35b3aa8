"""Transactions a second and the latency of a commit, on two brokers that sync every step."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack

from . import machine
from .measure import Length
from .results import Sample
from .rig import Rig, say
from .servers import KAFKA_ALONE, KAFKA_JVM_TUNING, Kafka, Server

# For every topic, so `__transaction_state` too.
KAFKA_SYNCING = "log.flush.interval.messages=1"
LONGEST_WARMUP = 40

METHOD = f"""\
- The row `transactions` has brokers of its own, and Kafka's has `{KAFKA_SYNCING}`, so that its coordinator syncs too.
  It is warmed on this workload alone, for up to {LONGEST_WARMUP} s. Both are driven with `transaction.version` 2,
  as by Java. A commit's latency is that of EndTxn, each broker's at its own highest rate. The next transaction's
  first write waits for the markers, and Kafka looks for those every 20 ms, which is its default."""


def measure(
    rig: Rig, brokers: Collection[str], overrides: Sequence[str], length: Length, rounds: int, warmup: float
) -> Iterator[tuple[str, Sample]]:
    with ExitStack() as stack:
        servers: dict[str, Server] = {}
        if "skidway" in brokers:
            servers["skidway"] = stack.enter_context(rig.skidway(overrides))
        if "kafka" in brokers:
            kafka = Kafka(rig.directory, rig.cores[:1], KAFKA_JVM_TUNING, (*KAFKA_ALONE, KAFKA_SYNCING))
            servers["kafka-synced"] = stack.enter_context(kafka)
        for server in servers.values():
            server.start()
            if isinstance(server, Kafka):
                # More producers than in the rounds, so that the JVM sees more transactions.
                rig.bench(server, f"transactions --producers 128 --warmup 0 --duration {warmup:.3f}s --no-check")
                say(f"Kafka is warm, after {warmup:g} s of transactions")
                server.wait_for_deletions()
            server.pause()
        for number in range(rounds):
            for name, server in list(servers.items())[:: -1 if number % 2 else 1]:
                with server.awake():
                    sample = trial(rig, server, length, check=number == 0)
                    server.wait_for_deletions()
                yield name, sample


def trial(rig: Rig, server: Server, length: Length, check: bool) -> Sample:
    arguments = f"transactions {length.arguments('flat out')}" + ("" if check else " --no-check")
    outcome = rig.bench(server, arguments, lambda: machine.settle(rig.directory, 0.5))
    transactions = outcome["transactions"]
    sample: Sample = {"transactions_per_second": transactions["committed"] / outcome["seconds"]}
    if latency := transactions["commit_latency"]:
        sample |= {"commit_p50": latency["p50"], "commit_p99": latency["p99"]}
    return sample | ({"generator_was_limit": 1} if outcome["generator"]["limit"] else {})

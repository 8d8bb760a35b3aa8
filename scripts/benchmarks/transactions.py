"""Transactions a second and the latency of a commit, on two brokers that sync every step."""

from collections.abc import Collection, Iterator, Sequence

from . import machine
from .measure import Length
from .results import Sample
from .rig import Rig
from .servers import Server
from .syncing import KAFKA_SYNCING, LONGEST_WARMUP, SyncingPair

METHOD = f"""\
- The row `transactions` has brokers of its own, and Kafka's has `{KAFKA_SYNCING}`, so that its coordinator syncs too.
  It is warmed on this workload alone, for up to {LONGEST_WARMUP} s. Both are driven with `transaction.version` 2,
  as by Java. A commit's latency is that of EndTxn, each broker's at its own highest rate. The next transaction's
  first write waits for the markers, and Kafka looks for those every 20 ms, which is its default."""


def measure(
    rig: Rig, brokers: Collection[str], overrides: Sequence[str], length: Length, rounds: int, warmup: float
) -> Iterator[tuple[str, Sample]]:
    # More producers than in the rounds, so that the JVM sees more transactions.
    pair = SyncingPair(rig, "transactions --producers 128")
    return pair.run(brokers, overrides, rounds, warmup, lambda server, number: trial(rig, server, length, number == 0))


def trial(rig: Rig, server: Server, length: Length, check: bool) -> Sample:
    arguments = f"transactions {length.arguments('flat out')}" + ("" if check else " --no-check")
    outcome = rig.bench(server, arguments, lambda: machine.settle(rig.directory, 0.5))
    transactions = outcome["transactions"]
    sample: Sample = {"transactions_per_second": transactions["committed"] / outcome["seconds"]}
    if latency := transactions["commit_latency"]:
        sample |= {"commit_p50": latency["p50"], "commit_p99": latency["p99"]}
    return sample | ({"generator_was_limit": 1} if outcome["generator"]["limit"] else {})

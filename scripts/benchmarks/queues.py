"""Records accepted a second in a share group, on two brokers that sync every record and acknowledgement."""

import json
from collections.abc import Collection, Iterator, Sequence

from harness.broker import Fault

from . import machine
from .measure import Length
from .results import Sample
from .rig import Rig
from .servers import Kafka, Server
from .syncing import KAFKA_SYNCING, LONGEST_WARMUP, SyncingPair

STATE_TOPIC = "__share_group_state"
KAFKA_LONE_STATE = ("share.coordinator.state.topic.replication.factor=1", "share.coordinator.state.topic.min.isr=1")

METHOD = f"""\
- The row `queue` has brokers of its own too, and Kafka's again has `{KAFKA_SYNCING}`, which covers
  `{STATE_TOPIC}`. It is warmed on this workload alone, for up to {LONGEST_WARMUP} s. The settings of share groups
  are the defaults on both. As in Java, a fetch asks for 500 records and accepts those of the last one. A record counts
  once the broker has confirmed that. The latency is that of such a fetch, each broker's at its own highest rate."""


def measure(
    rig: Rig, brokers: Collection[str], overrides: Sequence[str], length: Length, rounds: int, warmup: float
) -> Iterator[tuple[str, Sample]]:
    # Small fetches, so that the JVM sees more of them.
    pair = SyncingPair(rig, "queue --poll-records 100", KAFKA_LONE_STATE)
    return pair.run(brokers, overrides, rounds, warmup, lambda server, _: trial(rig, server, length))


def trial(rig: Rig, server: Server, length: Length) -> Sample:
    outcome = rig.bench(server, f"queue {length.arguments('flat out')}", lambda: machine.settle(rig.directory, 0.5))
    if isinstance(server, Kafka):
        ensure_state_is_synced(rig, server)
    sample: Sample = {"accepted_per_second": outcome["consumed"]["records_per_second"]}
    if latency := outcome["queue"]["acknowledge_latency"]:
        sample |= {"acknowledge_p50": latency["p50"], "acknowledge_p99": latency["p99"]}
    return sample | ({"generator_was_limit": 1} if outcome["generator"]["limit"] else {})


def ensure_state_is_synced(rig: Rig, kafka: Kafka) -> None:
    flags = ("--describe", "--all", "--json", "--topic", STATE_TOPIC, *kafka.connection(tls=False))
    settings = json.loads(machine.output_of(rig.binary, "configs", *flags))[0]["configs"]
    if not any(setting["name"] == "flush.messages" and setting["value"] == "1" for setting in settings):
        raise Fault(f"Kafka does not sync {STATE_TOPIC}")

"""Shows that no synced append waits for some other event to wake the broker.

Each run starts a fresh broker, on one core or two, and librdkafka sends it acks=all appends one
at a time on an otherwise silent connection. An executor that goes to sleep with work to do then
has nothing to wake it. The soak fails if any answer takes longer than the limit.
"""

import argparse
import random
import time

from harness.broker import Fault, running_broker, usable_cores
from soak.librdkafka import Admin, Sender, succeed

PARTITIONS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", type=int, default=100, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=2, help="of each run; default: %(default)s")
    parser.add_argument("--limit-ms", type=float, default=500, help="the longest answer; default: %(default)s")


def time_appends(sender: Sender, seconds: float, limit_ms: float, choices: random.Random) -> list[float]:
    """Each answer's time in milliseconds."""
    times = []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        # A pause now and then lets the broker go idle. The large size skips the journal.
        if choices.random() < 0.002:
            time.sleep(choices.uniform(0, 0.05))
        value = bytes(500_000 if choices.random() < 0.005 else 1024)
        sent = time.perf_counter()
        answer = sender.send(choices.randrange(PARTITIONS), value)
        times.append(1000 * (time.perf_counter() - sent))
        if answer.error():
            raise Fault(f"an append failed: {answer.error()}")
        if times[-1] > limit_ms:
            raise Fault(f"append {len(times)} stalled for {times[-1]:.0f} ms")
    return times


def run(arguments: argparse.Namespace) -> dict[str, object]:
    choices = random.Random(arguments.seed)
    times = []
    for turn in range(arguments.runs):
        with running_broker({}, cores=usable_cores()[: 1 + turn % 2]) as broker:
            admin = Admin(broker.address)
            succeed("create a topic", admin.create_topic("stall", PARTITIONS, {}))
            del admin
            times += time_appends(Sender(broker.address, "stall"), arguments.seconds, arguments.limit_ms, choices)
    times.sort()
    return {
        "runs": arguments.runs,
        "appends": len(times),
        **{f"p{share:g}_ms": round(times[int(len(times) * share / 100)], 2) for share in (50, 99, 99.9)},
        "max_ms": round(times[-1], 2),
        **{f"over_{limit}_ms": sum(taken > limit for taken in times) for limit in (10, 100)},
    }

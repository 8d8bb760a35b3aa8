"""How soon a broker with many partitions serves again after a clean stop."""

import os
import random
import signal
import time
from collections.abc import Iterator, Sequence

from harness.broker import Fault

from . import batch, machine, topics, wire
from .results import Sample
from .rig import Rig, say
from .servers import Server

TOPIC = "kept"
PARTITION_COUNTS = (1000, 10_000)


def measure(rig: Rig, overrides: Sequence[str], rounds: int) -> Iterator[tuple[str, Sample]]:
    for partitions in PARTITION_COUNTS:
        with rig.skidway(overrides) as server:
            server.start()
            topics.create(server.port, [TOPIC], partitions)
            topics.write_to_each([server.port], TOPIC, partitions)
            say(f"{partitions:,} partitions have a record each")
            for number in range(rounds):
                yield str(partitions), restart(server, partitions, records=partitions + number)


def restart(server: Server, partitions: int, records: int) -> Sample:
    """`records` were acknowledged before the stop, and this adds one."""
    process = server.process
    server.stop(signal.SIGTERM)
    if process.returncode != 0:
        raise Fault(f"after SIGTERM the broker's exit status was {process.returncode}")
    machine.settle(server.directory.parent, 0.3)
    partition, value = random.randrange(partitions), os.urandom(100)
    new = batch.of_one(value)

    launched = server.launch()
    offset = server.wait_until(lambda: topics.produce(server.port, TOPIC, [partition], new))[partition]
    fetch = topics.fetch_request(TOPIC, [partition], offset)
    server.wait_until(lambda: value in (wire.ask(server.port, fetch) or b""))
    serving = time.monotonic()
    held = server.wait_until(lambda: wire.records_held(server.port, TOPIC, partitions))
    whole = time.monotonic()

    if held <= records:
        raise Fault(f"{records + 1} records were acknowledged, and {held} are there after the start")
    return {"serving_ms": (serving - launched) * 1000, "start_ms": (whole - launched) * 1000, "partition": partition}

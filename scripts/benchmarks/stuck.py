"""What consumers that never read their sockets cost their neighbours, and whether the memory comes back."""

import argparse
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack

from harness.broker import PATIENCE, Fault

from . import machine, topics, wire
from .machine import MIB
from .measure import Length, figures
from .results import Sample
from .rig import Rig
from .servers import Server
from .targets import MEMORY_BACK, STUCK_COUNTS

TOPIC = "unread"
PARTITIONS = 16
FETCH = topics.fetch_request(TOPIC, range(PARTITIONS), 0)
HEALTHY = "latency --rate 1000 --consumers 1 --join-groups=false"
SECONDS_TO_GIVE_BACK = 60


def measure(rig: Rig, options: argparse.Namespace) -> Iterator[tuple[str, Sample]]:
    with rig.skidway() as server:
        server.start()
        backlog = f"--partitions {PARTITIONS} --consumers 1 --join-groups=false --backlog {2 * PARTITIONS * MIB}"
        rig.bench(server, f"{backlog} --topic {TOPIC} --keep-topic")
        if len(wire.ask(server.port, FETCH) or b"") < PARTITIONS * MIB / 2:
            raise Fault("the stuck consumers' fetch does not bring a large answer")
        at_start = None
        for _ in range(options.rounds):
            for count in (0, *STUCK_COUNTS):
                sample = beside(rig, server, count and max(int(count * options.fraction), 1), Length(options.seconds))
                yield f"beside-{count}" if count else "alone", sample
                at_start = at_start or server.resident_mib()
        assert at_start
        yield "start", {"resident_mib": at_start}
        yield "peak", {"resident_mib": server.peak_mib()}
        left = time.monotonic()
        deadline = left + SECONDS_TO_GIVE_BACK * min(options.fraction, 1)
        while server.resident_mib() > MEMORY_BACK * at_start and time.monotonic() < deadline:
            time.sleep(0.5)
        yield "afterwards", {"resident_mib": server.resident_mib(), "waited_seconds": time.monotonic() - left}


def beside(rig: Rig, server: Server, count: int, length: Length) -> Sample:
    """The healthy clients' figures. The others fetch inside the window, since their arrival may be the worst of it."""
    links: list[socket.socket] = []
    fetching: list[socket.socket] = []

    def fetch() -> None:
        for link in links:
            link.sendall(FETCH)
            fetching.append(link)

    warmup = length.warmup / 2
    arrival = threading.Timer(warmup + length.seconds / 10, fetch)

    with ExitStack() as stack:

        def before() -> None:
            for _ in range(count):
                links.append(stack.enter_context(socket.create_connection(("127.0.0.1", server.port), PATIENCE)))
                # A reset frees at once what the kernel holds for the connection.
                links[-1].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            machine.settle(rig.directory, 0.3)
            arrival.start()

        stack.callback(arrival.cancel)
        outcome = rig.bench(server, f"{HEALTHY} --warmup {warmup:.3f}s --duration {length.seconds:.3f}s", before)
        arrival.join()
    if len(fetching) != count:
        raise Fault(f"only {len(fetching)} of {count} consumers could send their fetch")
    server.wait_for_deletions()
    return figures(outcome)

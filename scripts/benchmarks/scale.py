"""Measures Skidway as partitions, data and connections grow, and writes results/.

The default takes about 7 minutes and needs a quiet machine and kcat.
"""

import argparse
import resource
import signal
import socket
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from harness.broker import PATIENCE, Fault

from . import deletion, idle_replicas, machine, page, stuck, text, wire
from .measure import Length, figures
from .results import DEFAULT_DIRECTORY, Results, Sample
from .rig import FAILURES, Rig, parser, positive, prepared, say, subset_of
from .targets import GROWTH, SCALE

OPEN_FILES = 20_000
CONNECTIONS_AT_ONCE = 100

# Each contender's name and figures, as they are measured.
Samples = Iterator[tuple[str, Sample]]


def partitions(rig: Rig, options: argparse.Namespace) -> Samples:
    length = Length(options.seconds)
    shape = "--producers 16 --record-size 1KiB --batch-records 1 --acks all"
    shape += f" --warmup {length.warmup:.3f}s --duration {length.flat_out:.3f}s"
    with rig.skidway() as server:
        server.start()
        for number in range(options.rounds):
            for count in (1, 100, 1000):
                outcome = rig.bench(server, f"{shape} --partitions {count}" + (" --no-check" if number else ""))
                server.wait_for_deletions()
                yield str(count), {"batches_per_second": outcome["produced"]["batches_per_second"], **figures(outcome)}


def restart(rig: Rig, options: argparse.Namespace) -> Samples:
    for _ in range(options.rounds):
        for gib in (1, 10):
            yield f"{gib}-gib", restart_after_kill(rig, int(gib * machine.GIB * options.fraction))


def restart_after_kill(rig: Rig, size: int) -> Sample:
    """The data gets time to be synced, and the kill comes in the midst of further writes."""
    with rig.skidway() as server:
        server.start()
        outcome = rig.bench(
            server,
            f"backlog-busy --backlog {size} --duration 250ms --topic kept --keep-topic --no-check",
            before=lambda: time.sleep(2),
            after=lambda: server.stop(signal.SIGKILL),
        )
        machine.evict(server.data)
        workload = outcome["workload"]
        seconds = server.start(lambda: wire.records_held(server.port, "kept", workload["partitions"]))
        held = wire.records_held(server.port, "kept", workload["partitions"]) or 0
        acknowledged = size // workload["record_size"] + outcome["all_produced_records"]
        if held < acknowledged:
            raise Fault(f"{acknowledged} records were acknowledged, and {held} are there after the kill")
        return {"start_ms": seconds * 1000, "records": held}


def size(rig: Rig, options: argparse.Namespace) -> Samples:
    for count in (1000, 10_000):
        yield str(count), partitions_and_connections(rig, max(int(count * options.fraction), 1))


def partitions_and_connections(rig: Rig, count: int) -> Sample:
    """Every connection writes, every partition is written to, and every record is read back."""
    with rig.skidway() as server:
        server.start()
        resident = []
        shape = f"--producers {count} --partitions {count} --batch-records 1 --acks all --rate {count}"
        rig.bench(
            server,
            f"{shape} --warmup 0 --duration 2s --topic kept --keep-topic",
            after=lambda: resident.append(server.resident_mib()),
        )
        return {"resident_mib": resident[0]}


def churn(rig: Rig, options: argparse.Namespace) -> Samples:
    groups = max(int(100_000 * options.fraction) // CONNECTIONS_AT_ONCE, 1)
    with rig.skidway() as server:
        server.start()
        for tenth in range(1, 11):
            for _ in range(groups):
                open_ask_and_reset(server.port)
            time.sleep(0.2)
            connections = tenth * groups * CONNECTIONS_AT_ONCE
            yield f"tenth-{tenth}", {"connections": connections, "resident_mib": server.resident_mib()}


def open_ask_and_reset(port: int) -> None:
    with ExitStack() as stack:
        connections = [stack.enter_context(socket.socket()) for _ in range(CONNECTIONS_AT_ONCE)]
        for connection in connections:
            # A reset leaves no TIME_WAIT behind, which would use up the ephemeral ports.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", PATIENCE, 0))
            connection.connect(("127.0.0.1", port))
            connection.sendall(wire.API_VERSIONS)
        if not all(connection.recv(4096) for connection in connections):
            raise Fault("the broker closed a connection without answering")


ROWS: dict[str, Callable[[Rig, argparse.Namespace], Samples]] = {
    "partitions": partitions,
    "restart": restart,
    "size": size,
    "churn": churn,
    "deletion": deletion.measure,
    "idle-replicas": idle_replicas.measure,
    "stuck": stuck.measure,
}


def main() -> int:
    flags = parser("scripts/scale.sh", __doc__)
    flags.add_argument(
        "--only", type=subset_of(list(ROWS)), default=list(ROWS), metavar="ROW,...", help=", ".join(ROWS)
    )
    flags.add_argument(
        "--fraction", type=positive(float), default=1, help="shrinks data and counts for a trial; needs --results"
    )
    options = flags.parse_args()
    if options.fraction != 1 and not options.results:
        flags.error("a trial needs --results, since the page names the full sizes")
    directory = options.results or DEFAULT_DIRECTORY
    results = Results(directory, "scale")
    with prepared(options.data_dir, ["kcat"] if "idle-replicas" in options.only else []) as rig:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
        except ValueError:
            raise Fault(f"the hard limit on open files (ulimit -Hn) must be {OPEN_FILES} or more") from None
        provenance = rig.provenance()
        for name in options.only:
            results.renew(name, provenance | {"seconds": options.seconds})
            try:
                for contender, sample in ROWS[name](rig, options):
                    results.add(name, contender, sample)
                    say(f"{name}, {contender}: {text.in_one_line(sample)}")
            except FAILURES as error:
                results.add_error(name, "skidway", error)
                say(f"{name} FAILED: {error}")
            results.save()
            page.write(directory)
    print(text.table(results, [line for line in SCALE + GROWTH if line.row in options.only]))
    return int(results.has_new_errors())


if __name__ == "__main__":
    sys.exit(main())

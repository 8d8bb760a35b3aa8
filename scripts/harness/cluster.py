"""Runs several nodes as one cluster."""

import itertools
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import wire
from harness.broker import Broker, scratch_directory, usable_cores, wait_for
from harness.wire import View

# Nothing is lost when one node is.
DURABLE = {"default.replication.factor": 3, "min.insync.replicas": 2}
_ports = itertools.count(os.getpid() * 20)


def free_port(host: str) -> int:
    """Below the ports that the kernel hands out, so that no connection takes it while its node is down."""
    while True:
        port = 10_000 + next(_ports) % 20_000
        with socket.socket() as probe:
            try:
                probe.bind((host, port))
            except OSError:
                continue
        return port


class Cluster:
    """Nodes 0 and up, of which the first three vote. Each one's `cores` and `overrides` apply at its next start."""

    def __init__(self, directory: Path, addresses: Sequence[tuple[str, str]], overrides: Mapping[str, object]) -> None:
        """Starts nothing. Each node has an address for clients and one for the quorum."""
        voters = ",".join(f"{index}@{quorum}" for index, (_, quorum) in enumerate(addresses[:3]))
        self.nodes: list[Broker] = []
        for index, (address, _) in enumerate(addresses):
            settings = {"node.id": index, "controller.quorum.voters": voters, **DURABLE, **overrides}
            node = Broker(directory / f"node-{index}", directory / f"node-{index}.log", settings)
            node.address = address
            node.cores = [usable_cores()[index % len(usable_cores())]]
            self.nodes.append(node)

    @property
    def address(self) -> str:
        """For `bootstrap.servers`."""
        return ",".join(node.address for node in self.nodes)

    def start(self, *ids: int) -> None:
        """Those nodes, or else all that are stopped. Together, since none is ready before most voters run."""
        nodes = [self.nodes[index] for index in ids] or [node for node in self.nodes if not node.process]
        for node in nodes:
            node.launch()
        for node in nodes:
            node.await_ready()

    def kill(self, index: int) -> None:
        self.nodes[index].kill()

    def terminate(self, index: int) -> None:
        self.nodes[index].terminate()

    def restart(self, index: int) -> None:
        """`kill -9`, and a new start."""
        self.kill(index)
        self.start(index)

    def stop(self) -> None:
        """Kills all that run."""
        for node in self.nodes:
            node.discard()

    def running(self) -> list[int]:
        return [index for index, node in enumerate(self.nodes) if node.process]

    def view(self, index: int) -> View | None:
        """`None` if that node does not answer."""
        try:
            return wire.view(self.nodes[index].address, timeout=5)
        except OSError:
            return None

    def wait_for_view(self, what: str, condition: Callable[[View], bool], ids: Sequence[int] = ()) -> View:
        """Until those nodes, or else all that run, tell of the same partitions, and each view meets the condition."""

        def agreed() -> View | None:
            views = [self.view(index) for index in ids or self.running()]
            first = views[0]
            fits = first and all(view and view.partitions == first.partitions and condition(view) for view in views)
            return first if fits else None

        return wait_for(what, agreed, interval=0.05)

    def wait_until_in_sync(self) -> View:
        """Until every node that runs is known, and every replica is in sync."""

        def is_whole(view: View) -> bool:
            return view.nodes == set(self.running()) and all(state.is_in_sync() for state in view.partitions.values())

        return self.wait_for_view("every replica is in sync", is_whole)


@contextmanager
def started(cluster: Cluster) -> Iterator[Cluster]:
    """No node may stop by itself. A failure carries the end of each one's log."""
    try:
        cluster.start()
        cluster.wait_until_in_sync()
        yield cluster
        for index in cluster.running():
            cluster.kill(index)
    except Exception as error:
        for index, node in enumerate(cluster.nodes):
            error.add_note(node.end_of_log(f"node {index}"))
        raise
    finally:
        cluster.stop()


@contextmanager
def running_cluster(overrides: Mapping[str, object], count: int = 3) -> Iterator[Cluster]:
    """A started cluster on loopback, with one core for each node."""
    host = "127.0.0.1"
    addresses = [(f"{host}:{free_port(host)}", f"{host}:{free_port(host)}") for _ in range(count)]
    with scratch_directory() as directory, started(Cluster(directory, addresses, overrides)) as cluster:
        yield cluster

"""Breaks a cluster of three real processes, and checks every acknowledgement.

Each node has a network namespace. librdkafka appends idempotently with acks=all, and reads as a
member of a group. A partition's leader is killed, paused, cut off or wiped, or all nodes are killed
at once or restarted in turn. Writes must go on while one node is out, and after each fault every
replica and the group must catch up. No send may fail. No record that was acknowledged or read may
be lost, doubled, reordered or replaced, and in the end each node's files must verify.
"""

import argparse
import datetime
import itertools
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from urllib.request import ProxyHandler, build_opener

from harness.broker import BINARY, TARGET, Fault, scratch_directory
from harness.cluster import Cluster, started
from harness.network import OWN_ADDRESS, Host, private_network
from soak.traffic import PARTITIONS, Traffic

NODES = [0, 1, 2]
CLIENT_PORT, QUORUM_PORT, ADMIN_PORT = 9092, 9093, 9644
# Failures are detected on the default timers. Only those that would make the run idle are shorter.
SETTINGS = {
    "auto.create.topics.enable": "false",
    "replica.lag.time.max.ms": 2000,
    "replica.fetch.wait.max.ms": 200,
    "leader.imbalance.check.interval.seconds": 1,
    "offsets.topic.num.partitions": 3,
    "group.min.session.timeout.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "skidway.quorum.snapshot.entries": 50,
    "skidway.memory.bytes": "512M",
}


class Soak:
    def __init__(self, cluster: Cluster, hosts: list[Host], seed: int) -> None:
        self.cluster, self.hosts = cluster, hosts
        self.choices = random.Random(seed)
        self.counts: Counter[str] = Counter()
        self.longest_recovery = 0.0
        self.traffic = Traffic(cluster.address, seed)
        self.mend()

    # The faults. Each begins on a whole cluster, and leaves the rest to `mend`.

    def kill(self, victim: int) -> None:
        self.cluster.kill(victim)
        self.await_failover(victim)

    def kill_all(self, _victim: int) -> None:
        for node in NODES:
            self.signal(node, signal.SIGSTOP)
        for node in NODES:
            self.cluster.kill(node)

    def pause(self, victim: int) -> None:
        """It wakes after its successor wrote, to find appends in its sockets."""
        self.signal(victim, signal.SIGSTOP)
        self.await_failover(victim)
        self.signal(victim, signal.SIGCONT)

    def isolate(self, victim: int) -> None:
        """Both ways, from the other nodes and perhaps from the clients too."""
        others = [self.hosts[node] for node in NODES if node != victim]
        self.hosts[victim].drop_from([host.address for host in others] + self.choices.choice([[], [OWN_ADDRESS]]))
        for host in others:
            host.drop_from([self.hosts[victim].address])
        self.await_failover(victim)
        for host in self.hosts:
            host.heal()

    def wipe(self, victim: int) -> None:
        self.cluster.kill(victim)
        shutil.rmtree(self.cluster.nodes[victim].data_dir)

    def rolling_restart(self, _victim: int) -> None:
        for node in self.choices.sample(NODES, len(NODES)):
            self.cluster.terminate(node)
            self.await_failover(node)
            self.mend()

    # Their steps.

    def signal(self, node: int, number: int) -> None:
        process = self.cluster.nodes[node].process
        assert process is not None
        process.send_signal(number)

    def await_failover(self, victim: int) -> None:
        """It shows that the fault took effect, and that two nodes are enough for writing."""
        self.cluster.wait_for_view(
            f"others lead in place of node {victim}",
            lambda view: all(view.partitions[partition].leader not in (victim, -1) for partition in PARTITIONS),
            [node for node in NODES if node != victim],
        )
        self.traffic.await_writes()

    def votes(self, node: int) -> bool:
        url = f"http://{self.hosts[node].address}:{ADMIN_PORT}/metrics"
        with suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=5) as page:
            return b"\nskidway_quorum_voter 1\n" in page.read()
        return False

    def mend(self) -> None:
        self.cluster.start()
        for node in NODES:
            self.traffic.wait_for(f"node {node} has its vote", partial(self.votes, node))
        self.traffic.await_writes()
        self.traffic.await_reads()
        self.cluster.wait_until_in_sync()

    def inflict(self, kind: str) -> None:
        victim = self.cluster.wait_until_in_sync().partitions[self.choices.choice(PARTITIONS)].leader
        # With the time as the nodes' logs have it.
        print(f"{datetime.datetime.now(datetime.UTC):%T.%f}"[:-3], f"{kind}, aimed at node {victim}", file=sys.stderr)
        KINDS[kind](self, victim)
        began = time.monotonic()
        self.mend()
        self.longest_recovery = max(self.longest_recovery, time.monotonic() - began)
        self.counts[kind.replace("-", "_")] += 1

    def lose_writes(self) -> None:
        """Puts back an older copy of every node's files, as if all the disks had lied."""
        directories = [node.data_dir for node in self.cluster.nodes]
        self.cluster.stop()
        for directory in directories:
            subprocess.run(["cp", "--archive", "--sparse=always", directory, f"{directory}.copy"], check=True)
        self.mend()
        self.traffic.stop()
        self.cluster.stop()
        for directory in directories:
            shutil.rmtree(directory)
            directory.with_suffix(".copy").rename(directory)
        self.cluster.start()

    def check_files(self) -> None:
        """No fault here damages what was synced. Replication would hide it if a node thought so, and was refilled."""
        for node in NODES:
            self.signal(node, signal.SIGTERM)
        for broker in self.cluster.nodes:
            broker.await_exit()
            if strays := sorted(path.name for path in broker.data_dir.glob("*-stray")):
                raise Fault(f"{broker.data_dir.name} has set aside {', '.join(strays)}")
            command = [str(BINARY), "verify", "--data-dir", str(broker.data_dir)]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise Fault(f"{broker.data_dir.name} does not verify: {done.stdout}{done.stderr}")

    def finish(self) -> dict[str, object]:
        self.cluster.wait_until_in_sync()
        self.traffic.check()
        self.check_files()
        return {
            "faults": self.counts.total(),
            **dict(sorted(self.counts.items())),
            **self.traffic.counts,
            "longest_recovery_seconds": round(self.longest_recovery, 1),
        }


KINDS: dict[str, Callable[[Soak, int], None]] = {
    fault.__name__.replace("_", "-"): fault
    for fault in (Soak.kill, Soak.kill_all, Soak.pause, Soak.isolate, Soak.wipe, Soak.rolling_restart)
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--faults", type=int, default=len(KINDS), help="default: %(default)s")
    parser.add_argument(
        "--kinds", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND", help="default: all of %(choices)s"
    )
    parser.add_argument(
        "--sabotage", action="store_true", help="lose writes on purpose at the end, which must fail the soak"
    )


def schedule(kinds: Sequence[str], choices: random.Random) -> Iterator[str]:
    """Every kind has its turn before any has another."""
    while True:
        yield from choices.sample(kinds, len(kinds))


def run(arguments: argparse.Namespace) -> dict[str, object]:
    with private_network(len(NODES)) as hosts, scratch_directory() as directory:
        addresses = [(f"{host.address}:{CLIENT_PORT}", f"{host.address}:{QUORUM_PORT}") for host in hosts]
        cluster = Cluster(directory, addresses, SETTINGS)
        for node, host in zip(cluster.nodes, hosts, strict=True):
            node.wrapper = host.wrapper
            node.overrides["skidway.admin.listener"] = f"{host.address}:{ADMIN_PORT}"
        try:
            with started(cluster):
                soak = Soak(cluster, hosts, arguments.seed)
                for kind in itertools.islice(schedule(arguments.kinds, soak.choices), arguments.faults):
                    soak.inflict(kind)
                if arguments.sabotage:
                    soak.lose_writes()
                else:
                    soak.traffic.stop()
                return soak.finish()
        except Fault as fault:
            if not arguments.sabotage:
                kept = TARGET / f"failed-cluster-{directory.name}"
                shutil.copytree(directory, kept)
                fault.add_note(f"The nodes' logs and files are in {kept}.")
            raise

"""Three nodes of Skidway or of Apache Kafka on this machine, each of them a voter and a broker."""

import base64
import json
import os
import subprocess
from collections.abc import Sequence

from harness.broker import wait_for

from .rig import Json, Rig
from .servers import KAFKA_JVM_TUNING, Kafka, Server, Skidway

NODE_COUNT = 3
REPLICATION = f"--replication-factor {NODE_COUNT} --acks all --topic-config min.insync.replicas=2"

# A fetcher syncs one partition after another, so more of them help Kafka.
KAFKA_REPLICATING = (
    "num.replica.fetchers=4",
    "replica.fetch.max.bytes=8388608",
    "replica.socket.receive.buffer.bytes=-1",
    "socket.send.buffer.bytes=-1",
    "socket.receive.buffer.bytes=-1",
)


class Nodes:
    def __init__(self, servers: Sequence[Server]) -> None:
        self.servers = servers
        self.addresses = ",".join(server.address for server in servers)
        self.voters = ",".join(f"{node}@127.0.0.1:{server.controller_port}" for node, server in enumerate(servers))
        for node, server in enumerate(servers):
            self._configure(server, node)

    def _configure(self, server: Server, node: int) -> None:
        server.command += ["--override", f"node.id={node}", "--override", f"controller.quorum.voters={self.voters}"]

    def admit(self, newcomer: Server) -> None:
        """Starts a fourth node, which does not vote and is the caller's to close."""
        self._configure(newcomer, NODE_COUNT)
        newcomer.start()
        wait_for("the new node has joined", lambda: len(self.metadata().get("brokers", ())) > NODE_COUNT)

    def start(self) -> None:
        """Starts the nodes that are not running. None is ready before most of them are there."""
        for server in self.servers:
            if not server.is_running():
                server.launch()
        for server in self.servers:
            server.wait_until_ready()
        wait_for("every node has joined", lambda: len(self.metadata().get("brokers", ())) == NODE_COUNT)

    def close(self) -> None:
        for server in self.servers:
            server.close()

    def wait_for_deletions(self) -> None:
        for server in self.servers:
            server.wait_for_deletions()

    def metadata(self) -> Json:
        """As `kcat` lists it, or nothing if no node answers."""
        listing = subprocess.run(["kcat", "-L", "-J", "-b", self.addresses], capture_output=True, check=False)
        return dict(json.loads(listing.stdout)) if listing.returncode == 0 else {}

    def partitions(self, topic: str) -> list[Json]:
        topics = self.metadata().get("topics", ())
        return [partition for each in topics if each["topic"] == topic for partition in each["partitions"]]

    def is_whole(self, topic: str) -> bool:
        """Whether every replica is in sync, and the first of them leads."""
        partitions = self.partitions(topic)
        return bool(partitions) and all(
            len(each["isrs"]) == NODE_COUNT and each["leader"] == each["replicas"][0]["id"] for each in partitions
        )


def skidway_nodes(rig: Rig) -> Nodes:
    return Nodes([Skidway(rig.binary, rig.directory, rig.cores) for _ in range(NODE_COUNT)])


def kafka_nodes(rig: Rig) -> Nodes:
    servers = [Kafka(rig.directory, rig.cores, KAFKA_JVM_TUNING, KAFKA_REPLICATING) for _ in range(NODE_COUNT)]
    cluster_id = base64.urlsafe_b64encode(os.urandom(16)).decode().rstrip("=")
    for server in servers:
        server.command += ["--cluster-id", cluster_id]
    return Nodes(servers)

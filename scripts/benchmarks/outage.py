"""How long a real client's writes wait when their partition's leader is killed."""

import signal
import subprocess
import threading
import time
from contextlib import suppress
from itertools import pairwise

from harness.broker import Fault, tied_to_us, wait_for

from . import machine
from .nodes import NODE_COUNT, Nodes
from .results import Sample
from .rig import Rig

# kcat reads its input in blocks, and would hold back a shorter line.
LINE = b"x" * 1023 + b"\n"
SECONDS_BETWEEN_RECORDS = 0.01
RECORDS_AROUND_THE_KILL = 100


class Writer:
    """`kcat`, sending steadily to one partition, and the times of its acknowledgements."""

    def __init__(self, nodes: Nodes, topic: str, partition: int) -> None:
        command = ["kcat", "-P", "-E", "-vvv", "-b", nodes.addresses, "-t", topic, "-p", str(partition)]
        command += ["-X", "enable.idempotence=true"]
        self.process = subprocess.Popen(tied_to_us(command), stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
        self.acknowledged: list[float] = []
        self.failures: list[str] = []
        self.threads = [threading.Thread(target=job) for job in (self._send, self._listen)]
        for thread in self.threads:
            thread.start()

    def _send(self) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError), self.process.stdin as lines:
            while True:
                lines.write(LINE)
                time.sleep(SECONDS_BETWEEN_RECORDS)

    def _listen(self) -> None:
        assert self.process.stderr
        with open(self.process.stderr.fileno(), errors="replace", closefd=False) as lines:
            for line in lines:
                if "Message delivered" in line:
                    self.acknowledged.append(time.monotonic())
                elif "Delivery failed" in line:
                    self.failures.append(line.strip())

    def wait_for_more(self) -> None:
        goal = len(self.acknowledged) + RECORDS_AROUND_THE_KILL
        wait_for("records are acknowledged", lambda: len(self.acknowledged) >= goal)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        for thread in self.threads:
            thread.join()


def measure(rig: Rig, nodes: Nodes, victim: int) -> Sample:
    """Leaves the victim down and the topic there: the last round need not wait for a node to start again."""
    topic = f"outage-{time.monotonic_ns()}"
    topics = (rig.binary, "topics", "--bootstrap-server", nodes.addresses, "--topic", topic)
    count = str(NODE_COUNT)
    shape = ("--partitions", count, "--replication-factor", count, "--config", "min.insync.replicas=2")
    machine.output_of(*topics, "--create", *shape)
    wait_for("the topic is in sync", lambda: nodes.is_whole(topic))
    partition = next(each["partition"] for each in nodes.partitions(topic) if each["leader"] == victim)
    machine.settle(rig.directory)
    writer = Writer(nodes, topic, partition)
    try:
        writer.wait_for_more()
        first = len(writer.acknowledged) - 1
        nodes.servers[victim].stop(signal.SIGKILL)
        writer.wait_for_more()
    finally:
        writer.close()
    if writer.failures:
        raise Fault(f"a send failed: {writer.failures[0]}")
    longest = max(later - earlier for earlier, later in pairwise(writer.acknowledged[first:]))
    return {"outage_ms": longest * 1000}

"""Kafka's own `EndToEndLatency`, whose consumer holds every partition of a topic while one record travels at a time."""

import re
import subprocess
import threading

from harness.broker import PATIENCE, Fault, tied_to_us

from . import machine, topics, wire
from .results import Sample
from .servers import KAFKA_SCRIPT, Server

RECORD_SIZE = 100
RECORDS_FOR_A_SECOND = 500
TIMEOUT = 5 * PATIENCE


def topic_with(server: Server, partitions: int) -> str:
    """Creates it the first time. It is never deleted, so no other row may follow on this broker."""
    topic = f"end-to-end-{partitions}"

    def answers() -> bool:
        return wire.records_held(server.port, topic, partitions) is not None

    if not answers():
        topics.create(server.port, [topic], partitions)
        server.wait_until(answers, interval=0.5)
    return topic


def measure(server: Server, topic: str, seconds: float) -> Sample:
    records = max(int(seconds * RECORDS_FOR_A_SECOND), 2)
    command = [str(KAFKA_SCRIPT), "e2e-latency", "--bootstrap-server", server.address, "--topic", topic]
    command += ["--num-records", str(records), "--producer-acks", "1", "--record-size", str(RECORD_SIZE)]
    server.forget_peak()
    sample: Sample = {"before_mib": server.resident_mib()}
    said, cpu_at_first = [], 0.0
    with subprocess.Popen(tied_to_us(command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as tool:
        assert tool.stdout
        watchdog = threading.Timer(TIMEOUT, tool.kill)
        watchdog.start()
        try:
            for line in tool.stdout:
                # It reports its first record, and from there on the broker's time is free of the tool's set-up.
                if line.startswith("0\t"):
                    cpu_at_first = server.cpu_seconds()
                elif (mean := re.match(r"Avg latency: (\d+)[.,](\d+) ms", line)) and cpu_at_first:
                    sample["mean_ms"] = float(f"{mean[1]}.{mean[2]}")
                    sample["cpu_us"] = (server.cpu_seconds() - cpu_at_first) / (records - 1) * machine.MICROSECONDS
                elif not line.startswith("\t"):
                    said.append(line.strip())
            tool.wait()
        finally:
            watchdog.cancel()
            tool.kill()
    if tool.returncode != 0 or "mean_ms" not in sample:
        raise Fault(f"EndToEndLatency failed with status {tool.returncode}: {' | '.join(said[-3:])}")
    return sample | {"peak_mib": server.peak_mib()}

"""One round of one row on one broker."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from harness.broker import Fault

from . import machine
from .machine import GIB, MIB
from .results import Sample
from .rig import Hook, Json, Rig, host_of
from .rows import SWEPT_RATES, Contender, Kind, Row
from .servers import KAFKA_SCRIPT, Server

# At the 3 GiB/s that one core might write, this keeps a run's data under 40 GiB.
LONGEST_FLAT_OUT = 10
LARGEST_BACKLOG = 16 * GIB


@dataclass(frozen=True)
class Length:
    """How long a run is. Backlogs grow with the window, so that reading them takes about as long."""

    seconds: float
    half_window: bool = False

    @property
    def warmup(self) -> float:
        return min(self.seconds / 4, 2)

    @property
    def flat_out(self) -> float:
        return min(self.seconds, LONGEST_FLAT_OUT) / (2 if self.half_window else 1)

    @property
    def backlog(self) -> int:
        return min(int(self.seconds * 512 * MIB), LARGEST_BACKLOG)

    def arguments(self, kind: Kind) -> str:
        match kind:
            case "cold backlog":
                return f"--backlog {self.backlog} --duration 2m"
            case "warm backlog":
                return f"--backlog {min(self.backlog, 256 * MIB)}"
            case "just written":
                return f"--backlog {min(self.backlog // 2, GIB)}"
            case "paced":
                # A JVM that has just been woken, and given other work than before, compiles again on its one core.
                return f"--warmup {3 * self.warmup:.3f}s --duration {self.seconds:.3f}s"
            case _:
                return f"--warmup {self.warmup:.3f}s --duration {self.flat_out:.3f}s"


def workload(
    rig: Rig, server: Server, row: Row, contender: Contender, length: Length, check: bool, run: Path
) -> Sample:
    kind = contender.kind or row.kind
    meters: list[machine.CpuMeter] = []
    costs: Sample = {}

    def before() -> None:
        if kind == "cold backlog":
            machine.evict(server.data)
        if kind != "just written":
            # A short stall decides a p99, and hardly moves a rate.
            machine.settle(rig.directory, 1 if kind == "paced" or row.charted else 0.3)
        meters.append(machine.CpuMeter(server.process.pid, server.cores))
        costs["own_cpu_before"] = server.cpu_seconds()

    def after() -> None:
        costs.update(flush_seconds=machine.flush(), cpu_seconds=meters[0].seconds())
        costs.update(own_cpu=server.cpu_seconds() - costs["own_cpu_before"], peak_mib=server.peak_mib())

    if kind == "just written":
        machine.settle(rig.directory, 0.3)
    server.forget_peak()
    resident_before = server.resident_mib()
    arguments = f"{row.workload or row.name} {length.arguments(kind)} {contender.arguments}"
    outcome = rig.bench(server, arguments if check else f"{arguments} --no-check", before, after, contender.tls, run)
    if contender.io and (host := host_of(outcome["setup"])).get("io") != contender.io:
        raise Fault(f"it did not run on the {contender.io} host: {host}")
    sample = figures(outcome) | {"before_mib": resident_before, "peak_mib": costs["peak_mib"]}
    moved, shape = outcome["all_produced_records"], outcome["workload"]
    if kind == "flat out":
        sample |= write_rates(outcome, length, costs["flush_seconds"])
        requests = moved / shape["batch_records"] / shape["batches_per_request"]
        sample["cpu_us"] = costs["own_cpu"] / requests * machine.MICROSECONDS
    elif kind != "paced":
        sample["mib_per_second"] = outcome["consumed"]["mib_per_second"]
        moved += outcome["all_consumed_records"]
    # On a core that it shares with the generator, the kernel's time on its behalf cannot be told apart.
    if moved and rig.cores[-1] not in server.cores:
        sample["cpu_seconds_per_gib"] = costs["cpu_seconds"] / (moved * shape["record_size"] / GIB)
    return sample


def sweep(rig: Rig, server: Server, row: Row, length: Length, run: Path, prepare: Hook) -> None:
    """One trial at each rate. The generator keeps them, and sums up the rounds."""

    def before() -> None:
        prepare()
        machine.settle(rig.directory, 1)

    rig.bench(server, f"{row.workload} {length.arguments('paced')} --sweep rate={SWEPT_RATES}", before, append_to=run)


def write_rates(outcome: Json, length: Length, flush_seconds: float) -> Sample:
    """A write counts once it is on the disk, so the wait for that is spread over the run."""
    running = length.warmup + outcome["seconds"]
    share = running / (running + flush_seconds)
    rates = {name: outcome["produced"][name] * share for name in ("batches_per_second", "mib_per_second")}
    return rates | {"flush_seconds": flush_seconds}


def figures(outcome: Json) -> Sample:
    sample = {"generator_busy": outcome["generator"]["busy_share"]}
    if outcome["generator"]["limit"]:
        sample["generator_was_limit"] = 1
    if outcome["unsent_records"]:
        sample["unsent_records"] = outcome["unsent_records"]
    for kind in ("publish", "end_to_end"):
        if latency := outcome[f"{kind}_latency"]:
            sample |= {f"{kind}_{percentile}": latency[percentile] for percentile in ("p50", "p99", "p99_9")}
    return sample


def start(server: Server) -> Sample:
    with server:
        machine.settle(server.directory.parent)
        seconds = server.start()
        time.sleep(1)
        return {"start_ms": seconds * 1000, "resident_mib": server.resident_mib()}


def cross_check(rig: Rig, server: Server, length: Length) -> tuple[Sample, Sample]:
    """One producer and one consumer of 1 KiB records in 16 KiB batches: ours, then Kafka's."""
    topic = "bench-cross-check"
    shape = "--producers 1 --batch-records 15 --record-size 1KiB --acks 1"
    written = rig.bench(server, f"{shape} --warmup 0 --duration {length.flat_out / 2:.3f}s --no-check")
    reading = f"--consumers 1 --join-groups=false --backlog {length.backlog // 2} --duration 2m"
    read = rig.bench(server, f"{shape} {reading} --topic {topic} --keep-topic")
    records = read["check"]["records_read"]
    ours = {"produce": written["produced"]["mib_per_second"], "consume": read["consumed"]["mib_per_second"]}

    target = ("--bootstrap-server", server.address, "--topic", topic)
    payload = rig.directory / "payload"
    payload.write_text("x" * 1024 + "\n")
    try:
        table = machine.output_of(KAFKA_SCRIPT, "consumer-perf-test", *target, "--num-records", str(records))
        lines = [[cell.strip() for cell in line.split(",")] for line in table.splitlines() if line.count(",") > 5]
        consumed = dict(zip(*lines[-2:], strict=True))
        if int(consumed["data.consumed.in.nMsg"]) != records:
            raise Fault(f"we counted {records} records, and Kafka's consumer {consumed['data.consumed.in.nMsg']}")
        settings = ("acks=1", "enable.idempotence=false", "batch.size=16384", "linger.ms=5")
        summary = machine.output_of(
            *(KAFKA_SCRIPT, "producer-perf-test", *target, "--num-records", str(records), "--throughput", "-1"),
            *("--payload-file", payload, "--command-property", *settings),
        )
        produced = float(re.findall(r"\(([\d.]+) MB/sec\)", summary)[-1])
        theirs = {"produce": produced, "consume": float(consumed["fetch.MB.sec"])}
    except (LookupError, ValueError) as error:
        raise Fault(f"cannot read what Kafka's tools printed: {error!r}") from error
    finally:
        machine.output_of(rig.binary, "topics", "--delete", *target)
    return {**ours, "records": records}, {**theirs, "records": int(consumed["data.consumed.in.nMsg"])}

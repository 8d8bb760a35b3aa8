"""What the scrubber costs producers: their p99 with it off and on in turn, at the pace of a large disk."""

import math
import os
import re
import signal
import statistics
import time
from collections.abc import Iterator, Sequence

from harness.broker import Fault

from . import batch, machine, topics
from .results import Results, Sample
from .rig import Rig
from .servers import Server
from .text import figure, grid

SETTING = "skidway.scrub.period.ms"
WORKLOADS = ("synced", "latency")
# In percent of the p99.
TARGET = 10
PAIRS, WARMUP, WINDOW = 6, 0.25, 2
# Student's t at 95%, by the number of pairs.
T = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57}
# A pass takes this part of the period, which is 14 days by default.
PASS = 0.45
DISK_TIB, STORED_MIB, BATCH_KIB = 16, 512, 16
MIB_PER_SECOND = (DISK_TIB << 20) / (PASS * 14 * 24 * 3600)

METHOD = f"""\
The workloads {" and ".join(f"`{name}`" for name in WORKLOADS)}, with the scrubber off and on in turn. The broker holds
{STORED_MIB} MiB in batches of {BATCH_KIB} KiB, and its period is set so that it reads {MIB_PER_SECOND:.0f} MiB/s, as
the default period needs for {DISK_TIB} TiB. Each trial has a restarted broker and a window of {WINDOW} s, and every
other pair is in the other order. The change is the geometric mean within the pairs, and its noise is a 95% confidence
interval. The target is met or missed only if that whole interval is on one side of it."""


def measure(rig: Rig, overrides: Sequence[str], pairs: int = PAIRS) -> Iterator[tuple[str, Sample]]:
    period_ms = round(STORED_MIB / MIB_PER_SECOND / PASS * 1000)
    with rig.skidway([*overrides, f"{SETTING}=0"]) as server:
        server.start()
        fill(server)
        for number in range(pairs):
            for side in ("off", "on")[:: -1 if number % 2 else 1]:
                server.stop(signal.SIGTERM)
                # So that a pass begins anew.
                (server.data / "skidway-scrub").unlink(missing_ok=True)
                server.command[-1] = f"{SETTING}={period_ms if side == 'on' else 0}"
                machine.flush()
                server.start()
                # The scrubber waits for a fiftieth of its period after a start.
                time.sleep(period_ms / 50_000)
                for workload in WORKLOADS:
                    yield f"{workload}-{side}", trial(rig, server, workload, is_scrubbing=side == "on")


def fill(server: Server) -> None:
    topics.create(server.port, ["kept"], 64)
    records = batch.of_one(os.urandom(BATCH_KIB << 10))
    for _ in range((STORED_MIB << 10) // BATCH_KIB // 64):
        if len(topics.produce(server.port, "kept", range(64), records)) < 64:
            raise Fault("the broker refused the records that it is to scrub")


def scrubbed_mib(server: Server) -> float:
    found = re.findall(r"^skidway_scrub_read_bytes_total (\S+)", server.metrics(), re.MULTILINE)
    return float(found[0]) / machine.MIB


def trial(rig: Rig, server: Server, workload: str, is_scrubbing: bool) -> Sample:
    began, before = time.monotonic(), scrubbed_mib(server)
    outcome = rig.bench(server, f"{workload} --warmup {WARMUP}s --duration {WINDOW}s --no-check")
    rate = (scrubbed_mib(server) - before) / (time.monotonic() - began)
    if is_scrubbing != (rate > 0):
        raise Fault(f"the scrubber read {rate:.1f} MiB/s while it was {'on' if is_scrubbing else 'off'}")
    return {"publish_p99": outcome["publish_latency"]["p99"], "scrubbed_mib_per_second": rate}


def change(off: Sequence[float], on: Sequence[float]) -> tuple[float, float, float]:
    """In percent: the least, the likeliest and the most."""
    ratios = [math.log(after / before) for before, after in zip(off, on, strict=False)]
    mean, margin = statistics.mean(ratios), T[len(ratios)] * statistics.stdev(ratios) / math.sqrt(len(ratios))
    return 100 * math.expm1(mean - margin), 100 * math.expm1(mean), 100 * math.expm1(mean + margin)


def table(results: Results) -> str:
    cells = []
    for workload in WORKLOADS:
        off, on = (results.values("scrub", f"{workload}-{side}", "publish_p99") for side in ("off", "on"))
        if min(len(off), len(on)) > 1:
            low, likeliest, high = change(off, on)
            rates = results.values("scrub", f"{workload}-on", "scrubbed_mib_per_second")
            medians = [figure(statistics.median(values)) for values in (rates, off, on)]
            verdict = "met" if high < TARGET else "**MISSED**" if low >= TARGET else "**too noisy to tell**"
            noise = f"{low:+.1f}% to {high:+.1f}%"
            cells.append([f"`{workload}`", *medians, f"{likeliest:+.1f}%", noise, f"under +{TARGET}%", verdict])
    heading = ["Workload", "Scrubbed MiB/s", "p99 off, ms", "p99 on, ms", "Change", "With noise", "Target", "Result"]
    return grid(heading, cells)

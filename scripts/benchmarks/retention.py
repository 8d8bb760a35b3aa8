"""A long run at a steady rate while retention deletes, to see whether memory and p99 stay flat."""

import statistics
import threading
import time
from contextlib import suppress
from pathlib import Path

from . import machine, page, text
from .results import Results
from .rig import FAILURES, Json, Rig, say
from .servers import Server
from .targets import RETENTION, RETENTION_PERIODS

# At the default of five minutes, 30 GiB would pile up between two checks.
CHECK_OFTEN = "log.retention.check.interval.ms=5000"

# When it was taken, resident MiB and MiB on disk.
Reading = tuple[float, float, float]


def run(rig: Rig, duration: str, directory: Path) -> int:
    results = Results(directory, "retention")
    provenance = rig.provenance()
    say(f"Running for {duration}")
    with rig.skidway([CHECK_OFTEN]) as server:
        server.start()
        outcome, readings = watch(rig, server, duration)
    results.renew("retention", provenance | {"seconds": outcome["seconds"]})
    period = outcome["seconds"] / RETENTION_PERIODS
    for index in range(RETENTION_PERIODS):
        start, end = index * period, (index + 1) * period
        taken = [reading for reading in readings if start <= reading[0] < end]
        moments = [moment for moment in outcome["timeline"] if start < moment["second"] <= end + 1e-6]
        columns = {
            "resident_mib": [reading[1] for reading in taken],
            "disk_mib": [reading[2] for reading in taken],
            "publish_p99": [moment["publish_p99"] for moment in moments if moment["publish_p99"]],
            "end_to_end_p99": [moment["end_to_end_p99"] for moment in moments if moment["end_to_end_p99"]],
        }
        sample = {name: statistics.median(values) for name, values in columns.items() if values}
        written = outcome["produced"]["mib_per_second"] * end
        results.add("retention", f"period-{index + 1}", sample | {"minute": end / 60, "written_mib": written})
    results.save()

    saved = (rig.directory / "run.json").rename(rig.directory / "retention.skidway.json")
    rig.report([rig.publish(saved, directory)], directory, "retention")
    page.write(directory)
    print(text.table(results, RETENTION))
    return 0


def watch(rig: Rig, server: Server, duration: str) -> tuple[Json, list[Reading]]:
    readings: list[Reading] = []
    finished = threading.Event()

    def read_until_finished() -> None:
        start = time.monotonic()
        while not finished.wait(2):
            # A segment may be deleted between the listing and the look at it.
            with suppress(*FAILURES):
                on_disk = sum(path.stat().st_blocks * 512 for path in server.data.rglob("*.log")) / machine.MIB
                readings.append((time.monotonic() - start, server.resident_mib(), on_disk))

    reader = threading.Thread(target=read_until_finished, daemon=True)
    try:
        return rig.bench(server, f"retention --duration={duration}", before=reader.start), readings
    finally:
        finished.set()

"""How close a producer at ten times its quota is held to it, and what it costs a quiet neighbour.

The default takes about a minute.
"""

import json
import os
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness.broker import PATIENCE

from . import machine, page
from .results import DEFAULT_DIRECTORY, Sample
from .rig import Rig, parser, positive, prepared, say
from .servers import Server
from .text import figure, in_one_line

EXCESS = 10
# The most that the rate may differ from the quota, and the most that the neighbour's p99 may grow.
TOLERANCE, SLOWDOWN = 0.1, 2
# In seconds. The noisy client has used up its burst within its warm-up, and outlasts the neighbour by the margin.
NOISY_WARMUP, WARMUP, MARGIN = 2.5, 1, 2
NOISY = "--producers 4 --partitions 4 --record-size 1KiB --batch-records 15 --acks 1 --no-check"
QUIET = "latency --rate 1000 --no-check"

METHOD = f"""\
The broker has one core. The noisy client has four connections, offers {EXCESS} times its producer_byte_rate in 16 KiB
batches with acks=1, and ignores the throttle times. Its rate is that of acknowledged values, after {NOISY_WARMUP} s in
which it uses up its burst. The neighbour has no quota, and writes 1,000 records of 1 KiB a second to another topic,
alone and then beside it. Both generators share the other core, where the noisy one has the idle priority so that it
does not hold up the neighbour's. The figures are medians of the rounds."""


def neighbour(rig: Rig, server: Server, seconds: float) -> float:
    return float(rig.bench(server, f"{QUIET} --warmup {WARMUP}s --duration {seconds}s")["publish_latency"]["p99"])


def give_way() -> None:
    """For this thread and the programs that it starts."""
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def measure(rig: Rig, quota: int, seconds: float) -> Sample:
    with rig.skidway() as server, ThreadPoolExecutor(1, initializer=give_way) as pool:
        server.start()
        limit = ("--alter", "--client", "noisy", "--add-config", f"producer_byte_rate={quota}")
        machine.output_of(rig.binary, "quotas", *server.connection(tls=False), *limit)
        machine.settle(rig.directory)
        alone = neighbour(rig, server, seconds)

        arguments = f"{NOISY} --command-property client.id=noisy --rate {EXCESS * quota}B"
        arguments += f" --warmup {NOISY_WARMUP}s --duration {WARMUP + seconds + MARGIN}s"
        run, has_begun = rig.directory / "noisy.json", threading.Event()
        run.unlink(missing_ok=True)
        noisy = pool.submit(rig.bench, server, arguments, has_begun.set, append_to=run)
        noisy.add_done_callback(lambda _: has_begun.set())
        has_begun.wait(PATIENCE)
        time.sleep(NOISY_WARMUP)
        beside = neighbour(rig, server, seconds)
        rate = noisy.result()["produced"]["mib_per_second"] * machine.MIB
    return {"share_of_quota": rate / quota, "alone_p99_ms": alone, "beside_p99_ms": beside}


def summary(quota: int, samples: list[Sample]) -> str:
    def verdict(is_met: bool) -> str:
        return "met" if is_met else "MISSED"

    share, alone, beside = (statistics.median(sample[name] for sample in samples) for name in samples[0])
    return (
        f"A producer at {EXCESS} times its quota of {figure(quota / machine.MIB)} MiB/s gets {share:.0%} of it "
        f"(within {TOLERANCE:.0%}: {verdict(abs(share - 1) <= TOLERANCE)}). Its neighbour's p99 is {figure(alone)} ms "
        f"alone and {figure(beside)} ms beside it (within {SLOWDOWN} times: {verdict(beside <= SLOWDOWN * alone)})."
    )


def main() -> None:
    flags = parser("scripts/quotas.sh", __doc__)
    flags.add_argument("--quota", type=positive(float), default=10, metavar="MIB", help="in MiB a second (10)")
    options = flags.parse_args()
    quota, samples = int(options.quota * machine.MIB), []
    with prepared(options.data_dir) as rig:
        provenance = rig.provenance()
        for _ in range(options.rounds):
            samples.append(measure(rig, quota, options.seconds))
            say(in_one_line(samples[-1]))
    result = {
        "summary": summary(quota, samples),
        "command": f"{flags.prog} --rounds {options.rounds} --seconds {options.seconds:g} --quota {options.quota:g}",
        **provenance,
        "method": METHOD,
        "rounds": samples,
    }
    say(result["summary"])
    directory = options.results or DEFAULT_DIRECTORY
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "quotas.json").write_text(json.dumps(result, indent=1) + "\n")
    page.write(directory)


if __name__ == "__main__":
    main()

"""Runs one soak, prints its figures, and exits with 1 if the broker broke a promise."""

import argparse
import random
import signal
import sys
import time

from harness.broker import Fault
from soak import causes, cluster, crash, full_disk, results, small_box, stall

SOAKS = {
    "stall": stall,
    "crash": crash,
    "full-disk": full_disk,
    "small-box": small_box,
    "cluster": cluster,
    "causes": causes,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak.sh", description=__doc__)
    commands = parser.add_subparsers(dest="soak", required=True)
    for name, module in SOAKS.items():
        description = module.__doc__ or ""
        command = commands.add_parser(name, help=description.splitlines()[0], description=description)
        command.add_argument("--results", action="store_true", help=f"write results/soak-{name}.json")
        command.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="default: a random one")
        module.add_arguments(command)
    arguments = parser.parse_args()
    # Unwinding is what stops the broker and removes the files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    module, started = SOAKS[arguments.soak], time.monotonic()
    try:
        figures = module.run(arguments)
    except Fault as fault:
        notes = getattr(fault, "__notes__", [])
        print(*notes, f"{arguments.soak} FAILED (seed {arguments.seed}): {fault}", sep="\n", file=sys.stderr)
        return 1
    figures["seconds"] = round(time.monotonic() - started, 1)
    listed = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in figures.items())
    summary = f"The {arguments.soak} soak passed: {listed}."
    print(summary)
    if arguments.results:
        print("wrote", results.write(arguments, summary, module.__doc__ or "", figures))
    return 0


if __name__ == "__main__":
    sys.exit(main())

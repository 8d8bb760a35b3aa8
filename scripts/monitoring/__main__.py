"""Has Prometheus scrape a loaded cluster and a lone broker on loopback, and plants a real fault for every alert.

Each alert must be silent before its fault, fire once with the right labels, and end when the fault is mended.
Every `for` and every range is shortened to seconds; expressions and thresholds are as shipped. An alert that
has no fault in faults.py fails the check. Each query of the dashboard must have data under the load, and rise
above 0 at some time in the run.
"""

import argparse
import math
import signal
import sys

from harness.broker import Fault, wait_for
from monitoring.alerts import NAMES, Alerts
from monitoring.dashboard import Dashboard
from monitoring.faults import FAULTS, refusals
from monitoring.fleet import INSTANCES, RECORDS_A_SECOND, Fleet, running_fleet


def check_under_load(fleet: Fleet, dashboard: Dashboard) -> None:
    def shows_the_load() -> bool:
        return math.isclose(dashboard.total("Records produced"), RECORDS_A_SECOND, rel_tol=0.1)

    def shows_the_error() -> bool:
        return dashboard.total("Errors", request="Produce", error="MESSAGE_TOO_LARGE") > 0

    wait_for(f"the dashboard shows {RECORDS_A_SECOND} records a second", shows_the_load, interval=0.5)
    # Its counter begins at 1, in which `rate` alone sees no increase.
    refusals(fleet.cluster.address, "once")()
    wait_for("the dashboard shows the first error of its kind", shows_the_error, interval=0.5)
    for query in dashboard.queries:
        dashboard.await_data(query)
    print(f"All {len(dashboard.queries)} queries of the dashboard have data under the load.")


def check(faults: list[str]) -> None:
    planted = {name for fault in FAULTS.values() for name in fault.alerts}
    if planted != NAMES:
        raise Fault(f"each alert needs a fault, and each fault its alert: {', '.join(sorted(planted ^ NAMES))}")
    with running_fleet() as fleet:
        dashboard, alerts = Dashboard(fleet.prometheus, set(INSTANCES)), Alerts(fleet.prometheus)
        check_under_load(fleet, dashboard)
        for name in faults or FAULTS:
            fault = FAULTS[name]
            alerts.await_silence(fault.alerts)
            with fault.plant(fleet):
                for alert, summary in alerts.await_firing(fault.alerts).items():
                    print(f"{name}: {alert}: {summary}", flush=True)
            alerts.await_silence(fault.alerts)
        if not faults:
            for query in dashboard.queries:
                dashboard.check_that_it_rose(query)
            print(f"All {len(NAMES)} alerts fired and ended, and every query of the dashboard rose above 0.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-monitoring.sh", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=[], metavar="FAULT", help="of %(choices)s")
    arguments = parser.parse_args()
    # Unwinding is what stops the processes and removes the files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        check(arguments.only)
    except Fault as fault:
        print(*getattr(fault, "__notes__", []), f"FAILED: {fault}", sep="\n", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

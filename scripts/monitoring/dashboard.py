"""The dashboard's queries, with their variables filled in as Grafana does it."""

import json
import math
import re
import time
from dataclasses import dataclass

from harness.broker import ROOT, Fault, wait_for
from monitoring.prometheus import RANGE_SECONDS, Prometheus

DASHBOARD = json.loads((ROOT / "packaging/monitoring/dashboard.json").read_text())


@dataclass(frozen=True)
class Query:
    panel: str
    legend: str
    text: str

    def __str__(self) -> str:
        return f"{self.legend!r} of the panel {self.panel!r}"


class Dashboard:
    def __init__(self, prometheus: Prometheus, instances: set[str]) -> None:
        """With all brokers chosen, once it offers exactly those."""
        self.prometheus = prometheus
        self.opened = time.time()
        wait_for("the dashboard offers every broker", lambda: self._offered() == instances, interval=0.5)
        variables = {
            "$instance": f"({'|'.join(instances)})",
            "$__rate_interval": f"{RANGE_SECONDS}s",
            "$__rate_interval_ms": str(RANGE_SECONDS * 1000),
        }
        self.queries = [
            Query(panel["title"], target["legendFormat"], re.sub(r"\$\w+", lambda it: variables[it[0]], target["expr"]))
            for panel in DASHBOARD["panels"]
            for target in panel["targets"]
        ]

    def _offered(self) -> set[str]:
        (query,) = (variable["query"] for variable in DASHBOARD["templating"]["list"] if variable["name"] == "instance")
        selector, label = query.removeprefix("label_values(").removesuffix(")").rsplit(", ", 1)
        return set(self.prometheus.call(f"label/{label}/values", {"match[]": selector}))

    def total(self, panel: str, **labels: str) -> float:
        """The sum of the panel's lines that have those labels."""
        lines = [line for query in self.queries if query.panel == panel for line in self.prometheus.now(query.text)]
        return sum(line.values[0] for line in lines if labels.items() <= line.labels.items())

    def await_data(self, query: Query) -> None:
        """Until it draws lines that are all numbers, and that its legend tells apart."""

        def legends() -> list[tuple[str | None, ...]]:
            lines = self.prometheus.now(query.text)
            if not all(math.isfinite(line.values[0]) for line in lines):
                return []
            return [tuple(map(line.labels.get, re.findall(r"\{\{(\w+)\}\}", query.legend))) for line in lines]

        found = wait_for(f"{query} has data", legends, interval=0.5)
        if len(set(found)) < len(found) or any(None in legend for legend in found):
            raise Fault(f"{query} has lines that its legend does not tell apart: {found}")

    def check_that_it_rose(self, query: Query) -> None:
        lines = self.prometheus.between(self.opened, time.time(), query.text)
        if not any(value > 0 for line in lines for value in line.values):
            raise Fault(f"{query} never rose above 0, under the load or any fault")

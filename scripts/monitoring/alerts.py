"""The alert rules, shortened for a run, and what Prometheus makes of them."""

import re
from collections.abc import Mapping
from typing import Any

from harness.broker import ROOT, Fault, wait_for
from monitoring.prometheus import RANGE_SECONDS, SCRAPE_SECONDS, Prometheus

RULES = (ROOT / "packaging/monitoring/alerts.yml").read_text()
NAMES = set(re.findall(r"\balert: *(\w+)", RULES))
# An alert's name, and labels that it must have.
Expected = Mapping[str, Mapping[str, str]]


def shortened_rules() -> str:
    """Only waits and ranges change. Expressions and thresholds are as shipped."""
    rules = re.sub(r"\bfor: *\w+", f"for: {2 * SCRAPE_SECONDS}s", RULES)
    return re.sub(r"\[\d+[smhd]\]", f"[{RANGE_SECONDS}s]", rules)


class Alerts:
    def __init__(self, prometheus: Prometheus) -> None:
        self.prometheus = prometheus

    def rules(self) -> dict[str, Any]:
        rules = {rule["name"]: rule for group in self.prometheus.call("rules", {})["groups"] for rule in group["rules"]}
        if set(rules) != NAMES:
            raise Fault(f"Prometheus and this check disagree on whether there is {set(rules) ^ NAMES}")
        for name, rule in rules.items():
            if rule["health"] == "err":
                raise Fault(f"{name} cannot be evaluated: {rule['lastError']}")
        return rules

    def await_silence(self, expected: Expected) -> None:
        """Until none of them is even pending."""
        for name, labels in expected.items():
            self._await_silence(name, labels)

    def await_firing(self, expected: Expected) -> dict[str, str]:
        """Gives each one's summary."""
        return {name: self._await_firing(name, labels) for name, labels in expected.items()}

    def _active(self, name: str, labels: Mapping[str, str]) -> list[Any]:
        return [alert for alert in self.rules()[name]["alerts"] if labels.items() <= alert["labels"].items()]

    def _await_silence(self, name: str, labels: Mapping[str, str]) -> None:
        wait_for(f"{name} is silent without its fault", lambda: not self._active(name, labels), interval=0.5)

    def _await_firing(self, name: str, labels: Mapping[str, str]) -> str:
        def firing() -> list[Any]:
            return [alert for alert in self._active(name, labels) if alert["state"] == "firing"]

        alert, *others = wait_for(f"{name} fires with {dict(labels)}", firing, interval=0.5)
        if others:
            raise Fault(f"{name} fires {1 + len(others)} times for one fault")
        summary = str(alert["annotations"]["summary"])
        named = re.findall(r"\$labels\.(\w+)", self.rules()[name]["annotations"]["summary"])
        if set(named) - set(alert["labels"]) or "error expanding template" in summary:
            raise Fault(f"the summary of {name} has a gap: {summary}")
        return summary

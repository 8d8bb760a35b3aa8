"""Runs Prometheus, and asks it questions."""

import json
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.broker import PATIENCE, Fault, tied_to_us, wait_for
from harness.cluster import free_port

SCRAPE_SECONDS = 2
# In place of each range of the rules and the dashboard.
RANGE_SECONDS = 10
# Not through a proxy that the environment may name.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Series:
    labels: dict[str, str]
    values: list[float]


class Prometheus:
    def __init__(self, address: str) -> None:
        self.address = address

    def call(self, path: str, parameters: Mapping[str, object]) -> Any:
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        try:
            with OPENER.open(url, timeout=PATIENCE) as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            raise Fault(f"Prometheus refused {parameters}: {error.read().decode()}") from error

    def now(self, query: str) -> list[Series]:
        found = self.call("query", {"query": query})["result"]
        return [Series(series["metric"], [float(series["value"][1])]) for series in found]

    def between(self, start: float, end: float, query: str) -> list[Series]:
        found = self.call("query_range", {"query": query, "start": start, "end": end, "step": SCRAPE_SECONDS})["result"]
        return [Series(series["metric"], [float(value) for _, value in series["values"]]) for series in found]

    def value(self, query: str) -> float:
        (series,) = wait_for(f"there is a value of {query}", lambda: self.now(query), interval=0.5)
        return series.values[0]

    def is_ready(self) -> bool:
        try:
            with OPENER.open(f"http://{self.address}/-/ready", timeout=PATIENCE):
                return True
        except urllib.error.URLError:
            return False


@contextmanager
def running_prometheus(directory: Path, targets: Mapping[str, str], rules: str) -> Iterator[Prometheus]:
    """`targets` has the address of each `instance`."""
    scraped = [{"targets": [address], "labels": {"instance": name}} for name, address in targets.items()]
    config = {
        "global": {"scrape_interval": f"{SCRAPE_SECONDS}s", "evaluation_interval": "1s"},
        "rule_files": ["alerts.yml"],
        "scrape_configs": [{"job_name": "skidway", "static_configs": scraped}],
    }
    (directory / "alerts.yml").write_text(rules)
    (directory / "prometheus.yml").write_text(json.dumps(config))
    prometheus = Prometheus(f"127.0.0.1:{free_port('127.0.0.1')}")
    command = ["prometheus", f"--config.file={directory}/prometheus.yml", f"--storage.tsdb.path={directory}/tsdb"]
    command += [f"--web.listen-address={prometheus.address}", "--log.level=warn"]
    with subprocess.Popen(tied_to_us(command)) as process:
        try:
            wait_for("Prometheus has started", lambda: process.poll() is not None or prometheus.is_ready(), 0.2)
            if process.poll() is not None:
                raise Fault("Prometheus did not start")
            yield prometheus
        finally:
            process.kill()

"""Latency against rate as a table, from what `skidway bench` made of the row's trials."""

import json
from pathlib import Path

from .rig import Json
from .text import between, grid

BROKERS = {"skidway": "Skidway", "kafka": "Kafka"}
FIGURES = {"publish_p50": "p50", "publish_p99": "p99"}
# A mark beside a figure, and the count of trials that calls for it.
MARKS = {"†": "generator_was_limit", "‡": "not_sustained"}


def table(runs: Path) -> str:
    columns: dict[str, dict[int, str]] = {}
    for broker, name in BROKERS.items():
        if (path := runs / f"sweep.{broker}.json").exists():
            points = {int(point["settings"]["rate"]): point for point in json.loads(path.read_text())["points"]}
            for key, title in FIGURES.items():
                columns[f"{name} {title}, ms"] = {rate: cell(point, key) for rate, point in points.items()}
    rates = sorted({rate for column in columns.values() for rate in column})
    cells = [[f"{rate:,}", *(column.get(rate, "") for column in columns.values())] for rate in rates]
    return grid(["Requests a second", *columns], cells)


def cell(point: Json, key: str) -> str:
    if not (spread := point["figures"].get(key)):
        return ""
    marks = "".join(mark for mark, cause in MARKS.items() if 2 * point[cause] >= point["trials"])
    return f"{between(spread['median'], spread['lowest'], spread['highest'], point['trials'])} {marks}".strip()

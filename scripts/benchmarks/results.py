"""The files of results/: for each row, each contender's figures from each round."""

import json
import re
import statistics
from pathlib import Path

from harness.broker import ROOT

from .rig import Json

DEFAULT_DIRECTORY = ROOT / "results"

Sample = dict[str, float]


class Results:
    """One file. A row is replaced whole, so that the figures in it were always measured together."""

    def __init__(self, directory: Path, name: str) -> None:
        self.path = directory / f"{name}.json"
        self.rows: dict[str, Json] = json.loads(self.path.read_text()) if self.path.exists() else {}
        self._renewed: set[str] = set()

    def renew(self, row: str, provenance: Json) -> None:
        """Forgets what earlier runs measured for the row."""
        if row not in self._renewed:
            self._renewed.add(row)
            self.rows[row] = {**provenance, "samples": {}, "errors": []}

    def is_renewed(self, row: str) -> bool:
        return row in self._renewed

    def add(self, row: str, contender: str, sample: Sample) -> None:
        rounded = {name: float(f"{value:.5g}") if isinstance(value, float) else value for name, value in sample.items()}
        self.rows[row]["samples"].setdefault(contender, []).append(rounded)

    def add_error(self, row: str, contender: str, error: Exception) -> None:
        # A message may name files, whose directories mean nothing on another machine.
        self.rows[row]["errors"].append(re.sub(r"(?<![\w/])(/[\w.-]+)+/", "", f"{contender}: {error}"))

    def has_new_errors(self) -> bool:
        return any(self.rows[row]["errors"] for row in self._renewed)

    def build(self, row: str) -> str:
        """The version, commit and date that a row's figures are from."""
        return f"{self.rows[row]['version']}, {self.rows[row]['date']}" if row in self.rows else ""

    def values(self, row: str, contender: str, metric: str) -> list[float]:
        samples = self.rows.get(row, {}).get("samples", {}).get(contender, [])
        return [sample[metric] for sample in samples if metric in sample]

    def median(self, row: str, contender: str, metric: str) -> float | None:
        values = self.values(row, contender, metric)
        return statistics.median(values) if values else None

    def save(self) -> None:
        """Indented, but with each sample on one line."""
        text = re.sub(r"\{[^{}]*\}", lambda sample: " ".join(sample[0].split()), json.dumps(self.rows, indent=1))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        partial.write_text(text + "\n")
        partial.replace(self.path)

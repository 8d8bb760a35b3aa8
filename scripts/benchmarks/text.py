"""Figures and tables as Markdown."""

import re
import statistics
from collections.abc import Sequence

from .results import Results, Sample
from .targets import NAMES, Line

# A mark beside a figure, and the field of a sample that calls for it.
MARKS = {"†": "generator_was_limit", "‡": "unsent_records"}


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def in_one_line(sample: Sample) -> str:
    return " ".join(f"{metric}={figure(value)}" for metric, value in sample.items())


def plain(text: object) -> str:
    """Text from a file, with nothing left that Markdown would act on."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(str(text).split()))


def grid(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = [heading, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def spread(results: Results, line: Line, side: str) -> str:
    values = results.values(line.row, side, line.metric)
    if not values:
        return ""
    extremes = f" ({figure(min(values))} to {figure(max(values))})" if len(values) > 1 else ""
    marks = "".join(
        mark for mark, cause in MARKS.items() if 2 * len(results.values(line.row, side, cause)) >= len(values)
    )
    return f"{figure(statistics.median(values))}{extremes} {marks}".strip()


def table(results: Results, lines: Sequence[Line], ours: str = "Skidway") -> str:
    rows = []
    for line in lines:
        ratio, verdict = line.ratio(results), line.verdict(results)
        rows.append(
            [
                line.title,
                line.unit,
                spread(results, line, line.ours),
                f"{NAMES.get(line.theirs, line.theirs)}: {spread(results, line, line.theirs)}",
                "" if ratio is None else figure(ratio),
                "" if line.target is None else f"{'≥' if line.more_is_better else '≤'} {figure(line.target)}",
                f"**{verdict}**" if verdict.isupper() else verdict,
            ]
        )
    heading = ["What", "Unit", ours, "Against", "Ratio", "Target", "Result"]
    used = [column for column in range(len(heading)) if any(row[column] for row in rows)]
    return grid([heading[column] for column in used], [[row[column] for column in used] for row in rows])

"""Figures and tables as Markdown."""

import re
import statistics
from collections import Counter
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


def between(median: float, lowest: float, highest: float, count: int) -> str:
    return figure(median) + (f" ({figure(lowest)} to {figure(highest)})" if count > 1 else "")


def spread(values: Sequence[float]) -> str:
    return between(statistics.median(values), min(values), max(values), len(values))


def measured(results: Results, row: str) -> str:
    """A row's commit and date, where the file's rows are not all from one."""
    return plain(results.build(row)) if len(set(map(results.build, results.rows))) > 1 else ""


def marked(results: Results, line: Line, side: str) -> str:
    values = results.values(line.row, side, line.metric)
    if not values:
        return ""
    marks = "".join(
        mark for mark, cause in MARKS.items() if 2 * len(results.values(line.row, side, cause)) >= len(values)
    )
    return f"{spread(values)} {marks}".strip()


def against(results: Results, line: Line) -> str:
    if line.theirs is None:
        return ""
    return f"{line.against or NAMES.get(line.theirs, line.theirs)}: {marked(results, line, line.theirs)}"


def target(line: Line) -> str:
    if line.target is None:
        return ""
    bound = f"{'≥' if line.more_is_better else '≤'} {figure(line.target)}"
    return bound if line.theirs else f"{bound} {line.unit}"


def tally(results: Results, lines: Sequence[Line]) -> str:
    verdicts = Counter(line.verdict(results).lower() for line in lines if line.target is not None)
    counts = [f"{verdicts[name]} {name}" for name in ("met", "missed", "failed", "not measured") if verdicts[name]]
    return f"Of {verdicts.total()} targets: {', '.join(counts)}."


def table(results: Results, lines: Sequence[Line], ours: str = "Skidway") -> str:
    rows = []
    for line in lines:
        ratio, verdict = line.ratio(results), line.verdict(results)
        rows.append(
            [
                line.title,
                line.unit,
                marked(results, line, line.ours),
                against(results, line),
                "" if ratio is None else figure(ratio),
                target(line),
                f"**{verdict}**" if verdict.isupper() else verdict,
                measured(results, line.row),
            ]
        )
    return without_empty_columns(["What", "Unit", ours, "Against", "Ratio", "Target", "Result", "Measured"], rows)


def without_empty_columns(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    used = [column for column in range(len(heading)) if any(row[column] for row in rows)]
    return grid([heading[column] for column in used], [[row[column] for column in used] for row in rows])

"""Differences as text, with one example of each kind."""

import re
from collections import Counter

from .compare import Difference
from .pair import Request


def _short(value: object, width: int) -> str:
    text = re.sub(r"(.)\1{20,}", r"\1\1\1...", repr(value))
    return text if len(text) <= width else text[:width] + "..."


def _kind(difference: Difference) -> tuple:
    values = (difference.kafka, difference.skidway) if difference.path.endswith("ErrorCode") else ()
    return difference.api, difference.case, re.sub(r"\[.*?\]", "", difference.path), *values


def describe(found: list[tuple[Difference, Request]]) -> str:
    """In the order in which they arose, since the first may be the cause of the rest."""
    counts = Counter(_kind(difference) for difference, _ in found)
    lines = []
    for difference, request in found:
        if count := counts.pop(_kind(difference), 0):
            case = f" ({difference.case})" if difference.case else ""
            lines += [
                f"{count} x {difference.api} v{difference.version}{case} {difference.path}: "
                f"Kafka {_short(difference.kafka, 200)}, Skidway {_short(difference.skidway, 200)}",
                f"    {_short(request.fields, 600)}",
            ]
    return "\n".join(lines)

"""Where two answers differ."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

ABSENT = "absent"
# The items of a list are paired by the first of these that they have, as clients do, and otherwise by position.
KEYS = (
    ("Principal", "Host", "Operation", "PermissionType", "ResourceType", "ResourceName", "PatternType"),
    ("ResourceName", "ResourceType", "PatternType"),
    *[(name,) for name in ("Name", "Topic", "TopicName", "TopicId", "Index", "Partition", "PartitionId")],
    *[(name,) for name in ("PartitionIndex", "GroupId", "MemberId", "TransactionalId", "Key", "ApiKey", "User")],
    *[(name,) for name in ("Mechanism", "NodeId", "BrokerId", "ReplicaId", "ProducerId", "SubtopologyId")],
)
ORDERED_LISTS = ("Records", "Synonyms")


@dataclass(frozen=True)
class Difference:
    api: str
    version: int
    # What the sequence said that it was trying, if anything.
    case: str
    # Such as `Topics[orders].Partitions[0].ErrorCode`.
    path: str
    kafka: object
    skidway: object


def differences(kafka, skidway, path: str = "") -> Iterator[tuple[str, object, object]]:
    """Of two structures with different error codes only the codes are given, since the rest follows from them."""
    if kafka == skidway:
        return
    if isinstance(kafka, dict) and isinstance(skidway, dict):
        names = ["ErrorCode"] if kafka.get("ErrorCode") != skidway.get("ErrorCode") else kafka | skidway
        for name in names:
            yield from differences(kafka.get(name, ABSENT), skidway.get(name, ABSENT), f"{path}.{name}".lstrip("."))
    elif isinstance(kafka, list) and isinstance(skidway, list):
        theirs, ours = (_by_key(items, path.endswith(ORDERED_LISTS)) for items in (kafka, skidway))
        for key in theirs | ours:
            yield from differences(theirs.get(key, ABSENT), ours.get(key, ABSENT), f"{path}[{key}]")
    else:
        yield path, kafka, skidway


def _by_key(items: list, is_ordered: bool) -> dict[str, object]:
    keyed, seen = {}, Counter()
    for position, item in enumerate(items):
        key = None if is_ordered else _key(item)
        key = str(position) if key is None else key
        keyed[f"{key} again" * seen[key] or key] = item
        seen[key] += 1
    return keyed


def _key(item) -> str | None:
    if not isinstance(item, dict):
        return str(item)
    names = next((names for names in KEYS if item.get(names[0]) is not None), None)
    return names and " ".join(str(item[name]) for name in names if name in item)

"""What must differ between two brokers gets a name that does not.

An id is named after the step that first showed it. So the two answers agree only if each broker repeats
its own id in the same places, and a sequence can use the name in later requests to both.
"""

import re
import time
from uuid import UUID

from .batches import Batch, read_batches
from .schemas import NO_UUID

STARTED_MS = int(time.time() * 1000)
RANDOM_MEMBER_ID = re.compile(r"(.*)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[\w-]{22}")
# A sequence makes up no id below this, and a broker hands out none above it.
FIRST_MADE_UP_PRODUCER_ID = 1 << 40
MADE_UP_TOPIC_ID = UUID(int=0x5EED << 64)
# Positions in each broker's own metadata log, readings of the disk's free space, and numbers that are only compared.
OWN_MEASURES = {
    "ApiVersions": {"FinalizedFeaturesEpoch"},
    "DescribeLogDirs": {"UsableBytes"},
    "DescribeQuorum": {"HighWatermark", "LeaderEpoch", "LogEndOffset"},
    "StreamsGroupHeartbeat": {"EndpointInformationEpoch"},
}
# For a request that names what only the other broker has given out.
STAND_INS = {"topic": MADE_UP_TOPIC_ID, "producer": FIRST_MADE_UP_PRODUCER_ID}


class Alias(str):
    """Such as `<topic orders 17>`."""


class Aliases:
    """One broker's."""

    def __init__(self, ports: dict[str, int], data_dir: str) -> None:
        self.by_value: dict[tuple[str, object], Alias] = {("path", data_dir): Alias("<data directory>")}
        self.by_value |= {("port", port): Alias(f"<port {name}>") for name, port in ports.items()}
        self.values: dict[Alias, object] = {alias: value for (_, value), alias in self.by_value.items()}

    def resolve(self, value):
        """A request as this broker must get it."""
        match value:
            case Alias():
                return self.values.get(value, STAND_INS.get(value[1:].split()[0], "unknown"))
            case Batch():
                return value.encode(self.resolve)
            case dict():
                return {name: self.resolve(item) for name, item in value.items()}
            case list():
                return [self.resolve(item) for item in value]
        return value

    def disguise(self, api: str, answer: dict, step: int) -> dict:
        """An answer as it is compared. The wording of errors is left out."""
        return {
            name: self._disguise(api, name, value, answer, step)
            for name, value in answer.items()
            if not name.endswith("ErrorMessage")
        }

    def _disguise(self, api: str, name: str, value, siblings: dict, step: int):
        match name, value:
            case "Records", bytes():
                return [self.disguise(api, batch, step) for batch in read_batches(value)]
            case _, dict():
                return self.disguise(api, value, step)
            case _, list():
                return [self._disguise(api, name, item, siblings, step) for item in value]
            case "TopicId", UUID() if value not in (NO_UUID, MADE_UP_TOPIC_ID):
                return self._name("topic", value, f"{siblings.get('Name')} {step}")
            case "ProducerId", int() if 0 <= value < FIRST_MADE_UP_PRODUCER_ID and not siblings.get("ErrorCode"):
                return self._name("producer", value, f"{siblings.get('TransactionalId', '')} {step}".strip())
            case "MemberId" | "Leader", str() if found := RANDOM_MEMBER_ID.fullmatch(value):
                return self._name("member", value, f"{found[1]} {step}")
            case "ClusterId", str() if value:
                return self._name("cluster", value, str(step))
            case "SessionId", int() if value:
                return self._name("session", value, str(step))
            case "Port", _:
                return self.by_value.get(("port", value), value)
            case "LogDir", _:
                return self.by_value.get(("path", value), value)
            case "Documentation" | "StatusDetail", str():
                return "<text>"
            case _, int() if name in OWN_MEASURES.get(api, ()) and value >= 0:
                return "<measure>"
            case _, int() if name.endswith(("Timestamp", "TimeMs")) and STARTED_MS <= value <= time.time() * 1000 + 1:
                return "<clock>"
        return value

    def _name(self, kind: str, value: object, label: str) -> Alias:
        alias = self.by_value.setdefault((kind, value), Alias(f"<{kind} {label}>"))
        self.values[alias] = value
        return alias

"""Kafka and Skidway side by side: a request goes to both, with the ids that each knows."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from harness.broker import PATIENCE, Fault

from .aliases import Aliases
from .codec import Writer
from .connection import CLOSED, Connection, request_frame
from .schemas import api_with_key, apis
from .servers import OPEN, Server

KAFKA, SKIDWAY = SIDES = range(2)
NAMES = ("Kafka", "Skidway")
# Kafka answers these once its controller has decided, and its broker follows a little later.
METADATA_CHANGES = {
    *("AlterConfigs", "AlterPartitionReassignments", "AlterUserScramCredentials", "CreateAcls", "CreatePartitions"),
    *("CreateTopics", "DeleteAcls", "DeleteTopics", "IncrementalAlterConfigs", "AlterClientQuotas"),
}
MARKER_TOPIC = "marker"


@dataclass
class Link:
    """A connection to each broker. When either is closed, both are opened again and `greet` is repeated."""

    listener: str = OPEN
    client_id: str | None = "differential"
    greet: Callable[["Link"], object] = lambda link: None
    connections: list[Connection] = field(default_factory=list)

    def close(self) -> None:
        while self.connections:
            self.connections.pop().close()


@dataclass(frozen=True)
class Request:
    api: str
    version: int
    fields: dict
    case: str = ""
    edit_frame: Callable[[bytes], bytes] = bytes


def accepts_something(answer: dict) -> bool:
    items = [item for value in answer.values() if isinstance(value, list) for item in value]
    return any(not item.get("ErrorCode") for item in items)


class Pair:
    def __init__(self, kafka: Server, skidway: Server) -> None:
        self.servers = (kafka, skidway)
        self.aliases = [Aliases(server.ports, server.data_dir) for server in self.servers]
        self.step = 0
        self.exercised: set[tuple[str, int]] = set()
        # For what is not compared.
        self.backstage = Link()
        self.advertised = [self._advertised(side) for side in SIDES]
        self._prepare()

    def common_versions(self, api: str) -> list[int]:
        """Kafka advertises versions of Produce that it has no schema for, and does not serve."""
        return [v for v in apis()[api].versions if all(v in ranges.get(api, ()) for ranges in self.advertised)]

    def open(self, link: Link) -> list[Connection]:
        if not link.connections:
            link.connections = [Connection(server.ports[link.listener]) for server in self.servers]
            link.greet(link)
        return link.connections

    def send(self, link: Link, request: Request) -> None:
        for side in SIDES:
            self._send(side, link, request)

    def receive(self, link: Link, request: Request) -> list[dict]:
        """Each broker's answer, not yet compared."""
        self.step += 1
        answers = [self._receive(side, link, request) for side in SIDES]
        if CLOSED in answers:
            link.close()
        else:
            self.exercised.add((request.api, request.version))
        is_change = request.api in METADATA_CHANGES and not request.fields.get("ValidateOnly")
        if is_change and accepts_something(answers[KAFKA]):
            self.let_kafka_catch_up()
        return answers

    def call(self, side: int, api: str, version: int, link: Link | None = None, **fields) -> dict:
        """Asks one broker, and compares nothing."""
        request, link = Request(api, version, fields), link or self.backstage
        self._send(side, link, request)
        return self._receive(side, link, request)

    def wait_until(self, condition: Callable[[dict], object], api: str, version: int, sides=SIDES, **fields) -> None:
        deadline = time.monotonic() + PATIENCE
        for side in sides:
            while not condition(answer := self.call(side, api, version, **fields)):
                if time.monotonic() > deadline:
                    raise Fault(f"gave up waiting on {NAMES[side]}, which answers {api} {fields} with {answer}")
                time.sleep(0.001)

    def let_kafka_catch_up(self) -> None:
        """Its broker shows a change before it has acted on all of it, but finishes one before it shows the next."""
        resource = {"ResourceType": 2, "ResourceName": MARKER_TOPIC}
        for _ in range(2):
            mark = str(time.time_ns())
            settings = [{"Name": "retention.bytes", "Value": mark}]
            self.call(KAFKA, "IncrementalAlterConfigs", 1, Resources=[resource | {"Configs": settings}])
            self.wait_until(
                lambda answer, mark=mark: mark in [setting["Value"] for setting in answer["Results"][0]["Configs"]],
                "DescribeConfigs",
                4,
                sides=[KAFKA],
                Resources=[resource | {"ConfigurationKeys": ["retention.bytes"]}],
            )

    def _send(self, side: int, link: Link, request: Request) -> None:
        api, version = apis()[request.api], request.version
        body = Writer(version, version in api.flexible).structure(
            api.request, self.aliases[side].resolve(request.fields)
        )
        self.open(link)[side].send_frame(request.edit_frame(request_frame(api, version, link.client_id, body)))

    def _receive(self, side: int, link: Link, request: Request) -> dict:
        try:
            answer = link.connections[side].receive(apis()[request.api], request.version)
        except (AssertionError, TimeoutError) as error:
            raise Fault(f"{NAMES[side]} gave no readable answer to {request}") from error
        return self.aliases[side].disguise(request.api, answer, self.step)

    def _advertised(self, side: int) -> dict[str, range]:
        entries = self.call(side, "ApiVersions", 0)["ApiKeys"]
        return {api_with_key(it["ApiKey"]).name: range(it["MinVersion"], it["MaxVersion"] + 1) for it in entries}

    def _prepare(self) -> None:
        """Creates the topics that outlive the sequences, and waits for the coordinators to load theirs."""
        for side in SIDES:
            marker = {"Name": MARKER_TOPIC, "NumPartitions": 1, "ReplicationFactor": 1}
            self.call(side, "CreateTopics", 7, Topics=[marker])
        # One key for each of the two partitions.
        keys = ["a", "b"]
        has_transactions = bool(self.common_versions("DescribeTransactions"))
        for key_type in range(1 + has_transactions):
            self.wait_until(lambda answer: not answer["ErrorCode"], "FindCoordinator", 3, Key="a", KeyType=key_type)
        self.wait_until(
            lambda answer: not any(group["ErrorCode"] for group in answer["Groups"]), "DescribeGroups", 5, Groups=keys
        )
        self.wait_until(lambda answer: not answer["ErrorCode"], "InitProducerId", 4, TransactionalId=None)
        if has_transactions:
            self.wait_until(
                lambda answer: all(state["ErrorCode"] == 105 for state in answer["TransactionStates"]),
                "DescribeTransactions",
                0,
                TransactionalIds=keys,
            )
        self.let_kafka_catch_up()
        for side in SIDES:
            self.call(side, "Metadata", 12, Topics=None)

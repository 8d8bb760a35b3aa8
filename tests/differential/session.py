"""What a sequence is written with: seeded choices, names of its own, and requests to both brokers."""

import random
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from .aliases import MADE_UP_TOPIC_ID
from .compare import Difference, differences
from .pair import KAFKA, MARKER_TOPIC, SIDES, Link, Pair, Request
from .servers import OPEN

T = TypeVar("T")
# Lists of everything, with the field that names an item. They hold what earlier sequences could not delete.
LISTS = {"ListGroups": ("Groups", "GroupId"), "ListTransactions": ("TransactionStates", "TransactionalId")}
# Kafka sets this for the whole cluster, and does not let it be removed.
MIN_ISR = {"Name": "min.insync.replicas", "Value": "1"}
EVERY_ACL = {
    **dict.fromkeys(("ResourceTypeFilter", "PatternTypeFilter", "Operation", "PermissionType"), 1),
    **dict.fromkeys(("ResourceNameFilter", "PrincipalFilter", "HostFilter")),
}


def drop_unstable_aborts(answer: dict) -> None:
    """Kafka may also list aborted transactions that begin after the last record that a reader can be given."""
    for partition in (partition for topic in answer.get("Responses", []) for partition in topic["Partitions"]):
        if aborted := partition["AbortedTransactions"]:
            partition["AbortedTransactions"] = [
                it for it in aborted if it["FirstOffset"] < partition["LastStableOffset"]
            ]


def sort_quotas(answer: dict) -> None:
    """An entity is a set of parts, and Kafka lists both in the order of their hashes."""
    entries = answer.get("Entries") or []
    for entry in entries:
        entry["Entity"].sort(key=str)
    entries.sort(key=lambda entry: str(entry["Entity"]))


class Session:
    """One run of one sequence. It sees Kafka's answers, with aliases for the ids."""

    def __init__(self, pair: Pair, subject: str, seed: int) -> None:
        self.pair = pair
        self.random = random.Random(f"{subject} {seed}")
        self.prefix = f"{subject.replace('_', '-')}{seed}-"
        self.topic_ids: dict[str, object] = {}
        self.found: list[tuple[Difference, Request]] = []
        self._decks: dict[object, list] = {}
        self._links: list[Link] = []
        self._names = 0
        self.link = self.connect()

    def pick(self, *options: T) -> T:
        return self.random.choice(options)

    def mostly(self, usual: T, *others: T) -> T:
        return usual if self.random.random() < 0.8 else self.pick(*others)

    def some(self, options: Iterable[T], most: int = 3) -> list[T]:
        """At least one, and none twice."""
        options = list(options)
        return self.random.sample(options, self.random.randint(1, min(most, len(options))))

    def shuffled(self, options: Iterable[T]) -> list[T]:
        options = list(options)
        self.random.shuffle(options)
        return options

    def deal(self, deck: object, options: Sequence[T]) -> T:
        """Picks every option before it picks any again."""
        if not self._decks.get(deck):
            self._decks[deck] = self.shuffled(options)
        return self._decks[deck].pop()

    def version(self, api: str, least: int = 0, most: int = 99) -> int:
        return self.deal((api, least, most), [v for v in self.pair.common_versions(api) if least <= v <= most])

    def new_name(self, stem: str = "") -> str:
        self._names += 1
        return f"{self.prefix}{stem}{self._names}"

    def connect(self, listener: str = OPEN, **options) -> Link:
        self._links.append(Link(listener, **options))
        return self._links[-1]

    def begin(
        self, api: str, version: int | None = None, on: Link | None = None, case: str = "", edit_frame=bytes, **fields
    ) -> Callable[[], dict]:
        """Sends a request, and returns what receives and compares its answers."""
        link = on or self.link
        request = Request(api, self.version(api) if version is None else version, fields, case, edit_frame)
        self.pair.send(link, request)

        def finish() -> dict:
            answers = self.pair.receive(link, request)
            for answer in answers if api in LISTS else ():
                items, name = LISTS[api]
                answer[items] = [item for item in answer.get(items, []) if item[name].startswith(self.prefix)]
            for answer in answers if api.endswith("ClientQuotas") else ():
                sort_quotas(answer)
            if api == "Fetch":
                drop_unstable_aborts(answers[KAFKA])
            self.compare(request, answers)
            return answers[KAFKA]

        return finish

    def ask(self, api: str, version: int | None = None, **options_and_fields) -> dict:
        return self.begin(api, version, **options_and_fields)()

    def compare(self, request: Request, answers: list[dict]) -> None:
        for found in differences(*answers):
            self.found.append((Difference(request.api, request.version, request.case, *found), request))

    def new_topic(self, partitions: int = 1, settings: dict[str, str] | None = None, name: str = "") -> str:
        name = name or self.new_name("topic")
        configs = [{"Name": key, "Value": value} for key, value in (settings or {}).items()]
        topic = {"Name": name, "NumPartitions": partitions, "ReplicationFactor": 1, "Configs": configs}
        [created] = self.ask("CreateTopics", 7, Topics=[topic])["Topics"]
        assert not created["ErrorCode"], created
        self.topic_ids[name] = created["TopicId"]
        return name

    def topic(self, name: str, name_field: str = "Name") -> dict:
        """The fields that name a topic in any version of a request."""
        return {name_field: name, "TopicId": self.topic_ids.get(name, MADE_UP_TOPIC_ID)}

    def close(self) -> None:
        """Deletes the topics, ACLs, users and broker settings that the sequence made."""
        for link in self._links:
            link.close()
        for side in SIDES:
            topics = self.pair.call(side, "Metadata", 12, Topics=None)["Topics"]
            names = [topic["Name"] for topic in topics if not topic["IsInternal"] and topic["Name"] != MARKER_TOPIC]
            self.pair.call(side, "DeleteTopics", 5, TopicNames=names, TimeoutMs=60_000)
            self.pair.call(side, "DeleteAcls", 3, Filters=[EVERY_ACL])
            for user in self.pair.call(side, "DescribeUserScramCredentials", 0, Users=None)["Results"]:
                for credential in user["CredentialInfos"]:
                    deletion = {"Name": user["User"], "Mechanism": credential["Mechanism"]}
                    self.pair.call(side, "AlterUserScramCredentials", 0, Deletions=[deletion])
            node = {"ResourceType": 4, "ResourceName": "0"}
            cluster = {"ResourceType": 4, "ResourceName": "", "Configs": [MIN_ISR] if side == KAFKA else []}
            self.pair.call(side, "AlterConfigs", 2, Resources=[node, cluster])
        self.pair.let_kafka_catch_up()

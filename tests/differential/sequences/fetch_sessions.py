"""Fetch sessions: what an incremental answer holds, and how a session is refused and closed."""

from ..batches import Batch
from ..session import Session
from .records import KEEP, fetch_topic, produce

PARTITIONS = 3
FIRST_WITH_TOPIC_IDS = 13


class Consumer:
    """Holds a fetch session on one topic."""

    def __init__(self, session: Session, version: int) -> None:
        self.session, self.version = session, version
        self.topic = session.new_topic(PARTITIONS, KEEP)
        self.id, self.epoch = 0, 0
        self.fetch(dict.fromkeys(range(PARTITIONS), 0))

    def ask(self, offsets: dict[int, int] | None = None, forget: tuple[int, ...] = (), **more) -> dict:
        wanted = [{"Partition": index, "FetchOffset": offset} for index, offset in (offsets or {}).items()]
        forgotten = self.session.topic(self.topic, "Topic") | {"Partitions": list(forget)}
        fields = {
            "version": self.version,
            "SessionId": self.id,
            "SessionEpoch": self.epoch,
            "Topics": [fetch_topic(self.session, self.topic, *wanted)] if wanted else [],
            "ForgottenTopicsData": [forgotten] if forget else [],
        }
        return self.session.ask("Fetch", **fields | more)

    def fetch(self, offsets: dict[int, int] | None = None, **more) -> None:
        self.id = self.ask(offsets, **more)["SessionId"]
        self.epoch += 1

    def append(self, *indexes: int) -> None:
        produce(self.session, {(self.topic, index): Batch() for index in indexes})


def run(session: Session) -> None:
    for least, most in ((7, FIRST_WITH_TOPIC_IDS - 1), (FIRST_WITH_TOPIC_IDS, 99)):
        for steps in (news, turns, refusals):
            steps(Consumer(session, session.version("Fetch", least, most)))


def news(consumer: Consumer) -> None:
    consumer.fetch()
    consumer.append(1)
    for offsets in ({}, {}, {1: 1}, {}):
        consumer.fetch(offsets)
    deletion = {"Name": consumer.topic, "Partitions": [{"PartitionIndex": 1, "Offset": 1}]}
    consumer.session.ask("DeleteRecords", Topics=[deletion], TimeoutMs=60_000)
    # An error is repeated, and its end is told.
    for offsets in ({}, {2: 9}, {}, {2: 0}, {}, {PARTITIONS: 0}, {}):
        consumer.fetch(offsets)
    consumer.append(0)
    consumer.fetch(forget=(0, PARTITIONS))
    consumer.fetch({0: 0})
    consumer.fetch(forget=tuple(range(PARTITIONS)))


def turns(consumer: Consumer) -> None:
    consumer.append(*range(PARTITIONS))
    for _ in range(PARTITIONS + 1):
        consumer.fetch(MaxBytes=1)


def refusals(consumer: Consumer) -> None:
    consumer.ask(SessionEpoch=consumer.epoch + 1)
    consumer.ask(version=12 if consumer.version >= FIRST_WITH_TOPIC_IDS else FIRST_WITH_TOPIC_IDS)
    consumer.fetch()
    consumer.ask({0: 0}, SessionEpoch=consumer.session.deal("full epoch", [-1, 0]))
    consumer.ask()

    consumer.id, consumer.epoch = 0, 0
    consumer.fetch({0: 0})
    consumer.ask(on=consumer.session.connect(), case="another connection")

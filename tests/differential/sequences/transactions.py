"""Transactions: adding partitions and offsets, writing, ending, fencing, and what readers see meanwhile."""

from dataclasses import replace

from ..aliases import FIRST_MADE_UP_PRODUCER_ID
from ..batches import TRANSACTIONAL, Batch
from ..pair import KAFKA, Request
from ..session import Session
from . import offsets
from .idempotence import Producer
from .records import KEEP, fetch, list_offset, produce

CONCURRENT_TRANSACTIONS = 51
TIMEOUT_MS = 600_000
# Later versions are those of transaction.version 2.
LAST_PRODUCE, LAST_END, LAST_COMMIT = 11, 4, 4
# Later ones are for brokers.
LAST_ADD_PARTITIONS = 3
FIRST_MARKER_WITH_VERSION = 2


class Transactor:
    def __init__(self, session: Session, topics: list[str], group: str, is_version_2: bool = False) -> None:
        self.session, self.topics, self.group, self.is_version_2 = session, topics, group, is_version_2
        self.name = session.new_name("txn")
        self.id, self.epoch = -1, -1
        self.writers: dict[str, Producer] = {}
        # Where Kafka holds plain batches to the sequence of a transactional one that it refused.
        self.refused: set[str] = set()
        self.start()

    def claim(self, prefix: str = "", is_right: bool = False) -> dict:
        """Who the request says that it is from."""
        claim = {"TransactionalId": self.name, "ProducerId": self.id, "ProducerEpoch": self.epoch}
        wrong = [{"ProducerEpoch": self.epoch + step} for step in (-1, 1) if self.epoch + step >= 0]
        wrong += [{"ProducerId": FIRST_MADE_UP_PRODUCER_ID}, {"TransactionalId": "missing"}, {"TransactionalId": ""}]
        claim |= {} if is_right else self.session.mostly({}, *wrong)
        return {prefix + name: value for name, value in claim.items()}

    def version(self, api: str, last_of_version_1: int) -> int:
        if self.is_version_2:
            return self.session.version(api, last_of_version_1 + 1)
        return self.session.version(api, most=last_of_version_1)

    def go_on_as(self, answer: dict) -> None:
        self.id, self.epoch = answer["ProducerId"], answer["ProducerEpoch"]
        self.writers = {topic: Producer(self.id, self.epoch) for topic in self.topics}

    def wait_for_markers(self) -> None:
        self.session.pair.wait_until(
            lambda answer: not answer["TransactionStates"][0]["TransactionState"].startswith("Prepare"),
            "DescribeTransactions",
            0,
            TransactionalIds=[self.name],
        )

    def start(self) -> None:
        """A new producer takes the name, or this one asks for its next epoch."""
        session = self.session
        claim = session.pick({}, {}, self.claim()) if self.epoch >= 0 else {}
        claim |= {"TransactionalId": self.name, "TransactionTimeoutMs": TIMEOUT_MS}
        version = session.version("InitProducerId", 3 if "ProducerId" in claim else 0)
        request = Request("InitProducerId", version, claim)
        session.pair.send(session.link, request)
        answers = session.pair.receive(session.link, request)
        if answers[KAFKA]["ErrorCode"] == CONCURRENT_TRANSACTIONS:
            session.compare(replace(request, case="a transaction is open"), answers)
            self.wait_for_markers()
            answers[KAFKA] = session.pair.call(KAFKA, "InitProducerId", version, **claim)
        session.compare(request, answers)
        answer = answers[KAFKA]
        if not answer["ErrorCode"]:
            self.go_on_as(answer)

    def add_partitions(self) -> None:
        chosen = self.session.some(self.topics) + self.session.mostly([], ["missing"])
        topics = [{"Name": topic, "Partitions": self.session.mostly([0], [0], [0, 1])} for topic in chosen]
        version = self.session.version("AddPartitionsToTxn", most=LAST_ADD_PARTITIONS)
        claim = self.claim("V3AndBelow", is_right="missing" in chosen)
        self.session.ask("AddPartitionsToTxn", version, V3AndBelowTopics=topics, **claim)

    def write(self) -> None:
        session, topic = self.session, self.session.pick(*self.topics)
        writer = self.writers[topic]
        flags = session.mostly(TRANSACTIONAL, TRANSACTIONAL, TRANSACTIONAL if topic in self.refused else 0)
        wrong = session.mostly({}, {"BaseSequence": writer.sequence + 3}, {"ProducerEpoch": max(self.epoch - 1, 0)})
        name = session.mostly(self.name, self.name, "missing", None) if flags else None
        batch = writer.batch(session.pick(1, 2), flags, **wrong if flags else {})
        version = self.version("Produce", LAST_PRODUCE)
        if writer.send(session, topic, batch, version, TransactionalId=name):
            self.refused.discard(topic)
        elif flags:
            self.refused.add(topic)

    def add_offsets(self) -> None:
        self.session.ask("AddOffsetsToTxn", GroupId=self.group, **self.claim())
        self.commit_offsets()

    def commit_offsets(self) -> None:
        session = self.session
        member = session.mostly({}, {"MemberId": "stranger", "GenerationIdOrMemberEpoch": 1})
        version = self.version("TxnOffsetCommit", LAST_COMMIT)
        topics = offsets.committed(session, self.topics)
        session.ask("TxnOffsetCommit", version, GroupId=self.group, Topics=topics, **self.claim(), **member)

    def end(self) -> None:
        request = {"Committed": self.session.pick(True, False), **self.claim()}
        answer = self.session.ask("EndTxn", self.version("EndTxn", LAST_END), **request)
        self.wait_for_markers()
        if self.is_version_2 and not answer["ErrorCode"]:
            self.session.ask("EndTxn", self.version("EndTxn", LAST_END), **request)
            if answer["ProducerEpoch"] != self.epoch:
                self.go_on_as(answer)

    def observe(self) -> None:
        session, topic = self.session, self.session.pick(*self.topics)
        level = session.pick(0, 1, 1)
        match session.deal("view", range(6)):
            case 0:
                fetch(session, topic, session.pick(0, 0, 2, 5), IsolationLevel=level)
            case 1:
                version = session.version("ListOffsets", 7)
                list_offset(session, topic, session.pick(-1, -1, 0), version, IsolationLevel=level)
            case 2:
                offsets.fetch_offsets(session, [self.group], self.topics)
            case 3:
                session.ask("DescribeTransactions", TransactionalIds=[self.name, *session.mostly([], [""], ["x"])])
            case 4:
                names = [topic, *session.mostly([], ["missing"], ["a/b"])]
                session.ask("DescribeProducers", Topics=[{"Name": it, "PartitionIndexes": [0, 1]} for it in names])
            case 5:
                session.ask(
                    "ListTransactions",
                    StateFilters=session.pick([], [], ["Ongoing"], ["Empty", "CompleteAbort", "x"], ["ongoing"]),
                    ProducerIdFilters=session.mostly([], [self.id], [FIRST_MADE_UP_PRODUCER_ID]),
                    DurationFilter=session.mostly(-1, TIMEOUT_MS),
                    TransactionalIdPattern=session.mostly(None, "", self.name, ".*txn.*", "txn", "("),
                )


def run(session: Session) -> None:
    topics = [session.new_topic(1, KEEP) for _ in range(2)]
    group = session.new_name("group")
    # Or else the group would come and go with its pending offsets, which in Kafka it outlasts.
    session.ask("OffsetCommit", 8, GroupId=group, Topics=[{"Name": session.new_topic(), "Partitions": [{}]}])
    transactors = [Transactor(session, topics, group, is_version_2) for is_version_2 in (False, True)]
    for _ in range(180):
        it = session.pick(*transactors)
        moves = [it.write] * 5 + [it.add_offsets, it.commit_offsets, it.end, it.end, it.start]
        moves += [it.add_partitions, *[it.commit_offsets if it.is_version_2 else it.add_partitions] * 2]
        moves[session.deal(("move", it.is_version_2), range(len(moves)))]()
        it.observe()
    for it in transactors:
        it.start()
    for topic in topics:
        fetch(session, topic, IsolationLevel=1)
    odd_requests(session, topics[0])
    as_a_broker(session, session.new_topic(1, KEEP))


def odd_requests(session: Session, topic: str) -> None:
    name = session.new_name("txn")
    for version in session.pair.common_versions("FindCoordinator"):
        session.ask("FindCoordinator", version, KeyType=1, Key=name, CoordinatorKeys=[name, ""])
    for timeout in (0, -1, 900_001):
        session.ask("InitProducerId", TransactionalId=name, TransactionTimeoutMs=timeout)
    session.ask("InitProducerId", TransactionalId="", TransactionTimeoutMs=TIMEOUT_MS)
    claim = {"ProducerId": FIRST_MADE_UP_PRODUCER_ID, "ProducerEpoch": 4}
    session.ask("InitProducerId", 4, TransactionalId=name, TransactionTimeoutMs=TIMEOUT_MS, **claim)
    batch = Batch(flags=TRANSACTIONAL)
    produce(session, {(topic, 0): batch}, LAST_PRODUCE, case="transactional without a producer", TransactionalId=name)
    it = Transactor(session, [topic], session.new_name("group"))
    writer = it.writers[topic]
    writer.send(session, topic, writer.batch(1, TRANSACTIONAL), LAST_PRODUCE, TransactionalId=it.name)
    writer.send(session, topic, writer.batch(BaseSequence=3), case="a plain batch after a refused one")


def as_a_broker(session: Session, topic: str) -> None:
    """The requests that Kafka's brokers send each other, which also let an operator abort a hanging transaction."""
    it = Transactor(session, [topic], session.new_name("group"))
    topics = [{"Name": topic, "Partitions": [0]}]
    for version in session.pair.common_versions("AddPartitionsToTxn")[LAST_ADD_PARTITIONS + 1 :]:
        for verify_only in (True, False, True):
            entry = it.claim() | {"VerifyOnly": verify_only, "Topics": topics}
            session.ask("AddPartitionsToTxn", version, Transactions=[entry])
        nameless = it.claim(is_right=True) | {"TransactionalId": "", "VerifyOnly": True, "Topics": topics}
        session.ask("AddPartitionsToTxn", version, Transactions=[nameless])
    session.ask("AddPartitionsToTxn", 3, V3AndBelowTopics=topics, **it.claim("V3AndBelow", is_right=True))
    writer = it.writers[topic]
    for version in session.pair.common_versions("WriteTxnMarkers"):
        writer.send(session, topic, writer.batch(1, TRANSACTIONAL), LAST_PRODUCE, TransactionalId=it.name)
        if version >= FIRST_MARKER_WITH_VERSION:
            # It belongs to the transaction before the open one.
            late = {"ProducerId": it.id, "ProducerEpoch": it.epoch, "CoordinatorEpoch": 3, "TransactionVersion": 2}
            late["Topics"] = [{"Name": topic, "PartitionIndexes": [0]}]
            session.ask("WriteTxnMarkers", version, Markers=[late])
        for name, coordinator_epoch in (("missing", 0), (topic, 3), (topic, 2)):
            marker = {"ProducerId": it.id, "ProducerEpoch": it.epoch, "CoordinatorEpoch": coordinator_epoch}
            marker["Topics"] = [{"Name": name, "PartitionIndexes": [0]}]
            session.ask("WriteTxnMarkers", version, Markers=[marker])
        fetch(session, topic, IsolationLevel=1)

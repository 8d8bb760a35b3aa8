"""Producer ids, epochs and sequence numbers."""

from dataclasses import dataclass, field

from ..aliases import FIRST_MADE_UP_PRODUCER_ID
from ..batches import Batch, Record
from ..session import Session
from .records import KEEP, fetch, produce

LAST_SEQUENCE = (1 << 31) - 1


@dataclass
class Producer:
    id: object
    epoch: int = 0
    sequence: int = 0
    sent: list[Batch] = field(default_factory=list)

    def batch(self, count: int = 1, flags: int = 0, **wrong) -> Batch:
        header = {"ProducerId": self.id, "ProducerEpoch": self.epoch, "BaseSequence": self.sequence}
        return Batch([Record()] * count, flags=flags, header=header | wrong)

    def send(self, session: Session, topic: str, batch: Batch, version: int | None = None, **more) -> bool:
        """Says whether the batch is taken as a new one, and then carries on from it."""
        answer = produce(session, {(topic, 0): batch}, version, **more)
        if answer["Responses"][0]["PartitionResponses"][0]["ErrorCode"] or batch in self.sent[-5:]:
            return False
        self.sent.append(batch)
        self.epoch = batch.header["ProducerEpoch"]
        self.sequence = (batch.header["BaseSequence"] + len(batch.records)) & LAST_SEQUENCE
        return True


def run(session: Session) -> None:
    topic = session.new_topic(1, KEEP)
    ids = [new_id(session)["ProducerId"] for _ in session.pair.common_versions("InitProducerId")]
    for producer_id, epoch in ((ids[0], 0), (ids[0], -1), (-1, 0), (FIRST_MADE_UP_PRODUCER_ID, 7)):
        new_id(session, session.version("InitProducerId", 3), ProducerId=producer_id, ProducerEpoch=epoch)
    producers = [Producer(ids[0]), Producer(ids[1], sequence=LAST_SEQUENCE - 3), Producer(ids[2], 3, 17)]
    for _ in range(90):
        producer = session.pick(*producers)
        count = session.pick(1, 2, 3)
        odd = [
            session.pick(*producer.sent[-7:] or [producer.batch()]),
            session.pick(*producer.sent[-2:] or [producer.batch()]),
            producer.batch(count, BaseSequence=(producer.sequence + session.pick(1, -1, 100)) & LAST_SEQUENCE),
            producer.batch(count, BaseSequence=0),
            producer.batch(count, ProducerEpoch=producer.epoch - bool(producer.sent)),
            producer.batch(count, ProducerEpoch=producer.epoch + 1, BaseSequence=session.pick(0, producer.sequence)),
        ]
        producer.send(session, topic, session.pick(producer.batch(count), session.pick(*odd)))
    fetch(session, topic)
    if session.pair.common_versions("DescribeProducers"):
        session.ask("DescribeProducers", Topics=[{"Name": topic, "PartitionIndexes": [0]}])
    deletion = {"Name": topic, "Partitions": [{"PartitionIndex": 0, "Offset": -1}]}
    session.ask("DeleteRecords", Topics=[deletion], TimeoutMs=60_000)
    for producer in producers:
        producer.send(session, topic, producer.batch(BaseSequence=(producer.sequence + 5) & LAST_SEQUENCE))
        producer.send(session, topic, producer.batch())


def new_id(session: Session, version: int | None = None, **fields) -> dict:
    return session.ask("InitProducerId", version, TransactionalId=None, **fields)

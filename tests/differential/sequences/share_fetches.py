"""Share groups' records: sessions, acquiring, acknowledging, offsets, and the state that brokers keep."""

from ..aliases import MADE_UP_TOPIC_ID
from ..batches import Batch, Record
from ..pair import SIDES
from ..session import Session
from .records import KEEP, produce

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
OPEN, CLOSE = 0, -1
GROUP_RESOURCE, SHARE_KEY = 32, 2
NOTHING = {"MaxWaitMs": 0, "MinBytes": 0, "MaxBytes": 0, "MaxRecords": 0}
# Kafka may miss a wake-up, and then answers only when the wait is over. Skidway's locks have run all that time.
WAIT_MS, LOCK_MS = 15_000, 60_000


def answers(first: int, types: list[int], last: int | None = None) -> dict:
    last = first + len(types) - 1 if last is None else last
    return {"FirstOffset": first, "LastOffset": last, "AcknowledgeTypes": types}


class Member:
    def __init__(self, session: Session, group: str, topic: str) -> None:
        self.session, self.group, self.topic = session, group, topic
        self.id, self.link, self.epoch = session.new_name("m"), session.connect(), OPEN

    def beat(self, side: int, epoch: int) -> dict:
        fields = {"GroupId": self.group, "MemberId": self.id, "MemberEpoch": epoch}
        return self.session.pair.call(side, "ShareGroupHeartbeat", 1, SubscribedTopicNames=[self.topic], **fields)

    def join(self) -> None:
        """The two assign at their own pace, so this is not compared."""
        fields = {"GroupId": self.group, "MemberId": self.id, "SubscribedTopicNames": [self.topic]}

        def is_assigned(answer: dict) -> bool:
            return bool(answer["Assignment"] and answer["Assignment"]["TopicPartitions"])

        self.session.pair.wait_until(is_assigned, "ShareGroupHeartbeat", 1, **fields)

    def leave(self) -> None:
        for side in SIDES:
            assert not self.beat(side, -1)["ErrorCode"]

    def ask(self, api: str, batches: tuple[dict, ...], version: int | None = None, index: int = 0, **more) -> dict:
        partitions = [{"PartitionIndex": index, "AcknowledgementBatches": list(batches)}]
        topics = [{"TopicId": self.session.topic_ids[self.topic], "Partitions": partitions}]
        fields = {"GroupId": self.group, "MemberId": self.id, "ShareSessionEpoch": self.epoch, "Topics": topics} | more
        answer = self.session.ask(api, version, on=self.link, **fields)
        if not answer["ErrorCode"]:
            self.epoch = fields["ShareSessionEpoch"] + 1
        return answer

    def fetch(self, *batches: dict, **more) -> dict:
        """Waits for records."""
        limits = {"MaxWaitMs": WAIT_MS, "MinBytes": 1, "MaxRecords": 500, "BatchSize": 500}
        return self.ask("ShareFetch", batches, **limits | more)

    def acknowledge(self, *batches: dict, **more) -> dict:
        return self.ask("ShareAcknowledge", batches, **more)


def describe(session: Session, group: str, *topics: str, case: str = "") -> None:
    named = [{"TopicName": topic, "Partitions": [0]} for topic in topics] or None
    session.ask("DescribeShareGroupOffsets", case=case, Groups=[{"GroupId": group, "Topics": named}])


def run(session: Session) -> None:
    topic, group = session.new_topic(1, KEEP), session.new_name("group")
    settings = {"share.auto.offset.reset": "earliest", "share.record.lock.duration.ms": str(LOCK_MS)}
    configs = [{"Name": name, "Value": value} for name, value in settings.items()]
    resource = {"ResourceType": GROUP_RESOURCE, "ResourceName": group, "Configs": configs}
    session.ask("IncrementalAlterConfigs", 1, Resources=[resource])
    first, second = Member(session, group, topic), Member(session, group, topic)
    first.join()
    describe(session, group)
    end = deliveries(session, first, second)
    end = odd_acknowledgements(session, first, second, end)
    sessions(session, first, second, end)
    administration(session, first)
    state(session, topic)


def append(session: Session, topic: str, count: int) -> None:
    produce(session, {(topic, 0): Batch([Record()] * count)}, 11)


def deliveries(session: Session, first: Member, second: Member) -> int:
    end = 0
    for _ in range(6):
        append(session, first.topic, 5)
        first.fetch()
        second.fetch(MaxWaitMs=20)
        types = session.shuffled([GAP, ACCEPT, RELEASE, REJECT, ACCEPT])
        if session.deal("piggyback", (True, False)):
            first.fetch(answers(end, types), **NOTHING)
        else:
            first.acknowledge(answers(end, types))
        describe(session, first.group, first.topic, case="after answers")
        second.fetch()
        second.acknowledge(answers(end + types.index(RELEASE), [ACCEPT]))
        end += 5
    append(session, first.topic, 5)
    first.fetch(version=2, ShareAcquireMode=1, MaxRecords=2)
    first.acknowledge(answers(end, [RENEW, ACCEPT]), version=2, IsRenewAck=True)
    first.fetch(answers(end, [RENEW]), version=2, IsRenewAck=True, **NOTHING)
    first.fetch(answers(end, [ACCEPT]), version=2, ShareAcquireMode=1, MaxRecords=9)
    first.acknowledge(answers(end + 2, [ACCEPT], end + 4))
    # A record that keeps coming back is given up at the limit.
    append(session, first.topic, 1)
    for _ in range(5):
        first.fetch()
        first.acknowledge(answers(end + 5, [RELEASE]))
    describe(session, first.group, case="after answers")
    return end + 6


def odd_acknowledgements(session: Session, first: Member, second: Member, end: int) -> int:
    append(session, first.topic, 4)
    first.fetch()
    for batches in [
        [answers(end + 1, [ACCEPT], end)],
        [answers(end, [], end)],
        [answers(end, [ACCEPT, ACCEPT], end + 2)],
        [answers(end, [9])],
        [answers(end, [RENEW])],
        [answers(end + 2, [ACCEPT]), answers(end, [ACCEPT])],
        [answers(end, [ACCEPT], end + 9)],
    ]:
        first.acknowledge(*batches)
        first.fetch(*batches, **NOTHING)
    second.acknowledge(answers(end, [ACCEPT]))
    first.acknowledge(answers(0, [ACCEPT]), case="done with")
    first.acknowledge(answers(end, [ACCEPT]), index=7)
    first.fetch(version=2, IsRenewAck=True)
    return end


def sessions(session: Session, first: Member, second: Member, held: int) -> None:
    for ask in (first.acknowledge, first.fetch):
        for wrong in [{"ShareSessionEpoch": 999}, {"MemberId": "stranger"}, {"MemberId": "x" * 37}, {"GroupId": None}]:
            ask(**wrong)
        ask(answers(held, [ACCEPT]), ShareSessionEpoch=OPEN)
        ask(MemberId="stranger", ShareSessionEpoch=CLOSE)
    first.acknowledge(answers(held, [ACCEPT]), ShareSessionEpoch=CLOSE)
    # Kafka gives the rest back after it has answered, and may leave a fetch waiting meanwhile.
    partition = {"GroupId": first.group, "Topics": [{"TopicId": session.topic_ids[first.topic], "Partitions": [{}]}]}
    session.pair.wait_until(
        lambda answer: any(
            it["LastOffset"] == held + 3 for it in answer["Results"][0]["Partitions"][0]["StateBatches"]
        ),
        "ReadShareGroupState",
        0,
        **partition,
    )
    second.fetch(MaxWaitMs=2000)
    second.fetch(answers(held + 1, [ACCEPT], held + 3), ShareSessionEpoch=CLOSE)
    for topic, index in [(MADE_UP_TOPIC_ID, 0), (session.topic_ids[first.topic], 7)]:
        stranger = Member(session, first.group, first.topic)
        topics = [{"TopicId": topic, "Partitions": [{"PartitionIndex": index}]}]
        stranger.fetch(Topics=topics, MaxWaitMs=20, case="unknown partition")
        stranger.acknowledge(ShareSessionEpoch=CLOSE, Topics=[])


def administration(session: Session, member: Member) -> None:
    group, topic, other = member.group, member.topic, session.new_topic()

    def alter(name: str, *places: tuple[str, int]) -> None:
        topics = [
            {"TopicName": it, "Partitions": [{"PartitionIndex": index, "StartOffset": 7}]} for it, index in places
        ]
        session.ask("AlterShareGroupOffsets", GroupId=name, Topics=topics)

    def delete(name: str, *topics: str) -> None:
        session.ask("DeleteShareGroupOffsets", GroupId=name, Topics=[{"TopicName": it} for it in topics])

    # It has sent no heartbeat since it joined, and may be about to time out.
    member.join()
    alter(group, (topic, 0))
    delete(group, topic)
    session.ask("DeleteGroups", GroupsNames=[group])
    member.leave()
    alter(group, (topic, 0), ("missing", 0), (other, 5))
    describe(session, group, topic, other, "missing")
    delete(group, topic, other, "missing")
    describe(session, group)
    for name in ("missing", ""):
        delete(name, topic)
    describe(session, "missing")
    made = session.new_name("group")
    alter(made, (topic, 0))
    describe(session, made)
    # Not the first group, which Kafka may go on serving from before its reset.
    reader = Member(session, made, topic)
    reader.fetch(version=2, ShareAcquireMode=1, MaxRecords=1)
    reader.acknowledge(answers(7, [ACCEPT]), ShareSessionEpoch=CLOSE)
    session.ask("DeleteGroups", GroupsNames=[group, made])
    describe(session, made, topic)


def state(session: Session, topic: str) -> None:
    group, topic_id = session.new_name("group"), session.topic_ids[topic]

    def ask(api: str, on: object = topic_id, case: str = "", **fields) -> None:
        name = "ReadShareGroupStateSummary" if api == "Summary" else f"{api}ShareGroupState"
        session.ask(name, case=case, GroupId=group, Topics=[{"TopicId": on, "Partitions": [fields]}])

    def batch(first: int, last: int, delivery_state: int) -> dict:
        return {"FirstOffset": first, "LastOffset": last, "DeliveryState": delivery_state, "DeliveryCount": 1}

    keys = [f"{group}:AAAAAAAAAAAAAAAAAAAABw:0", "a:b:c"]
    session.ask("FindCoordinator", 6, KeyType=SHARE_KEY, CoordinatorKeys=keys)
    for api in ("Read", "Write", "Summary", "Delete"):
        ask(api)
    ask("Initialize", StateEpoch=3, StartOffset=2)
    ask("Initialize", StateEpoch=2, StartOffset=9)
    ask("Read", LeaderEpoch=4)
    ask("Read", LeaderEpoch=3)
    for state_epoch, leader_epoch in [(2, 4), (3, 3), (-1, 4), (3, -1)]:
        ask("Write", StateEpoch=state_epoch, LeaderEpoch=leader_epoch, StartOffset=99)
    for start, batches in [(3, [batch(4, 9, 0)]), (5, [batch(6, 7, 2)]), (4, [])]:
        ask("Write", StateEpoch=3, LeaderEpoch=4, StartOffset=start, StateBatches=batches)
        ask("Read", LeaderEpoch=4)
    for api in ("Initialize", "Read", "Write", "Summary", "Delete"):
        ask(api, MADE_UP_TOPIC_ID, "unknown topic")
        ask(api, Partition=-1)
    ask("Delete")
    ask("Summary")

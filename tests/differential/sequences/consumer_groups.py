"""Groups of the consumer protocol, whose partitions the broker assigns."""

from dataclasses import dataclass, field

from ..session import Session
from . import classic_groups, offsets

LEAVE, LEAVE_FOR_A_WHILE = -1, -2
EARLIER_EPOCH = "an earlier epoch"
JOINING = {"MemberEpoch": 0, "RebalanceTimeoutMs": 600_000, "TopicPartitions": []}
WRONG_JOINS = [
    *[{"GroupId": ""}, {"GroupId": " "}, {"RebalanceTimeoutMs": -1}, {"TopicPartitions": None}, {"InstanceId": ""}],
    *[{"RackId": ""}, {"SubscribedTopicNames": None}, {"ServerAssignor": "unheard of"}, {"MemberEpoch": -3}],
    *[{"MemberEpoch": LEAVE_FOR_A_WHILE}, {"MemberEpoch": LEAVE}, {"MemberEpoch": 5}, {"MemberId": ""}],
    *[{"SubscribedTopicRegex": "("}, {"GroupId": "missing", "MemberEpoch": 5}],
    {"GroupId": "missing", "MemberEpoch": LEAVE},
]


@dataclass
class Member:
    id: str
    instance: str | None
    epoch: int = 0
    owned: list[dict] = field(default_factory=list)


class Group:
    """Its members share topics only under the range assignor. The uniform one has many right answers."""

    def __init__(self, session: Session, topics: list[str], assignor: str | None) -> None:
        self.session, self.topics, self.assignor = session, topics, assignor
        self.id = session.new_name("group")
        self.members: list[Member] = []

    def beat(self, member: Member, version: int | None = None, **more) -> dict:
        fields = {"GroupId": self.id, "MemberId": member.id, "MemberEpoch": member.epoch, "InstanceId": member.instance}
        answer = self.session.ask("ConsumerGroupHeartbeat", version, **fields | more)
        if not answer["ErrorCode"]:
            member.id, member.epoch = answer["MemberId"] or member.id, answer["MemberEpoch"]
            if answer["Assignment"]:
                member.owned = answer["Assignment"]["TopicPartitions"]
        return answer

    def join(self, member: Member, version: int | None = None, **more) -> dict:
        subscription = {"SubscribedTopicNames": self.session.some(self.topics), "ServerAssignor": self.assignor}
        return self.beat(member, version, **JOINING | subscription | more)

    def add(self) -> None:
        name = self.session.new_name("member.")
        self.members.append(Member(name, self.session.mostly(None, f"static-{name}")))
        self.join(self.members[-1], RackId=self.session.mostly(None, "rack"))

    def acknowledge(self) -> None:
        for member in self.session.some(self.members):
            self.beat(member, TopicPartitions=self.session.mostly(member.owned, None))

    def subscribe(self) -> None:
        topics = self.session.mostly(self.session.some(self.topics), [], ["missing"])
        self.beat(self.session.pick(*self.members), SubscribedTopicNames=topics)

    def join_again(self) -> None:
        member = self.session.pick(*self.members)
        if member.instance:
            successor = Member(self.session.new_name("member."), member.instance)
            self.join(successor)
            self.beat(member, MemberEpoch=LEAVE_FOR_A_WHILE)
            self.describe()
            self.join(successor)
            self.beat(member, MemberEpoch=1)
            self.members[self.members.index(member)] = successor
        else:
            self.join(member)

    def remove(self) -> None:
        member = self.members.pop(self.session.random.randrange(len(self.members)))
        self.beat(member, MemberEpoch=LEAVE)

    def describe(self) -> None:
        groups = [self.id, *self.session.mostly([], [""], ["missing"])]
        wants_operations = self.session.pick(True, False)
        self.session.ask("ConsumerGroupDescribe", GroupIds=groups, IncludeAuthorizedOperations=wants_operations)

    def probe(self) -> None:
        session = self.session
        member = session.pick(*self.members or [Member("stranger", None, 1)])
        epoch = session.pick(member.epoch, member.epoch, member.epoch + 1, max(member.epoch - 1, 1), -1)
        member_id = session.mostly(member.id, "stranger", "")
        match session.deal("probe", range(6)):
            case 0:
                owned = session.pick(member.owned, None, [])
                if case := EARLIER_EPOCH if epoch < member.epoch else "":
                    # Skidway alone may accept the next, which must then find nothing left to change.
                    self.beat(member, TopicPartitions=owned)
                self.beat(member, case=case, MemberEpoch=max(epoch, 1), TopicPartitions=owned)
            case 1 | 2:
                version = session.mostly(session.version("OffsetCommit", 9), 8)
                offsets.commit(
                    session, self.id, self.topics, version, MemberId=member_id, GenerationIdOrMemberEpoch=epoch
                )
                claim = {"MemberId": member_id, "MemberEpoch": epoch} if member_id else {}
                offsets.fetch_offsets(session, [self.id], self.topics, **claim)
            case 3:
                offsets.inspect(session, [self.id], self.topics)
            case 4:
                offsets.delete_offsets(session, [self.id], self.topics)
                if self.members:
                    session.ask("DeleteGroups", GroupsNames=[self.id])
            case 5:
                session.ask("Heartbeat", GroupId=self.id, MemberId=member_id, GenerationId=epoch)


def run(session: Session) -> None:
    topics = [session.new_topic(count) for count in (2, 3, 5)]
    for assignor, most, steps in (("range", 3, 40), (session.pick("uniform", None), 1, 12)):
        group = Group(session, topics, assignor)
        for _ in range(steps):
            moves = [group.add] * (most - len(group.members))
            if group.members:
                moves += [group.remove, group.subscribe, group.join_again, *[group.acknowledge] * 4]
            session.pick(*moves)()
            group.describe()
            group.probe()
        for wrong in session.shuffled(WRONG_JOINS):
            group.join(Member("stranger", None), 1, **wrong)
        while group.members:
            group.remove()
        group.describe()
        session.ask("DeleteGroups", GroupsNames=[group.id])
    follow_topics(session)
    leave_with_a_topic(session, topics)
    miss_two_answers(session, topics[2])
    subscribe_by_pattern(session, topics)
    change_protocol(session, topics)


def follow_topics(session: Session) -> None:
    topic = session.new_name("topic")
    group, member = Group(session, [topic], None), Member("", None)
    group.join(member, 0)
    growth = {"Name": topic, "Count": 3, "Assignments": None}
    for change in (
        lambda: session.new_topic(2, name=topic),
        lambda: session.ask("CreatePartitions", Topics=[growth], TimeoutMs=60_000),
        lambda: session.ask("DeleteTopics", 5, TopicNames=[topic], TimeoutMs=60_000),
    ):
        change()
        for _ in range(2):
            group.beat(member, TopicPartitions=member.owned)
        group.describe()
    group.beat(member, MemberEpoch=LEAVE)


def leave_with_a_topic(session: Session, topics: list[str]) -> None:
    """The group's members and its topics change at once, which is one epoch."""
    group, staying, leaving = Group(session, topics, "range"), Member("staying", None), Member("leaving", None)
    group.join(staying, SubscribedTopicNames=topics[:1])
    group.join(leaving, SubscribedTopicNames=topics[1:])
    group.beat(leaving, MemberEpoch=LEAVE)
    group.beat(staying, TopicPartitions=staying.owned)
    group.describe()
    nobody = offsets.of_groups([group.id], None, MemberId=None, MemberEpoch=staying.epoch)
    session.ask("OffsetFetch", 9, case="an epoch without a member", Groups=nobody)
    group.beat(staying, MemberEpoch=LEAVE)


def miss_two_answers(session: Session, topic: str) -> None:
    """A member waits for partitions that the first still owns, and has not heard of its new epoch.

    Then the first, which has yet to revoke them, gives up the topic.
    """
    group = Group(session, [topic], "range")
    members = [Member(name, None) for name in ("a", "b", "c")]
    for member in members:
        group.join(member)
    waiting, known = members[1], members[1].epoch
    for _ in range(3):
        group.beat(waiting, case=EARLIER_EPOCH, MemberEpoch=known, TopicPartitions=[])
    group.beat(members[0])
    group.beat(members[0], SubscribedTopicNames=[])
    for member in members:
        group.beat(member, MemberEpoch=LEAVE)


def subscribe_by_pattern(session: Session, topics: list[str]) -> None:
    """Kafka matches the pattern in the background, so only the outcome is compared."""
    group = Group(session, topics, None)
    pattern = {"SubscribedTopicRegex": f"{topics[0]}|{topics[2]}", "SubscribedTopicNames": None}
    request = {"GroupId": group.id, "MemberId": "member", **JOINING, **pattern}
    session.pair.wait_until(
        lambda answer: (answer["Assignment"] or {}).get("TopicPartitions"), "ConsumerGroupHeartbeat", 1, **request
    )
    session.ask("ConsumerGroupDescribe", case="pattern", GroupIds=[group.id])
    group.beat(Member("member", None), MemberEpoch=LEAVE)


def change_protocol(session: Session, topics: list[str]) -> None:
    """Each protocol takes the group over when it is empty, and then tries to while it is not."""
    classic = classic_groups.Group(session, topics, "consumer")
    group = Group(session, topics, "range")
    group.id = classic.id
    for _ in range(2):
        classic.add()
        group.describe()
        classic.remove()
        group.add()
        group.describe()
        offsets.fetch_offsets(session, [group.id], topics)
        group.remove()
        classic.generation = 0
    group.add()
    newcomer = classic_groups.Member(session.link, None, classic.protocols())
    classic.begin_join(newcomer, 5, case="both protocols at once")()

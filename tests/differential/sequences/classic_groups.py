"""Members of classic groups come, go and restart, and wrong requests meet the group in each of its states."""

from dataclasses import dataclass

from ..codec import Writer
from ..pair import Link
from ..schemas import fields_of
from ..session import Session
from . import offsets

MEMBER_ID_REQUIRED = 79
# No timer fires during the test.
TIMEOUTS = {"SessionTimeoutMs": 600_000, "RebalanceTimeoutMs": 600_000}


def consumer_message(name: str, **fields) -> bytes:
    return bytes(2) + Writer(0, False).structure(fields_of(f"ConsumerProtocol{name}"), fields)


@dataclass
class Member:
    link: Link
    instance: str | None
    protocols: list[dict]
    id: str = ""


class Group:
    """The leader is the first of `members`."""

    def __init__(self, session: Session, topics: list[str], protocol_type: str) -> None:
        self.session, self.topics, self.protocol_type = session, topics, protocol_type
        self.id = session.new_name("group")
        self.members: list[Member] = []
        self.generation = 0

    def protocols(self) -> list[dict]:
        """Everyone prefers the same one, since Kafka breaks a tie by chance."""
        metadata = consumer_message("Subscription", Topics=self.session.some(self.topics, 1))
        return [{"Name": name, "Metadata": metadata} for name in ["range", "other"][: self.session.pick(1, 2)]]

    def identity(self, member: Member) -> dict:
        return {"GroupId": self.id, "MemberId": member.id, "GroupInstanceId": member.instance}

    def begin_join(self, member: Member, version: int | None = None, **wrong):
        version = self.session.version("JoinGroup", 5 if member.instance else 0) if version is None else version
        fields = TIMEOUTS | self.identity(member) | {"ProtocolType": self.protocol_type, "Protocols": member.protocols}
        return self.session.begin("JoinGroup", version, on=member.link, **fields | wrong)

    def wait_until_preparing(self) -> None:
        self.session.pair.wait_until(
            lambda answer: answer["Groups"][0]["GroupState"] == "PreparingRebalance",
            "DescribeGroups",
            5,
            Groups=[self.id],
        )

    def add(self) -> None:
        name = self.session.new_name("client")
        instance = self.session.mostly(None, f"static-{name}")
        member = Member(self.session.connect(client_id=name), instance, self.protocols())
        version = self.session.version("JoinGroup", 5 if instance else 0)
        if version >= 4 and not instance:
            answer = self.begin_join(member, version)()
            assert answer["ErrorCode"] == MEMBER_ID_REQUIRED
            member.id = answer["MemberId"]
        self.members.append(member)
        self.rebalance(member, version)

    def change_subscription(self) -> None:
        member = self.session.pick(*self.members)
        metadata = consumer_message("Subscription", Topics=self.topics[:1], UserData=self.session.random.randbytes(4))
        member.protocols = [protocol | {"Metadata": metadata} for protocol in member.protocols]
        self.rebalance(member)

    def join_unchanged(self) -> None:
        member = self.session.pick(*self.members)
        if member is self.members[0]:
            self.rebalance(member)
        else:
            self.begin_join(member)()

    def restart(self) -> None:
        for member in [member for member in self.members if member.instance][:1]:
            fenced = self.identity(member)
            member.id = ""
            member.id = self.begin_join(member)()["MemberId"]
            self.session.ask("Heartbeat", self.session.version("Heartbeat", 3), GenerationId=self.generation, **fenced)
            self.begin_sync(member)()

    def remove(self) -> None:
        # Among several, Kafka picks the next leader by chance.
        member = self.session.pick(*self.members[len(self.members) > 2 :])
        self.members.remove(member)
        version = self.session.version("LeaveGroup")
        leaver = {"MemberId": self.session.pick(member.id, "") if member.instance else member.id}
        leavers = [leaver | {"GroupInstanceId": member.instance}, *self.session.mostly([], [{"MemberId": "x"}])]
        self.session.ask("LeaveGroup", version, GroupId=self.id, MemberId=member.id, Members=leavers)
        self.probe("joining" if self.members else "empty")
        if self.members:
            self.rebalance(self.members[0])

    def rebalance(self, first: Member, version: int | None = None) -> None:
        joins = [(first, self.begin_join(first, version))]
        if others := [member for member in self.members if member is not first]:
            self.wait_until_preparing()
            if first.id:
                self.probe("joining")
        joins += [(member, self.begin_join(member)) for member in others]
        for member, finish in joins:
            answer = finish()
            member.id, self.generation = answer["MemberId"], answer["GenerationId"]
        self.probe("syncing")
        followers = [self.begin_sync(member) for member in self.members[1:]]
        shares = [
            {"MemberId": member.id, "Assignment": consumer_message("Assignment", UserData=bytes([index]))}
            for index, member in enumerate(self.members)
        ]
        for finish in [
            self.begin_sync(self.members[0], Assignments=self.session.mostly(shares, shares[1:])),
            *followers,
        ]:
            finish()
        self.probe("stable")

    def begin_sync(self, member: Member, version: int | None = None, **more):
        fields = {"GenerationId": self.generation, "ProtocolType": self.protocol_type, "ProtocolName": "range"}
        return self.session.begin("SyncGroup", version, **{"on": member.link} | self.identity(member) | fields | more)

    def probe(self, phase: str) -> None:
        """Requests that are answered at once, and change no membership."""
        session = self.session
        for _ in range(3):
            stranger = Member(session.link, None, self.protocols(), "stranger")
            known = session.pick(*self.members or [stranger])
            member = Member(session.link, known.instance, known.protocols, known.id)
            claim = self.identity(member) | session.mostly(
                {}, {"MemberId": "stranger"}, {"MemberId": ""}, {"GroupInstanceId": "stranger"}
            )
            generation = session.mostly(self.generation, self.generation - 1, self.generation + 1, -1)
            match session.deal("probe", range(8)):
                case 0 | 1:
                    session.ask("Heartbeat", GenerationId=generation, **claim)
                case 2:
                    del claim["GroupId"]
                    offsets.commit(session, self.id, self.topics, GenerationIdOrMemberEpoch=generation, **claim)
                    offsets.fetch_offsets(session, [self.id], self.topics)
                case 3:
                    offsets.inspect(session, [self.id], self.topics, phase)
                case 4:
                    if phase != "joining":
                        offsets.delete_offsets(session, [self.id], self.topics)
                    if self.members:
                        session.ask("DeleteGroups", GroupsNames=[self.id])
                case 5:
                    wrong = session.deal("sync", WRONG_SYNCS)
                    is_about_protocol = any(name.startswith("Protocol") for name in wrong)
                    self.begin_sync(member, 5 if is_about_protocol else None, **wrong)()
                case 6:
                    self.begin_join(member, **session.deal("join", WRONG_JOINS[: None if self.members else -2]))()
                case 7:
                    leavers = session.pick([], [{"MemberId": "x"}], [{"GroupInstanceId": "x"}], [{"MemberId": ""}])
                    group = session.mostly(self.id, "", session.prefix + "missing")
                    session.ask("LeaveGroup", GroupId=group, MemberId="x", Members=leavers)


WRONG_SYNCS = [
    *[{"GenerationId": 999}, {"MemberId": "stranger"}, {"GroupId": ""}, {"GroupId": "missing"}],
    *[{"ProtocolType": "other"}, {"ProtocolName": "unheard of"}, {"ProtocolName": None}],
]
# The last two are wrong only in a group with members.
WRONG_JOINS = [
    *[{"SessionTimeoutMs": 1}, {"SessionTimeoutMs": 1 << 30}, {"GroupId": ""}, {"MemberId": "stranger"}],
    *[{"GroupId": "missing", "MemberId": "stranger"}, {"ProtocolType": ""}, {"Protocols": []}],
    *[{"ProtocolType": "other"}, {"Protocols": [{"Name": "unheard of"}]}],
]


def run(session: Session) -> None:
    topics = [session.new_topic(2) for _ in range(2)]
    for protocol_type in ("consumer", "connect"):
        group = Group(session, topics, protocol_type)
        for _ in range(14):
            moves = [group.add] * (3 - len(group.members))
            if group.members:
                moves += [group.remove, group.change_subscription, group.join_unchanged, group.restart]
            session.pick(*moves)()
        while group.members:
            group.remove()
        session.ask("DeleteGroups", GroupsNames=[group.id])
        session.ask("DescribeGroups", Groups=[group.id])
    delete_offsets_in_a_rebalance(session, topics)


def delete_offsets_in_a_rebalance(session: Session, topics: list[str]) -> None:
    group = Group(session, topics[:1], "consumer")
    group.add()
    group.topics = topics[1:]
    group.add()
    session.ask("LeaveGroup", 0, GroupId=group.id, MemberId=group.members[1].id)
    abandoned = [{"Name": topics[1], "Partitions": [{"PartitionIndex": 0}]}]
    session.ask("OffsetDelete", case="its reader has just left", GroupId=group.id, Topics=abandoned)

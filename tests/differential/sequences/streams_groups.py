"""Streams groups. Where there are several members there is one task, so that only one assignment is right."""

from ..session import Session
from .settings import GROUP, resource

LEAVE, LEAVE_FOR_A_WHILE = -1, -2
ROLES = ("ActiveTasks", "StandbyTasks", "WarmupTasks")
NO_TASKS = {role: [] for role in ROLES}
# No broker gives this out, so both always send the endpoints.
ANY_ENDPOINTS = -7
SOME_TASK = [{"SubtopologyId": "0", "Partitions": [99]}]


def part(number: int, **fields) -> dict:
    return {"SubtopologyId": str(number), **fields}


class Member:
    def __init__(self, session: Session, group: str, parts: list[dict], **details) -> None:
        self.session, self.group, self.parts, self.details = session, group, parts, details
        self.id, self.epoch, self.tasks = session.new_name("member."), 0, NO_TASKS

    def beat(self, case: str = "", **more) -> dict:
        fields = {"GroupId": self.group, "MemberId": self.id, "MemberEpoch": self.epoch, **self.tasks}
        fields |= {"EndpointInformationEpoch": ANY_ENDPOINTS, "InstanceId": self.details.get("InstanceId")}
        if self.epoch == 0:
            fields |= {"RebalanceTimeoutMs": 600_000, "ProcessId": self.id, "ClientTags": [], **self.details}
            fields["Topology"] = {"Epoch": 0, "Subtopologies": self.parts}
        answer = self.session.ask("StreamsGroupHeartbeat", case=case, **fields | more)
        if not answer["ErrorCode"]:
            self.epoch = answer["MemberEpoch"]
            if answer["ActiveTasks"] is not None:
                self.tasks = {role: answer[role] for role in ROLES}
        return answer

    def describe(self) -> None:
        session = self.session
        options = {name: session.pick(True, False) for name in ("AuthorizedOperations", "TopologyDescription")}
        wanted = [self.group, *session.mostly([], ["missing"], [""])]
        session.ask("StreamsGroupDescribe", GroupIds=wanted, **{f"Include{it}": on for it, on in options.items()})
        session.ask("ListGroups", 5, TypesFilter=session.pick([], ["streams"]))

    def join_and_await(self, topics: list[str]) -> None:
        """Kafka creates them after it has answered."""
        self.beat()
        wanted = {"Topics": [{"Name": name} for name in topics], "AllowAutoTopicCreation": False}
        pair = self.session.pair
        pair.wait_until(lambda answer: not any(it["ErrorCode"] for it in answer["Topics"]), "Metadata", 9, **wanted)
        pair.let_kafka_catch_up()
        self.session.ask("Metadata", 9, **wanted)

    def commit(self, topic: str, epoch: int, version: int = 9) -> None:
        topics = [{"Name": topic, "Partitions": [{"PartitionIndex": 0, "CommittedOffset": 1}]}]
        sender = {"GroupId": self.group, "MemberId": self.id}
        self.session.ask("OffsetCommit", version, **sender, GenerationIdOrMemberEpoch=epoch, Topics=topics)
        self.session.ask("OffsetFetch", 9, Groups=[sender | {"MemberEpoch": epoch, "Topics": None}])


def run(session: Session) -> None:
    wrong_joins(session)
    internal_topics(session)
    two_members(session)


def wrong_joins(session: Session) -> None:
    topic, group = session.new_topic(), session.new_name("group")
    parts = [part(0, SourceTopics=[topic])]
    for wrong in (
        *[{"GroupId": ""}, {"MemberId": " "}, {"InstanceId": ""}, {"RackId": ""}, {"RebalanceTimeoutMs": -1}],
        *[{"ActiveTasks": None}, {"StandbyTasks": SOME_TASK}, {"Topology": None}, {"MemberEpoch": 5}],
        *[{"MemberEpoch": epoch, "Topology": None} for epoch in (5, LEAVE, LEAVE_FOR_A_WHILE, -3)],
    ):
        Member(session, group, parts).beat(**wrong)
    for wrong in (
        *[{"SourceTopicRegex": ["a.*"]}, {"SourceTopics": ["__consumer_offsets"]}, {"SourceTopics": ["a/b"]}],
        *[{"StateChangelogTopics": [{"Name": "log", "Partitions": 1}]}, {"SourceTopics": []}],
        {"RepartitionSourceTopics": [{"Name": "never-written"}]},
    ):
        Member(session, group, [parts[0] | wrong]).beat()
    Member(session, group, parts).describe()
    joined = part(0, SourceTopics=[topic, session.new_topic(2)], CopartitionGroups=[{"SourceTopics": [0, 1]}])
    for stuck in (part(0, SourceTopics=["missing"]), joined):
        member = Member(session, session.new_name("group"), [stuck])
        member.beat()
        member.describe()
        member.beat(MemberEpoch=LEAVE)


def internal_topics(session: Session) -> None:
    wide, narrow, group = session.new_topic(3), session.new_topic(2), session.new_name("group")
    plain, joined, log = (session.new_name(stem) for stem in ("plain", "joined", "log"))
    compacted = {"Name": log, "TopicConfigs": [{"Key": "cleanup.policy", "Value": "compact"}]}
    together = [{"SourceTopics": [0], "RepartitionSourceTopics": [0]}]
    parts = [
        part(0, SourceTopics=[wide], RepartitionSinkTopics=[joined, plain]),
        part(1, RepartitionSourceTopics=[{"Name": plain, "Partitions": session.pick(0, 4), "ReplicationFactor": 1}]),
        part(2, SourceTopics=[narrow], RepartitionSourceTopics=[{"Name": joined}], CopartitionGroups=together),
    ]
    parts[1]["StateChangelogTopics"] = [compacted]
    member = Member(session, group, parts, UserEndpoint={"Host": "one", "Port": 1})
    member.join_and_await([plain, joined, log])
    session.ask("DescribeConfigs", Resources=[resource(2, log, ConfigurationKeys=["cleanup.policy"])])
    offsets = [{"SubtopologyId": "1", "Partition": 0, "Offset": 7}]
    for more in ({}, {"TaskOffsets": offsets}, {"ActiveTasks": SOME_TASK}, {"WarmupTasks": None}, {"MemberEpoch": 99}):
        member.beat(**more)
        member.describe()
    member.beat(ActiveTasks=[], case="tasks that it has missed")
    Member(session, group, parts[:1]).beat()
    for epoch in (member.epoch, member.epoch - 1, member.epoch + 1):
        member.commit(wide, epoch)
    member.commit(wide, member.epoch, version=8)
    try_other_protocols(session, group, wide)
    member.beat(MemberEpoch=LEAVE)
    member.describe()
    session.ask("DeleteGroups", GroupsNames=[group])


def two_members(session: Session) -> None:
    topic, log, group = session.new_topic(), session.new_name("log"), session.new_name("group")
    offsets = [{"Name": topic, "Partitions": [{"PartitionIndex": 0, "CommittedOffset": 5}]}]
    session.ask("OffsetCommit", 8, GroupId=group, Topics=offsets)
    settings = {"streams.num.standby.replicas": "1", "streams.rack.aware.assignment.tags": "zone"}
    configs = [{"Name": name, "Value": value} for name, value in settings.items()]
    session.ask("AlterConfigs", Resources=[resource(GROUP, group, Configs=configs)])
    parts = [part(0, SourceTopics=[topic], StateChangelogTopics=[{"Name": log}])]
    static = {"InstanceId": "static", "ProcessId": "one", "ClientTags": [{"Key": "zone", "Value": "a"}]}
    first, second = Member(session, group, parts, **static), Member(session, group, parts)
    first.join_and_await([log])
    for member in (first, first, second, first, second):
        member.beat()
        member.describe()
    successor = Member(session, group, parts, **static)
    successor.beat()
    first.beat(MemberEpoch=LEAVE_FOR_A_WHILE)
    successor.beat()
    successor.describe()
    successor.commit(topic, successor.epoch)
    successor.beat(MemberEpoch=LEAVE, ShutdownApplication=True)
    for _ in range(2):
        second.beat()
        second.describe()
    second.beat(MemberEpoch=LEAVE)
    session.ask("AlterConfigs", Resources=[resource(GROUP, group)])
    session.ask("DeleteGroups", GroupsNames=[group])


def try_other_protocols(session: Session, group: str, topic: str) -> None:
    """What the requests that are for other types of group answer."""
    protocols = {"ProtocolType": "consumer", "Protocols": [{"Name": "range", "Metadata": b""}]}
    session.ask("JoinGroup", 5, GroupId=group, SessionTimeoutMs=60_000, RebalanceTimeoutMs=60_000, **protocols)
    session.ask("Heartbeat", GroupId=group, MemberId="m", GenerationId=1)
    session.ask("SyncGroup", 3, GroupId=group, MemberId="m", GenerationId=1)
    session.ask("LeaveGroup", 2, GroupId=group, MemberId="m")
    session.ask("DescribeGroups", Groups=[group])
    for api in ("ConsumerGroupDescribe", "ShareGroupDescribe", "StreamsGroupDescribe"):
        session.ask(api, GroupIds=[group])
    joining = {"GroupId": group, "MemberId": "m", "MemberEpoch": 0, "SubscribedTopicNames": [topic]}
    session.ask("ConsumerGroupHeartbeat", 1, **joining, RebalanceTimeoutMs=60_000, TopicPartitions=[])
    topics = [{"Name": topic, "Partitions": [{"PartitionIndex": 0}]}]
    session.ask("OffsetCommit", session.version("OffsetCommit", most=9), GroupId=group, Topics=topics)
    session.ask("OffsetFetch", 8, Groups=[{"GroupId": group, "Topics": None}])
    session.ask("OffsetDelete", GroupId=group, Topics=topics)

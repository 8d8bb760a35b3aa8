"""Creating, growing, describing and deleting topics."""

from ..aliases import MADE_UP_TOPIC_ID
from ..schemas import NO_UUID
from ..session import Session

INVALID_NAMES = ["", ".", "..", "a/b", "a b", "grüße", "x" * 250]
BY_HAND = {"NumPartitions": -1, "ReplicationFactor": -1}


def assigned(*replicas: tuple[int, list[int]]) -> dict:
    return {"Assignments": [{"PartitionIndex": index, "BrokerIds": ids} for index, ids in replicas]}


def configured(*settings: tuple[str, str | None]) -> dict:
    return {"Configs": [{"Name": name, "Value": value} for name, value in settings]}


CREATIONS = [
    *[{"NumPartitions": count} for count in (1, 3, -1, 0, -2)],
    *[{"ReplicationFactor": factor} for factor in (-1, 0, -2, 2)],
    {"NumPartitions": 0, "ReplicationFactor": 0},
    {"NumPartitions": 0, "ReplicationFactor": 2},
    BY_HAND | assigned((0, [0]), (1, [0])),
    BY_HAND | assigned((1, [0]), (0, [0])),
    BY_HAND | assigned((1, [0])),
    BY_HAND | assigned((0, [0]), (0, [0])),
    BY_HAND | assigned((0, [])),
    BY_HAND | assigned((0, [7])),
    BY_HAND | assigned((0, [0, 0])),
    assigned((0, [0])),
    configured(("retention.ms", "86400000"), ("cleanup.policy", "compact")),
    configured(("retention.ms", "86400000"), ("retention.ms", "96400000")),
    configured(("retention.ms", None)),
    configured(("retention.ms", "soon")),
    configured(("no.such.setting", "1")),
    {"NumPartitions": 0} | configured(("no.such.setting", "1")),
    *[{"Name": name} for name in [*INVALID_NAMES, "__consumer_offsets", "__cluster_metadata"]],
]
GROWTHS = [
    *[{"Count": count} for count in (-1, 0, 1, 2, 3, 4, 5)],
    *[
        {"Count": 4, "Assignments": [{"BrokerIds": ids} for ids in lists]}
        for lists in ([], [[0]], [[0], [0]], [[0], [0], [0]], [[7]], [[0, 0]], [[]])
    ],
]


def run(session: Session) -> None:
    names = [session.prefix + name for name in ("a", "b", "c", "d.e", "d_e")]
    for creation in session.shuffled(CREATIONS):
        create(session, names, creation)
        session.pick(grow, delete)(session, names)
        describe(session, names)
        page(session, names)
    for _ in range(8):
        delete(session, names)
        grow(session, names)
    for version in session.pair.common_versions("Metadata"):
        session.ask("Metadata", version, Topics=[] if version == 0 else None)
    create_by_asking(session)
    odd_requests(session)


def create(session: Session, names: list[str], creation: dict) -> None:
    usual = {"NumPartitions": 2, "ReplicationFactor": 1}
    topics = [usual | {"Name": session.new_name()} | creation]
    # Which of two colliding names in one request wins is open.
    topics += [usual | {"Name": session.pick(*names)}] * session.mostly(1, 0, 2)
    answer = session.ask("CreateTopics", Topics=topics, ValidateOnly=session.mostly(False, True))
    if not all(topic["ErrorCode"] for topic in answer["Topics"]):
        known = session.ask("Metadata", 12, Topics=[{"Name": name} for name in names], AllowAutoTopicCreation=False)
        session.topic_ids |= {topic["Name"]: topic["TopicId"] for topic in known["Topics"] if not topic["ErrorCode"]}


def grow(session: Session, names: list[str]) -> None:
    chosen = session.some([*names, "a/b"])
    topics = [{"Name": name, "Assignments": None} | session.deal("growth", GROWTHS) for name in chosen]
    topics += topics[: session.mostly(0, 1)]
    session.ask("CreatePartitions", Topics=topics, TimeoutMs=60_000, ValidateOnly=session.mostly(False, True))


def delete(session: Session, names: list[str]) -> None:
    chosen = session.some([*names, "", "a/b"], 2)
    chosen += chosen[: session.mostly(0, 1)]
    by_id = session.pick(True, False)
    topics = [{"TopicId": session.topic(name)["TopicId"]} if by_id else {"Name": name} for name in chosen]
    session.ask("DeleteTopics", Topics=topics, TopicNames=chosen, TimeoutMs=60_000)


def describe(session: Session, names: list[str]) -> None:
    chosen = session.some(names + INVALID_NAMES[:4] + ["__consumer_offsets"], 4)
    chosen += chosen[: session.mostly(0, 1)]
    options = {
        "AllowAutoTopicCreation": False,
        "IncludeClusterAuthorizedOperations": session.pick(True, False),
        "IncludeTopicAuthorizedOperations": session.pick(True, False),
    }
    session.ask("Metadata", session.version("Metadata", 4), Topics=[{"Name": name} for name in chosen], **options)
    ids = [session.topic(name) | {"Name": session.pick(None, "")} for name in chosen]
    session.ask("Metadata", session.version("Metadata", 12), Topics=ids, **options)


def page(session: Session, names: list[str]) -> None:
    chosen = session.mostly(session.some([*names, "a/b"], 5), [])
    cursor = {"TopicName": session.pick(*names), "PartitionIndex": session.mostly(session.pick(0, 1), -1, 2, 9)}
    cursor = session.pick(None, None, cursor)
    limit = session.pick(1, 2, 3, 5, 2000, 0, -1) if chosen else session.pick(3, 2000)
    for _ in range(3):
        topics = [{"Name": name} for name in chosen]
        answer = session.ask("DescribeTopicPartitions", Topics=topics, ResponsePartitionLimit=limit, Cursor=cursor)
        if not (cursor := answer.get("NextCursor")):
            break
    session.ask("DescribeTopicPartitions", Topics=[], Cursor={"TopicName": names[0], "PartitionIndex": -1})


def create_by_asking(session: Session) -> None:
    session.new_topic(name=session.prefix + "x.y")
    for version in (0, session.version("Metadata", 1, 3), session.version("Metadata", 4)):
        topics = [{"Name": session.new_name()}]
        session.ask("Metadata", version, case="creation by asking", Topics=topics)
        session.pair.wait_until(lambda answer: answer["Topics"][0]["Partitions"], "Metadata", 12, Topics=topics)
        session.pair.let_kafka_catch_up()
        session.ask("Metadata", Topics=[*topics, {"Name": session.pick(*INVALID_NAMES)}])
    session.ask("Metadata", case="creation by asking", Topics=[{"Name": session.prefix + "x_y"}])


def odd_requests(session: Session) -> None:
    name = session.new_topic()
    by_name, by_id = {"Name": name}, session.topic(name) | {"Name": None}
    other = {"Name": session.new_topic()}
    for version in (10, 11, 12, 13):
        for topics in ([by_id], [session.topic(name)], [by_id, other], [{"Name": None, "TopicId": NO_UUID}]):
            case = "" if version >= 12 and topics in ([by_id], [session.topic(name)]) else "odd use of ids"
            session.ask("Metadata", version, case=case, Topics=topics, AllowAutoTopicCreation=False)
    session.ask("Metadata", session.version("Metadata", 1), Topics=[])
    session.ask("CreateTopics", Topics=[])
    session.ask("CreatePartitions", Topics=[], TimeoutMs=60_000)
    for topics in ([], [{}], [session.topic(name)], [{"Name": name, "TopicId": MADE_UP_TOPIC_ID}]):
        session.ask("DeleteTopics", 6, Topics=topics, TimeoutMs=60_000)
    session.ask("DeleteTopics", 6, case="by name and by id", Topics=[by_name, by_id], TimeoutMs=60_000)
    huge = {"Name": session.new_name(), "NumPartitions": 1_000_000, "ReplicationFactor": 1}
    session.ask("CreateTopics", case="a million partitions", Topics=[huge], ValidateOnly=True)
    growth = {"Name": "__consumer_offsets", "Count": 3, "Assignments": None}
    session.ask("CreatePartitions", case="internal topic", Topics=[growth], TimeoutMs=60_000, ValidateOnly=True)

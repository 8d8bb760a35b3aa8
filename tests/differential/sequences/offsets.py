"""Committed offsets, and the requests that list, describe and delete groups."""

from ..pair import KAFKA
from ..session import Session


def run(session: Session) -> None:
    topics = [session.new_topic(2) for _ in range(3)]
    groups = [session.new_name("group") for _ in range(3)]
    for step in range(36):
        group = session.pick(*groups)
        member = session.mostly({}, {"GenerationIdOrMemberEpoch": 1}, {"MemberId": "x"}, {"GroupInstanceId": "x"})
        expire_empty(session, groups)
        commit(session, group, topics, **member)
        expire_empty(session, [group])
        fetch_offsets(session, session.some(groups), topics)
        session.deal("step", [delete_offsets, inspect, inspect, delete_groups, find])(session, groups, topics)
        if step == 24:
            session.ask("DeleteTopics", 5, TopicNames=topics[:1], TimeoutMs=60_000)
            session.pair.wait_until(
                lambda answer: topics[0] not in str(answer), "OffsetFetch", 8, Groups=of_groups(groups, None)
            )
        if step == 28:
            session.new_topic(1, name=topics[0])
    odd_requests(session, topics[1])


def of_groups(groups: list[str], topics: list[dict] | None, **member) -> list[dict]:
    return [{"GroupId": group, "Topics": topics, **member} for group in groups]


def expire_empty(session: Session, groups: list[str]) -> None:
    """Does now what Kafka's next expiry check would, and what Skidway did at once."""
    fetched = session.pair.call(KAFKA, "OffsetFetch", 8, Groups=of_groups(groups, None))["Groups"]
    if empty := [group["GroupId"] for group in fetched if not group["Topics"]]:
        session.pair.call(KAFKA, "DeleteGroups", 2, GroupsNames=empty)


def choose(session: Session, topics: list[str]) -> list[tuple[str, list[int]]]:
    chosen = session.some(topics, 2) + session.mostly([], ["missing"])
    return [(topic, session.some([0, 1]) + session.mostly([], [2], [-1])) for topic in chosen]


def committed(session: Session, topics: list[str]) -> list[dict]:
    def partition(index: int) -> dict:
        return {
            "PartitionIndex": index,
            "CommittedOffset": session.mostly(session.random.randrange(1000), -1, -5),
            "CommittedLeaderEpoch": session.pick(-1, 0, 7, -3),
            "CommittedMetadata": session.mostly(session.pick("", "note"), None, "x" * 4096, "x" * 4097, "é" * 4096),
        }

    chosen = choose(session, topics)
    return [session.topic(topic) | {"Partitions": [partition(it) for it in indexes]} for topic, indexes in chosen]


def commit(session: Session, group: str, topics: list[str], version: int | None = None, **more) -> None:
    session.ask("OffsetCommit", version, GroupId=group, Topics=committed(session, topics), **more)


def fetch_offsets(session: Session, groups: list[str], topics: list[str], **member) -> None:
    version = session.version("OffsetFetch")
    wanted = [session.topic(topic) | {"PartitionIndexes": indexes} for topic, indexes in choose(session, topics)]
    wanted = session.pick(wanted, wanted, None) if version >= 2 else wanted
    session.ask(
        "OffsetFetch",
        version,
        GroupId=groups[0],
        Topics=wanted and [{"Name": it["Name"], "PartitionIndexes": it["PartitionIndexes"]} for it in wanted],
        Groups=of_groups(groups, wanted, **member),
        RequireStable=session.pick(True, False),
    )


def delete_offsets(session: Session, groups: list[str], topics: list[str]) -> None:
    chosen = choose(session, topics)
    wanted = [{"Name": topic, "Partitions": [{"PartitionIndex": it} for it in indexes]} for topic, indexes in chosen]
    session.ask("OffsetDelete", GroupId=session.pick(*groups), Topics=wanted)


def inspect(session: Session, groups: list[str], _topics: list[str], case: str = "") -> None:
    chosen = session.some([*groups, session.prefix + "missing"])
    session.ask("DescribeGroups", case=case, Groups=chosen, IncludeAuthorizedOperations=session.pick(True, False))
    states = session.pick([], [], ["Empty"], ["stable", " EMPTY "], ["PreparingRebalance", "Reconciling"], ["x"])
    session.ask("ListGroups", StatesFilter=states, TypesFilter=session.pick([], [], ["Classic"], ["consumer"], ["x"]))


def delete_groups(session: Session, groups: list[str], _topics: list[str]) -> None:
    session.ask("DeleteGroups", GroupsNames=session.some([*groups, session.prefix + "missing"], 2))


def find(session: Session, groups: list[str], _topics: list[str]) -> None:
    keys = session.some([*groups, ""])
    session.ask("FindCoordinator", Key=keys[0], CoordinatorKeys=keys)


def odd_requests(session: Session, topic: str) -> None:
    group = session.new_name("group")
    for version in (8, 9):
        commit(session, group, [topic], version, GenerationIdOrMemberEpoch=3, MemberId="x")
    session.ask("OffsetCommit", GroupId=group, Topics=[])
    session.ask("DescribeGroups", Groups=[group])
    partitions = [{"PartitionIndex": 0, "CommittedOffset": offset, "CommittedMetadata": "note"} for offset in (5, 3)]
    for name in (group, ""):
        case = "" if name else "empty group id"
        session.ask("OffsetCommit", case=case, GroupId=name, Topics=[session.topic(topic) | {"Partitions": partitions}])
        session.ask("OffsetFetch", 8, case=case, Groups=of_groups([name], None))
        session.ask("DescribeGroups", case=case, Groups=[name])
    session.ask("OffsetDelete", case="empty group id", GroupId="", Topics=[])
    session.ask("DeleteGroups", case="empty group id", GroupsNames=[""])
    twice = [group, group]
    session.ask("OffsetFetch", 8, case="repeats", Groups=of_groups(twice, None))
    session.ask("OffsetFetch", 7, case="repeats", GroupId=group, Topics=[{"Name": topic, "PartitionIndexes": [0, 0]}])
    session.ask("DescribeGroups", case="repeats", Groups=twice)
    session.ask("FindCoordinator", 4, case="repeats", CoordinatorKeys=twice)
    session.ask("DeleteGroups", case="repeats", GroupsNames=twice)
    for version in (3, 4, 6):
        session.ask("FindCoordinator", version, case="unknown key type", Key="a", CoordinatorKeys=["a"], KeyType=9)
        session.ask("FindCoordinator", version, case="share groups", Key="a", CoordinatorKeys=["a"], KeyType=2)
    session.ask("FindCoordinator", 4, CoordinatorKeys=[])
    first = [{"Name": topic, "Partitions": [{"PartitionIndex": 0}]}]
    session.ask("OffsetCommit", 8, GroupId=group, Topics=first)
    session.ask("OffsetDelete", GroupId=group, Topics=first)
    session.ask("DeleteGroups", case="no offsets left", GroupsNames=[group])

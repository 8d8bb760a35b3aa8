"""The members of share groups. Their topics do not exist, so that nothing waits for a partition's state."""

from ..session import Session
from .streams_groups import try_other_protocols

WRONG_JOINS = [
    *[{"GroupId": ""}, {"GroupId": " "}, {"MemberId": ""}, {"MemberId": "m" * 37}, {"RackId": ""}],
    *[{"SubscribedTopicNames": None}, {"SubscribedTopicNames": []}, {"MemberEpoch": -2}, {"MemberEpoch": -1}],
    *[{"MemberEpoch": 5}, {"GroupId": "missing", "MemberEpoch": 5}, {"GroupId": "missing", "MemberEpoch": -1}],
]
TOPICS = ["absent-a", "absent-b"]


def run(session: Session) -> None:
    group, topic = session.new_name("group"), session.new_topic()
    epochs: dict[str, int] = {}

    def beat(member: str, **more) -> None:
        fields = {"GroupId": group, "MemberId": member, "MemberEpoch": epochs.get(member, 0)}
        answer = session.ask("ShareGroupHeartbeat", **fields | more)
        if not answer["ErrorCode"]:
            epochs[member] = answer["MemberEpoch"]
            if epochs[member] < 0:
                del epochs[member]

    def describe() -> None:
        wanted = [group, *session.mostly([], ["missing"], [""])]
        session.ask("ShareGroupDescribe", GroupIds=wanted, IncludeAuthorizedOperations=session.pick(True, False))
        session.ask("ListGroups", 5, TypesFilter=session.pick([], ["share"], ["consumer"]))

    beat("first", SubscribedTopicNames=TOPICS)
    for wrong in WRONG_JOINS:
        beat("wrong", **{"SubscribedTopicNames": TOPICS} | wrong)
    for _ in range(30):
        member = session.pick("a", "b", "c")
        if member not in epochs:
            beat(member, SubscribedTopicNames=sorted(session.some(TOPICS)), RackId=session.mostly(None, "rack"))
        else:
            resubscribing = {"SubscribedTopicNames": sorted(session.some(TOPICS))}
            beat(member, **session.pick({}, {}, resubscribing, {"MemberEpoch": -1}, {"MemberEpoch": 999}))
        describe()
    try_other_protocols(session, group, topic)
    for member in list(epochs):
        beat(member, MemberEpoch=-1)
    try_other_protocols(session, group, topic)
    describe()
    session.ask("DeleteGroups", GroupsNames=[group])
    describe()

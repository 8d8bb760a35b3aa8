"""Describing and administering a cluster of one node."""

from uuid import UUID

from ..session import Session
from .records import good_batch, produce

METADATA_TOPIC = "__cluster_metadata"


def run(session: Session) -> None:
    topics = [session.new_topic(2) for _ in range(2)]

    def places() -> list[tuple[str, list[int]]]:
        chosen = session.some([*topics, "missing"])
        return [(topic, session.mostly(session.some([0, 1, 2, -1]), [])) for topic in chosen]

    def move(index: int) -> dict:
        return {"PartitionIndex": index, "Replicas": session.pick(None, [0], [], [7], [0, 0], [0, 7], [-1])}

    for _ in range(10):
        produce(session, {(session.pick(*topics), 0): good_batch(session)}, session.version("Produce", 7))
        session.ask("DescribeLogDirs", Topics=[{"Topic": topic, "Partitions": indexes} for topic, indexes in places()])
        stays = [{"Name": topic, "Partitions": indexes} for topic, indexes in places()]
        session.ask("AlterReplicaLogDirs", Dirs=[{"Path": "/elsewhere", "Topics": stays}])
        session.ask(
            "DescribeCluster",
            IncludeClusterAuthorizedOperations=session.pick(True, False),
            EndpointType=session.pick(1, 1, 2, 0, 9),
            IncludeFencedBrokers=session.pick(True, False),
        )
        elections = [{"Topic": topic, "Partitions": indexes} for topic, indexes in places()]
        session.ask(
            "ElectLeaders", ElectionType=session.pick(0, 1), TopicPartitions=session.mostly(elections, None, [])
        )
        moves = [{"Name": topic, "Partitions": [move(index) for index in indexes]} for topic, indexes in places()]
        session.ask("AlterPartitionReassignments", Topics=moves, AllowReplicationFactorChange=session.pick(True, False))
        wanted = [{"Name": topic, "PartitionIndexes": indexes} for topic, indexes in places()]
        session.ask("ListPartitionReassignments", Topics=session.pick(wanted, None))
    session.ask("Metadata", session.version("Metadata", 7), Topics=[{"Name": topic} for topic in topics])
    session.ask("DescribeLogDirs", Topics=[])
    session.ask("ElectLeaders", 2, case="unknown election type", ElectionType=9, TopicPartitions=None)
    quorum(session)
    features(session)
    quotas(session)


def features(session: Session) -> None:
    """None of these changes a level, which the other sequences depend on."""
    for version in session.pair.common_versions("UpdateFeatures"):
        for name, level in (("group.version", 1), ("group.version", 0), ("group.version", 9), ("no", 0), ("no", 1)):
            session.ask("UpdateFeatures", version, FeatureUpdates=[{"Feature": name, "MaxVersionLevel": level}])


def quorum(session: Session) -> None:
    def describe(*places: tuple[str, list[int]], case: str = "") -> None:
        topics = [{"TopicName": name, "Partitions": [{"PartitionIndex": it} for it in its]} for name, its in places]
        session.ask("DescribeQuorum", case=case, Topics=topics)

    for _ in session.pair.common_versions("DescribeQuorum"):
        describe((METADATA_TOPIC, [0]))
    for places in ([], [("other", [0])], [(METADATA_TOPIC, [1])], [(METADATA_TOPIC, [0, 1])]):
        describe(*places, case="no such quorum")
    session.ask("UnregisterBroker", BrokerId=7)
    ours = session.ask("DescribeCluster")["ClusterId"]
    listeners = [{"Name": "CONTROLLER", "Host": "127.0.0.1", "Port": 1}]
    for cluster in (ours, None, "another"):
        # Kafka's quorum is fixed, so it refuses these before it would look for the node.
        voter = {"ClusterId": cluster, "VoterId": 7, "VoterDirectoryId": UUID(int=1 << 100)}
        case = "" if cluster == "another" else "voters"
        session.ask("AddRaftVoter", case=case, TimeoutMs=60_000, Listeners=listeners, **voter)
        session.ask("RemoveRaftVoter", case=case, **voter)


def quotas(session: Session) -> None:
    user, client, address = (
        {"EntityType": kind, "MatchType": 2, "Match": None} for kind in ("user", "client-id", "ip")
    )
    named = user | {"MatchType": 0, "Match": "ann"}
    for components in ([], [user], [named, client], [address], [user | {"MatchType": 1}]):
        session.ask("DescribeClientQuotas", Components=components, Strict=session.pick(True, False))
    wrong = [{"EntityType": ""}, {"EntityType": "x"}, {"MatchType": 0}, {"MatchType": 9}, {"Match": "ann"}]
    for components in ([user, user], [user, address], *[[user | each] for each in wrong]):
        session.ask("DescribeClientQuotas", case="wrong quota filter", Components=components)

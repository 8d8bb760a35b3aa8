"""Creating, finding and deleting ACLs, and every request from a user with random rights."""

from ..aliases import FIRST_MADE_UP_PRODUCER_ID, MADE_UP_TOPIC_ID
from ..batches import TRANSACTIONAL, Batch
from ..pair import KAFKA, Link
from ..servers import GUARDED, PLAIN_USER
from ..session import EVERY_ACL, Session
from .logins import log_in_plainly
from .offsets import expire_empty
from .records import fetch_topic

TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID = 2, 3, 4, 5
ANY, MATCH, LITERAL, PREFIXED = 1, 2, 3, 4
DENY, ALLOW = 2, 3
ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, CLUSTER_ACTION, DESCRIBE_CONFIGS, ALTER_CONFIGS = range(2, 12)
IDEMPOTENT_WRITE = 12
OPERATIONS = {
    TOPIC: [ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, DESCRIBE_CONFIGS, ALTER_CONFIGS],
    GROUP: [ALL, READ, DELETE, DESCRIBE],
    CLUSTER: [ALL, CREATE, ALTER, DESCRIBE, CLUSTER_ACTION, DESCRIBE_CONFIGS, ALTER_CONFIGS, IDEMPOTENT_WRITE],
    TRANSACTIONAL_ID: [ALL, WRITE, DESCRIBE],
}
WRONG_ACLS = [
    *[{"ResourceType": code} for code in (0, ANY, 99)],
    *[{"ResourcePatternType": code} for code in (0, ANY, MATCH, 99)],
    *[{"Operation": code} for code in (0, ANY, 99)],
    *[{"PermissionType": code} for code in (0, ANY, 99)],
    *[{"ResourceName": ""}, {"ResourceType": CLUSTER}, {"Principal": "alice"}, {"Principal": ""}],
    *[{"Host": host} for host in ("", "no such host", "10.0.0.0/8", "10.0.0.0/99")],
]


def acl(kind: int, name: str, operation: int, **more) -> dict:
    resource = {"ResourceType": kind, "ResourceName": name, "ResourcePatternType": LITERAL}
    return (
        resource
        | {"Principal": f"User:{PLAIN_USER}", "Host": "*", "Operation": operation, "PermissionType": ALLOW}
        | more
    )


def run(session: Session) -> None:
    administer(session)
    user = session.connect(GUARDED, greet=lambda link: log_in_plainly(session, link))
    for turn in range(10):
        session.ask("DeleteAcls", Filters=[EVERY_ACL])
        topic, name = session.new_topic(), session.new_name("name")
        if turn:
            session.ask("CreateAcls", Creations=[it for kind in OPERATIONS for it in grants(session, kind)])
        try_everything(session, user, topic, name)


def administer(session: Session) -> None:
    def entry() -> dict:
        return acl(
            session.pick(TOPIC, TOPIC, GROUP, TRANSACTIONAL_ID, 6, 7),
            session.pick("a", "ab", "*"),
            session.pick(ALL, READ, WRITE),
            ResourcePatternType=session.pick(LITERAL, PREFIXED),
            Principal=session.pick("User:a", "User:*", "Group:a"),
            Host=session.pick("*", "10.0.0.1"),
            PermissionType=session.pick(ALLOW, DENY),
        )

    def some_filter() -> dict:
        narrowings = {
            "ResourceTypeFilter": [TOPIC, GROUP],
            "ResourceNameFilter": ["a", "ab", "abc", "*", ""],
            "PrincipalFilter": ["User:a", "User:*", "a"],
            "HostFilter": ["*", "10.0.0.1"],
            "Operation": [ALL, READ],
            "PermissionType": [ALLOW, DENY],
        }
        narrowed = {name: session.pick(*narrowings[name]) for name in session.some(narrowings, 2)}
        return EVERY_ACL | narrowed | {"PatternTypeFilter": session.pick(ANY, MATCH, MATCH, LITERAL, PREFIXED)}

    for wrong in session.shuffled(WRONG_ACLS):
        session.ask("CreateAcls", Creations=[entry() for _ in range(session.pick(1, 3))])
        session.ask("CreateAcls", case=f"an ACL with {wrong}", Creations=[acl(TOPIC, "odd", READ) | wrong])
        session.ask("DescribeAcls", **some_filter())
        if session.pick(True, False):
            session.ask("DeleteAcls", Filters=[some_filter()])
    for name in ("ResourceTypeFilter", "PatternTypeFilter", "Operation", "PermissionType"):
        for code in (0, 99):
            case = f"a filter with code {code}"
            session.ask("DescribeAcls", case=case, **EVERY_ACL | {name: code})
            session.ask("DeleteAcls", case=case, Filters=[EVERY_ACL | {name: code}])
    session.ask("CreateAcls", Creations=[entry()])
    session.ask("DeleteAcls", case="repeats", Filters=[EVERY_ACL, EVERY_ACL])


def grants(session: Session, kind: int) -> list[dict]:
    """One operation that is allowed, and at times another that is denied."""
    patterns = [(session.prefix, PREFIXED), ("*", LITERAL)] if kind != CLUSTER else [("kafka-cluster", LITERAL)]
    name, pattern = session.pick(*patterns)
    whom = {"ResourcePatternType": pattern, "Host": session.pick("*", "127.0.0.1")}
    whom |= session.mostly({}, {"Principal": "User:*"})
    allowed = acl(kind, name, session.deal(kind, OPERATIONS[kind]), **whom)
    denied = acl(kind, name, session.pick(*OPERATIONS[kind]), PermissionType=DENY, **whom)
    return [allowed, *session.mostly([], [denied])]


def try_everything(session: Session, user: Link, topic: str, name: str) -> None:
    """`name` is that of a group and of a transactional id. Most requests fail later if they are let in."""
    # The user's rights cover the first two at most.
    names = [topic, session.prefix + "missing", "marker"]
    both = [session.topic(it) for it in names[:2]]
    by_name = [{"Name": it} for it in names]
    first = [{"PartitionIndex": 0}]
    indexes = [it | {"PartitionIndexes": [0]} for it in by_name]
    resources = [{"ResourceType": 2, "ResourceName": it} for it in names] + [{"ResourceType": 4, "ResourceName": "0"}]
    member = {"GroupId": name, "MemberId": "stranger"}
    producer = {"TransactionalId": name, "ProducerId": FIRST_MADE_UP_PRODUCER_ID}
    waits = {"TimeoutMs": 60_000}
    with_operations = {"IncludeClusterAuthorizedOperations": True, "IncludeTopicAuthorizedOperations": True}
    new_topic = {"Name": session.new_name(), "NumPartitions": 1, "ReplicationFactor": 1}
    transactional = Batch(flags=TRANSACTIONAL, header={"ProducerId": 1 << 50, "ProducerEpoch": 0, "BaseSequence": 0})

    def ask(api: str, least: int = 0, most: int = 99, **fields) -> None:
        if session.pair.common_versions(api):
            session.ask(api, session.version(api, least, most), on=user, case="limited user", **fields)

    ask("Produce", Acks=-1, TopicData=[it | {"PartitionData": [{"Records": Batch()}]} for it in both], **waits)
    data = [both[0] | {"PartitionData": [{"Records": transactional}]}]
    ask("Produce", most=11, Acks=-1, TransactionalId=name, TopicData=data, **waits)
    ask("Fetch", Topics=[fetch_topic(session, it, {}) for it in names[:2]])
    ask("ListOffsets", ReplicaId=-1, Topics=[it | {"Partitions": [{"Timestamp": -1}]} for it in by_name], **waits)
    ask("OffsetForLeaderEpoch", Topics=[{"Topic": it, "Partitions": [{}]} for it in names])
    ask("Metadata", 4, Topics=by_name, AllowAutoTopicCreation=False, **with_operations)
    ask("Metadata", 12, Topics=[it | {"Name": None} for it in both], **with_operations)
    ask("Metadata", 1, Topics=None)
    ask("DescribeTopicPartitions", Topics=session.pick(by_name, by_name, []))
    ask("DescribeProducers", Topics=indexes)
    ask("CreateTopics", Topics=[new_topic, new_topic | {"Name": topic}], ValidateOnly=session.pick(True, False))
    ask("CreatePartitions", Topics=[it | {"Count": 2, "Assignments": None} for it in by_name[:2]], **waits)
    ask("DeleteRecords", Topics=[it | {"Partitions": first} for it in by_name], **waits)
    ask("DescribeConfigs", Resources=[it | {"ConfigurationKeys": ["compression.type"]} for it in resources])
    ask("AlterConfigs", Resources=resources, ValidateOnly=True)
    ask("IncrementalAlterConfigs", Resources=resources, ValidateOnly=True)

    ask("FindCoordinator", Key=name, CoordinatorKeys=[name, "other"])
    ask("OffsetCommit", GroupId=name, Topics=[it | {"Partitions": first} for it in both])
    ask("OffsetFetch", most=7, GroupId=name, Topics=indexes)
    wanted = session.pick(None, [it | {"PartitionIndexes": [0]} for it in both])
    ask("OffsetFetch", 8, Groups=[{"GroupId": it, "Topics": wanted} for it in (name, "other")])
    ask("JoinGroup", SessionTimeoutMs=1, **member)
    ask("SyncGroup", ProtocolType="consumer", ProtocolName="range", **member)
    ask("Heartbeat", **member)
    ask("LeaveGroup", Members=[{"MemberId": "stranger"}], **member)
    ask("ConsumerGroupHeartbeat", MemberEpoch=5, SubscribedTopicNames=[topic], **member)
    ask("ConsumerGroupDescribe", GroupIds=[name, "other"], IncludeAuthorizedOperations=True)
    ask("DescribeGroups", Groups=[name, "other"], IncludeAuthorizedOperations=True)
    listed = [group["GroupId"] for group in session.pair.call(KAFKA, "ListGroups", 0)["Groups"]]
    expire_empty(session, [group for group in listed if group.startswith(session.prefix)])
    ask("ListGroups")
    ask("OffsetDelete", GroupId=name, Topics=[it | {"Partitions": first} for it in by_name])
    expire_empty(session, [name])
    ask("DeleteGroups", GroupsNames=[name, "other"])

    ask("InitProducerId", TransactionalId=None)
    ask("FindCoordinator", 1, KeyType=1, Key=name, CoordinatorKeys=[name, "other"])
    ask("InitProducerId", TransactionalId=name, TransactionTimeoutMs=60_000)
    old_producer = {f"V3AndBelow{key}": value for key, value in producer.items()}
    ask("AddPartitionsToTxn", most=3, V3AndBelowTopics=[it | {"Partitions": [0]} for it in by_name], **old_producer)
    ask("AddOffsetsToTxn", GroupId=name, **producer)
    ask("TxnOffsetCommit", most=4, GroupId=name, Topics=[it | {"Partitions": first} for it in both], **producer)
    ask("EndTxn", **producer)
    ask("AddPartitionsToTxn", 4, Transactions=[producer | {"Topics": [{"Name": topic, "Partitions": [0]}]}])
    ask("WriteTxnMarkers", Markers=[{"ProducerId": FIRST_MADE_UP_PRODUCER_ID, "Topics": indexes[1:2]}])
    ask("DescribeTransactions", TransactionalIds=[name, "other"])
    ask("ListTransactions")

    ask("DescribeCluster", IncludeClusterAuthorizedOperations=True)
    ask("AlterReplicaLogDirs", Dirs=[{"Path": "/elsewhere", "Topics": [{"Name": topic, "Partitions": [0]}]}])
    ask("DescribeLogDirs", Topics=[{"Topic": topic, "Partitions": [0]}])
    ask("DescribeQuorum", Topics=[{"TopicName": "__cluster_metadata", "Partitions": first}])
    ask("ElectLeaders", TopicPartitions=[{"Topic": topic, "Partitions": [0]}])
    ask("AlterPartitionReassignments", Topics=[{"Name": topic, "Partitions": first}])
    ask("ListPartitionReassignments", Topics=session.pick(None, indexes))
    ask("UnregisterBroker", BrokerId=7)
    ask("DescribeClientQuotas")
    ask("AlterClientQuotas", Entries=[{"Entity": [{"EntityType": "user", "EntityName": "nobody"}]}])
    ask("DescribeUserScramCredentials", Users=[{"Name": "nobody"}])
    ask("AlterUserScramCredentials", Deletions=[{"Name": "nobody", "Mechanism": 1}])
    ask("DescribeAcls", **EVERY_ACL)
    ask("CreateAcls", Creations=[acl(TOPIC, "other", READ, Principal="User:nobody")])
    ask("DeleteAcls", Filters=[EVERY_ACL | {"PrincipalFilter": "User:nobody"}])
    by_id = [{"TopicId": both[0]["TopicId"]}, {"TopicId": MADE_UP_TOPIC_ID}]
    if session.deal("by id", [True, False]):
        ask("DeleteTopics", 6, Topics=by_id, **waits)
    else:
        ask("DeleteTopics", Topics=by_name[:2], TopicNames=names[:2], **waits)

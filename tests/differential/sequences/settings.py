"""Reading and changing the settings of topics, brokers and loggers."""

from ..session import Session

TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP = 2, 4, 8, 16, 32
SET, DELETE, APPEND, SUBTRACT = range(4)

# Every topic setting is tried with each of these.
EDGES = ["-2", "-1", "0", "1", "3", "4", "1048575", "1048576", "2147483648", "0.5", "1.5", "true", "", " 7 ", "+7", "x"]
VALUES = {
    "cleanup.policy": ["compact", "delete", "compact,delete", "delete, compact", "delete,delete", "", "Compact"],
    "compression.type": ["gzip", "uncompressed", "producer", "zstd", "none", "GZIP"],
    "max.compaction.lag.ms": ["1000", "5000"],
    "message.timestamp.type": ["LogAppendTime", "CreateTime", "createtime"],
    "min.cleanable.dirty.ratio": ["0.25", "1", "1e-1"],
    "min.compaction.lag.ms": ["0", "3000"],
    "retention.bytes": ["-1", "1000000", "007"],
    "retention.ms": ["-1", "86400000", " 96400000 ", "soon", None],
    "unclean.leader.election.enable": ["TRUE", "false", "yes"],
    "leader.replication.throttled.replicas": ["*", "0:0,1:0", "0", "a:b"],
    "no.such.setting": ["1"],
}
BROKER_VALUES = {
    "log.cleanup.policy": ["delete", "delete,compact", "sweep"],
    "log.retention.ms": ["864000000", "964000000", "soon", None],
    "log.segment.bytes": ["2000000", "5"],
    "message.max.bytes": ["2000000", "3000000", "-1"],
    "delete.topic.enable": ["false"],
    "log.cleaner.backoff.ms": ["20000", "-1"],
    "max.connections.per.ip": ["100000", "-1"],
    "producer.id.expiration.ms": ["96400000", "0"],
    "transaction.partition.verification.enable": ["true", "yes"],
}
LEVELS = {"root": ["INFO", "WARN", "info", "LOUD", "", None], "no.such.logger": ["INFO"]}
INHERITED = ["cleanup.policy", "retention.ms", "segment.bytes", "max.message.bytes"]


def resource(kind: int, name: str, **more) -> dict:
    return {"ResourceType": kind, "ResourceName": name, **more}


def run(session: Session) -> None:
    topics = [session.new_topic(), session.new_topic(settings={"retention.ms": "76400000"})]
    everything = describe(session, [resource(TOPIC, topics[0])], None)["Results"][0]["Configs"]
    try_edges(session, sorted(setting["Name"] for setting in everything))
    for _ in range(40):
        targets = [resource(TOPIC, name) for name in session.some(topics)]
        targets += session.mostly([], [resource(TOPIC, "missing")], [resource(TOPIC, "a/b")])
        alter(session, targets, VALUES)
        describe(session, targets, session.mostly(list(VALUES), None, []))
    for _ in range(14):
        target = resource(BROKER, session.mostly(session.pick("", "0"), "7", "x"))
        alter(session, [target], BROKER_VALUES)
        describe(session, [target], list(BROKER_VALUES))
        describe(session, [resource(TOPIC, topics[0])], INHERITED)
    describe(session, [resource(TOPIC, topics[0])] * 2, ["retention.ms"], "repeats")
    unknown = resource(TOPIC, topics[0], Configs=[{"Name": "retention.ms", "Value": "1", "ConfigOperation": 9}])
    session.ask("IncrementalAlterConfigs", case="unknown operation", Resources=[unknown])
    loggers(session)
    stores(session)
    other_resources(session)


def describe(session: Session, targets: list[dict], keys: list[str] | None, case: str = "") -> dict:
    return session.ask(
        "DescribeConfigs",
        case=case,
        Resources=[target | {"ConfigurationKeys": keys} for target in targets],
        IncludeSynonyms=session.pick(True, False),
        IncludeDocumentation=session.mostly(False, True),
    )


def alter(session: Session, targets: list[dict], values: dict[str, list]) -> None:
    api = session.deal("way", ["IncrementalAlterConfigs", "IncrementalAlterConfigs", "AlterConfigs"])
    if targets == [resource(BROKER, "")]:
        api = "IncrementalAlterConfigs"

    def edit(name: str) -> dict:
        change = {"Name": name, "Value": session.deal(name, values[name])}
        if api == "AlterConfigs":
            return change
        is_list = name.endswith("cleanup.policy")
        operation = session.pick(SET, DELETE, APPEND, SUBTRACT) if is_list else session.mostly(SET, DELETE, APPEND)
        return change | {"ConfigOperation": operation}

    def edits() -> list[dict]:
        names = session.some(values, 2)
        return [edit(name) for name in names + names[: session.mostly(0, 0, 1)]]

    resources = [target | {"Configs": edits()} for target in targets]
    session.ask(api, Resources=resources, ValidateOnly=session.mostly(False, True))


def try_edges(session: Session, names: list[str]) -> None:
    for name in names:
        topics = [
            {"Name": f"{name}-is-{value}".replace(" ", "space").replace("+", "plus"), "NumPartitions": 1}
            | {"ReplicationFactor": 1, "Configs": [{"Name": name, "Value": value}]}
            for value in EDGES
        ]
        session.ask("CreateTopics", 4, case="edges of settings", Topics=topics, ValidateOnly=True)


def loggers(session: Session) -> None:
    def ask(node: str, name: str, value: str | None, operation: int, only: bool = False) -> None:
        change = {"Name": name, "Value": value, "ConfigOperation": operation}
        targets = [resource(BROKER_LOGGER, node, Configs=[change])]
        session.ask("IncrementalAlterConfigs", Resources=targets, ValidateOnly=only)
        describe(session, [resource(BROKER_LOGGER, node)], list(LEVELS))

    ask("0", "root", "ERROR", SET)
    ask("0", "root", "TRACE", SET, only=True)
    for name, values in LEVELS.items():
        for value in values:
            ask("0", name, value, SET)
        for operation in (DELETE, APPEND, SUBTRACT):
            ask("0", name, "INFO", operation)
    for node in ("", "7", "x"):
        ask(node, "root", "WARN", SET)
    session.ask("AlterConfigs", Resources=[resource(BROKER_LOGGER, "0")], ValidateOnly=True)


def stores(session: Session) -> None:
    """A store belongs to one listener of one node."""
    for node, prefix in (("0", ""), ("", "listener.name.plaintext.")):
        change = {"Name": f"{prefix}ssl.keystore.location", "Value": "keys.p12"}
        session.ask("IncrementalAlterConfigs", Resources=[resource(BROKER, node, Configs=[change])])


def other_resources(session: Session) -> None:
    describe(session, [resource(BROKER, "0")], None, "every broker setting")
    session.ask("AlterConfigs", case="no minimum", Resources=[resource(BROKER, "")], ValidateOnly=True)
    for name, value in (("num.io.threads", "9"), ("no.such.setting", "1")):
        target = resource(BROKER, "", Configs=[{"Name": name, "Value": value}])
        session.ask("IncrementalAlterConfigs", case="other broker settings", Resources=[target], ValidateOnly=True)
    for kind in (CLIENT_METRICS, 0, 99):
        case = "unknown kind of resource" if kind in (0, 99) else "other kinds of resource"
        describe(session, [resource(kind, "0")], ["no.such.setting"], case)
        for api in ("AlterConfigs", "IncrementalAlterConfigs"):
            session.ask(api, case=case, Resources=[resource(kind, "0")], ValidateOnly=True)

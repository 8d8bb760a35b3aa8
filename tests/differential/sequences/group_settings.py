"""The settings of single groups, and the list of all that has settings."""

from ..session import Session
from .settings import BROKER, BROKER_LOGGER, CLIENT_METRICS, DELETE, GROUP, TOPIC, alter, describe, resource

VALUES = {
    "consumer.heartbeat.interval.ms": ["5000", "15000", "4999", "15001"],
    "consumer.session.timeout.ms": ["45000", " 60000 ", "44999", "60001", "soon", None],
    "errors.deadletterqueue.copy.record.enable": ["TRUE", "false", "yes"],
    "errors.deadletterqueue.topic.name": ["dlq.failed", "", "__failed"],
    "share.auto.offset.reset": ["earliest", "latest", "by_duration:PT1H", "by_duration:P1M", "none", "Earliest"],
    "share.delivery.count.limit": ["2", "10", "1", "11"],
    "share.isolation.level": ["read_committed", "read_uncommitted", "READ_COMMITTED"],
    "share.partition.max.record.locks": ["100", "4000", "99", "4001"],
    "share.record.lock.duration.ms": ["15000", "60000", "14999", "60001"],
    "streams.assignor.name": ["sticky", "other"],
    "streams.num.standby.replicas": ["0", "2", "3", "-1"],
    "streams.rack.aware.assignment.tags": ["zone", "zone,rack", "zone,zone", ""],
    "streams.task.offset.interval.ms": ["15000", "14999"],
    "no.such.setting": ["1"],
}
EDGES = ["-1", "0", "1", "2", "100", "5000", "15000", "45000", "60001", "2147483648", "true", "x"]
CASES = {
    "consumer.assignor.offload.enable": "a group setting without effect",
    "errors.deadletterqueue.topic.name": "a dead-letter topic",
}


def run(session: Session) -> None:
    session.new_topic()
    groups = [resource(GROUP, session.new_name("group")) for _ in range(2)]
    for setting in describe(session, groups[:1], None)["Results"][0]["Configs"]:
        try_values(session, setting["Name"], EDGES, CASES.get(setting["Name"], ""))
    for name, values in VALUES.items():
        try_values(session, name, values)
    try_values(session, "streams.num.warmup.replicas", ["1"], "a group setting without effect")
    for _ in range(20):
        targets = session.some(groups) + session.mostly([], [resource(GROUP, "")])
        alter(session, targets, VALUES)
        describe(session, targets, list(VALUES))
    for group in groups:
        setting = {"Name": "share.auto.offset.reset", "Value": "earliest"}
        session.ask("IncrementalAlterConfigs", Resources=[group | {"Configs": [setting]}])
    for kinds in ([], [GROUP, BROKER], [TOPIC], [BROKER_LOGGER, CLIENT_METRICS], [TOPIC, 3]):
        session.ask("ListConfigResources", 1, ResourceTypes=kinds)
    session.ask("ListConfigResources", 0)
    removals = [{"Name": name, "ConfigOperation": DELETE} for name in VALUES if name != "no.such.setting"]
    session.ask("IncrementalAlterConfigs", Resources=[group | {"Configs": removals} for group in groups])
    session.ask("ListConfigResources", 1, ResourceTypes=[GROUP])


def try_values(session: Session, name: str, values: list, case: str = "") -> None:
    groups = [resource(GROUP, f"{name} is {value}", Configs=[{"Name": name, "Value": value}]) for value in values]
    session.ask("IncrementalAlterConfigs", case=case, Resources=groups, ValidateOnly=True)

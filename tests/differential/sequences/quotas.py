"""Setting, listing and removing quotas. The rates are so high that they hold nobody."""

from ..session import Session

RATES = (2e9, 2.1e9)
OF_CLIENTS = ("producer_byte_rate", "consumer_byte_rate", "request_percentage", "controller_mutation_rate")
OF_ADDRESSES = ("connection_creation_rate",)
NAMES = {"user": ("ann", "b ,=c", None), "client-id": ("app", None), "ip": ("10.0.0.1", None)}
SHAPES = (["user"], ["client-id"], ["user", "client-id"], ["client-id", "user"], ["ip"])


def entity(*parts: tuple[str, str | None]) -> list[dict]:
    return [{"EntityType": kind, "EntityName": name} for kind, name in parts]


def run(session: Session) -> None:
    def alter(parts: list[dict], operations: list[dict], **fields) -> None:
        session.ask("AlterClientQuotas", Entries=[{"Entity": parts, "Ops": operations}], **fields)

    def component(kind: str) -> dict:
        exact = {"MatchType": 0, "Match": session.pick(*NAMES[kind][:-1])}
        return {"EntityType": kind} | session.pick(exact, *({"MatchType": it, "Match": None} for it in (1, 2)))

    for _ in range(20):
        shape = session.deal("shape", SHAPES)
        keys = session.some(OF_ADDRESSES if "ip" in shape else OF_CLIENTS)
        operations = [
            {"Key": key, "Value": session.pick(*RATES), "Remove": session.mostly(False, True)} for key in keys
        ]
        parts = entity(*((kind, session.pick(*NAMES[kind])) for kind in shape))
        alter(parts, operations, ValidateOnly=session.mostly(False, True))
        for _ in range(2):
            components = [component(kind) for kind in session.pick([], *SHAPES)]
            session.ask("DescribeClientQuotas", Components=components, Strict=session.pick(True, False))

    ann, good = entity(("user", "ann")), {"Key": "producer_byte_rate", "Value": 3e9}
    for parts in ([], entity(("topic", "t")), entity(("user", "")), entity(("user", "ann"), ("ip", "10.0.0.1"))):
        alter(parts, [good])
    for wrong in ({"Value": 0}, {"Value": -1}, {"Value": 3e9 + 0.5}, {"Key": "rate"}, {"Key": OF_ADDRESSES[0]}):
        alter(ann, [good | wrong])
    alter(ann, [good, good])
    alter(ann, [{"Key": "consumer_byte_rate", "Value": 3e9}, good | {"Value": -1}])
    alter(ann, [{"Key": "rate", "Remove": True}])
    alter(entity(("ip", "10.0.0.1")), [good])
    alter(entity(("ip", "10.0.0.1")), [{"Key": OF_ADDRESSES[0], "Value": 3e9}])

    for entry in session.ask("DescribeClientQuotas")["Entries"]:
        alter(entry["Entity"], [{"Key": value["Key"], "Remove": True} for value in entry["Values"]])
    assert session.ask("DescribeClientQuotas")["Entries"] == []

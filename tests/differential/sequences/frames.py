"""Greetings, and frames that are cut short, too long, or of a kind or version that does not exist."""

from ..schemas import apis
from ..session import Session

CLIENT = {"ClientSoftwareName": "differential", "ClientSoftwareVersion": "1.0"}


def with_number(position: int, number: int):
    return lambda frame: frame[:position] + number.to_bytes(2, signed=True) + frame[position + 2 :]


def run(session: Session) -> None:
    greet(session)
    names = sorted(name for name in apis() if session.pair.common_versions(name) and name != "ApiVersions")
    for name in session.shuffled(names):
        session.ask(name, case="cut short", edit_frame=lambda frame: frame[:-1])
        session.ask(name, case="version too new", edit_frame=with_number(2, apis()[name].versions.stop))
    topics = {"Topics": [{"Name": "marker"}]}
    edits = {
        "unknown request": with_number(0, 999),
        "negative request": with_number(0, -1),
        "negative version": with_number(2, -1),
        "empty frame": lambda frame: b"",
        "half a header": lambda frame: frame[:5],
        "client id too long": with_number(8, 9999),
        "bytes left over": lambda frame: frame + b"more",
    }
    for case, edit in edits.items():
        session.ask("Metadata", case=case, edit_frame=edit, **topics)
    session.ask("Metadata", 12, edit_frame=lambda frame: frame[:-1] + b"\x01\x63\x02ab", case="unknown tag", **topics)
    for client_id in (None, "", "grüße"):
        session.ask("Metadata", on=session.connect(client_id=client_id), **topics)
    session.ask("Metadata", 0, case="null list", Topics=None)
    session.ask("DescribeGroups", case="null list", Groups=None)
    session.ask("OffsetFetch", 1, case="null list", GroupId="group", Topics=None)
    session.ask("Heartbeat", case="null string", GroupId=None)
    session.ask("Metadata", 9, case="null string", Topics=[{"Name": None}])
    session.ask("SyncGroup", case="null bytes", GroupId="group", Assignments=[{"Assignment": None}])
    session.ask("Heartbeat", case="not UTF-8", GroupId=b"\xff\xfe")
    for version in range(3):
        data = [{"Name": "marker", "PartitionData": [{"Records": b""}]}]
        session.ask("Produce", version, case="retired version", Acks=1, TopicData=data)


def greet(session: Session) -> None:
    for _ in session.pair.common_versions("ApiVersions"):
        session.ask("ApiVersions", **CLIENT)
    for name in ("", "a b", "-a", "a.", "grüße", "a_b"):
        wrong = {session.pick(*CLIENT): name}
        session.ask("ApiVersions", session.version("ApiVersions", 3), **CLIENT | wrong)
    session.ask("ApiVersions", 0, edit_frame=lambda frame: with_number(2, 99)(frame) + b"\0")
    ours = session.ask("DescribeCluster")["ClusterId"]
    for cluster in (ours, "another", None) if 5 in session.pair.common_versions("ApiVersions") else ():
        for node in (0, 7, -1):
            session.ask("ApiVersions", 5, ClusterId=cluster, NodeId=node, **CLIENT)

"""Appending good and bad batches, fetching them, finding offsets, and deleting records."""

from ..batches import CODECS, CONTROL, DELETE_HORIZON, GZIP, LOG_APPEND_TIME, PAST, ZSTD, Batch, Record
from ..session import Session

# The log stays one segment, whatever times its records bear. Kafka fetches from one at a time.
KEEP = {"retention.ms": "-1", "segment.ms": str(1 << 60)}
KINDS = {
    "plain": {},
    "compacted": {"cleanup.policy": "compact"},
    "stamped": {"message.timestamp.type": "LogAppendTime"},
    "gzip": {"compression.type": "gzip"},
    "uncompressed": {"compression.type": "uncompressed"},
    "strict": {"max.message.bytes": "300", "message.timestamp.before.max.ms": "86400000"},
}
DAY = 86_400_000
TWO = (Record(), Record(b"other", None, PAST + 5))


def old_message(magic: int) -> bytes:
    body = bytes([magic, 0]) + bytes(8 * magic) + b"\xff" * 8
    return bytes(8) + (len(body) + 4).to_bytes(4) + bytes(4) + body


# Some are refused by every topic, some by one kind, and some are mended.
ODD_BATCHES = {
    "empty records": b"",
    "a few bytes": b"\x00" * 7,
    "zeros": b"\x00" * 80,
    "format v0": old_message(0),
    "format v1": old_message(1),
    "format v3": Batch(header={"Magic": 3}),
    "wrong checksum": Batch(header={"Crc": 1}),
    "cut off": Batch(edit_whole=lambda batch: batch[:-1]),
    "short length": Batch(header={"Length": 20}, edit_whole=lambda batch: batch[:32]),
    "negative length": Batch(header={"Length": -1}),
    "two batches": Batch(edit_whole=lambda batch: batch * 2),
    "a second batch cut off": Batch(edit_whole=lambda batch: batch + batch[:30]),
    "base offset": Batch(header={"BaseOffset": 5}),
    "leader epoch": Batch(header={"LeaderEpoch": 9}),
    "no records": Batch(()),
    "count too high": Batch(TWO, header={"Count": 3, "LastOffsetDelta": 2}),
    "count too low": Batch(TWO, header={"Count": 1, "LastOffsetDelta": 0}),
    "negative count": Batch(TWO, header={"Count": -1}),
    "wrong last delta": Batch(TWO, header={"LastOffsetDelta": 5}),
    "wrong largest time": Batch(TWO, header={"MaxTimestamp": PAST - 9}),
    "wrong largest time, compressed": Batch(TWO, GZIP, header={"MaxTimestamp": PAST + 999}),
    "bytes after the records": Batch(edit_records=lambda body: body + b"\0"),
    "bytes after compressed records": Batch(codec=GZIP, edit_records=lambda body: body + b"\0"),
    "record cut off": Batch(edit_records=lambda body: body[:-2]),
    "compressed record cut off": Batch(codec=GZIP, edit_records=lambda body: body[:-2]),
    "null header key": Batch([Record(headers=[(None, b"x")])]),
    "control batch": Batch(flags=CONTROL),
    "unknown codec": Batch(codec=5),
    **{f"not in codec {codec}": Batch(codec=codec, edit_payload=lambda _: b"\xff" * 40) for codec in CODECS[1:]},
    "no key": Batch([Record(), Record(None), Record(None)]),
    "no key, compressed": Batch([Record(None), Record()], GZIP),
    "no time": Batch([Record(timestamp=-1)]),
    "long ago": Batch([Record(), Record(timestamp=PAST - 2 * DAY)]),
    "far ahead": Batch([Record(timestamp=PAST + 2 * DAY), Record(None)]),
    "large": Batch([Record(value=b"x" * 400)]),
    "producer without a sequence": Batch(header={"ProducerId": 1 << 50, "ProducerEpoch": 0}),
}
# Each gets a topic of its own, because the logs differ afterwards.
PARTING_BATCHES = {
    "marked as the broker's time": Batch(TWO, flags=LOG_APPEND_TIME),
    "marked with a delete horizon": Batch(TWO, flags=DELETE_HORIZON),
    "misnumbered": Batch([Record(offset_delta=1), Record(offset_delta=1)]),
    "misnumbered, compressed": Batch([Record(offset_delta=1), Record(offset_delta=1)], GZIP),
}


def produce(session: Session, batches: dict[tuple[str, int], object], version: int | None = None, **more) -> dict:
    by_topic: dict[str, list] = {}
    for (topic, index), batch in batches.items():
        by_topic.setdefault(topic, []).append({"Index": index, "Records": batch})
    data = [session.topic(topic) | {"PartitionData": partitions} for topic, partitions in by_topic.items()]
    return session.ask("Produce", version, **{"Acks": -1, "TimeoutMs": 60_000, "TopicData": data} | more)


def fetch_topic(session: Session, topic: str, *partitions: dict) -> dict:
    wanted = [{"PartitionMaxBytes": 1 << 20} | partition for partition in partitions]
    return session.topic(topic, "Topic") | {"Partitions": wanted}


def fetch(session: Session, topic: str, offset: int = 0, version: int | None = None, **more) -> dict:
    return session.ask("Fetch", version, Topics=[fetch_topic(session, topic, {"FetchOffset": offset})], **more)


def list_offset(session: Session, topic: str, timestamp: int, version: int | None = None, **more) -> dict:
    topics = [{"Name": topic, "Partitions": [{"Timestamp": timestamp}]}]
    return session.ask("ListOffsets", version, **{"ReplicaId": -1, "Topics": topics, "TimeoutMs": 60_000} | more)


def run(session: Session) -> None:
    topics = [session.new_topic(2, KEEP | settings, session.prefix + kind) for kind, settings in KINDS.items()]
    for case, batch in session.shuffled(ODD_BATCHES.items()):
        produce(session, {(topic, 0): batch for topic in topics}, session.version("Produce", 8), case=case)
        produce(session, {(session.pick(*topics), 1): batch}, case=case)
        append(session, topics)
        for _ in range(2):
            session.deal("step", [read, read, find_offsets, find_offsets, end_of_epoch, delete])(session, topics)
    for topic in topics:
        fetch(session, topic)
    odd_appends(session)
    odd_reads(session)


def good_batch(session: Session) -> Batch:
    def record() -> Record:
        value = session.pick(None, b"", session.random.randbytes(9))
        headers = session.mostly([], [(b"name", b"value"), (b"", None)])
        return Record(session.pick(b"a", b"b", b""), value, PAST + session.random.randrange(50), headers)

    return Batch([record() for _ in range(session.pick(1, 2, 4))], session.deal("codec", CODECS))


def places(session: Session, topics: list[str]) -> list[tuple[str, int]]:
    chosen = session.some(topics) + session.mostly([], ["missing"], ["a/b"])
    return [(topic, session.mostly(session.pick(0, 1), 2, -1)) for topic in chosen]


def leader_epoch(session: Session) -> int:
    return session.mostly(session.pick(-1, 0), 1, -2)


def append(session: Session, topics: list[str]) -> None:
    batches = {place: good_batch(session) for place in places(session, topics)}
    produce(session, batches, Acks=session.pick(-1, 1))


def read(session: Session, topics: list[str]) -> None:
    def wanted(topic: str, index: int) -> dict:
        # The two brokers' gzip streams differ in size, so a limit falls before the first batch or after the last.
        limit = session.mostly(1 << 20, 0, 1, 1 if topic.endswith("gzip") else 200)
        offset = session.mostly(session.random.randrange(8), -1, 9999)
        partition = {"Partition": index, "FetchOffset": offset, "CurrentLeaderEpoch": leader_epoch(session)}
        return fetch_topic(session, topic, partition | {"PartitionMaxBytes": limit})

    session.ask(
        "Fetch",
        Topics=[wanted(*place) for place in places(session, topics)],
        MinBytes=session.pick(0, 1, 1 << 20),
        MaxWaitMs=session.pick(0, 0, -1),
        MaxBytes=session.mostly(1 << 20, 0, 1),
        IsolationLevel=session.pick(0, 1),
    )


def find_offsets(session: Session, topics: list[str]) -> None:
    def wanted(topic: str, index: int) -> dict:
        # Whether two batches get the same time from the broker is chance, and deleted records differ.
        largest = [-3] * 3 if index == 0 and not topic.endswith("stamped") else []
        timestamp = session.pick(-1, -2, -4, -5, -6, -7, 0, PAST + 20, PAST + 45, PAST + 9 * DAY, *largest)
        partition = {"PartitionIndex": index, "Timestamp": timestamp, "CurrentLeaderEpoch": leader_epoch(session)}
        return {"Name": topic, "Partitions": [partition] * session.mostly(1, 1, 2)}

    wanted_topics = [wanted(*place) for place in places(session, topics)]
    session.ask("ListOffsets", ReplicaId=-1, IsolationLevel=session.pick(0, 1), Topics=wanted_topics, TimeoutMs=60_000)


def end_of_epoch(session: Session, topics: list[str]) -> None:
    def wanted(topic: str, index: int) -> dict:
        epochs = {"CurrentLeaderEpoch": leader_epoch(session), "LeaderEpoch": session.pick(-1, 0, 0, 1)}
        return {"Topic": topic, "Partitions": [{"Partition": index} | epochs]}

    session.ask("OffsetForLeaderEpoch", Topics=[wanted(*place) for place in places(session, topics)])


def delete(session: Session, topics: list[str]) -> None:
    def wanted(topic: str, index: int) -> dict:
        return {"Name": topic, "Partitions": [{"PartitionIndex": index, "Offset": session.pick(0, 1, 2, 3, -2, 9999)}]}

    chosen = [wanted(topic, index or 1) for topic, index in places(session, topics)]
    session.ask("DeleteRecords", Topics=chosen, TimeoutMs=60_000)


def odd_appends(session: Session) -> None:
    for case, batch in PARTING_BATCHES.items():
        topic = session.new_topic(1, KEEP)
        produce(session, {(topic, 0): batch}, case=case)
        fetch(session, topic, case=case)
    topic = session.new_topic(1, KEEP)
    produce(session, {})
    produce(session, {(topic, 0): Batch(), (topic, 1): Batch()}, Acks=session.pick(2, -2))
    produce(session, {("__consumer_offsets", 0): Batch()}, session.version("Produce", most=12))
    for version in (6, 7):
        produce(session, {(topic, 0): Batch(codec=ZSTD)}, version)
    # With acks=0 there is no answer. The next request shows whether the connection is still open.
    for index in (0, 5):
        data = [session.topic(topic) | {"PartitionData": [{"Index": index, "Records": Batch()}]}]
        session.begin("Produce", Acks=0, TopicData=data)
        list_offset(session, topic, -1)
    twice = [session.topic(topic) | {"PartitionData": [{"Index": 0, "Records": Batch()}] * 2}]
    produce(session, {}, case="a partition twice", TopicData=twice)


def odd_reads(session: Session) -> None:
    topic = session.new_topic(1, KEEP)
    for timestamp in (-1, -2, -3, 0):
        list_offset(session, topic, timestamp, session.version("ListOffsets", 7))
    for _ in range(3):
        produce(session, {(topic, 0): Batch(TWO)})
    session.ask("Fetch", Topics=[])
    fetch(session, topic, 6, MinBytes=1, MaxWaitMs=20)
    for offset, epoch in ((2, 0), (7, 0), (2, 1)):
        wanted = fetch_topic(session, topic, {"FetchOffset": offset, "LastFetchedEpoch": epoch})
        session.ask("Fetch", session.version("Fetch", 12), Topics=[wanted])
    for session_id, epoch in ((0, 0), (77, 1), (77, -1), (0, 3)):
        fetch(session, topic, 0, session.version("Fetch", 7), SessionId=session_id, SessionEpoch=epoch)
    session.ask("Fetch", case="a partition twice", Topics=[fetch_topic(session, topic, {}, {"FetchOffset": 4})])
    for version in (14, 15):
        fetch(session, topic, 0, version, case="not a replica", ReplicaId=5, ReplicaState={"ReplicaId": 5})
    fetch(session, topic, case="unknown isolation level", IsolationLevel=2)
    list_offset(session, topic, -1, 7, case="unknown isolation level", IsolationLevel=2)
    session.ask("DescribeLogDirs", Topics=[{"Topic": topic, "Partitions": [0, 1]}])
    for name, offset in (("__consumer_offsets", 0), (topic, 3), (topic, 1), (topic, -1)):
        deletion = {"Name": name, "Partitions": [{"PartitionIndex": 0, "Offset": offset}]}
        session.ask("DeleteRecords", Topics=[deletion], TimeoutMs=60_000)
        fetch(session, topic, 3)
        for timestamp in (-2, -3, 0):
            case = "largest time after a deletion" if timestamp == -3 else ""
            list_offset(session, topic, timestamp, session.version("ListOffsets", 7), case=case)
    zstd = session.new_topic(1, {"compression.type": "zstd"})
    for version in (9, 10):
        fetch(session, zstd, 0, version)

"""A real fault for each alert. Each is planted before its `yield`, and mended after it."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import KafkaError, Producer

from harness.broker import PATIENCE, Fault, wait_for
from monitoring.alerts import Expected
from monitoring.fleet import DISK_BYTES, Fleet, repeating, skidway
from soak.crowd import crc32c
from soak.librdkafka import Sender, properties

MEBIBYTE = 1 << 20
NODE_0, NODE_2, LONE = ({"instance": name} for name in ("node-0", "node-2", "lone"))
Steps = Callable[[Fleet], Iterator[None]]


@dataclass(frozen=True)
class Planted:
    plant: Callable[[Fleet], AbstractContextManager[None]]
    alerts: Expected


FAULTS: dict[str, Planted] = {}


def fires(**alerts: dict[str, str]) -> Callable[[Steps], Steps]:
    """Lists a fault, with its alerts and the labels that they must have."""

    def register(steps: Steps) -> Steps:
        FAULTS[steps.__name__.replace("_", "-")] = Planted(contextmanager(steps), alerts)
        return steps

    return register


def write_hour_old_records(address: str, topic: str) -> None:
    """Each in a batch of its own, and a second after the one before."""
    producer = Producer(properties(address))
    for second in range(20):
        producer.produce(topic, bytes(3000), timestamp=int(time.time() - 3600 + second) * 1000)
        producer.flush(PATIENCE)


def first_segment(fleet: Fleet, topic: str) -> Path:
    return fleet.lone.data_dir / f"{topic}-0" / f"{0:020}.log"


def leave_free(disk: Path, free: int) -> None:
    """As another program would."""
    with (disk / "intruder").open("ab") as file:
        os.posix_fallocate(file.fileno(), file.tell(), max(shutil.disk_usage(disk).free - free, 1))


def refusals(address: str, topic: str) -> Callable[[], None]:
    """Gives a function that sends a record which is too large."""
    skidway(address, f"topics --create --topic {topic} --config max.message.bytes=1000")
    sender = Sender(address, topic)

    def send() -> None:
        if not sender.send(0, bytes(2000)).error():
            raise Fault("a record that is too large was accepted")

    return send


@fires(SkidwayProduceErrors=LONE)
def oversized_records(fleet: Fleet) -> Iterator[None]:
    with repeating(refusals(fleet.lone.address, "narrow"), pause=0.2):
        yield


@fires(SkidwayGroupBehind={"group": "idle", "topic": "backlog"})
def idle_group(fleet: Fleet) -> Iterator[None]:
    address = fleet.cluster.address
    skidway(address, "topics --create --topic backlog")
    write_hour_old_records(address, "backlog")
    skidway(address, "consume --topic backlog --group idle --from-beginning --max-messages 1")
    yield
    skidway(address, "consume --topic backlog --group idle --exit-at-end")


@fires(SkidwayCoreStalling=NODE_2, SkidwayProduceSlow=NODE_0)
def starved_follower(fleet: Fleet) -> Iterator[None]:
    process = fleet.cluster.nodes[2].process
    assert process is not None

    def pause() -> None:
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.6)
        process.send_signal(signal.SIGCONT)

    with repeating(pause, pause=0.6):
        yield


@fires(
    SkidwayDown=NODE_2,
    SkidwayNodesDown={},
    SkidwayUnderReplicated=NODE_0,
    SkidwayTooFewInSync=NODE_0,
    SkidwayPartitionStuck={"topic": "strict", "partition": "0"},
    SkidwayPartitionsLeaderless={},
    SkidwayLagUnknown={},
)
def killed_node(fleet: Fleet) -> Iterator[None]:
    cluster = fleet.cluster
    skidway(cluster.address, "topics --create --topic strict --replica-assignment 0:1:2 --config min.insync.replicas=3")
    skidway(cluster.address, "topics --create --topic single --replica-assignment 2")
    skidway(cluster.address, "produce --topic single", "a\n")
    skidway(cluster.address, "consume --topic single --group stranded --from-beginning --max-messages 1")
    cluster.kill(2)
    producer = Producer(properties(cluster.nodes[0].address) | {"acks": 1, "enable.idempotence": False})
    producer.produce("strict", b"a")
    producer.flush(PATIENCE)
    yield
    cluster.start()
    cluster.wait_until_in_sync()


@fires(SkidwayNoQuorum=NODE_0)
def killed_majority(fleet: Fleet) -> Iterator[None]:
    fleet.cluster.kill(1)
    fleet.cluster.kill(2)
    yield
    fleet.cluster.start()
    fleet.cluster.wait_until_in_sync()


@fires(SkidwayPartitionsLost={})
def lost_disk(fleet: Fleet) -> Iterator[None]:
    cluster = fleet.cluster
    skidway(cluster.address, "topics --create --topic doomed --replica-assignment 1")
    skidway(cluster.address, "produce --topic doomed", "a\n")
    cluster.kill(1)
    shutil.rmtree(cluster.nodes[1].data_dir)
    cluster.start()
    yield
    skidway(cluster.address, "cluster accept-loss --topic doomed")
    cluster.wait_until_in_sync()


@fires(SkidwayPartitionsOffline=LONE, SkidwayPartitionsLeaderless={})
def unreadable_segment(fleet: Fleet) -> Iterator[None]:
    skidway(fleet.lone.address, "produce --topic unreadable", "a\n")
    fleet.lone.terminate()
    segment = first_segment(fleet, "unreadable")
    segment.unlink()
    segment.mkdir()
    fleet.lone.start()
    yield
    skidway(fleet.lone.address, "topics --delete --topic unreadable")


@fires(SkidwayPartitionsDamaged=LONE)
def flipped_bit(fleet: Fleet) -> Iterator[None]:
    # Damage in the last segment, which a start reads, would take the partition offline.
    skidway(fleet.lone.address, "topics --create --topic rotten --config segment.ms=5000")
    write_hour_old_records(fleet.lone.address, "rotten")
    fleet.lone.terminate()
    segment = first_segment(fleet, "rotten")
    content = bytearray(segment.read_bytes())
    content[1000] ^= 1
    segment.write_bytes(content)
    fleet.lone.start()
    skidway(fleet.lone.address, "consume --topic rotten --partition 0 --offset 10 --exit-at-end")
    try:
        skidway(fleet.lone.address, "consume --topic rotten --from-beginning --max-messages 1")
    except Fault:
        yield
    else:
        raise Fault("a damaged record was served")
    skidway(fleet.lone.address, "topics --delete --topic rotten")


def spoil_follower(fleet: Fleet, topic: str, has_right_checksum: bool) -> None:
    """Changes a byte of the one record of a new topic, on node 2."""
    skidway(fleet.cluster.address, f"topics --create --topic {topic} --replica-assignment 0:2")
    skidway(fleet.cluster.address, f"produce --topic {topic}", "precious\n")
    segment = fleet.cluster.nodes[2].data_dir / f"{topic}-0" / f"{0:020}.log"
    wait_for("the follower has stored it", lambda: b"precious" in segment.read_bytes())
    content = bytearray(segment.read_bytes().replace(b"precious", b"previous"))
    if has_right_checksum:
        content[17:21] = crc32c(bytes(content[21 : 12 + int.from_bytes(content[8:12])])).to_bytes(4)
    with segment.open("r+b") as file:
        file.write(content)


@fires(SkidwayDamageMended=NODE_2)
def damaged_follower(fleet: Fleet) -> Iterator[None]:
    spoil_follower(fleet, "mended", has_right_checksum=False)
    skidway(fleet.cluster.address, "verify --topic mended --node 2")
    yield


@fires(SkidwayReplicasDiffer=NODE_0)
def replaced_batch(fleet: Fleet) -> Iterator[None]:
    spoil_follower(fleet, "disputed", has_right_checksum=True)
    try:
        skidway(fleet.cluster.address, "verify --topic disputed")
    except Fault:
        yield
    else:
        raise Fault("replicas that differ have passed")
    skidway(fleet.cluster.address, "topics --delete --topic disputed")


@fires(SkidwayScrubOverdue=LONE)
def short_scrub_period(fleet: Fleet) -> Iterator[None]:
    fleet.lone.terminate()
    fleet.lone.overrides["skidway.scrub.period.ms"] = 1
    fleet.lone.start()
    yield
    fleet.lone.terminate()
    del fleet.lone.overrides["skidway.scrub.period.ms"]
    fleet.lone.start()


def certificate_of(fleet: Fleet, days: int) -> Iterator[None]:
    """The lone broker gets a second listener, whose certificate is renewed afterwards."""
    key, store = (fleet.lone.log_path.with_name(name) for name in ("lone.key", "lone.pem"))
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key], check=True)

    def issue(days: int) -> None:
        command = ["openssl", "x509", "-new", "-subj", "/CN=lone", "-key", str(key), "-days", str(days)]
        store.write_bytes(key.read_bytes() + subprocess.check_output(command))

    issue(days)
    fleet.lone.terminate()
    listeners = f"PLAINTEXT://{fleet.lone.address},SSL://127.0.0.1:0"
    fleet.lone.overrides |= {"listeners": listeners, "ssl.keystore.location": store}
    fleet.lone.start()
    yield
    issue(365)
    assert fleet.lone.process is not None
    fleet.lone.process.send_signal(signal.SIGHUP)


@fires(SkidwayCertificateExpiring=LONE)
def aging_certificate(fleet: Fleet) -> Iterator[None]:
    yield from certificate_of(fleet, days=3)


@fires(SkidwayCertificateExpired=LONE)
def expired_certificate(fleet: Fleet) -> Iterator[None]:
    yield from certificate_of(fleet, days=-1)


@fires(SkidwayDiskHangs=LONE)
def frozen_disk(fleet: Fleet) -> Iterator[None]:
    skidway(fleet.lone.address, "produce --topic waiting", "a\n")
    producer = Producer(properties(fleet.lone.address))
    fsfreeze = [*([] if os.geteuid() == 0 else ["sudo"]), "fsfreeze"]
    subprocess.run([*fsfreeze, "--freeze", fleet.disk], check=True)
    try:
        producer.produce("waiting", b"b")
        yield
    finally:
        subprocess.run([*fsfreeze, "--unfreeze", fleet.disk], check=True)
    producer.flush(PATIENCE)


@fires(SkidwayDiskFilling=LONE)
def filling_disk(fleet: Fleet) -> Iterator[None]:
    leave_free(fleet.disk, DISK_BYTES // 4)
    with repeating(lambda: leave_free(fleet.disk, shutil.disk_usage(fleet.disk).free - MEBIBYTE), pause=0.5):
        yield
    (fleet.disk / "intruder").unlink()


@fires(SkidwayDiskFull=LONE)
def full_disk(fleet: Fleet) -> Iterator[None]:
    """A producer takes the last of the space, so the alert must agree with the broker on when that is."""
    reserve = fleet.prometheus.value('skidway_disk_reserve_bytes{instance="lone"}')
    skidway(fleet.lone.address, "topics --create --topic filler")
    leave_free(fleet.disk, int(reserve) + 8 * MEBIBYTE)
    sender = Sender(fleet.lone.address, "filler")

    def send() -> KafkaError | None:
        return sender.send(0, bytes(100_000)).error()

    if (error := wait_for("the producer is refused", send)).code() != KafkaError.KAFKA_STORAGE_ERROR:
        raise Fault(f"a full disk gave {error}")
    with repeating(send, pause=0.2):
        yield
    (fleet.disk / "intruder").unlink()

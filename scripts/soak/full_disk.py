"""Fills a small real file system under the broker. Needs root or sudo, to mount it.

The data directory is on a loop-mounted ext4. librdkafka appends until it is refused, which must
be with a retriable error and with room to spare. Reads, commits, topic creation and restarts must
then go on, and deleting a topic must let writing resume by itself. The disk is filled again and
freed by retention, and then filled to the last block by another program while the broker runs.
Every acknowledged record is read back after each step.
"""

import argparse
import errno
import os
import random
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from confluent_kafka import KafkaError
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from harness.broker import Broker, Fault, running_broker, scratch_directory, wait_for
from soak.history import Entry, Log
from soak.librdkafka import Admin, Sender, is_committed, read_to_end, sole, succeed

MEBIBYTE = 1 << 20
PARTITIONS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--size-mib", type=int, default=512, help="of the file system; default: %(default)s")
    parser.add_argument("--reserve-mib", type=int, default=32, help="the broker's reserve; default: %(default)s")


@contextmanager
def small_file_system(size: int) -> Iterator[Path]:
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    with scratch_directory() as directory:
        image, mount_point = directory / "image", directory / "mount"
        mount_point.mkdir()
        with image.open("wb") as file:
            file.truncate(size)
        mkfs = shutil.which("mkfs.ext4") or "/usr/sbin/mkfs.ext4"
        # No blocks are held back for root, so that full means the same for every user.
        options = ["-q", "-b", "4096", "-m", "0", "-E", f"root_owner={os.getuid()}:{os.getgid()}"]
        subprocess.run([mkfs, *options, image], check=True)
        subprocess.run([*as_root, "mount", "-o", "loop", image, mount_point], check=True)
        try:
            yield mount_point
        finally:
            # The kernel closes a dead process's io_uring files a moment after it has gone.
            subprocess.run([*as_root, "umount", "--lazy", mount_point], check=True)


def take_every_block(path: Path) -> None:
    with path.open("ab", buffering=0) as file:
        for size in (MEBIBYTE, 4096):
            try:
                while True:
                    file.write(bytes(size))
                    os.fsync(file.fileno())
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise


class Run:
    def __init__(self, broker: Broker, seed: int) -> None:
        self.broker = broker
        self.choices = random.Random(seed)
        self.admin = Admin(broker.address)
        self.logs: dict[tuple[str, int], Log] = {}
        self.senders: dict[str, Sender] = {}
        self.sent = self.acknowledged = self.committed = 0

    def create(self, topic: str) -> None:
        succeed(f"create {topic}", self.admin.create_topic(topic, PARTITIONS, {"segment.bytes": 4 * MEBIBYTE}))
        self.logs |= {(topic, index): Log(f"{topic}-{index}") for index in range(PARTITIONS)}

    def forget(self, topic: str) -> None:
        self.logs = {partition: log for partition, log in self.logs.items() if partition[0] != topic}

    def append(self, topic: str, index: int, size: int = 100) -> bool:
        """Whether it was accepted."""
        if topic not in self.senders:
            self.senders[topic] = Sender(self.broker.address, topic)
        self.sent += 1
        entry = Entry("full-disk", self.sent, size, "", idempotent=True)
        answer = self.senders[topic].send(index, entry.value().encode())
        if error := answer.error():
            if error.code() != KafkaError.KAFKA_STORAGE_ERROR:
                raise Fault(f"a full disk must give KAFKA_STORAGE_ERROR, which clients retry, not {error}")
            return False
        self.logs[topic, index].observe(answer.offset() or 0, entry)
        self.acknowledged += 1
        return True

    def fill(self, topic: str) -> None:
        """Ends, since the file system is small."""
        while self.append(topic, self.choices.randrange(PARTITIONS), self.choices.choice([1_000, 20_000, 900_000])):
            pass

    def await_writing(self, why: str) -> None:
        for index in range(PARTITIONS):
            wait_for(f"writing resumes after {why}", partial(self.append, "kept", index))

    def commit(self) -> None:
        self.committed += 1
        if not is_committed(self.admin.commit("group", ("kept", 0), self.committed)):
            raise Fault("a commit was refused")

    def check(self) -> None:
        read: dict[tuple[str, int], list[tuple[int, Entry]]] = {partition: [] for partition in self.logs}
        for partition, offset, value in read_to_end(self.broker.address, dict.fromkeys(self.logs, 0)):
            read[partition].append((offset, Entry.parse(value)))
        for partition, log in self.logs.items():
            log.check(0, read[partition], log_start=0)
        if (found := self.admin.committed("group")) != {("kept", 0): self.committed}:
            raise Fault(f"the committed offsets are {found}, though {self.committed} was acknowledged")

    def restart_both_ways(self) -> None:
        for stop in (self.broker.kill, self.broker.terminate):
            stop()
            self.broker.start()
            self.admin, self.senders = Admin(self.broker.address), {}
            self.check()

    def free_mebibytes(self) -> float:
        return round(shutil.disk_usage(self.broker.data_dir).free / MEBIBYTE, 1)


def run(arguments: argparse.Namespace) -> dict[str, object]:
    settings = {"skidway.disk.reserve.bytes": arguments.reserve_mib * MEBIBYTE, "log.retention.check.interval.ms": 100}
    with small_file_system(arguments.size_mib * MEBIBYTE) as disk, running_broker(settings, disk / "data") as broker:
        steps = Run(broker, arguments.seed)
        steps.create("kept")
        steps.await_writing("start-up")
        # Unlike a commit, this waits until the offsets topic has been created and loaded.
        steps.admin.committed("group")
        steps.commit()

        steps.create("deleted")
        steps.fill("deleted")
        free_when_refused = steps.free_mebibytes()
        if not 0 < free_when_refused < 2 * arguments.reserve_mib:
            raise Fault(f"the first refusal came with {free_when_refused} MiB free")
        steps.check()
        steps.commit()
        steps.create("expired")
        steps.restart_both_ways()
        steps.commit()
        succeed("delete a topic", steps.admin.delete_topic("deleted"))
        steps.forget("deleted")
        steps.await_writing("a topic's deletion")
        wait_for("the topic's space is free", lambda: steps.free_mebibytes() > arguments.size_mib / 2)

        steps.fill("expired")
        steps.check()
        change = ConfigEntry("retention.bytes", "0", incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ResourceType.TOPIC, "expired", incremental_configs=[change])
        succeed("shorten retention", sole(steps.admin.client.incremental_alter_configs([resource])))
        steps.forget("expired")
        steps.await_writing("retention")
        wait_for("the segments' space is free", lambda: steps.free_mebibytes() > arguments.size_mib / 2)

        take_every_block(disk / "intruder")
        steps.fill("kept")
        steps.check()
        steps.restart_both_ways()
        (disk / "intruder").unlink()
        steps.await_writing("the other program's file is removed")
        steps.commit()
        steps.restart_both_ways()
        return {
            "acknowledged": steps.acknowledged,
            "refused": steps.sent - steps.acknowledged,
            "free_mib_at_first_refusal": free_when_refused,
        }

"""Kills the broker at random moments and checks every acknowledgement.

The Java client, librdkafka and franz-go append without pause: idempotently with acks=all, and
with acks=1, in small and large batches. Segments are tiny, so rolls, retention and compaction go
on all the time. Offsets are committed, and a topic is created and another deleted just before each
kill. A quarter of the kills come during recovery, and each start has other cores. After each
start, librdkafka reads back what was recently written, and at the end all of it. Every record that
was acknowledged or read must be there, once, at its offset, unless the topic's policy removed it.
Every acknowledged commit, topic creation and deletion must hold.
"""

import argparse
import random
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import Future
from functools import partial
from typing import Any

from confluent_kafka import KafkaError

from harness.broker import PATIENCE, Broker, Fault, running_broker, usable_cores, wait_for
from harness.drivers import CLIENTS, Access
from harness.wire import Partition
from soak import workload
from soak.history import Commits, Entry, Log
from soak.librdkafka import Admin, Sender, error_of, read_to_end, succeed
from soak.workload import COMMIT_KEYS, GROUPS, TOPICS, Acknowledgements, Worker

SETTINGS = {
    "auto.create.topics.enable": "false",
    "log.retention.check.interval.ms": 10,
    "log.cleaner.backoff.ms": 10,
    "offsets.topic.num.partitions": 2,
    "offsets.topic.segment.bytes": 1 << 20,
}
PASSING_PARTITIONS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kills", type=int, default=200, help="default: %(default)s")
    parser.add_argument(
        "--sabotage", action="store_true", help="lose writes on purpose at the end, which must fail the soak"
    )


class Soak:
    def __init__(self, broker: Broker, seed: int) -> None:
        self.broker = broker
        self.choices = random.Random(seed)
        self.counts: Counter[str] = Counter()
        self.commits = Commits()
        self.seconds_for_a_sync = PATIENCE
        self.logs: dict[Partition, Log] = {}
        # Where the next check of each partition begins.
        self.recheck_from: dict[Partition, int] = defaultdict(int)
        self.passing_topics: list[str] = []
        self.start_seconds = 0.1
        self.admin = Admin(broker.address)
        for topic in TOPICS:
            succeed("create a topic", self.admin.create_topic(topic.name, topic.partitions, topic.configs()))
            for index in range(topic.partitions):
                self.logs[topic.name, index] = Log(f"{topic.name}-{index}", topic.compacted, topic.retention_bytes)
        self.acknowledged = Acknowledgements()
        access = Access(broker.address)
        all_started = threading.Barrier(len(CLIENTS))
        self.writers = [
            Worker(partial(workload.write, client, access, seed, self.acknowledged, all_started)) for client in CLIENTS
        ]

    def collect_acknowledgements(self) -> None:
        for writer in self.writers:
            writer.check()
        for _ in range(self.acknowledged.qsize()):
            partition, offset, entry = self.acknowledged.get()
            self.logs[partition].observe(offset, entry)
            self.recheck_from[partition] = min(self.recheck_from[partition], offset)
            self.counts[f"acknowledged_to_{entry.writer}"] += 1

    def await_every_writer(self) -> None:
        """A kill of a broker that nobody is using would show little."""
        before = self.counts.copy()

        def all_busy() -> bool:
            self.collect_acknowledgements()
            return len(self.counts - before) == len(CLIENTS)

        try:
            wait_for("every client has had an acknowledgement", all_busy)
        except Fault as fault:
            raise Fault(f"{fault}; new: {dict(self.counts - before)}; before: {dict(before)}") from None

    def kill(self) -> None:
        self.broker.kill()
        self.counts["kills"] += 1
        self.broker.cores = self.choices.sample(usable_cores(), self.choices.randint(1, min(4, len(usable_cores()))))

    def round(self, kills: int) -> None:
        """Works, kills once or more, starts again and checks."""
        committer = Worker(partial(workload.commit, self.admin, self.commits, random.Random(self.choices.random())))
        self.await_every_writer()
        time.sleep(self.choices.uniform(0, 0.4))
        name = f"passing-{self.counts['kills']}"
        creation = self.admin.create_topic(name, PASSING_PARTITIONS, {})
        doomed = self.passing_topics.pop(0) if len(self.passing_topics) > 1 else None
        deletion = self.admin.delete_topic(doomed) if doomed else None
        time.sleep(self.choices.expovariate(1 / 0.015))
        committer.stopping.set()
        self.kill()
        while self.counts["kills"] < kills and self.choices.random() < 0.25:
            self.broker.launch()
            time.sleep(self.choices.uniform(0, self.start_seconds))
            self.kill()
            self.counts["kills_during_recovery"] += 1
        launched = time.monotonic()
        self.broker.start()
        self.start_seconds = time.monotonic() - launched

        committer.finish()
        if doomed and deletion:
            self.settle_deletion(doomed, deletion)
        self.settle_creation(name, creation)
        self.check_topics()
        self.check_commits()
        self.check_records(self.recheck_from)

    def settle_deletion(self, name: str, deletion: Future[Any]) -> None:
        """A request that the kill left unanswered may or may not have worked, so it is sent again."""
        if error_of(deletion):
            self.counts["deletions_interrupted"] += 1
            error = error_of(self.admin.delete_topic(name))
            if error and error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise Fault(f"could not delete {name}: {error}")
        for index in range(PASSING_PARTITIONS):
            del self.logs[name, index]

    def settle_creation(self, name: str, creation: Future[Any]) -> None:
        if error_of(creation):
            self.counts["creations_interrupted"] += 1
            error = error_of(self.admin.create_topic(name, PASSING_PARTITIONS, {}))
            if error and error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise Fault(f"could not create {name}: {error}")
        self.passing_topics.append(name)
        for index in range(PASSING_PARTITIONS):
            self.logs[name, index] = Log(f"{name}-{index}")

    def check_topics(self) -> None:
        expected = Counter(name for name, _ in self.logs)
        found = {name: count for name, count in self.admin.topics().items() if not name.startswith("__")}
        if found != expected:
            raise Fault(f"the topics are {found}, and should be {dict(expected)}")
        # The newest must work in full, even if its creation was interrupted.
        name = self.passing_topics[-1]
        sender = Sender(self.broker.address, name)
        for index in range(PASSING_PARTITIONS):
            entry = Entry(name, index, 100, "", idempotent=True)
            answer = sender.send(index, entry.value().encode())
            if answer.error() or answer.offset() != 0:
                raise Fault(f"the first append to {name}-{index} got offset {answer.offset()}: {answer.error()}")
            self.logs[name, index].observe(0, entry)

    def check_commits(self) -> None:
        found = {group: self.admin.committed(group) for group in GROUPS}
        for group, partition in COMMIT_KEYS:
            self.commits.check((group, partition), found[group].get(partition))

    def await_high_watermarks(self) -> None:
        """An acks=1 record stays hidden until the acks=all ones before it are synced. A lost one never shows."""
        deadline = time.monotonic() + self.seconds_for_a_sync
        while time.monotonic() < deadline:
            if all(end >= self.logs[key].end() for key, end in self.admin.high_watermarks(self.logs).items()):
                return
            time.sleep(0.01)

    def check_records(self, starts: dict[Partition, int]) -> Counter[str]:
        """Gives how many records each topic's policy has removed."""
        self.collect_acknowledgements()
        self.await_high_watermarks()
        starts = {partition: starts.get(partition, 0) for partition in self.logs}
        read = defaultdict(list)
        for partition, offset, value in read_to_end(self.broker.address, starts):
            read[partition].append((offset, Entry.parse(value)))
        removed: Counter[str] = Counter()
        for partition, log_start in self.admin.log_starts(self.logs).items():
            removed[partition[0]] += self.logs[partition].check(starts[partition], read[partition], log_start)
            # The overlap is what shows a kill harming records from before the last one.
            self.recheck_from[partition] = max(0, self.logs[partition].end() - 200)
        return removed

    def stop_writers(self) -> None:
        self.await_every_writer()
        for writer in self.writers:
            writer.finish()

    def lose_writes(self) -> None:
        """Puts back an older copy of the files, as if the disk had lied."""
        data_dir, copy = self.broker.data_dir, self.broker.data_dir.with_name("copy")
        self.broker.kill()
        subprocess.run(["cp", "--archive", "--sparse=always", data_dir, copy], check=True)
        self.broker.start()
        # The first acknowledgements may be for retries of what the copy has.
        self.await_every_writer()
        self.stop_writers()
        self.broker.kill()
        shutil.rmtree(data_dir)
        copy.rename(data_dir)
        self.broker.start()
        self.admin = Admin(self.broker.address)

    def finish(self) -> dict[str, object]:
        self.check_records({})
        self.broker.terminate()
        self.broker.start()
        self.admin = Admin(self.broker.address)
        self.check_commits()
        removed = self.check_records({})
        for partition, log_start in self.admin.log_starts(self.logs).items():
            self.logs[partition].check_retention(log_start)

        evidence = {
            "commits": sum(self.commits.acknowledged.values()),
            "rolls": len(list(self.broker.data_dir.glob("rolling-0/*.log"))) - 1,
            "removed_by_retention": removed["expiring"],
            "removed_by_compaction": removed["compacted"],
        }
        if missing := [name for name, count in evidence.items() if count == 0]:
            raise Fault(f"the run was too short to show anything: it had no {', '.join(missing)}")
        return {**dict(sorted(self.counts.items())), **evidence}


def run(arguments: argparse.Namespace) -> dict[str, object]:
    with running_broker(SETTINGS) as broker:
        soak = Soak(broker, arguments.seed)
        rounds = 0
        while soak.counts["kills"] < arguments.kills:
            rounds += 1
            soak.round(arguments.kills)
            if rounds % 20 == 0:
                print(f"{soak.counts['kills']} of {arguments.kills} kills", file=sys.stderr)
        if arguments.sabotage:
            soak.seconds_for_a_sync = 3
            soak.lose_writes()
        else:
            soak.stop_writers()
        return soak.finish()

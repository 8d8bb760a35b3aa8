"""Kafka Streams with exactly_once_v2 counts exactly, in both group protocols, while nodes and instances are killed."""

import random
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from applications import running_application
from harness.broker import PATIENCE, wait_for
from harness.cluster import running_cluster
from harness.drivers import Access, Driver, record
from tools import kafka_tool

PARTITIONS = 3
WORDS = [f"word-{index}" for index in range(20)]
# How far the words that were written are kept ahead of those that were counted, so that there is always work.
BACKLOG = 120
SETTINGS = {
    "group.min.session.timeout.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.streams.initial.rebalance.delay.ms": 0,
    "group.streams.heartbeat.interval.ms": 300,
    "group.streams.session.timeout.ms": 5000,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
}
CLASSIC = {
    # The second run then takes the place of the first at once.
    "group.instance.id": "only",
    "heartbeat.interval.ms": 500,
}


class Progress:
    """The words written, and the highest count of each that the application has made, committed or not."""

    def __init__(self):
        self.written = Counter()
        self.counted = dict.fromkeys(WORDS, 0)
        self.done = threading.Event()
        self.counters = set()

    def total(self):
        return sum(self.counted.values())

    def write(self, access):
        choices = random.Random(1)
        with closing(Driver("franz-go")) as writer:
            while not self.done.wait(0.02):
                if (room := self.total() + BACKLOG - self.written.total()) >= BACKLOG // 4:
                    words = choices.choices(WORDS, k=room)
                    records = [record(word, partition=index % PARTITIONS) for index, word in enumerate(words)]
                    writer.produce(access, "words", records)
                    self.written = self.written + Counter(words)

    def listen(self, process):
        for line in process.stdout:
            word, count = line.split()
            self.counted[word] = max(self.counted[word], int(count))
            self.counters.add(process)


@contextmanager
def counting(access, directory, progress, **more):
    directory.mkdir(exist_ok=True)
    settings = {
        "application.id": "counter",
        "bootstrap.servers": access.address,
        "processing.guarantee": "exactly_once_v2",
        "replication.factor": 3,
        "state.dir": directory,
        # With the default of 100 ms, a slow machine would do little but commit.
        "commit.interval.ms": 500,
        # Every count is written, not only the last of each commit.
        "statestore.cache.max.bytes": 0,
        "reconnect.backoff.max.ms": 100,
        "retry.backoff.max.ms": 100,
    }
    with running_application("WordCount", settings | more, directory) as process:
        threading.Thread(target=progress.listen, args=(process,), daemon=True).start()
        yield process


class Count:
    """Words are written from its start until it is checked."""

    def __init__(self, access, driver, pool):
        self.access, self.driver, self.progress = access, driver, Progress()
        for topic, partitions in (("words", PARTITIONS), ("counts", 1)):
            driver.call(access, "create_topic", topic=topic, partitions=partitions, replicas=3, configs={})
        self.writing = pool.submit(self.progress.write, access)

    def await_work_in_hand(self, *applications):
        """Until counts are being made, and words are waiting."""
        progress = self.progress
        goal = progress.total() + BACKLOG

        def is_busy():
            assert all(application.poll() is None for application in applications), "the application has stopped"
            assert not self.writing.done(), self.writing.exception()
            return goal <= progress.total() < progress.written.total() - BACKLOG // 2

        wait_for("the application is counting", is_busy)

    def check(self):
        self.progress.done.set()
        self.writing.result()
        written, counts = self.progress.written, defaultdict(list)
        for item in self.driver.consume(self.access, "counts", written.total(), isolation="read_committed"):
            counts[item["key"]].append(int(item["value"]))
        assert counts == {word: list(range(1, times + 1)) for word, times in written.items()}

    def close(self):
        print(f"{self.progress.total()} of {self.progress.written.total()} words were counted")
        self.progress.done.set()


@contextmanager
def words_in_a_cluster():
    with (
        running_cluster(SETTINGS) as cluster,
        closing(Driver("franz-go")) as driver,
        ThreadPoolExecutor() as pool,
        closing(Count(Access(cluster.address), driver, pool)) as count,
    ):
        yield cluster, count


def test_counts_are_exact_through_kills(tmp_path):
    with words_in_a_cluster() as (cluster, count):
        with counting(count.access, tmp_path, count.progress, **CLASSIC) as application:
            for node in cluster.running():
                count.await_work_in_hand(application)
                cluster.kill(node)
                count.await_work_in_hand(application)
                cluster.start(node)
                view = cluster.wait_until_in_sync()
            count.await_work_in_hand(application)
        assert {"counter-totals-repartition", "counter-totals-changelog"} <= {topic for topic, _ in view.partitions}

        with counting(count.access, tmp_path, count.progress, **CLASSIC) as application:
            count.await_work_in_hand(application)
            count.check()


def test_the_streams_protocol_hands_a_killed_instances_tasks_to_their_standby(tmp_path):
    with words_in_a_cluster() as (cluster, count), ExitStack() as second_life:
        access, admin = count.access, AdminClient({"bootstrap.servers": cluster.address})
        standby = ConfigEntry("streams.num.standby.replicas", "1", incremental_operation=AlterConfigOpType.SET)
        group = ConfigResource(ResourceType.GROUP, "counter", incremental_configs=[standby])
        admin.incremental_alter_configs([group])[group].result(PATIENCE)
        del admin

        def instance(name):
            settings = {"group.protocol": "streams", "application.server": f"{name}.invalid:80"}
            return counting(access, tmp_path / name, count.progress, **settings)

        def kill_the_coordinator(*applications):
            # The group's id leads to this one of the three partitions.
            node = cluster.wait_until_in_sync().partitions["__consumer_offsets", 0].leader
            cluster.kill(node)
            count.await_work_in_hand(*applications)
            cluster.start(node)

        def has_standbys():
            members = kafka_tool(access, "streams-groups", "--describe", "--group", "counter", "--members")
            return members.count("ACTIVE:") == members.count("STANDBY:") == 2

        with instance("first") as first:
            second = second_life.enter_context(instance("second"))
            wait_for("both instances count", lambda: count.progress.counters == {first, second})
            kill_the_coordinator(first, second)
            wait_for("each instance has standby tasks", has_standbys)
            count.await_work_in_hand(first, second)
        count.await_work_in_hand(second)
        kill_the_coordinator(second)
        with instance("first") as first:
            second_life.close()
            wait_for("the first instance counts again", lambda: first in count.progress.counters)
            count.await_work_in_hand(first)
            count.check()

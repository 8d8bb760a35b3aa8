"""Kafka Streams with exactly_once_v2 counts exactly, while each node and then the application itself is killed."""

import random
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from applications import running_application
from harness.broker import wait_for
from harness.cluster import running_cluster
from harness.drivers import Access, Driver, record

PARTITIONS = 3
WORDS = [f"word-{index}" for index in range(20)]
# How far the words that were written are kept ahead of those that were counted, so that there is always work.
BACKLOG = 120
SETTINGS = {
    "group.min.session.timeout.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
}


class Progress:
    """The words written, and the highest count of each that the application has made, committed or not."""

    def __init__(self):
        self.written = Counter()
        self.counted = dict.fromkeys(WORDS, 0)
        self.done = threading.Event()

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


@contextmanager
def counting(access, directory, progress):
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
        # The second run then takes the place of the first at once.
        "group.instance.id": "only",
        "heartbeat.interval.ms": 500,
        "reconnect.backoff.max.ms": 100,
        "retry.backoff.max.ms": 100,
    }
    with running_application("WordCount", settings, directory) as process:
        threading.Thread(target=progress.listen, args=(process,), daemon=True).start()
        yield process


def test_counts_are_exact_through_kills(tmp_path):
    progress = Progress()
    with running_cluster(SETTINGS) as cluster, closing(Driver("franz-go")) as driver, ThreadPoolExecutor() as pool:
        access = Access(cluster.address)
        for topic, partitions in (("words", PARTITIONS), ("counts", 1)):
            driver.call(access, "create_topic", topic=topic, partitions=partitions, replicas=3, configs={})

        def await_work_in_hand(application):
            """Until counts are being made, and words are waiting."""
            goal = progress.total() + BACKLOG

            def is_busy():
                assert application.poll() is None, "the application has stopped"
                assert not writing.done(), writing.exception()
                return goal <= progress.total() < progress.written.total() - BACKLOG // 2

            wait_for("the application is counting", is_busy)

        writing = pool.submit(progress.write, access)
        try:
            with counting(access, tmp_path, progress) as application:
                for node in cluster.running():
                    await_work_in_hand(application)
                    cluster.kill(node)
                    await_work_in_hand(application)
                    cluster.start(node)
                    view = cluster.wait_until_in_sync()
                await_work_in_hand(application)
            assert {"counter-totals-repartition", "counter-totals-changelog"} <= {topic for topic, _ in view.partitions}

            with counting(access, tmp_path, progress) as application:
                await_work_in_hand(application)
                progress.done.set()
                writing.result()
                read = driver.consume(access, "counts", progress.written.total(), isolation="read_committed")
        finally:
            print(f"{progress.total()} of {progress.written.total()} words were counted")
            progress.done.set()

    counts = defaultdict(list)
    for item in read:
        counts[item["key"]].append(int(item["value"]))
    assert counts == {word: list(range(1, times + 1)) for word, times in progress.written.items()}

"""A broker with no settings in a control group, on a small volume, or with few files. It needs root or sudo."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from harness.broker import Broker, Fault, scratch_directory, usable_cores, wait_for
from harness.control_group import AS_ROOT, control_group
from soak.crowd import batch, produce
from soak.full_disk import MEBIBYTE, small_file_system
from soak.librdkafka import Admin, Sender, is_committed, read_to_end, succeed
from soak.small_box import affinities, send_once


@contextmanager
def broker_without_settings(data_dir=None):
    with scratch_directory() as directory:
        broker = Broker(data_dir or directory / "data", directory / "stderr", {})
        broker.cores, broker.overrides = [], {}
        try:
            yield broker
        except Exception as error:
            error.add_note(broker.end_of_log("the broker"))
            raise
        finally:
            broker.discard()


def size_of(files):
    """0 if one is removed meanwhile."""
    try:
        return sum(file.stat().st_size for file in files)
    except FileNotFoundError:
        return 0


@pytest.mark.parametrize("io", ["uring", "portable"])
def test_half_a_core_is_not_pinned_and_memory_follows_the_group(io):
    with control_group(0.5, 128 * MEBIBYTE) as group, broker_without_settings() as broker:
        broker.wrapper, broker.overrides = group.wrapper(), {"skidway.io": io}
        broker.start()
        assert Sender(broker.address, "t").send(0, b"served").offset() == 0
        assert affinities(broker) == {tuple(usable_cores())}
        broker.terminate()
        log = broker.log_path.read_text()
        assert "running on 1 of" in log
        assert f"skidway.memory.bytes is lowered to {48 * MEBIBYTE}" in log

        broker.overrides["skidway.memory.bytes"] = "1G"
        with pytest.raises(Fault):
            broker.start()
        assert "--memory (skidway.memory.bytes) is 1.00 GiB, but the control group allows 128.00 MiB" in (
            broker.log_path.read_text()
        )


def test_cores_that_the_quota_covers_are_pinned():
    cores = usable_cores()[:2]
    with control_group(2, 512 * MEBIBYTE) as group, broker_without_settings() as broker:
        broker.wrapper = [*group.wrapper(), "taskset", "-c", ",".join(map(str, cores))]
        broker.start()
        assert affinities(broker) == {(core,) for core in cores}


def test_few_files_and_no_locked_memory_are_lived_with():
    with broker_without_settings() as broker:
        broker.wrapper = ["prlimit", "--nofile=100", "--memlock=0"]
        broker.start()
        assert Sender(broker.address, "t").send(0, b"served").offset() == 0
        broker.terminate()
        log = broker.log_path.read_text()
        assert "ulimit -n" in log and "ulimit -l" in log


def test_a_small_volume_takes_many_times_its_size_through_retention_and_compaction():
    large = batch([(b"key", os.urandom(100_000))])
    with small_file_system(32 * MEBIBYTE) as disk, broker_without_settings(disk / "data") as broker:
        broker.overrides = {"log.cleaner.backoff.ms": 100}
        broker.start()
        assert shutil.disk_usage(disk).free > shutil.disk_usage(disk).total * 3 / 4
        admin = Admin(broker.address)
        succeed("create", admin.create_topic("brief", 1, {"retention.bytes": MEBIBYTE}))
        succeed("create", admin.create_topic("compacted", 1, {"cleanup.policy": "compact"}))
        for topic in ("brief", "compacted"):

            def has_taken_enough(topic=topic):
                send_once(broker.address, produce(topic, [0] * 20, large))
                return admin.high_watermarks([(topic, 0)])[topic, 0] > 350

            wait_for(f"{topic} has taken more than the volume holds", has_taken_enough)

        admin.committed("group")
        commits = [admin.commit("group", ("brief", 0), 7, "m" * 4000) for _ in range(100)]
        assert all(map(is_committed, commits))
        segments = "__consumer_offsets-*/*.log"
        wait_for("the commits are compacted", lambda: 0 < size_of(broker.data_dir.glob(segments)) < 200_000)
        assert admin.committed("group") == {("brief", 0): 7}


def test_journals_follow_a_volume_that_has_grown():
    with broker_without_settings() as broker:
        # Unlike ext4, tmpfs can grow without any privilege beyond mounting.
        broker.data_dir.mkdir()
        subprocess.run([*AS_ROOT, "mount", "-t", "tmpfs", "-o", "size=32m", "small", broker.data_dir], check=True)
        try:
            for offset, size in enumerate([32, 128]):
                subprocess.run([*AS_ROOT, "mount", "-o", f"remount,size={size}m", broker.data_dir], check=True)
                broker.cores = usable_cores()[:1]
                broker.start()
                assert Sender(broker.address, "t").send(0, b"kept").offset() == offset
                assert (broker.data_dir / "skidway-journal-0").stat().st_size // MEBIBYTE == size // 32
                broker.kill()
        finally:
            subprocess.run([*AS_ROOT, "umount", "--lazy", broker.data_dir], check=True)


def test_full_journals_that_are_larger_than_the_memory_are_replayed():
    value = os.urandom(60_000)
    request = produce("t", [0, 1] * 50, batch([(b"", value)]))
    with control_group(1, 64 * MEBIBYTE) as group, broker_without_settings() as broker:
        broker.cores, broker.overrides = usable_cores()[:2], {"skidway.journal.bytes": 64 * MEBIBYTE}
        broker.start()
        admin = Admin(broker.address)
        succeed("create", admin.create_topic("t", 2, {}))
        for _ in range(20):
            send_once(broker.address, request)
        sender = Sender(broker.address, "t")
        assert [sender.send(index, b"last").offset() for index in (0, 1)] == [1000, 1000]
        broker.kill()

        broker.cores, broker.overrides, broker.wrapper = [], {}, group.wrapper()
        # Without its segments, a partition needs all that the journal has. That is refused, and harms nothing.
        directory, aside = broker.data_dir / "t-0", broker.data_dir.parent / "aside"
        directory.rename(aside)
        with pytest.raises(Fault):
            broker.start()
        assert "more records in the journals than the memory holds" in broker.log_path.read_text()
        broker.process.wait()
        aside.rename(directory)
        broker.start()
        found = sorted(read_to_end(broker.address, {("t", 0): 998, ("t", 1): 998}))
        expected = list(enumerate([value, value, b"last"], 998))
        assert found == [(("t", index), *record) for index in (0, 1) for record in expected]
        assert [path.stat().st_size // MEBIBYTE for path in broker.data_dir.glob("skidway-journal-*")] == [2]

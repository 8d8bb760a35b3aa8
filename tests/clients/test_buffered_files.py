"""Without direct I/O, the page cache holds writes that the disk has refused. Mounting needs root or sudo."""

import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from harness.broker import Broker, scratch_directory, wait_for
from harness.drivers import Access, Driver, record
from soak.full_disk import take_every_block

IMAGE_BYTES = 32 << 20


def as_root(*command):
    subprocess.run([*([] if os.geteuid() == 0 else ["sudo"]), *command], check=True)


@contextmanager
def mounted(mount_point, *source):
    mount_point.mkdir(exist_ok=True)
    as_root("mount", *source, mount_point)
    try:
        yield mount_point
    finally:
        as_root("umount", "--lazy", mount_point)


@pytest.mark.parametrize(("host", "is_killed"), [("portable", True), ("uring", False)])
def test_pages_that_the_disk_refused_do_not_count_as_stored(host, is_killed):
    values = ["first"] + [f"{number} {'x' * 10_000}" for number in range(5)]
    with (
        scratch_directory() as directory,
        mounted(directory / "pool", "-t", "tmpfs", "-o", f"size={IMAGE_BYTES + (1 << 20)}", "tmpfs") as pool,
        closing(Driver("librdkafka")) as driver,
    ):
        # A thinly provisioned disk: once its pool is full, it refuses writes to blocks that are new.
        image, disk = pool / "image", directory / "disk"
        options = f"nodiscard,lazy_itable_init=0,root_owner={os.getuid()}:{os.getgid()}"
        make = ["/usr/sbin/mkfs.ext4", "-q", "-b", "4096", "-O", "^has_journal", "-E", options]
        subprocess.run([*make, image, f"{IMAGE_BYTES >> 10}k"], check=True, capture_output=True)
        subprocess.run(["fallocate", "--length", str(IMAGE_BYTES), image], check=True)
        broker = Broker(disk / "data", directory / "stderr", {"skidway.io": host, "skidway.disk.reserve.bytes": 0})
        broker.wrapper = [sys.executable, str(Path(__file__).with_name("no_direct_io.py"))]
        try:
            with mounted(disk, "-o", "loop", image):
                as_root("/usr/sbin/fstrim", disk)
                broker.start()
                access = Access(broker.address)
                driver.call(access, "create_topic", topic="t", partitions=1, replicas=1, configs={})
                driver.produce(access, "t", [record(values[0])])
                take_every_block(pool / "filler")
                # The journal's blocks are old, so it takes these. Their segment cannot.
                assert driver.produce(access, "t", [record(value) for value in values[1:]]) == [1, 2, 3, 4, 5]
                wait_for("the segment's write fails", lambda: "t-0: cannot write" in broker.log_path.read_text())
                if is_killed:
                    broker.kill()
                (pool / "filler").unlink()
                if is_killed:
                    broker.start()
                else:
                    wait_for("it is retried", lambda: "t-0: writing again" in broker.log_path.read_text())
                broker.terminate()
                # The journals are empty now, and a copy has only what reached the disk.
                subprocess.run(["sync", "--file-system", disk], check=False, capture_output=True)
                copy = shutil.copyfile(image, directory / "copy")
            with mounted(disk, "-o", "loop", copy):
                broker.start()
                assert [one["value"] for one in driver.consume(access, "t", len(values))] == values
                broker.terminate()
        except Exception as error:
            error.add_note(broker.end_of_log("the broker"))
            raise
        finally:
            broker.discard()

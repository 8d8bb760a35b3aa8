"""Kafka's DumpLogSegments reads our files and finds no fault."""

import re
import shutil

import pytest

from harness.broker import running_broker, wait_for
from harness.drivers import CODECS, KAFKA_SCRIPT, Access, record
from tools import run

# The tool exits with 0 on a fault, so every line that it prints must be one of these.
HEALTHY = re.compile(
    r"Dumping .*|Log starting offset: \d+|.* is empty\.|baseOffset: .* isvalid: true|\| offset: .*"
    r"|offset: \d+ position: \d+|timestamp: \d+ offset: \d+"
)
# It counts from -1 in each file, and so sees a gap before every segment that begins where its name says.
FIRST_OFFSET = re.compile(r"Non-consecutive offsets in .*/0*(\d+)\.log\n  -1 is followed by \1\n(?!  )")
SMALL_SEGMENTS = {"internal.segment.bytes": "30000", "index.interval.bytes": "500"}
TOPICS = {
    "created": SMALL_SEGMENTS,
    "appended": SMALL_SEGMENTS | {"message.timestamp.type": "LogAppendTime"},
    "compacted": SMALL_SEGMENTS | {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.01"},
}
PER_BATCH = 8


def dump(directories):
    """The healthy lines and the others."""
    suffixes = (".log", ".index", ".timeindex")
    files = sorted(str(path) for directory in directories for path in directory.iterdir() if path.suffix in suffixes)
    done = run([KAFKA_SCRIPT, "dump-log", "--deep-iteration", "--files", ",".join(files)])
    lines = FIRST_OFFSET.sub("", done.stdout + done.stderr).splitlines()
    return [line for line in lines if HEALTHY.fullmatch(line)], [line for line in lines if not HEALTHY.fullmatch(line)]


@pytest.fixture(scope="module")
def written(drivers):
    """A stopped broker that every client wrote to in every codec, with a kill on the way."""
    with running_broker({"log.cleaner.backoff.ms": 50}) as broker:
        access = Access(broker.address)
        for topic, configs in TOPICS.items():
            drivers["franz-go"].call(access, "create_topic", topic=topic, partitions=1, configs=configs)
        count = 0
        for driver in drivers.values():
            broker.kill()
            broker.start()
            for codec in CODECS * 3:
                # Some keys come once, so that compaction leaves parts of batches.
                keys = [str(count + index if index % 3 == 1 else -index) for index in range(PER_BATCH)]
                for topic in TOPICS:
                    records = [record("text " * 200, key, headers=[("by", driver.client)]) for key in keys]
                    driver.produce(access, topic, records, codec)
                count += PER_BATCH
        reader = drivers["franz-go"]
        wait_for("the first record is compacted away", lambda: reader.consume(access, "compacted", 1)[0]["offset"] > 0)
        for driver in drivers.values():
            driver.call(access, "close_producers")
        broker.terminate()
        yield broker.data_dir, count


def test_segments_and_indexes_are_sound(written):
    data_dir, count = written
    healthy, faults = dump([data_dir / "created-0", data_dir / "appended-0"])
    assert faults == []
    assert sum(line.startswith("| offset:") for line in healthy) == 2 * count
    assert {codec for line in healthy for codec in re.findall(r"compresscodec: (\w+)", line)} == set(CODECS)
    for kind in ("Log starting offset:", "offset:", "timestamp:"):
        assert sum(line.startswith(kind) for line in healthy) >= 6, kind


def test_compacted_segments_have_gaps_and_no_other_fault(written):
    data_dir, count = written
    healthy, faults = dump([data_dir / "compacted-0"])
    gap = re.compile(r"Non-consecutive offsets in .*|  (-1|\d+) is followed by \d+")
    assert [line for line in faults if not gap.fullmatch(line)] == []
    assert 0 < sum(line.startswith("| offset:") for line in healthy) < count


def test_faults_would_be_noticed(written, tmp_path):
    copy = shutil.copytree(written[0] / "created-0", tmp_path / "created-0")
    for suffix, position in ((".log", 18), (".index", 3), (".timeindex", 7)):
        path = copy / f"{0:020}{suffix}"
        content = bytearray(path.read_bytes())
        content[position] ^= 1
        path.write_bytes(content)
    faults = "\n".join(dump([copy])[1])
    for complaint in ("isvalid: false", "Mismatches in", "Found timestamp mismatch"):
        assert complaint in faults

"""Every client reads past what compaction leaves: gaps, thinned batches, bare headers and tombstones."""

import uuid

import pytest

from features import each_client
from harness.broker import wait_for
from harness.drivers import CODECS, record
from stored import stored_headers

TOPIC = f"compacted-{uuid.uuid4().hex}"
CONFIGS = {"cleanup.policy": "compact", "internal.segment.bytes": "2048", "max.compaction.lag.ms": "50"}


def essentials(found):
    return [(item["offset"], item["key"], item["value"], item["timestamp"]) for item in found]


@pytest.fixture(scope="module")
def compacted(plaintext, drivers):
    """Fills the topic, waits until it is fully compacted, and gives the records that it should hold."""
    drivers["franz-go"].call(plaintext, "create_topic", topic=TOPIC, partitions=1, configs=CONFIGS)
    latest = {}

    def produce(driver, records, codec):
        for offset, sent in zip(driver.produce(plaintext, TOPIC, records, codec), records, strict=True):
            latest[sent["key"]] = sent | {"offset": offset}

    for driver in drivers.values():
        for codec in CODECS:
            name, text = f"{driver.client}-{codec}", "text " * 50
            keyed = [(text, "shared"), (text, name), (text, f"{name}-gone"), (None, f"{name}-gone"), (text, "last")]
            produce(driver, [record(value, key) for value, key in keyed], codec)
        # The next client supersedes this one's last batch, which then stays as a header.
        produce(driver, [record("alone", "shared")], "none")

    def is_compacted():
        return sum(header.count for header in stored_headers(plaintext, TOPIC)) == len(latest)

    wait_for("only the latest records are left", is_compacted)
    assert any(header.count == 0 for header in stored_headers(plaintext, TOPIC))
    return sorted(latest.values(), key=lambda item: item["offset"])


@each_client(*CODECS)
def test_the_latest_records_are_read_from_the_start(access, driver, compacted):
    assert essentials(driver.consume(access, TOPIC, len(compacted))) == essentials(compacted)


@each_client(*CODECS)
def test_a_read_from_a_removed_offset_starts_at_the_next_record(access, driver, compacted):
    # The removed end of a batch, just before a bare header.
    removed = compacted[2 * len(CODECS) - 1]["offset"] + 1
    rest = [item for item in compacted if item["offset"] >= removed]
    assert rest[0]["offset"] > removed
    assert essentials(driver.consume(access, TOPIC, len(rest), offset=removed)) == essentials(rest)

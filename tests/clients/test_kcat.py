"""kcat brings an older librdkafka, which picks its features by the old versions that are advertised."""

import json

import pytest

from harness.drivers import CODECS, record
from stored import stored_headers
from tools import kcat


@pytest.mark.parametrize("codec", CODECS)
def test_records_go_in_with_the_chosen_codec_and_come_out(access, plaintext, new_topic, codec):
    topic = new_topic()
    filler = "compressible " * 100
    options = ["-z", codec, "-Z", "-K:", "-H", "via=kcat", "-Xenable.idempotence=true", "-Xlinger.ms=50"]
    kcat(access, "-P", "-t", topic, *options, stdin=f"a:{filler}\n{filler}:\n")
    assert {header.codec for header in stored_headers(plaintext, topic)} == {codec}
    read = kcat(access, "-C", "-t", topic, "-c2", "-Z", "-Xcheck.crcs=true", "-f", "%o|%k|%s|%h\n")
    assert read == f"0|a|{filler}|via=kcat\n1|{filler}|NULL|via=kcat\n"


def test_producing_creates_the_topic(access, name):
    kcat(access, "-P", "-t", name, stdin="first\n")
    metadata = json.loads(kcat(access, "-L", "-J", "-t", name))
    assert metadata["brokers"] == [{"id": 0, "name": access.address}]
    assert metadata["topics"][0]["partitions"] == [
        {"partition": 0, "leader": 0, "replicas": [{"id": 0}], "isrs": [{"id": 0}]}
    ]


def test_reading_from_a_time_to_the_end(access, drivers, new_topic):
    topic = new_topic(configs={"retention.ms": "-1"})
    drivers["franz-go"].produce(access, topic, [record(str(time), timestamp=time) for time in (1000, 2000, 3000)])
    assert kcat(access, "-C", "-t", topic, "-o", "s@1500", "-e") == "2000\n3000\n"


def test_a_group_resumes_where_it_left_off(access, new_topic, name):
    topic = new_topic()
    for lines in ("a\nb\n", "c\n"):
        kcat(access, "-P", "-t", topic, stdin=lines)
        assert kcat(access, "-Xauto.offset.reset=earliest", "-e", "-G", name, topic) == lines

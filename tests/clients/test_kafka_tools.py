"""Apache Kafka's own command-line tools."""

import json
import re
from contextlib import closing

from harness.broker import wait_for
from harness.drivers import record
from members import Member, await_offset
from tools import kafka_tool


def test_topics_and_configs(access, name):
    def topics(*arguments, status=0):
        return kafka_tool(access, "topics", "--topic", name, *arguments, status=status)

    def configs(*arguments):
        return kafka_tool(access, "configs", "--topic", name, *arguments)

    assert topics("--create", "--partitions", "1", "--config", "segment.ms=60000") == f"Created topic {name}.\n"
    assert f"Topic '{name}' already exists." in topics("--create", status=1)
    topics("--alter", "--partitions", "2")
    configs("--alter", "--add-config", "retention.ms=5000", "--delete-config", "segment.ms")

    described = configs("--describe")
    assert "retention.ms=5000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=5000" in described
    assert "segment.ms" not in described
    summary, *partitions = topics("--describe").splitlines()
    pattern = (
        rf"Topic: {name}\tTopicId: \S{{22}}\tPartitionCount: 2\tReplicationFactor: 1\tConfigs: \S*retention.ms=5000"
    )
    assert re.fullmatch(pattern, summary)
    assert [line.split("\t")[2:6] for line in partitions] == [
        [f"Partition: {index}", "Leader: 0", "Replicas: 0", "Isr: 0"] for index in range(2)
    ]

    topics("--delete")
    assert topics("--list").strip() == ""


def test_the_brokers_own_settings(access):
    described = kafka_tool(access, "configs", "--describe", "--all", "--broker", "0")
    assert "  message.max.bytes=1048588 sensitive=false" in described


def test_console_producer_and_consumer_on_their_defaults(access, name):
    kafka_tool(access, "console-producer", "--topic", name, stdin="one\ntwo\n")
    read = kafka_tool(access, "console-consumer", "--topic", name, "--from-beginning", "--max-messages", "2")
    assert read.splitlines()[-2:] == ["one", "two"]


def table(output):
    heading, *rows = (line.split() for line in output.splitlines() if line.strip())
    return [dict(zip(heading, row, strict=True)) for row in rows]


def test_consumer_groups_and_the_offsets_formatter(access, drivers, new_topic):
    topic = new_topic()
    # Java's hash of this id is negative, and puts it in partition 12 of 50.
    group = "my-group"

    def groups(*arguments):
        return kafka_tool(access, "consumer-groups", *arguments)

    drivers["franz-go"].produce(access, topic, [record(value) for value in ("a", "commit", "b", "c", "d")])
    with closing(Member("franz-go", access, group, topic, session_ms=3000)) as member:
        await_offset([member], 1, 4)
        (row,) = table(groups("--describe", "--group", group))
    columns = ("TOPIC", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "HOST", "CLIENT-ID")
    assert [row[column] for column in columns] == [topic, "2", "5", "3", "/127.0.0.1", "kgo"]

    wait_for("the group is empty", lambda: "Empty" in groups("--describe", "--state", "--group", group))
    (row,) = table(groups("--reset-offsets", "--to-offset", "4", "--topic", topic, "--group", group, "--execute"))
    assert row["NEW-OFFSET"] == "4"
    assert group in groups("--list").split()
    assert "was successful" in groups("--delete", "--group", group)

    formatter = ["--formatter", "org.apache.kafka.tools.consumer.OffsetsMessageFormatter"]
    # One fetch brings all of so small a partition.
    count = len(drivers["franz-go"].consume(access, "__consumer_offsets", 1, partition=12))
    source = ["--topic", "__consumer_offsets", "--partition", "12", "--offset", "earliest", f"--max-messages={count}"]
    printed = kafka_tool(access, "console-consumer", *source, *formatter)
    commits = [json.loads(text) for text in re.findall(r'\{"key".*?\}(?=\{"key"|$)', printed, re.MULTILINE)]
    ours = [
        commit["value"]
        for commit in commits
        if commit["key"]["data"] == {"group": group, "topic": topic, "partition": 0}
    ]
    assert [value and value["data"]["offset"] for value in ours] == [2, 4, None]

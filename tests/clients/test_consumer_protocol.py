"""Real clients with `group.protocol=consumer`, alone and beside classic ones."""

from contextlib import ExitStack, closing

import pytest
from confluent_kafka.admin import AdminClient

from harness.broker import PATIENCE, running_broker, wait_for
from harness.drivers import CLIENTS, Access, record
from members import Member, await_even_shares, await_offset
from tools import kafka_tool

PARTITIONS = 6


@pytest.fixture(scope="module")
def access():
    quick = {
        "group.initial.rebalance.delay.ms": 0,
        "group.consumer.heartbeat.interval.ms": 100,
        "group.consumer.session.timeout.ms": 10_000,
        "group.consumer.assignment.interval.ms": 100,
        "offsets.topic.num.partitions": 2,
    }
    with running_broker(quick) as broker:
        yield Access(broker.address)


@pytest.fixture
def join(access, name):
    with ExitStack() as stack:

        def start(client, topic="", protocol="consumer", assignor=None, **options):
            member = Member(client, access, name, topic, assignor, protocol=protocol, **options)
            return stack.enter_context(closing(member))

        yield start


@pytest.fixture
def append_everywhere(access, drivers):
    def append(topic, *values):
        records = [record(value, partition=index) for index in range(PARTITIONS) for value in values]
        drivers["franz-go"].produce(access, topic, records)

    return append


def offsets_read(members, partition):
    return sorted(offset for member in members for offset in member.offsets_read(partition))


def test_three_clients_share_a_topic_and_take_over_from_one_that_dies(access, join, new_topic, append_everywhere, name):
    topic = new_topic(PARTITIONS)
    members = java, librdkafka, franz = [join(client, topic) for client in CLIENTS]
    await_even_shares(members, PARTITIONS)
    append_everywhere(topic, "a", "commit", "not committed")
    await_offset(members, PARTITIONS, 2)

    described = kafka_tool(access, "consumer-groups", "--describe", "--group", name)
    rows = [line.split() for line in described.splitlines() if topic in line]
    assert sorted(row[2:6] for row in rows) == [[str(index), "2", "3", "1"] for index in range(PARTITIONS)]
    assert len({row[6] for row in rows}) == 3

    revoked = [len(member.revocations) for member in (java, librdkafka)]
    franz.close()
    await_even_shares([java, librdkafka], PARTITIONS)
    append_everywhere(topic, "commit")
    await_offset(members, PARTITIONS, 3)
    assert [len(member.revocations) for member in (java, librdkafka)] == revoked
    for index in range(PARTITIONS):
        assert offsets_read(members, index) == ([0, 1, 2, 2, 3] if index in franz.partitions else [0, 1, 2, 3])

    java.leave()
    librdkafka.leave()
    reset = ["--reset-offsets", "--group", name, "--all-topics", "--to-offset", "3", "--execute"]
    kafka_tool(access, "consumer-groups", *reset)
    late = join("franz-go", topic)
    await_offset([late], PARTITIONS, 3)
    assert [offset for *_, offset in late.read] == [3] * PARTITIONS


def test_patterns_follow_topics_that_are_created_grown_and_deleted(access, drivers, join, name):
    def change(command, suffix, **arguments):
        drivers["franz-go"].call(access, command, topic=f"{name}-{suffix}", **arguments)

    def await_one_each(*suffixes):
        def settled():
            return all(
                len(member.partitions) == 1 and sorted(topic for topic, _ in member.assignment) == topics
                for member in members
            )

        topics = [f"{name}-{suffix}" for suffix in suffixes]
        wait_for(f"each member has the same partition of {suffixes}", settled)

    change("create_topic", "1", partitions=3, configs={})
    change("create_topic", "other", partitions=3, configs={})
    members = [join(client, pattern=f"{name}-[0-9]+", assignor="range") for client in CLIENTS]
    await_one_each("1")
    change("create_topic", "22", partitions=1, configs={})
    change("grow_topic", "22", partitions=3)
    await_one_each("1", "22")
    # Java's consumer can throw when it asks for a deleted topic by its id, whichever broker answers.
    members[0].leave()
    members[0] = join("franz-go", pattern=f"{name}-[0-9]+", assignor="range")
    await_one_each("1", "22")
    change("delete_topic", "1")
    await_one_each("22")


def test_a_static_member_restarts_as_another_client_and_nobody_notices(join, new_topic):
    topic = new_topic(PARTITIONS)
    first, other = join("librdkafka", topic, instance_id="one"), join("franz-go", topic)
    await_even_shares([first, other], PARTITIONS)
    share, revoked = first.partitions, len(other.revocations)
    first.leave()
    second = join("franz-go", topic, instance_id="one")
    await_even_shares([second, other], PARTITIONS)
    assert (second.partitions, len(other.revocations)) == (share, revoked)


@pytest.mark.parametrize(
    ("clients", "assignor"),
    [
        ("java franz-go", "cooperative-sticky"),
        ("librdkafka librdkafka", "cooperative-sticky"),
        ("librdkafka franz-go", "range"),
    ],
)
def test_a_running_group_changes_protocol_and_back(access, join, new_topic, append_everywhere, name, clients, assignor):
    topic = new_topic(PARTITIONS)
    admin = AdminClient(access.properties("librdkafka"))
    everyone, rounds = [], []

    def is_stable_as(kind):
        listed = admin.list_consumer_groups().result(PATIENCE).valid
        return [(group.type.name, group.state.name) for group in listed if group.group_id == name] == [(kind, "STABLE")]

    def read_on(kind, *members):
        everyone.extend(member for member in members if member not in everyone)
        wait_for(f"the group is {kind}", lambda: is_stable_as(kind))
        await_even_shares(list(members), PARTITIONS)
        append_everywhere(topic, "commit")
        await_offset(list(members), PARTITIONS, len(rounds))
        rounds.append(kind)

    old = [join(client, topic, "classic", assignor) for client in clients.split()]
    read_on("CLASSIC", *old)
    new = join("librdkafka", topic)
    read_on("CONSUMER", *old, new)
    new.leave()
    read_on("CLASSIC", *old)

    for member in old:
        member.leave()
    new = join("franz-go", topic)
    read_on("CONSUMER", new)
    new.leave()
    read_on("CLASSIC", join("franz-go", topic, "classic", assignor))
    for index in range(PARTITIONS):
        assert offsets_read(everyone, index) == list(range(len(rounds)))

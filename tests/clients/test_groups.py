"""A member dies, and the others carry on from its committed offsets."""

from contextlib import ExitStack, closing

import pytest

from features import clients_with
from harness.drivers import record
from members import Member, await_even_shares, await_offset

PARTITIONS = 6


@pytest.mark.parametrize(
    ("clients", "assignor"),
    [
        *((f"{client} {client} {client}", "cooperative-sticky") for client in clients_with("cooperative-sticky")),
        ("java librdkafka franz-go", "range"),
        ("kafka-python aiokafka sarama", "range"),
        ("kafkajs kafkajs kafkajs", "its own"),
    ],
)
def test_the_others_take_over_from_a_killed_member(access, driver_of, new_topic, name, clients, assignor):
    topic = new_topic(PARTITIONS)

    def append_everywhere(*values):
        records = [record(value, partition=index) for index in range(PARTITIONS) for value in values]
        driver_of("franz-go").produce(access, topic, records)

    with ExitStack() as stack:
        # Only the one that will be killed needs a short session.
        members = [
            stack.enter_context(closing(Member(client, access, name, topic, assignor, session_ms=session_ms)))
            for client, session_ms in zip(clients.split(), (3000, 30_000, 30_000), strict=True)
        ]
        await_even_shares(members, PARTITIONS)
        append_everywhere("a", "b", "commit", "read but", "not committed")
        await_offset(members, PARTITIONS, 4)

        victim, *survivors = members
        victim.close()
        orphans = victim.partitions
        append_everywhere("while", "nobody", "knows")
        await_even_shares(survivors, PARTITIONS)
        await_offset(survivors, PARTITIONS, 7)

        assert len(orphans) == 2
        for index in orphans:
            assert victim.offsets_read(index) == [0, 1, 2, 3, 4]
            assert [offset for member in survivors for offset in member.offsets_read(index)] == [3, 4, 5, 6, 7]
        for index in range(PARTITIONS):
            assert {offset for member in members for offset in member.offsets_read(index)} == set(range(8))

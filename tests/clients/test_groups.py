"""A member dies, and the others carry on from its committed offsets."""

from contextlib import ExitStack, closing

import pytest

from harness.drivers import record
from members import Member, await_even_shares, await_offset

PARTITIONS = 6


@pytest.mark.parametrize(
    ("clients", "assignor"),
    [
        ("java java java", "cooperative-sticky"),
        ("librdkafka librdkafka librdkafka", "cooperative-sticky"),
        ("franz-go franz-go franz-go", "cooperative-sticky"),
        ("java librdkafka franz-go", "range"),
    ],
)
def test_the_others_take_over_from_a_killed_member(access, drivers, new_topic, name, clients, assignor):
    topic = new_topic(PARTITIONS)

    def append_everywhere(*values):
        records = [record(value, partition=index) for index in range(PARTITIONS) for value in values]
        drivers["franz-go"].produce(access, topic, records)

    with ExitStack() as stack:
        members = [stack.enter_context(closing(Member(c, access, name, topic, assignor))) for c in clients.split()]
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

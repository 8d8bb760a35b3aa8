"""Every library carries on, with the same producers and members, when one node of three is killed."""

from contextlib import ExitStack, closing
from functools import partial
from itertools import product

from harness.broker import wait_for
from harness.cluster import running_cluster
from harness.drivers import ALL_CLIENTS, Access, Driver, record
from members import Member, await_even_shares

# So that each node leads one.
PARTITIONS = 3
SETTINGS = {
    "group.min.session.timeout.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    # With one partition, a kill takes the coordinator of every group.
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}


def everywhere(value):
    return [record(value, partition=index) for index in range(PARTITIONS)]


def test_all_clients_outlive_their_coordinator_and_a_leader():
    with running_cluster(SETTINGS) as cluster, ExitStack() as stack:
        access = Access(cluster.address)
        drivers = {client: stack.enter_context(closing(Driver(client))) for client in ALL_CLIENTS}
        for client, driver in drivers.items():
            driver.call(access, "create_topic", topic=client, partitions=PARTITIONS, replicas=3, configs={})
        cluster.wait_until_in_sync()
        members = {
            client: stack.enter_context(closing(Member(client, access, client, client, isolation="read_committed")))
            for client in ALL_CLIENTS
        }

        def write_and_read(turn):
            first = 5 * turn
            running = Access(cluster.nodes[cluster.running()[0]].address)
            for client, driver in drivers.items():
                assert driver.produce(access, client, everywhere("plain")) == [first] * PARTITIONS, client
                driver.transact(access, client, client, everywhere("aborted"), "abort")
                driver.transact(access, client, client, everywhere("commit"))

            def has_committed(client, index):
                has_read = first + 3 in members[client].offsets_read(index)
                return has_read and drivers["franz-go"].committed(running, client, client, index) == first + 4

            for client, index in product(members, range(PARTITIONS)):
                wait_for(f"{client} has read and committed turn {turn}", partial(has_committed, client, index))

        for member in members.values():
            await_even_shares([member], PARTITIONS)
        write_and_read(0)
        cluster.kill(cluster.wait_until_in_sync().partitions["__consumer_offsets", 0].leader)
        write_and_read(1)

        for client, member in members.items():
            for index in range(PARTITIONS):
                assert sorted(set(member.offsets_read(index))) == [0, 3, 5, 8], client

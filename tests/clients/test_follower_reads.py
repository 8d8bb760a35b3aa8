"""Real consumers read from the follower in their rack, and go on when it dies."""

import re
from contextlib import closing
from urllib.request import urlopen

from harness.broker import PATIENCE, scratch_directory, wait_for
from harness.cluster import Cluster, free_port, started
from harness.drivers import Access, Driver, record

HOST = "127.0.0.1"
CONSUMERS = ["java", "librdkafka"]
SETTINGS = {"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1}


def served_bytes(admin: str) -> int:
    with urlopen(f"http://{admin}/metrics", timeout=PATIENCE) as page:
        return int(re.search(r"^skidway_follower_served_bytes_total (\d+)", page.read().decode(), re.MULTILINE)[1])


def test_consumers_read_committed_records_from_their_own_rack(driver_of):
    addresses = [(f"{HOST}:{free_port(HOST)}", f"{HOST}:{free_port(HOST)}") for _ in range(3)]
    admins = [f"{HOST}:{free_port(HOST)}" for _ in addresses]
    with scratch_directory() as directory, closing(Driver("franz-go")) as writer:
        cluster = Cluster(directory, addresses, SETTINGS)
        for index, node in enumerate(cluster.nodes):
            node.overrides |= {"broker.rack": f"r{index}", "skidway.admin.listener": admins[index]}
        with started(cluster):
            access = Access(cluster.address)
            writer.call(access, "create_topic", topic="near", partitions=1, replicas=3, configs={})
            view = cluster.wait_for_view("the topic is there", lambda view: ("near", 0) in view.partitions)
            follower = (view.partitions["near", 0].leader + 1) % 3
            in_rack = Access(cluster.address, {client: {"client.rack": f"r{follower}"} for client in CONSUMERS})
            for value, end in ("first", "commit"), ("aborted", "abort"), ("second", "commit"):
                writer.transact(access, "writer", "near", [record(value)], end)

            def read(client):
                records = driver_of(client).consume(in_rack, "near", 2, isolation="read_committed")
                assert [it["value"] for it in records] == ["first", "second"], client

            def reads_from_the_follower(client):
                before = served_bytes(admins[follower])
                read(client)
                return served_bytes(admins[follower]) > before

            for client in CONSUMERS:
                # A leader serves the consumer itself while the follower is slow.
                wait_for(f"{client} is sent there", lambda client=client: reads_from_the_follower(client))
            cluster.kill(follower)
            for client in CONSUMERS:
                read(client)

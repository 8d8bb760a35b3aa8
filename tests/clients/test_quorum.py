"""Nodes find their quorum from the settings files of a Kafka cluster."""

import subprocess

from harness.broker import BINARY, scratch_directory, wait_for
from harness.cluster import Cluster, free_port, started

HOST = "127.0.0.1"


def addresses(count):
    return [(f"{HOST}:{free_port(HOST)}", f"{HOST}:{free_port(HOST)}") for _ in range(count)]


def voters(cluster):
    command = [BINARY, "cluster", "--quorum-only", "--bootstrap-server", cluster.address]
    table = subprocess.check_output(command, text=True)
    rows = [line.split() for line in table.splitlines()]
    return [int(row[0]) for row in rows if row[0].isdigit() and row[4] in ("leader", "voter")]


def test_the_files_of_a_kafka_cluster_make_one_cluster_which_later_nodes_join():
    places = addresses(5)
    with scratch_directory() as directory:
        cluster = Cluster(directory, places, {"controller.quorum.voters": ""})
        # The nodes know themselves by another name than the list does.
        servers = [controller.replace(HOST, "localhost") for _, controller in places[:3]]
        for index, (node, (client, controller)) in enumerate(zip(cluster.nodes, places, strict=True)):
            node.overrides |= {
                "process.roles": "broker" if index == 3 else "broker,controller",
                "listeners": f"PLAINTEXT://{client}" + ("" if index == 3 else f",CONTROLLER://{controller}"),
                "controller.quorum.bootstrap.servers": ",".join(servers[index:] + servers[:index])
                if index < 3
                else servers[1],
                "controller.quorum.auto.join.enable": "true",
            }
        with started(cluster):
            wait_for("node 4 takes a vote", lambda: voters(cluster) == [0, 1, 2, 4], interval=0.2)
            cluster.restart(1)
            assert cluster.wait_until_in_sync().nodes == set(range(5))

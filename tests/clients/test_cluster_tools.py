"""Three nodes under Apache Kafka's own tools, and under real clients."""

import json
import re
import sys

import pytest

from harness.broker import ROOT, scratch_directory, wait_for
from harness.cluster import Cluster, free_port, running_cluster, started
from harness.drivers import Access, record
from tools import kafka_tool

SETTINGS = {
    "auto.leader.rebalance.enable": "false",
    "offsets.topic.num.partitions": 3,
    "group.min.session.timeout.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
}


@pytest.fixture
def cluster():
    with running_cluster(SETTINGS) as running:
        yield running


def through_a_running_node(cluster):
    return Access(cluster.nodes[cluster.running()[0]].address)


@pytest.fixture
def access(cluster):
    return through_a_running_node(cluster)


def create(cluster, driver, topic, partitions, replicas):
    driver.call(
        through_a_running_node(cluster),
        "create_topic",
        topic=topic,
        partitions=partitions,
        replicas=replicas,
        configs={},
    )
    return cluster.wait_for_view("the topic is known", lambda view: (topic, 0) in view.partitions)


def test_metadata_quorum(access):
    output = kafka_tool(access, "metadata-quorum", "describe", "--status")
    status = dict(re.findall(r"^(\w+):\s+(.*)$", output, re.MULTILINE))
    assert [voter["id"] for voter in json.loads(status["CurrentVoters"])] == [0, 1, 2]
    assert status["CurrentObservers"] == "[]"

    output = kafka_tool(access, "metadata-quorum", "describe", "--replication")
    roles = {row[0]: row[-1] for row in map(str.split, output.splitlines()[1:])}
    # A pause of the machine between the two runs may change the leader.
    assert status["LeaderId"] in roles and sorted(roles) == ["0", "1", "2"]
    assert sorted(roles.values()) == ["Follower", "Follower", "Leader"]


def test_features_are_shown_and_raised():
    def levels(access):
        rows = map(str.split, kafka_tool(access, "features", "describe").splitlines())
        return {row[1]: (row[3], row[5], row[7]) for row in rows}

    with running_cluster(SETTINGS | {"skidway.version.max": 1}) as cluster:
        for index, node in enumerate(cluster.nodes):
            cluster.terminate(index)
            del node.overrides["skidway.version.max"]
            cluster.start(index)
        access = through_a_running_node(cluster)
        assert levels(access) == {
            "group.version": ("0", "1", "1"),
            "metadata.version": ("4.4-IV2", "4.4-IV2", "4.4-IV2"),
            "share.version": ("0", "2", "2"),
            "skidway.version": ("1", "2", "1"),
            "streams.version": ("0", "1", "1"),
            "transaction.version": ("0", "2", "1"),
        }
        kafka_tool(access, "features", "upgrade", "--feature", "skidway.version=2")
        wait_for("the level is raised", lambda: levels(access)["skidway.version"] == ("1", "2", "2"))


def test_a_throttled_move_is_listed_cancelled_and_then_made_at_full_speed(cluster, access, drivers, name, tmp_path):
    driver = drivers["franz-go"]
    source = create(cluster, driver, name, 1, 1).partitions[name, 0].leader
    target = (source + 1) % 3
    values = [str(index) * 100_000 for index in range(5)]
    for value in values:
        driver.produce(access, name, [record(value)])
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"version": 1, "partitions": [{"topic": name, "partition": 0, "replicas": [target]}]}))

    def reassign(*arguments):
        return kafka_tool(access, "reassign-partitions", "--reassignment-json-file", str(plan), *arguments)

    # At this rate it would take eight minutes.
    assert f"Successfully started partition reassignment for {name}-0" in reassign("--execute", "--throttle", "1000")
    listed = kafka_tool(access, "reassign-partitions", "--list")
    assert f"{name}-0: replicas: {target},{source}. adding: {target}. removing: {source}." in listed
    assert f"Successfully cancelled partition reassignment for: {name}-0" in reassign(
        "--cancel", "--preserve-throttles"
    )
    cluster.wait_for_view("the move is undone", lambda view: list(view.partitions[name, 0].replicas) == [source])

    begun = reassign("--execute", "--throttle", "100000000")
    cluster.wait_for_view("the move is over", lambda view: list(view.partitions[name, 0].replicas) == [target])
    verdict = reassign("--verify")
    assert f"Reassignment of partition {name}-0 is completed." in verdict
    assert "Clearing broker-level throttles" in verdict

    # The plan that the tool prints for a rollback names the directory that the replica was in.
    plan.write_text(next(line for line in begun.splitlines() if line.startswith("{")))
    assert json.loads(plan.read_text())["partitions"][0]["log_dirs"][0].startswith("/")
    assert "Successfully started moving log directory" in reassign("--execute")
    cluster.wait_for_view("it is rolled back", lambda view: list(view.partitions[name, 0].replicas) == [source])
    assert [found["value"] for found in driver.consume(access, name, len(values))] == values


def test_log_levels_and_limits_change_on_the_node_that_is_named(access):
    def configs(kind, *arguments):
        return kafka_tool(access, "configs", "--entity-type", kind, "--entity-name", "1", *arguments)

    configs("broker-loggers", "--alter", "--add-config", "skidway.server=DEBUG")
    assert "skidway.server.connection=DEBUG" in configs("broker-loggers", "--describe")
    limit = "listener.name.plaintext.max.connections=500"
    configs("brokers", "--alter", "--add-config", limit)
    assert f"DYNAMIC_BROKER_CONFIG:{limit}" in configs("brokers", "--describe")


def test_leader_election(cluster, access, drivers, name):
    preferred = create(cluster, drivers["franz-go"], name, 1, 3).partitions[name, 0].leader
    cluster.terminate(preferred)
    cluster.start(preferred)
    assert cluster.wait_until_in_sync().partitions[name, 0].leader != preferred

    output = kafka_tool(access, "leader-election", "--election-type", "preferred", "--all-topic-partitions")
    assert f"Successfully completed leader election (PREFERRED) for partitions {name}-0" in output
    cluster.wait_for_view("it leads again", lambda view: view.partitions[name, 0].leader == preferred)


def test_a_cluster_keeps_to_the_seccomp_profile(drivers, name):
    """By host name, since resolving one makes system calls of its own."""
    addresses = [(f"127.0.0.1:{free_port('127.0.0.1')}", f"localhost:{free_port('127.0.0.1')}") for _ in range(3)]
    with scratch_directory() as directory:
        cluster = Cluster(directory, addresses, SETTINGS | {"skidway.quorum.snapshot.entries": 5})
        for node in cluster.nodes:
            node.wrapper = [sys.executable, f"{ROOT}/scripts/confine.py", f"{ROOT}/packaging/docker/seccomp.json"]
        with started(cluster):
            create(cluster, drivers["franz-go"], name, 1, 3)
            cluster.restart(0)
            cluster.wait_until_in_sync()
            cluster.terminate(1)
            assert drivers["franz-go"].produce(through_a_running_node(cluster), name, [record("copied")]) == [0]

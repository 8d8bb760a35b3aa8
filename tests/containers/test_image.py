"""One container of the image, under podman's and runc's default seccomp profile."""

import json
import subprocess

import pytest
from client import Client
from podman import await_health, inspect, log, podman, stop

from harness.broker import ROOT, TARGET, read_line, tied_to_us, wait_for

pytestmark = pytest.mark.usefixtures("directory")
NO_DELAY = "--env=KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS=0"


def test_it_serves_as_any_user_with_a_read_only_root_and_keeps_its_volume(image):
    locked = ["--user=54321:54321", "--read-only", "--read-only-tmpfs=false", "--cap-drop=ALL"]
    command = ["run", "-d", "--name=broker", "-p", "127.0.0.1:9092:9092", "-v", "kept:/var/lib/kafka/data", *locked]
    client = Client("localhost:9092")
    podman(*command, image)
    await_health("broker")
    client.write("orders", ["a", "b"])
    status, kibibytes = podman("exec", "broker", "sh", "-c", "grep Seccomp: /proc/1/status; du -skx /").splitlines()
    assert status.split() == ["Seccomp:", "2"]
    binary = podman("exec", "broker", "du", "-k", "/usr/bin/skidway")
    assert int(kibibytes.split()[0]) - int(binary.split()[0]) < 10 << 10
    stop("broker")
    assert "running on the portable host" in log("broker")
    podman("rm", "broker")

    podman(*command, NO_DELAY, image)
    assert client.read("orders", 2) == ["a", "b"]


def test_the_profile_gives_it_io_uring_and_leaves_its_shell_working(image):
    profile = f"--security-opt=seccomp={ROOT}/packaging/docker/seccomp.json"
    podman("run", "-d", "--name=broker", "--network=none", profile, "--env=SKIDWAY_IO=uring", image)
    await_health("broker")
    script = "nc -z localhost 9092 && bash -c 'kafka-topics.sh --create --topic t | cat'"
    assert "Created topic t" in podman("exec", "broker", "sh", "-c", script)
    assert "running on the uring host" in log("broker")
    stop("broker")


def test_a_node_that_waits_for_its_voters_is_not_healthy_and_still_stops(image):
    podman(
        "run", "-d", "--name=lonely", "--env=KAFKA_CONTROLLER_QUORUM_VOTERS=1@127.0.0.1:9093,2@127.0.0.1:9094", image
    )
    wait_for("it waits", lambda: "waiting for the voters" in log("lonely"), 0.1)
    podman("healthcheck", "run", "lonely", status=1)
    assert "not ready" in inspect("lonely")["State"]["Health"]["Log"][-1]["Output"]
    podman("stop", "lonely")
    assert inspect("lonely")["State"]["ExitCode"] == 0


def test_a_separate_controller_is_told_what_to_do(image):
    variables = ["PROCESS_ROLES=controller", "LISTENERS=CONTROLLER://:9093", "CONTROLLER_QUORUM_VOTERS=1@c:9093"]
    complaint = podman("run", "--network=none", *(f"--env=KAFKA_{it}" for it in variables), image, status=1)
    assert "Skidway has no separate controllers" in complaint
    assert "Remove this node" in complaint


def test_a_mounted_file_and_a_volume_where_kafka_writes_are_used(image, directory):
    (directory / "server.properties").write_text("node.id=7\nskidway.admin.listener=:9700\nnum.partitions=2\n")
    mounts = ["-v", f"{directory}:/mnt/shared/config:ro", "-v", "logs:/tmp/kraft-combined-logs"]
    podman("run", "-d", "--name=broker", "--network=none", *mounts, "--env=KAFKA_NODE_ID=8", image)
    await_health("broker")
    assert "node.id=8" in podman("exec", "broker", "cat", "/tmp/kraft-combined-logs/meta.properties")
    script = "skidway topics --create --topic t && skidway topics --describe"
    assert "PartitionCount: 2" in podman("exec", "broker", "sh", "-c", script)


@pytest.mark.parametrize(
    ("volumes", "place"),
    [
        (["--volume=beside:/var/lib/kafka/data", "--volume=scratch:/tmp"], "/var/lib/kafka/data"),
        (["--volume=above:/var/lib/kafka"], "/var/lib/kafka/kafka-logs"),
    ],
)
def test_the_records_go_onto_the_volume_that_outlasts_the_container(image, volumes, place):
    podman("run", "-d", "--name=broker", "--network=none", *volumes, image)
    await_health("broker")
    assert "node.id=1" in podman("exec", "broker", "cat", f"{place}/meta.properties")


def test_the_recipe_for_a_port_that_is_known_only_after_the_start(image):
    script = (
        'until [ -s /tmp/address ]; do sleep 0.05; done; exec /etc/kafka/docker/run --advertise "$(cat /tmp/address)"'
    )
    podman("run", "-d", "--name=broker", "-p", "127.0.0.1::9092", NO_DELAY, image, "sh", "-c", script)
    address = podman("port", "broker", "9092").strip()
    assert not address.endswith(":9092")
    podman("exec", "broker", "sh", "-c", f"echo {address} >/tmp/address")
    await_health("broker")
    Client(address).round_trip("late")
    stop("broker")


def test_testcontainers_own_kafka_module_starts_it(image):
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{TARGET}/testcontainers:{TARGET}/testcontainers/*"]
    # Ryuk and the checks would each pull an image, and the home directory would get a file.
    variables = ["env", "TESTCONTAINERS_RYUK_DISABLED=true", "TESTCONTAINERS_CHECKS_DISABLE=true"]
    command = tied_to_us([*variables, *java, "-Duser.home=/run", "StartKafka", image])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        address = read_line(process).strip()
        assert address, "the module did not start the container"
        Client(address).round_trip("tested")
        (container,) = json.loads(podman("ps", "--format=json"))
        assert "Cluster ID: " in podman("exec", container["Id"], "skidway", "cluster", "id")
    assert process.returncode == 0

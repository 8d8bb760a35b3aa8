"""Files that were written for apache/kafka but for the image's name, run by Docker Compose on podman."""

from pathlib import Path

from client import Client
from podman import await_health, log, podman, run, stop

from harness.broker import wait_for
from harness.certificates import Authority

NODES = ["kafka-1", "kafka-2", "kafka-3"]
ADDRESSES = "localhost:19092,localhost:29092,localhost:39092"


def compose(name, directory, *arguments):
    file = Path(__file__).parent / f"compose/{name}.yaml"
    run("docker-compose", "--file", file, "--project-name", name, "--project-directory", directory, *arguments)


def await_replicas(client, topic, count):
    def are_in_sync():
        partitions = client.metadata(topic).topics[topic].partitions.values()
        return [len(partition.isrs) for partition in partitions] == [count] * 3

    wait_for(f"{count} replicas are in sync", are_in_sync, 0.1)


def test_one_node_with_a_health_check_and_a_job(directory):
    compose("one", directory, "up", "--detach", "kafka")
    await_health("kafka")
    compose("one", directory, "up", "--detach", "--no-recreate", "topics")
    assert podman("wait", "topics").strip() == "0"
    client = Client("localhost:9092")
    metadata = client.metadata()
    assert (metadata.cluster_id, sorted(metadata.topics)) == ("c2tpZHdheS1vbmUtbm9kZQ", ["orders", "payments"])
    client.round_trip("orders")
    assert "did you mean KAFKA_DELETE_TOPIC_ENABLE?" in log("kafka")

    # The other health checks and commands that such files and their guides have.
    script = """
        set -e
        nc -z localhost 9092
        bash -c '</dev/tcp/localhost/9092'
        if nc -z localhost 9091; then exit 1; fi
        cd /opt/kafka/bin
        ./kafka-cluster.sh cluster-id --bootstrap-server :9092
        ./kafka-broker-api-versions.sh --bootstrap-server localhost:9092
        ./kafka-metadata-quorum.sh --bootstrap-server localhost:9092 describe --status
        ./kafka-configs.sh --bootstrap-server localhost:9092 --describe --entity-type topics --entity-name orders
        echo paid | ./kafka-console-producer.sh --bootstrap-server localhost:9092 --topic payments
        ./kafka-console-consumer.sh --bootstrap-server localhost:9092 --topic payments --group tills \\
            --from-beginning --max-messages 1
        ./kafka-consumer-groups.sh --bootstrap-server localhost:9092 --list
        if ./kafka-broker-api-versions.sh --bootstrap-server localhost:9091; then exit 1; fi
    """
    printed = podman("exec", "kafka", "sh", "-c", script)
    for expected in ("Cluster ID: c2tpZHdheS1vbmUtbm9kZQ", "Produce(0): ", "OUT-OF-SYNC", "\npaid\n", "\ntills\n"):
        assert expected in printed


def test_three_nodes_outlast_one_and_stop_together(directory):
    compose("three", directory, "up", "--detach")
    client = Client(ADDRESSES)
    for node in NODES:
        await_health(node)
    client.write("orders", ["before"])
    await_replicas(client, "orders", 3)
    metadata = client.metadata()
    assert (metadata.cluster_id, sorted(metadata.brokers)) == ("c2tpZHdheS10aHJlZS0wMQ", [1, 2, 3])
    stop("kafka-1")
    client.write("orders", ["during"])
    podman("start", "kafka-1")
    await_replicas(client, "orders", 3)
    assert client.read("orders", 2) == ["before", "during"]
    stop(*NODES)


def test_three_brokers_without_their_controllers_and_with_tls_and_passwords(directory):
    secrets = directory / "secrets"
    secrets.mkdir()
    authority = Authority(secrets)
    names = ",".join(f"DNS:{name}" for name in [*NODES, "localhost"])
    pem = authority.issue("broker", "/CN=broker", names=names)
    run("openssl", "pkcs12", "-export", "-in", pem, "-passout", "pass:stored", "-out", secrets / "keystore.p12")
    (secrets / "password").write_text("stored\n")
    (secrets / "jaas.conf").write_text(
        "KafkaServer {\n  org.apache.kafka.common.security.plain.PlainLoginModule required\n"
        '  username="broker" password="between" user_broker="between" user_app="outside";\n};\n'
    )
    run("chmod", "-R", "a+rX", secrets)

    compose("secured", directory, "up", "--detach")
    for node in NODES:
        await_health(node)
    login = {"sasl.mechanism": "PLAIN", "sasl.username": "app", "sasl.password": "outside"}
    client = Client(ADDRESSES, {"security.protocol": "SASL_SSL", "ssl.ca.location": authority.certificate, **login})
    client.round_trip("orders")
    await_replicas(client, "orders", 3)

"""The Helm chart: what it renders, and containers that are started from exactly that."""

import threading
from contextlib import contextmanager

import kubernetes_validate
import pytest
from client import Client
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic
from podman import podman, stop
from pods import Release, helm, of_kind, render

from harness.broker import PATIENCE, wait_for
from harness.certificates import Authority

pytestmark = pytest.mark.usefixtures("image")

SECURED = {
    "tls": {"secret": "tls"},
    "users": {"secret": "users", "superUsers": ["admin"]},
    "cluster": {"secret": "nodes"},
}
EVERYTHING = {
    **SECURED,
    "replicas": 5,
    "voters": 5,
    "image": {"repository": "registry.example.com/skidway", "tag": "1", "pullSecrets": ["registry"]},
    "settings": {"num.partitions": 6, "auto.create.topics.enable": False, "ssl.key.password": "${dir:/a:b}"},
    "storage": {"className": "fast", "size": "1Ti"},
    "external": {
        "type": "LoadBalancer",
        "hosts": [f"{name}.example.com" for name in "abcde"],
        "annotations": {"external-dns.alpha.kubernetes.io/hostname": "{host}"},
    },
    "antiAffinity": "preferred",
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "podAnnotations": {"owner": "shop"},
    "nodeSelector": {"disk": "nvme"},
    "tolerations": [{"key": "brokers", "operator": "Exists"}],
    "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
    "priorityClassName": "high",
}
OPEN = {"type": "NodePort", "anonymous": True}
SETTINGS = {"group.initial.rebalance.delay.ms": 0, "offsets.topic.num.partitions": 3, "log.retention.ms": 2592000000}
ADDRESSES = "127.0.0.1:30092,127.0.0.1:30093,127.0.0.1:30094"


@pytest.mark.parametrize("values", [{}, {"replicas": 1, "external": OPEN, "antiAffinity": "none"}, EVERYTHING])
def test_it_passes_helms_linter_and_the_api_schemas(values):
    helm("lint", "--strict", values=values)
    for rendered in render(values):
        # Its schema comes with Prometheus's operator, and not with Kubernetes.
        if rendered["kind"] != "ServiceMonitor":
            for version in ("1.25", "1.37"):
                kubernetes_validate.validate(rendered, version, strict=True)


def test_the_budget_the_affinity_and_the_monitor_select_what_they_should():
    objects = render({"serviceMonitor": {"enabled": True}, "external": OPEN})
    (pods,), (budget,), (monitor,) = (
        of_kind(objects, it) for it in ("StatefulSet", "PodDisruptionBudget", "ServiceMonitor")
    )
    selector, template = pods["spec"]["selector"], pods["spec"]["template"]
    assert pods["spec"]["podManagementPolicy"] == "Parallel"
    assert pods["spec"]["updateStrategy"] == {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}
    assert selector["matchLabels"].items() <= template["metadata"]["labels"].items()
    assert budget["spec"] == {"maxUnavailable": 1, "selector": selector}
    (apart,) = template["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert apart == {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}

    wanted = monitor["spec"]["selector"]["matchLabels"].items()
    (scraped,) = (it for it in of_kind(objects, "Service") if wanted <= it["metadata"]["labels"].items())
    assert monitor["spec"]["endpoints"][0]["port"] in [port["name"] for port in scraped["spec"]["ports"]]
    assert scraped["metadata"]["labels"][monitor["spec"]["jobLabel"]] == "skidway"


def test_only_the_ports_for_clients_are_open_to_all():
    def peers(values):
        objects = render(values)
        (pods,), (policy,) = of_kind(objects, "StatefulSet"), of_kind(objects, "NetworkPolicy")
        own = pods["spec"]["selector"]
        assert policy["spec"]["podSelector"] == own
        (container,) = pods["spec"]["template"]["spec"]["containers"]
        names = {port["containerPort"]: port["name"] for port in container["ports"]}
        rules = {names[port["port"]]: rule.get("from") for rule in policy["spec"]["ingress"] for port in rule["ports"]}
        assert rules.pop("quorum") == [{"podSelector": own}]
        return rules

    rules = peers({"external": OPEN})
    assert "prometheus" in rules.pop("admin")[0]["podSelector"]["matchExpressions"][0]["values"]
    assert rules == {"clients": None, "external": None}
    assert peers({"networkPolicy": {"adminFrom": []}}) == {"clients": None}


def test_more_pods_restart_none_and_other_files_restart_all():
    def pod(values):
        return of_kind(render(values), "StatefulSet")[0]["spec"]["template"]

    assert pod({"replicas": 3}) == pod({"replicas": 6}) != pod({"replicas": 1})


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicas": 2}, "replicas must be 1, or 3 and more"),
        ({"voters": 5}, "at least voters"),
        ({"replica": 3}, "replica"),
        ({"tls": {"secret": "tls"}}, "need cluster.secret"),
        ({"users": {"superUsers": ["admin"]}}, "needs users.secret"),
        ({"external": {"type": "NodePort"}}, "would let in anyone"),
        ({"external": {**OPEN, "type": "LoadBalancer", "hosts": ["a"]}}, "for each pod"),
        ({"settings": {"log.dirs": "/tmp"}}, "cannot hold log.dirs"),
        ({"settings": {"ssl.key.password": 1234}}, "would show ssl.key.password"),
    ],
)
def test_values_that_cannot_work_are_named(values, cause):
    assert cause in helm("template", values=values, status=1)


@contextmanager
def steady_writes(client, topic):
    """Gives the values that have been acknowledged so far. Any that is not acknowledged is a failure."""
    producer, acknowledged, errors, done = client.producer(), [], [], threading.Event()

    def note(error, message):
        (errors if error else acknowledged).append(error or message.value().decode())

    def write():
        number = 0
        while not done.wait(0.01):
            number += 1
            producer.produce(topic, f"{number:06}", key=str(number), on_delivery=note)
            producer.poll(0)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield acknowledged
    finally:
        done.set()
        writer.join()
    assert (producer.flush(PATIENCE), errors) == (0, [])


def test_three_secured_pods_start_roll_and_come_back_at_new_addresses(directory):
    authority = Authority(directory)
    authority.issue("tls", "/CN=shop", names="DNS:*.shop-skidway-pods.data.svc.cluster.local,IP:127.0.0.1")
    secrets = {
        "tls": {key: (directory / key).read_text() for key in ("tls.key", "tls.crt")},
        "users": {"admin": 'a "hard" $word\\', "app": "plain\n"},
        "nodes": {"secret": "what only the pods of this test know"},
    }
    secrets["tls"]["ca.crt"] = authority.certificate.read_text()
    release = Release(directory, {**SECURED, "external": {"type": "NodePort"}, "settings": SETTINGS}, secrets)
    first, second, third = release.names

    # A pod that waits for the others must be neither restarted nor sent clients.
    release.start(first)
    wait_for("the first pod lives", lambda: release.probe(first, "livenessProbe") == 200, 0.1)
    assert release.probe(first, "readinessProbe") == 503
    release.start(second)
    release.start(third)
    release.await_ready(*release.names)

    def client_of(user, password):
        login = {"sasl.mechanism": "SCRAM-SHA-512", "sasl.username": user, "sasl.password": password}
        return Client(ADDRESSES, {"security.protocol": "SASL_SSL", "ssl.ca.location": authority.certificate, **login})

    client = client_of("admin", secrets["users"]["admin"])
    admin, limited = AdminClient(client.settings), AdminClient(client_of("app", "plain").settings)
    admin.create_topics([NewTopic("orders", 6)])["orders"].result(PATIENCE)
    with pytest.raises(KafkaException, match="TOPIC_AUTHORIZATION_FAILED"):
        limited.create_topics([NewTopic("refused", 1)])["refused"].result(PATIENCE)
    (described,) = admin.describe_configs([ConfigResource("broker", "0")]).values()
    assert described.result(PATIENCE)["log.retention.ms"].value == "2592000000"

    with steady_writes(client, "orders") as acknowledged:

        def await_writes():
            enough = len(acknowledged) + 10
            wait_for("more is acknowledged", lambda: len(acknowledged) >= enough)

        # The last is killed, as when its machine fails.
        for name in reversed(release.names):
            await_writes()
            if name != first:
                stop(name)
            podman("rm", "--force", "--time=0", name)
            await_writes()
            release.start(name)
            release.await_ready(name)
        await_writes()
    assert client.read("orders", len(acknowledged)) == sorted(acknowledged)
    release.await_ready(*release.names)


def test_one_pod_serves_and_grows_into_three(directory):
    values = {"external": OPEN, "settings": SETTINGS}
    release = Release(directory, {**values, "replicas": 1}, {})
    (first,) = release.names
    release.start(first)
    release.await_ready(first)
    Client("127.0.0.1:30092").write("orders", ["alone"])

    release.upgrade(values)
    for name in release.names[1:]:
        release.start(name)
    stop(first)
    podman("rm", first)
    release.start(first)
    release.await_ready(*release.names)
    assert Client(ADDRESSES).read("orders", 1) == ["alone"]
    assert "Partitions: " in podman("exec", release.names[2], "skidway", "cluster", "--quorum-only")

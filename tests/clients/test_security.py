"""Every client over SASL_SSL and with a certificate, under ACLs that Kafka's own tools have set."""

import subprocess
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from features import each_client
from harness.broker import BINARY, running_broker, scratch_directory
from harness.certificates import Authority
from harness.drivers import ALL_CLIENTS, Access, Refused, record
from members import Member, await_offset
from tools import kafka_tool, run

SUBJECT = "/C=SE/O=Shop, Inc./CN=till/emailAddress=a@b"
# As Java writes that subject.
PRINCIPAL = r"User:1.2.840.113549.1.9.1=#1603614062,CN=till,O=Shop\, Inc.,C=SE"
LOGIN_MODULES = "org.apache.kafka.common.security"
PASSWORD = "grüße=1"


@dataclass
class Listeners:
    sasl_ssl: str
    ssl: str
    trusted: Path
    store: Path

    def _access(self, address, protocol, java, others):
        java |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": str(self.trusted)}
        others |= {"ssl.ca.location": str(self.trusted)}
        # librdkafka looks for its group's coordinator even when it is given its partitions.
        each = dict.fromkeys(ALL_CLIENTS, others) | {"java": java, "librdkafka": others | {"group.id": "test-readers"}}
        return Access(address, {client: own | {"security.protocol": protocol} for client, own in each.items()})

    def with_password(self, mechanism, user="app", password=PASSWORD):
        module = "plain.PlainLoginModule" if mechanism == "PLAIN" else "scram.ScramLoginModule"
        jaas = f'{LOGIN_MODULES}.{module} required username="{user}" password="{password}";'
        java = {"sasl.mechanism": mechanism, "sasl.jaas.config": jaas}
        others = {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": password}
        return self._access(self.sasl_ssl, "SASL_SSL", java, others)

    def with_certificate(self):
        java = {"ssl.keystore.type": "PEM", "ssl.keystore.location": str(self.store)}
        others = {"ssl.certificate.location": str(self.store), "ssl.key.location": str(self.store)}
        return self._access(self.ssl, "SSL", java, others)

    def admin(self):
        return self.with_password("SCRAM-SHA-512", "admin", "first")


@pytest.fixture(scope="module")
def listeners():
    with scratch_directory() as directory:
        authority = Authority(directory)
        data = directory / "data"
        for user, password in (("admin", "first"), ("app", PASSWORD)):
            command = [BINARY, "users", "--data-dir", data, "--alter", "--user", user]
            subprocess.run(
                [*command, "--add-config", "SCRAM-SHA-256,SCRAM-SHA-512"], input=password.encode(), check=True
            )
        settings = {
            "listeners": "SASL_SSL://127.0.0.1:0,SSL://127.0.0.1:0",
            "ssl.keystore.location": authority.issue("broker", "/CN=broker", key="rsa:2048", password="opens"),
            "ssl.key.password": "opens",
            "ssl.truststore.location": authority.certificate,
            "ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512,PLAIN",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:admin",
            "group.min.session.timeout.ms": 1000,
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 2,
        }
        with running_broker(settings, data) as broker:
            found = Listeners(*broker.addresses, authority.certificate, authority.issue("till", SUBJECT))
            who = ["--allow-principal", "User:app", "--allow-principal", PRINCIPAL]
            what = ["--topic", "test-", "--group", "test-", "--resource-pattern-type", "prefixed"]
            kafka_tool(found.admin(), "acls", "--add", "--producer", "--consumer", *who, *what)
            yield found


@each_client()
@pytest.mark.parametrize("way", ["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN", "certificate"])
def test_a_client_does_what_it_may_and_no_more(listeners, driver, name, way):
    access = listeners.with_certificate() if way == "certificate" else listeners.with_password(way)
    driver.call(access, "create_topic", topic=name, partitions=1, configs={})
    values = ["small", "large " * 150_000]
    assert driver.produce(access, name, [record(value) for value in values]) == [0, 1]
    assert [read["value"] for read in driver.consume(access, name, 2)] == values
    with pytest.raises(Refused, match=r"(?i)authoriz"):
        driver.call(access, "delete_topic", topic=name)


def test_a_wrong_password_is_reported_as_such(listeners, drivers):
    access = listeners.with_password("SCRAM-SHA-256", password="wrong")
    for client in ("java", "franz-go"):
        with pytest.raises(Refused, match=r"invalid credentials|SASL_AUTHENTICATION_FAILED"):
            drivers[client].call(access, "list_topics")
    # librdkafka tells only its error callback, which kcat prints.
    properties = [f"-X{key}={value}" for key, value in access.properties("librdkafka").items()]
    assert "invalid credentials" in run(["kcat", "-L", *properties], status=1).stderr


def test_a_group_needs_only_the_consumer_role(listeners, drivers, name):
    access = listeners.with_password("SCRAM-SHA-256")
    drivers["franz-go"].call(access, "create_topic", topic=name, partitions=1, configs={})
    drivers["franz-go"].produce(access, name, [record("commit"), record("after")])
    with closing(Member("librdkafka", access, name, name)) as member:
        await_offset([member], 1, 1)


def test_kafkas_tools_manage_users_and_acls(listeners, drivers):
    admin, user = listeners.admin(), ["--entity-type", "users", "--entity-name", "new"]
    kafka_tool(admin, "configs", "--alter", *user, "--add-config", "SCRAM-SHA-256=[iterations=8192,password=fresh]")
    assert drivers["franz-go"].call(listeners.with_password("SCRAM-SHA-256", "new", "fresh"), "list_topics") == {}
    assert "'new' are SCRAM-SHA-256=iterations=8192" in kafka_tool(admin, "configs", "--describe", *user)
    assert f"(principal={PRINCIPAL}, host=*, operation=WRITE," in kafka_tool(admin, "acls", "--list")

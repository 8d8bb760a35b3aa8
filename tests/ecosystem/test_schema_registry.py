"""Apicurio Registry keeps its schemas in Skidway, and serves them to Confluent's Avro serializers."""

import json
from contextlib import contextmanager

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.serialization import MessageField, SerializationContext

from clients.applications import call_rest
from harness.broker import PATIENCE, running_broker
from harness.cluster import free_port

from .programs import INSTALLED, SLOWNESS, complaints, eventually, read_until, running_java

HOST, TOPIC, SUBJECT = "127.0.0.1", "users", "users-value"
CONTEXT = SerializationContext(TOPIC, MessageField.VALUE)


def schema(*fields):
    return json.dumps({"type": "record", "name": "User", "fields": [{"name": "name", "type": "string"}, *fields]})


AGE = {"name": "age", "type": "int", "default": -1}
FIRST, SECOND = schema(), schema(AGE)
THIRD = schema(AGE, {"name": "town", "type": "string", "default": ""})
# It cannot read what the others wrote.
INCOMPATIBLE = schema(AGE, {"name": "email", "type": "string"})


@contextmanager
def registry(address, log):
    """Gives a client that has nothing in its cache."""
    port, management_port = free_port(HOST), free_port(HOST)
    settings = {
        "apicurio.storage.kind": "kafkasql",
        "apicurio.kafkasql.bootstrap.servers": address,
        "quarkus.http.host": HOST,
        "quarkus.http.port": port,
        "quarkus.management.host": HOST,
        "quarkus.management.port": management_port,
    }
    arguments = [
        *(f"-D{key}={value}" for key, value in settings.items()),
        "-jar",
        INSTALLED / "apicurio/quarkus-run.jar",
    ]
    with running_java(arguments, log, INSTALLED / "java/bin/java") as process:
        management = f"http://{HOST}:{management_port}"
        eventually("the registry is ready", lambda: call_rest(process, management, "/health/ready"))
        yield SchemaRegistryClient({"url": f"http://{HOST}:{port}/apis/ccompat/v7", "timeout": PATIENCE})
        # It finds fault with some of its own built-in settings.
        assert complaints(log, r'"quarkus\.') == []


def produce(address, client, writer, user):
    """The serializer registers the schema."""
    producer = Producer({"bootstrap.servers": address})
    producer.produce(TOPIC, AvroSerializer(client, writer)(user, CONTEXT))
    assert producer.flush(PATIENCE) == 0


def consume(address, client, reader, count):
    deserialize = AvroDeserializer(client, reader)
    read = read_until(address, TOPIC, lambda message: message.offset() == count - 1)
    return [deserialize(message.value(), CONTEXT) for message in read]


def check_refusal(client):
    with pytest.raises(SchemaRegistryError) as refusal:
        client.register_schema(SUBJECT, Schema(INCOMPATIBLE, "AVRO"))
    assert refusal.value.http_status_code == 409


def versions(client):
    found = [client.get_version(SUBJECT, version) for version in sorted(client.get_versions(SUBJECT))]
    return [(each.version, each.schema_id, json.loads(each.schema.schema_str)) for each in found]


def test_schemas_outlive_the_broker_and_the_registry(tmp_path):
    users = [{"name": "first", "age": -1}, {"name": "second", "age": 30}]
    with running_broker({}) as broker:
        with registry(broker.address, tmp_path / "first.log") as client:
            produce(broker.address, client, FIRST, {"name": "first"})
            client.set_compatibility(SUBJECT, "BACKWARD")
            produce(broker.address, client, SECOND, users[1])
            check_refusal(client)
            assert consume(broker.address, client, SECOND, 2) == users
            registered = versions(client)
            assert [(version, text) for version, _, text in registered] == [
                (1, json.loads(FIRST)),
                (2, json.loads(SECOND)),
            ]
        broker.kill()

        broker.start()
        with registry(broker.address, tmp_path / "second.log") as client:
            assert consume(broker.address, client, SECOND, 2) == users
            assert versions(client) == registered
            check_refusal(client)
            third = {"name": "third", "age": 40, "town": "Oslo"}
            produce(broker.address, client, THIRD, third)
            assert consume(broker.address, client, THIRD, 3) == [*(user | {"town": ""} for user in users), third]
        assert complaints(broker.log_path, *SLOWNESS) == []

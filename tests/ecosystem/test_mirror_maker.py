"""MirrorMaker 2 copies from Kafka to Skidway and from Skidway to Kafka, exactly once."""

import struct
from dataclasses import dataclass

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)

from differential.servers import HOST, OPEN, SETTINGS, running_kafka
from harness.broker import running_broker
from harness.drivers import Access, Driver, record

from .programs import (
    CONNECT_ROUTINE,
    INSTALLED,
    OUTAGE,
    SLOWNESS,
    complaints,
    eventually,
    read_until,
    running_kafka_class,
)

TOPIC, GROUP = "orders", "billing"
TOPIC_SETTINGS = {"retention.ms": "86400000", "max.message.bytes": "2000000", "compression.type": "zstd"}
# The first two are said when a connector changes its tasks while they start.
ROUTINE = ["Graceful stop of task", "the orphan task threw", "ServiceLoader manifests", *CONNECT_ROUTINE]


def mirror_maker(addresses, log, defaults_from="target"):
    settings = {
        "clusters": ",".join(addresses),
        "dedicated.mode.enable.internal.rest": "true",
        "listeners": f"http://{HOST}:0",
        "sync.group.offsets.enabled": "true",
        "offset.lag.max": 0,
        "replication.factor": 1,
    }
    for topic in ("checkpoints.topic", "heartbeats.topic", "offset-syncs.topic"):
        settings[f"{topic}.replication.factor"] = 1
    for store in ("config", "offset", "status"):
        settings[f"{store}.storage.replication.factor"] = 1
    for chore in ("refresh.topics", "refresh.groups", "sync.topic.configs", "sync.topic.acls", "sync.group.offsets"):
        settings[f"{chore}.interval.seconds"] = 2
    settings["emit.checkpoints.interval.seconds"] = 2
    for alias, other in zip(addresses, reversed(addresses), strict=True):
        settings |= {
            f"{alias}->{other}.enabled": "true",
            f"{alias}->{other}.use.defaults.from": defaults_from,
            f"{alias}.bootstrap.servers": addresses[alias],
            f"{alias}.exactly.once.source.support": "enabled",
            f"{alias}.consumer.isolation.level": "read_committed",
            f"{alias}.plugin.discovery": "service_load",
            f"{alias}.offset.flush.interval.ms": 1000,
            # So that the killed process is soon forgotten.
            f"{alias}.scheduled.rebalance.max.delay.ms": 0,
        }
    main = "org.apache.kafka.connect.mirror.MirrorMaker"
    return running_kafka_class(INSTALLED / "mirror-maker/libs/*", main, settings, log)


def strings(*texts):
    """As MirrorMaker writes them in its keys."""
    return b"".join(struct.pack(">h", len(text)) + text.encode() for text in texts)


def right_to_read(kind, topic):
    allowed = ("User:alice", "*", AclOperation.READ, AclPermissionType.ALLOW)
    return kind(ResourceType.TOPIC, topic, ResourcePatternType.LITERAL, *allowed)


@dataclass
class Flow:
    """One direction. Its records are in the second of two partitions."""

    driver: Driver
    alias: str
    source: Access
    target_alias: str
    target: Access

    def __post_init__(self):
        self.copy = f"{self.alias}.{TOPIC}"
        self.written = []
        self.end = 0

    def create(self):
        self.driver.call(self.source, "create_topic", topic=TOPIC, partitions=2, configs=TOPIC_SETTINGS)
        admin = AdminClient(self.source.properties("librdkafka"))
        (done,) = admin.create_acls([right_to_read(AclBinding, TOPIC)]).values()
        done.result()

    def write(self, count):
        """After a transaction that is aborted, so that the copies have other offsets."""
        self.driver.transact(self.source, "writer", TOPIC, [record("aborted", partition=1)] * 7, end="abort")
        numbers = range(len(self.written), len(self.written) + count)
        records = [record(f"{self.alias} {n}", f"key {n}", 1, headers=[("n", str(n))]) for n in numbers]
        self.end = self.driver.transact(self.source, "writer", TOPIC, records)[-1] + 1
        self.written += records

    def commit_all(self):
        self.driver.transact(self.source, "reader", group=GROUP, offsets=[(TOPIC, 1, self.end)])

    def check_records(self):
        """Gives the offset after the last copy."""
        last = self.written[-1]["value"].encode()
        copies = read_until(self.target.address, self.copy, lambda message: message.value() == last, partition=1)
        assert [(each.key(), each.value(), each.headers(), each.timestamp()[1]) for each in copies] == [
            (each["key"].encode(), each["value"].encode(), [("n", str(n).encode())], each["timestamp"])
            for n, each in enumerate(self.written)
        ]
        return copies[-1].offset() + 1

    def check_group(self):
        # MirrorMaker may leave the last offsets of a burst unnoted, but it notes those of a lone record at once.
        self.write(1)
        self.commit_all()
        translated = self.check_records()
        assert translated != self.end
        key = strings(GROUP, self.copy) + struct.pack(">i", 1)

        def is_checkpoint(message):
            _, *offsets = struct.unpack_from(">hqq", message.value())
            print(f"a checkpoint of {self.alias} has {offsets}; waiting for {[self.end, translated]}")
            return message.key() == key and offsets == [self.end, translated]

        read_until(self.target.address, f"{self.alias}.checkpoints.internal", is_checkpoint)
        eventually("the group has moved", lambda: self.driver.committed(self.target, GROUP, self.copy, 1) == translated)

    def check_heartbeats(self):
        """Those that were written to the source have been copied."""
        key = strings(self.target_alias, self.alias)
        read_until(self.target.address, f"{self.alias}.heartbeats", lambda message: message.key() == key)

    def check_topic(self):
        def settings():
            return self.driver.call(self.target, "get_configs", topic=self.copy)

        assert settings().items() >= TOPIC_SETTINGS.items()
        self.driver.call(self.source, "set_configs", topic=TOPIC, configs={"retention.ms": "172800000"})
        self.driver.call(self.source, "grow_topic", topic=TOPIC, partitions=3)
        eventually("the change is copied", lambda: settings()["retention.ms"] == "172800000")
        eventually("the copy has grown", lambda: self.driver.call(self.target, "list_topics")[self.copy] == 3)
        admin = AdminClient(self.target.properties("librdkafka"))
        eventually(
            "the ACL is copied", lambda: admin.describe_acls(right_to_read(AclBindingFilter, self.copy)).result()
        )

    def check_all_settings(self):
        """With the source's defaults, one request sets all that it has. The target takes all of them or none."""
        admin = AdminClient(self.target.properties("librdkafka"))

        def has_own_value():
            (described,) = admin.describe_configs([ConfigResource(ResourceType.TOPIC, self.copy)]).values()
            return not described.result()["segment.ms"].is_default

        eventually("the source's defaults are copied", has_own_value)


def test_both_directions_outlive_skidway_and_mirror_maker(driver, tmp_path):
    authorizer = {name: SETTINGS[name] for name in ("authorizer.class.name", "super.users")}
    with running_kafka() as kafka, running_broker(authorizer) as skidway:
        addresses = {"kafka": f"{HOST}:{kafka.ports[OPEN]}", "skidway": skidway.address}
        ends = [(alias, Access(address)) for alias, address in addresses.items()]
        flows = [Flow(driver, *ends[0], *ends[1]), Flow(driver, *ends[1], *ends[0])]
        for flow in flows:
            flow.create()
            flow.write(200)
            flow.commit_all()

        with mirror_maker(addresses, tmp_path / "first.log"):
            for flow in flows:
                flow.check_records()
                flow.check_heartbeats()
            for flow in flows:
                flow.check_group()
                flow.check_topic()
            assert complaints(tmp_path / "first.log", *ROUTINE) == []

            for flow in flows:
                flow.write(200)
            skidway.kill()
            skidway.start()
            for flow in flows:
                flow.write(200)
                flow.check_records()
            # It is killed while it copies these.
            for flow in flows:
                flow.write(200)

        with mirror_maker(addresses, tmp_path / "second.log", defaults_from="source"):
            for flow in flows:
                flow.write(200)
            for flow in flows:
                flow.check_records()
                flow.check_group()
                flow.check_all_settings()
            assert complaints(tmp_path / "second.log", *ROUTINE) == []
        assert complaints(tmp_path / "first.log", *ROUTINE, *OUTAGE) == []
        # The source's defaults include those of tiered storage.
        assert complaints(skidway.log_path, *SLOWNESS, "stored but have no effect") == []

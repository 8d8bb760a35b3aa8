"""Moving a directory between Apache Kafka and Skidway, under clients that stay up."""

import os
import re
from collections.abc import Iterator
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from harness.broker import PATIENCE, scratch_directory, wait_for
from harness.drivers import KAFKA_SCRIPT, Access, Driver, record
from moving import Site, documented
from running_groups import GROUP_SETTINGS, RunningGroups
from stored import stored_headers

IN, OUT = "Moving in", "Moving out"
START_KAFKA = ["kafka-server-start.sh", "server.properties"]


@pytest.fixture
def site() -> Iterator[Site]:
    with scratch_directory() as directory:
        site = Site(directory)
        try:
            yield site
        finally:
            site.stop(kill=True)
            print("--- the end of the last broker's log ---", site.output.read_text()[-6000:], sep="\n")


@pytest.fixture
def java() -> Iterator[Driver]:
    with closing(Driver("java")) as driver:
        yield driver


def done(futures):
    for future in futures.values():
        future.result(PATIENCE)


def set_setting(admin, kind, resource, name, value):
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    done(admin.incremental_alter_configs([ConfigResource(kind, resource, incremental_configs=[entry])]))


def send(producer, topic, *values, key=None):
    errors = []
    for value in values:
        producer.produce(topic, value, key, partition=0, on_delivery=lambda error, _: errors.append(error))
    producer.flush(PATIENCE)
    assert errors == [None] * len(values)


def transactional(site, name):
    producer = Producer(site.client(transactional_id=name, transaction_timeout_ms=600_000))
    producer.init_transactions(PATIENCE)
    return producer


def add_user(admin, user):
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
    done(admin.alter_user_scram_credentials([UserScramCredentialUpsertion(user, scram, f"{user}'s secret".encode())]))
    pattern = ResourceType.TOPIC, "ord", ResourcePatternType.PREFIXED
    done(admin.create_acls([AclBinding(*pattern, f"User:{user}", "*", AclOperation.READ, AclPermissionType.ALLOW)]))


def topics_shown_to(site, user):
    login = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "SCRAM-SHA-256", "sasl_username": user}
    properties = site.client(bootstrap_servers=site.sasl_address, sasl_password=f"{user}'s secret", **login)
    return list(AdminClient(properties).list_topics(timeout=PATIENCE).topics)


def read_one_as(site, group, protocol):
    """Joins the group, and reads and commits its next record."""
    options = {"group_protocol": protocol, "auto_offset_reset": "earliest", "enable_auto_commit": False}
    consumer = Consumer(site.client(group_id=group, fetch_wait_max_ms=10, **options))
    try:
        consumer.subscribe(["orders"])
        message = consumer.poll(PATIENCE)
        assert message is not None and not message.error()
        consumer.commit(message, asynchronous=False)
        return message.offset()
    finally:
        consumer.close()


def check_new_producers_are_new(site, count):
    """Each writes one record, so under an id that the log remembers it would be taken for a retry."""
    before = site.values("ids")
    old = [header.producer_id for header in stored_headers(Access(site.address), "ids")]
    values = [f"new {len(before) + number}" for number in range(count)]
    for value in values:
        send(Producer(site.client(enable_idempotence=True)), "ids", value)
    assert site.values("ids") == before + values
    new = [header.producer_id for header in stored_headers(Access(site.address), "ids")[len(old) :]]
    assert min(new) > max(old, default=-1)


class Applications:
    """Does the same work on each broker in turn, and leaves a transaction open for the next."""

    def __init__(self, site):
        self.site, self.turn, self.paid = site, 0, []
        self.admin = AdminClient(site.client())
        topics = [NewTopic("orders", 2, config={"retention.ms": "86400000"}), NewTopic("payments"), NewTopic("ids")]
        done(self.admin.create_topics(topics))
        self.producer = Producer(site.client(enable_idempotence=True, compression_type="zstd"))
        self.payer = transactional(site, "payer")

    def work(self):
        site, turn, payer = self.site, self.turn, self.payer
        self.turn += 1
        if turn > 0:
            assert site.values("payments") == self.paid
            send(payer, "payments", f"closing {turn}")
            payer.commit_transaction(PATIENCE)
            self.paid += [f"open {turn - 1}", f"closing {turn}"]
            assert site.committed("in-transactions", "orders") == 100 + turn - 1

        send(self.producer, "orders", *(f"order {turn}.{number}" for number in range(5)))
        done(self.admin.delete_records([TopicPartition("orders", 0, turn + 1)]))
        for protocol in "classic", "consumer":
            assert read_one_as(site, protocol, protocol) == 2 * turn + 1
            assert read_one_as(site, protocol, protocol) == 2 * turn + 2
        check_new_producers_are_new(site, 2)
        add_user(self.admin, f"user-{turn}")
        for earlier in range(turn):
            assert topics_shown_to(site, f"user-{earlier}") == ["orders"]

        payer.begin_transaction()
        send(payer, "payments", f"aborted {turn}")
        payer.abort_transaction(PATIENCE)
        payer.begin_transaction()
        send(payer, "payments", f"open {turn}")
        group = Consumer(site.client(group_id="in-transactions"))
        offsets = [TopicPartition("orders", 0, 100 + turn)]
        payer.send_offsets_to_transaction(offsets, group.consumer_group_metadata(), PATIENCE)
        group.close()
        wait_for("the ended transactions show", lambda: site.values("payments") == self.paid)
        assert site.values("payments", "read_uncommitted")[-2:] == [f"aborted {turn}", f"open {turn}"]


class JavaPayer:
    """One Java producer for all brokers. It keeps to the `transaction.version` that it has once seen."""

    def __init__(self, site, admin, java):
        self.site, self.java, self.paid = site, java, []
        done(admin.create_topics([NewTopic("wages")]))

    def transact(self, value, end):
        access, offsets = Access(self.site.address), [("wages", 0, len(self.paid))]
        self.java.transact(access, "java", "wages", [record(value)], end, "java", offsets, timeout_ms=600_000)

    def work(self):
        if self.paid:
            self.transact("closing", "commit")
            self.paid += ["open", "closing"]
        self.transact("aborted", "abort")
        self.transact("whole", "commit")
        offset = len(self.paid)
        self.paid.append("whole")
        assert self.site.committed("java", "wages") == offset
        self.transact("open", "open")
        wait_for("the ended transactions show", lambda: self.site.values("wages") == self.paid)


def compact_into_short_segments(site, applications):
    """Kafka's cleaner leaves segments that are empty, or end before the next begins."""
    admin = applications.admin
    done(admin.create_topics([NewTopic("table", config={"internal.segment.bytes": "1024"})]))
    for number in range(30):
        send(
            applications.producer, "table", os.urandom(250).hex(), key=f"once {number}" if number % 10 == 0 else "often"
        )
    set_setting(admin, ResourceType.TOPIC, "table", "cleanup.policy", "compact")
    wait_for("it is compacted", lambda: "table 0 " in (site.logs / "cleaner-offset-checkpoint").read_text())


def test_from_kafka_and_back(site, java):
    site.configure({"controller.quorum.voters": f"7@{site.controller}", "log.retention.hours": -1})
    formatting = ["format", "--cluster-id", "c2tpZHdheS1tb3ZpbmctMQ", "--config", "server.properties"]
    site.run([KAFKA_SCRIPT, "class", "kafka.tools.StorageTool", *formatting])
    hurry = {
        "metadata.log.max.record.bytes.between.snapshots": 1024,
        "log.initial.task.delay.ms": 0,
        "log.flush.start.offset.checkpoint.interval.ms": 100,
        "log.preallocate": "true",
        "log.segment.delete.delay.ms": 600_000,
        "log.segment.bytes": 1 << 20,
    }
    site.start([*START_KAFKA, *(f"--override={name}={value}" for name, value in hurry.items())])
    applications = Applications(site)
    admin = applications.admin
    set_setting(admin, ResourceType.BROKER, "7", "message.max.bytes", "2000000")
    compact_into_short_segments(site, applications)
    done(admin.create_topics([NewTopic("gone"), NewTopic("reborn")]))
    send(applications.producer, "reborn", "first life")
    done(admin.delete_topics(["gone"]))
    applications.work()
    payer = JavaPayer(site, admin, java)
    payer.work()
    wait_for("the start is on disk", lambda: "orders 0 1" in (site.logs / "log-start-offset-checkpoint").read_text())
    on_kafka = site.everything()
    assert on_kafka["ids"]["settings"] == ["-1", "2000000"]

    *_, adopt, serve = documented(IN)
    assert "is locked by another process" in site.run(adopt, status=1)
    site.stop(kill=True)
    assert list(site.logs.glob("__cluster_metadata-0/*[1-9]*-*.checkpoint")) and list(site.logs.glob("gone-0.*-delete"))
    untouched = site.files()
    assert "skidway adopt" in site.run(serve, status=1)
    assert "Would adopt 8 topics" in site.run([*adopt, "--dry-run"])
    assert site.files() == untouched

    assert "Adopted 8 topics, 11 partitions" in site.follow(IN)
    assert site.everything() == on_kafka
    applications.work()
    payer.work()
    done(admin.delete_topics(["reborn"]))
    done(admin.create_topics([NewTopic("reborn", 3, config={"segment.ms": "60000"})]))
    send(Producer(site.client()), "reborn", "second life")
    done(admin.create_partitions([NewPartitions("orders", 3)]))
    set_setting(admin, ResourceType.TOPIC, "orders", "retention.ms", "172800000")
    send(applications.producer, "table", "newest", key="often")
    on_skidway = site.everything()
    site.stop()
    assert not re.search("ERROR|rebuilt", site.output.read_text())

    untouched = site.files()
    assert "Invalid meta.properties version string 'skidway'" in site.run(START_KAFKA, status=1)
    assert site.files() == untouched

    assert "Released 8 topics, 14 partitions" in site.follow(OUT)
    assert site.everything() == on_skidway
    applications.work()
    payer.work()


def test_from_skidway_to_a_kafka_with_a_dynamic_quorum_and_its_metadata_elsewhere(site, request):
    site.configure(
        {"controller.quorum.bootstrap.servers": site.controller, "metadata.log.dir": "metadata", **GROUP_SETTINGS}
    )
    (site.directory / "metadata").mkdir()
    elsewhere = "--metadata-log-dir", "metadata"
    site.start(documented(IN)[-1])
    applications = Applications(site)
    groups = RunningGroups(site)
    request.addfinalizer(groups.close)
    applications.work()
    groups.work()
    on_skidway = site.everything()
    site.stop()

    site.follow(OUT, *elsewhere)
    assert site.everything() == on_skidway
    applications.work()
    groups.work()
    on_kafka = site.everything()
    site.stop()

    assert (site.logs / ".kafka_cleanshutdown").exists()
    site.follow(IN, *elsewhere)
    assert site.everything() == on_kafka
    applications.work()
    groups.work()

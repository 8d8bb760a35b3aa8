"""Groups whose members keep running while Kafka and Skidway take turns on one address."""

from contextlib import ExitStack, closing

from confluent_kafka.admin import AdminClient, NewTopic

from harness.broker import PATIENCE, wait_for
from harness.drivers import Access
from members import Member, await_even_shares
from moving import Site

TOPIC, PARTITIONS = "shared", 2
# For both brokers. The sessions outlast any change of broker.
GROUP_SETTINGS = {
    "group.consumer.heartbeat.interval.ms": 100,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.session.timeout.ms": 240_000,
    "group.consumer.max.session.timeout.ms": 240_000,
}


class RunningGroups(ExitStack):
    """Between them they leave every kind of record that a consumer group has, and every tombstone."""

    def __init__(self, site: Site) -> None:
        super().__init__()
        self.access = Access(site.address)
        self.admin = AdminClient(site.client())
        self.admin.create_topics([NewTopic(TOPIC, PARTITIONS)])[TOPIC].result(PATIENCE)
        self.mixed = [self.join("mixed", "classic", "cooperative-sticky")]
        await_even_shares(self.mixed, PARTITIONS)
        self.mixed.append(self.join("mixed", "consumer", pattern=f"{TOPIC}.*", instance_id="fixed"))
        self.veteran = self.join("returned", "classic", "range")
        await_even_shares(self.mixed, PARTITIONS)
        self.revocations = [member.revocations.copy() for member in self.mixed]

    def join(self, group: str, protocol: str, assignor: str | None = None, **options) -> Member:
        member = Member(
            "librdkafka", self.access, group, TOPIC, assignor, protocol=protocol, session_ms=240_000, **options
        )
        return self.enter_context(closing(member))

    def work(self) -> None:
        """The mixed group has not been disturbed, and the other changes protocol and back."""
        self.await_kinds(mixed="CONSUMER", returned="CLASSIC")
        visitor = self.join("returned", "consumer", pattern=TOPIC)
        await_even_shares([self.veteran, visitor], PARTITIONS)
        visitor.leave()
        await_even_shares([self.veteran], PARTITIONS)
        self.await_kinds(mixed="CONSUMER", returned="CLASSIC")
        await_even_shares(self.mixed, PARTITIONS)
        assert [member.revocations for member in self.mixed] == self.revocations

    def await_kinds(self, **kinds: str) -> None:
        def listed() -> bool:
            groups = self.admin.list_consumer_groups().result(PATIENCE).valid
            return kinds.items() <= {(it.group_id, it.type.name) for it in groups if it.state.name == "STABLE"}

        wait_for(f"the groups are stable as {kinds}", listed, interval=0.1)

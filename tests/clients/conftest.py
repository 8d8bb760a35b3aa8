"""One broker and one process for each client serve the whole run, because a JVM is slow to start.

A test reaches the broker only through `access`. To run tests over TLS or SASL, override that
fixture with one whose `Access` carries each client's security properties.
"""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import pytest

from harness.broker import running_broker
from harness.drivers import CLIENTS, Access, Driver


@pytest.fixture(scope="session")
def plaintext() -> Iterator[Access]:
    """The shared broker, or the Apache Kafka in SKIDWAY_TEST_PEER to check what a test expects."""
    if peer := os.environ.get("SKIDWAY_TEST_PEER"):
        yield Access(peer)
        return
    quick = {"group.min.session.timeout.ms": 1000, "group.initial.rebalance.delay.ms": 0, "log.cleaner.backoff.ms": 100}
    with running_broker(quick) as broker:
        yield Access(broker.address)


@pytest.fixture
def access(plaintext: Access) -> Access:
    return plaintext


@pytest.fixture(scope="session")
def drivers() -> Iterator[dict[str, Driver]]:
    with ExitStack() as stack:
        yield {client: stack.enter_context(closing(Driver(client))) for client in CLIENTS}


@pytest.fixture(params=CLIENTS)
def driver(request: pytest.FixtureRequest, drivers: dict[str, Driver]) -> Driver:
    return drivers[request.param]


@pytest.fixture
def name() -> str:
    """For a topic or a group; no other test has it."""
    return f"test-{uuid.uuid4().hex}"


@pytest.fixture
def new_topic(access: Access, drivers: dict[str, Driver]) -> Callable[..., str]:
    def create(partitions: int = 1, configs: dict[str, str] | None = None) -> str:
        topic = f"test-{uuid.uuid4().hex}"
        drivers["franz-go"].call(access, "create_topic", topic=topic, partitions=partitions, configs=configs or {})
        return topic

    return create

"""One broker and one process for each client serve all tests of a pytest worker.

A test reaches the broker only through `access`. To run tests over TLS or SASL, override that
fixture with one whose `Access` carries each client's security properties.
"""

import os
import uuid
from collections.abc import Callable, Iterator

import pytest

from harness.broker import Fault, running_broker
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
def started_drivers() -> Iterator[dict[str, Driver]]:
    started: dict[str, Driver] = {}
    yield started
    for driver in started.values():
        driver.close()


@pytest.fixture(scope="session")
def driver_of(started_drivers: dict[str, Driver]) -> Callable[[str], Driver]:
    """Any client's shared driver, started when it is first asked for."""

    def find(client: str) -> Driver:
        if client not in started_drivers:
            started_drivers[client] = Driver(client)
        return started_drivers[client]

    return find


@pytest.fixture(scope="module", autouse=True)
def close_producers(started_drivers: dict[str, Driver]) -> Iterator[None]:
    """Or else they would go on trying to reach a file's own broker for the rest of the run."""
    yield
    for client, driver in list(started_drivers.items()):
        try:
            driver.call(Access(""), "close_producers")
        except (Fault, BrokenPipeError):
            # A test has already failed on this driver; the next file gets a new one.
            started_drivers.pop(client).close()


@pytest.fixture(scope="module")
def drivers(driver_of: Callable[[str], Driver]) -> dict[str, Driver]:
    return {client: driver_of(client) for client in CLIENTS}


@pytest.fixture(params=CLIENTS)
def driver(request: pytest.FixtureRequest, driver_of: Callable[[str], Driver]) -> Driver:
    """Each client that has every feature. `features.each_client` widens that."""
    return driver_of(request.param)


@pytest.fixture
def name() -> str:
    """For a topic or a group; no other test has it."""
    return f"test-{uuid.uuid4().hex}"


@pytest.fixture
def new_topic(access: Access, driver_of: Callable[[str], Driver]) -> Callable[..., str]:
    def create(partitions: int = 1, configs: dict[str, str] | None = None) -> str:
        topic = f"test-{uuid.uuid4().hex}"
        driver_of("franz-go").call(access, "create_topic", topic=topic, partitions=partitions, configs=configs or {})
        return topic

    return create

"""What each library lacks. A test that needs it is not made for that library."""

import pytest

from harness.drivers import ALL_CLIENTS

LACKS = {
    "java": set(),
    "librdkafka": set(),
    "franz-go": set(),
    "sarama": {"timestamp type"},
    "kafka-python": {"null header", "writing after a refusal"},
    "aiokafka": {"cooperative-sticky", "IncrementalAlterConfigs"},
    "kafkajs": {"snappy", "lz4", "zstd", "null header", "cooperative-sticky", "IncrementalAlterConfigs"},
}


def has(client: str, feature: str) -> bool:
    return feature not in LACKS[client]


def clients_with(*features: str) -> list[str]:
    return [client for client in ALL_CLIENTS if all(has(client, feature) for feature in features)]


def each_client(*features: str) -> pytest.MarkDecorator:
    """Runs a test with the `driver` of each of the seven clients that has these features."""
    return pytest.mark.parametrize("driver", clients_with(*features), indirect=True)

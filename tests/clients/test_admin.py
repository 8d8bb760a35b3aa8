"""Each library's admin client."""

import pytest

from features import each_client, has
from harness.drivers import Refused, record


@each_client()
def test_the_life_of_a_topic(access, driver, name):
    driver.call(access, "create_topic", topic=name, partitions=2, configs={"retention.ms": "86400000"})
    assert driver.call(access, "list_topics")[name] == 2
    with pytest.raises(Refused, match=r"(?i)already.?exists"):
        driver.call(access, "create_topic", topic=name, partitions=2, configs={})

    driver.call(access, "grow_topic", topic=name, partitions=5)
    assert driver.call(access, "list_topics")[name] == 5
    assert driver.produce(access, name, [record("in a new partition", partition=4)]) == [0]

    driver.call(access, "set_configs", topic=name, configs={"cleanup.policy": "compact,delete"})
    with pytest.raises(Refused, match=r"INVALID_CONFIG|InvalidConfiguration|Invalid value soon"):
        driver.call(access, "set_configs", topic=name, configs={"retention.ms": "soon"})
    configs = driver.call(access, "get_configs", topic=name)
    # The older request replaces all of a topic's settings.
    retention = "86400000" if has(driver.client, "IncrementalAlterConfigs") else "604800000"
    expected = {"retention.ms": retention, "cleanup.policy": "compact,delete", "segment.bytes": "1073741824"}
    assert {key: configs[key] for key in expected} == expected

    driver.call(access, "delete_topic", topic=name)
    assert name not in driver.call(access, "list_topics")


@each_client()
def test_finding_a_time_and_deleting_what_is_before_it(access, driver, new_topic):
    topic = new_topic(configs={"retention.ms": "-1"})
    driver.produce(access, topic, [record(str(time), timestamp=time) for time in (1000, 2000, 3000, 4000)])
    assert driver.call(access, "find_time", topic=topic, partition=0, timestamp=2001) == 2
    assert driver.call(access, "delete_records", topic=topic, partition=0, offset=2) == 2
    assert driver.call(access, "find_time", topic=topic, partition=0, timestamp=1) == 2

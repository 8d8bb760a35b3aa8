"""A distributed Connect worker copies a file to a topic and back, and resumes after `kill -9`."""

from contextlib import contextmanager
from functools import partial

from applications import call_rest, running_application
from harness.broker import wait_for
from harness.cluster import free_port


@contextmanager
def worker(access, name, directory):
    """Gives a function that calls its REST interface, and gives `None` while the worker is not ready for that."""
    url = f"http://127.0.0.1:{free_port('127.0.0.1')}"
    settings = {
        "bootstrap.servers": access.address,
        "group.id": name,
        "listeners": url,
        "exactly.once.source.support": "enabled",
        "plugin.discovery": "service_load",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        "offset.flush.interval.ms": 200,
        "consumer.isolation.level": "read_committed",
        # So that the killed worker is soon forgotten.
        "scheduled.rebalance.max.delay.ms": 0,
        "session.timeout.ms": 10_000,
        "heartbeat.interval.ms": 200,
        "consumer.session.timeout.ms": 10_000,
        "consumer.heartbeat.interval.ms": 200,
    }
    for store in ("config", "offset", "status"):
        settings |= {f"{store}.storage.topic": f"{name}-{store}", f"{store}.storage.replication.factor": 1}

    with running_application("org.apache.kafka.connect.cli.ConnectDistributed", settings, directory) as process:
        rest = partial(call_rest, process, url)
        wait_for("the worker is healthy", lambda: rest("/health"), interval=0.1)
        yield rest


def is_running(rest, connector):
    status = rest(f"/connectors/{connector}/status")
    return status and [task["state"] for task in status["tasks"]] == ["RUNNING"]


def test_connectors_and_their_offsets_outlive_the_worker(access, driver_of, new_topic, name, tmp_path):
    topic = new_topic()
    source, sink = tmp_path / "source", tmp_path / "sink"
    sink.touch()
    connectors = {
        f"{name}-in": {
            "connector.class": "LineSource",
            "file": str(source),
            "topic": topic,
            "exactly.once.support": "required",
        },
        f"{name}-out": {"connector.class": "LineSink", "file": str(sink), "topics": topic},
    }
    lines = [f"line {index}" for index in range(200)]

    def await_copy(rest, count):
        def offsets(connector):
            return [each["offset"] for each in (rest(f"/connectors/{connector}/offsets") or {}).get("offsets", [])]

        wait_for("the sink has every line", lambda: len(sink.read_text().splitlines()) >= count)
        assert sink.read_text().splitlines() == lines[:count]
        read = driver_of("franz-go").consume(access, topic, count, isolation="read_committed")
        assert [item["value"] for item in read] == lines[:count]
        assert wait_for("the source has offsets", lambda: offsets(f"{name}-in")) == [{"lines": count}]

        def has_sink_committed():
            return any(each["kafka_offset"] > read[-1]["offset"] for each in offsets(f"{name}-out"))

        wait_for("the sink has committed", has_sink_committed, interval=0.1)

    source.write_text("\n".join(lines[:120]))
    with worker(access, name, tmp_path) as rest:
        for connector, config in connectors.items():
            wait_for("the connector is made", partial(rest, f"/connectors/{connector}/config", config))
        await_copy(rest, 120)

    source.write_text("\n".join(lines))
    with worker(access, name, tmp_path) as rest:
        await_copy(rest, 200)
        for connector, config in connectors.items():
            stored = wait_for("the worker has the settings", partial(rest, f"/connectors/{connector}/config"))
            assert stored == config | {"name": connector}
            wait_for("the task runs", partial(is_running, rest, connector), interval=0.1)

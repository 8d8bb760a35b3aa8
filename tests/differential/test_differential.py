"""Skidway answers as Kafka does, but for what docs/compatibility.md lists."""

import importlib
import os
import pkgutil
from contextlib import closing
from functools import cache

import pytest

from . import page, report, sequences
from .batches import Batch, Record
from .compare import Difference
from .known import KNOWN, explain
from .pair import KAFKA, SKIDWAY, Pair, Request
from .schemas import apis
from .sequences.records import fetch, produce
from .session import Session

SUBJECTS = [module.name for module in pkgutil.iter_modules(sequences.__path__)]
FIRST_SEED = 1
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SKIDWAY_DIFFERENTIAL_SEEDS", "1")))


@cache
def run(pair: Pair, subject: str, seed: int) -> list[tuple[Difference, Request]]:
    with closing(Session(pair, subject, seed)) as session:
        try:
            importlib.import_module(f".{subject}", sequences.__name__).run(session)
        except Exception as error:
            error.add_note(f"--- the differences so far ---\n{report.describe(unlisted(session.found))}")
            raise
        return session.found


def unlisted(found: list[tuple[Difference, Request]]) -> list[tuple[Difference, Request]]:
    return [(difference, request) for difference, request in found if not explain(difference)]


@pytest.fixture
def first_differences(pair: Pair) -> list[Difference]:
    return [difference for subject in SUBJECTS for difference, _ in run(pair, subject, FIRST_SEED)]


@pytest.mark.parametrize("subject", SUBJECTS)
@pytest.mark.parametrize("seed", SEEDS)
def test_every_difference_is_listed(pair: Pair, subject: str, seed: int) -> None:
    if found := unlisted(run(pair, subject, seed)):
        pytest.fail(report.describe(found), pytrace=False)


def test_every_listed_difference_occurs(first_differences: list[Difference]) -> None:
    assert sorted(page.listed_differences()) == sorted(KNOWN)
    rules = [(name, rule) for name, rules in KNOWN.items() for rule in rules]
    assert [(name, rule) for name, rule in rules if not any(map(rule.covers, first_differences))] == []


@pytest.mark.usefixtures("first_differences")
def test_every_version_that_both_serve_is_exercised(pair: Pair) -> None:
    common = {(api, version) for api in apis() for version in pair.common_versions(api)}
    assert sorted(common - pair.exercised) == []


def test_the_table_is_what_the_brokers_advertise(pair: Pair, request: pytest.FixtureRequest) -> None:
    table = page.table_of(*pair.advertised)
    if request.config.getoption("--write-table"):
        page.write_table(table)
    assert page.written_table() == table, "run scripts/test.sh differential -k table --write-table"
    explained = page.section("What is not served")
    assert [api for api in pair.advertised[KAFKA] if api not in pair.advertised[SKIDWAY] and api not in explained] == []


def test_a_broker_that_has_other_records_ids_or_topics_is_caught(pair: Pair) -> None:
    """Skidway is changed behind the sequence's back."""

    def caught() -> set[str]:
        paths = {difference.path.rpartition(".")[2] for difference, _ in unlisted(session.found)}
        session.found.clear()
        return paths

    with closing(Session(pair, "sabotage", FIRST_SEED)) as session:
        topic = session.new_topic()
        describe = {"Topics": [{"Name": topic}], "AllowAutoTopicCreation": False}
        produce(session, {(topic, 0): Batch()})
        fetch(session, topic)
        assert caught() == set()

        for side in (KAFKA, SKIDWAY):
            data = {"Name": topic, "PartitionData": [{"Records": Batch([Record(value=bytes([side]))])}]}
            pair.call(side, "Produce", 9, Acks=-1, TimeoutMs=60_000, TopicData=[data])
        fetch(session, topic)
        assert caught() == {"Rest"}

        pair.call(SKIDWAY, "DeleteTopics", 5, TopicNames=[topic])
        session.ask("Metadata", 12, **describe)
        assert caught() == {"ErrorCode"}

        pair.call(SKIDWAY, "CreateTopics", 5, Topics=[{"Name": topic, "NumPartitions": 1, "ReplicationFactor": 1}])
        session.ask("Metadata", 12, **describe)
        assert caught() == {"TopicId"}

        pair.open(session.link)[SKIDWAY].send_frame(b"not a request")
        session.ask("DescribeCluster")
        assert [difference.skidway for difference, _ in unlisted(session.found)] == ["closed"]

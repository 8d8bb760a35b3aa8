"""The benchmark scripts measure what they say, and their page tells a miss from a win."""

import json
import os
import time
from argparse import Namespace
from contextlib import closing

import pytest

from benchmarks import (
    batch,
    clean_start,
    compare,
    deletion,
    end_to_end,
    idle_replicas,
    machine,
    measure,
    page,
    placement,
    stuck,
    topics,
    transactions,
)
from benchmarks.results import Results
from benchmarks.rig import Rig
from benchmarks.rows import selected
from benchmarks.targets import GROWTH
from harness.broker import BINARY, Fault, scratch_directory, usable_cores

TRIAL = Namespace(rounds=1, seconds=0.3, fraction=0.01)
ORIGIN = {"date": "2026-01-01", "version": "0.1.0", "machine": "Two cores", "seconds": 4, "errors": []}


@pytest.fixture
def rig():
    with scratch_directory() as directory:
        yield Rig(BINARY, directory, usable_cores())


@pytest.fixture
def server(rig):
    with rig.skidway() as server:
        server.start()
        yield server


def page_of(directory, rows):
    (directory / "compare.json").write_text(json.dumps({name: ORIGIN | row for name, row in rows.items()}))
    page.write(directory)
    return (directory / "README.md").read_text()


def cells(text, title):
    line = next(line for line in text.splitlines() if line.startswith(f"| {title}  "))
    return [cell.strip() for cell in line.split("|")[2:-1]]


@pytest.mark.parametrize(("ours", "verdict"), [(300, "met"), (299, "**MISSED**")])
def test_a_rate_is_held_to_its_ratio(tmp_path, ours, verdict):
    samples = {"skidway": [{"mib_per_second": ours}], "kafka": [{"mib_per_second": 100}]}
    assert cells(page_of(tmp_path, {"java": {"samples": samples}}), "Default Java producers")[-1] == verdict


@pytest.mark.parametrize(("kafkas", "verdict"), [(4.9, "met"), (4.7, "**MISSED**")])
def test_kafkas_latency_must_be_a_fifth_above_ours(tmp_path, kafkas, verdict):
    samples = {"skidway-idle": [{"mean_ms": 4}], "kafka-idle": [{"mean_ms": kafkas}]}
    text = page_of(tmp_path, {"end-to-end": {"samples": samples}})
    assert cells(text, "`EndToEndLatency`, 2,000 partitions")[-1] == verdict


@pytest.mark.parametrize(
    ("ms", "errors", "verdict"), [(500, [], "met"), (501, [], "**MISSED**"), (1, ["it ended"], "**FAILED**")]
)
def test_a_start_is_held_to_an_absolute_target(tmp_path, ms, errors, verdict):
    text = page_of(tmp_path, {"clean-start": {"samples": {"10000": [{"serving_ms": ms}]}, "errors": errors}})
    assert cells(text, "Start with 10,000 partitions, until one serves")[-2:] == ["≤ 500 ms", verdict]


def test_a_file_that_lacks_rows_and_figures_still_gives_a_page(tmp_path):
    text = page_of(
        tmp_path, {"bulk": {"samples": {"skidway": [{"mib_per_second": 1}], "fio": [{"mib_per_second": 2}]}}}
    )
    assert cells(text, "Default Java producers")[-1] == "not measured"
    assert "targets: 1 missed, " in text
    assert "Memory under each load" not in text


def test_the_page_has_the_peak_of_each_load(tmp_path):
    rounds = [{"before_mib": 30, "peak_mib": peak} for peak in (200, 400, 300)]
    text = page_of(tmp_path, {"connections": {"samples": {"skidway": rounds}}})
    assert "| `connections` | 30 (30 to 30) | 300 (200 to 400) |" in text


def test_figures_from_several_commits_each_name_their_own(tmp_path):
    rates = {"samples": {side: [{"mib_per_second": 1, "batches_per_second": 1}] for side in ("skidway", "kafka")}}
    later = {"version": "0.1.0 bbbbbbb", "date": "2026-02-02", "io": "portable", "io_reason": "denied"}
    assert "| Measured" not in page_of(tmp_path, {"java": rates, "small": rates})
    text = page_of(tmp_path, {"java": rates, "bulk": rates, "small": rates | later})
    assert cells(text, "Default Java producers")[-1] == "0.1.0, 2026-01-01"
    assert cells(text, "Small requests")[-1] == "0.1.0 bbbbbbb, 2026-02-02"
    assert (
        "Rows small: Skidway 0.1.0 bbbbbbb on 2026-02-02, in windows of 4 s. It chose the portable host (denied)"
        in text
    )
    assert "bbbbbbb, 2026-02-02" in (tmp_path / "headline.svg").read_text()


@pytest.mark.parametrize(
    ("low", "high", "verdict"), [(-1.9, 1, "met"), (-2.1, 1, "**too noisy to tell**"), (-5, -2.1, "**MISSED**")]
)
def test_the_recorders_target_is_met_only_beyond_the_noise(tmp_path, low, high, verdict):
    change = {"off": 100, "on": 99, "percent": -1, "low": low, "high": high}
    text = page_of(tmp_path, {"recorder": {"samples": {"produced": [change]}}})
    line = next(line for line in text.splitlines() if line.startswith("| Requests a second"))
    assert line.split("|")[-2].strip() == verdict


def test_a_sweep_is_published_beside_the_rows_that_were_not_measured(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "SWEPT_RATES", "100,200")
    monkeypatch.setattr(machine, "settle", lambda *_: None)
    page_of(tmp_path, {"tail": {"samples": {"skidway": [{"publish_p99": 7}]}}})
    (tmp_path / "runs").mkdir()
    for name in ("tail.skidway.json", "sweep.kafka.json"):
        (tmp_path / "runs" / name).write_text("earlier")
    options = Namespace(only=["sweep"], brokers=["skidway"], override=[], rounds=2, seconds=0.1, no_cache_fill=True)
    results = Results(tmp_path, "compare")
    with closing(compare.Comparison(rig, options, results)) as comparison:
        list(comparison.run())
        comparison.publish_runs(tmp_path)
    results.save()
    page.write(tmp_path)

    text = (tmp_path / "README.md").read_text()
    assert not results.has_new_errors()
    assert cells(text, "100 MiB/s, publish p99")[1] == "7"
    assert sorted(path.name for path in (tmp_path / "runs").iterdir()) == ["sweep.skidway.json", "tail.skidway.json"]
    assert " to " in cells(text, "200")[1]
    assert (tmp_path / "reports/sweep/publish-p99-against-rate.svg").read_text().count("<circle") == 4
    assert str(rig.directory) not in (tmp_path / "reports/sweep/index.html").read_text()


def test_a_row_brings_the_one_that_it_is_read_against():
    assert [row.name for row in selected(["tls"])] == ["bulk", "tls"]


def test_cpu_time_counts_work_and_not_sleep():
    before = machine.cpu_seconds_of(os.getpid())
    time.sleep(0.3)
    until = time.thread_time() + 0.05
    while time.thread_time() < until:
        pass
    assert 0.05 <= machine.cpu_seconds_of(os.getpid()) - before < 0.3


def test_a_refusal_is_not_taken_for_success(server):
    topics.create(server.port, ["there"], 2)
    topics.write_to_each([server.port], "there", 2)
    good = batch.of_one(b"value")
    assert topics.produce(server.port, "there", [1, 2], good) == {1: 1}
    assert topics.produce(server.port, "there", [0], good.replace(b"value", b"other")) == {}
    with pytest.raises(Fault, match="refused to create there"):
        topics.create(server.port, ["there"], 1)
    with pytest.raises(Fault, match="did not delete"):
        topics.delete(server.port, "absent")


def test_a_start_that_lost_a_record_fails(server):
    topics.create(server.port, [clean_start.TOPIC], 5)
    topics.write_to_each([server.port], clean_start.TOPIC, 5)
    sample = clean_start.restart(server, 5, records=5)
    assert 0 < sample["serving_ms"] < sample["start_ms"]
    with pytest.raises(Fault, match="8 records were acknowledged, and 7 are there"):
        clean_start.restart(server, 5, records=7)


def test_each_placement_is_measured(rig):
    samples = dict(placement.measure(rig, [], seconds=0.2, rounds=1))
    assert list(samples) == ["local", "remote", "half"]
    assert all(sample["cpu_us"] > 0 for sample in samples.values())


def test_transactions_are_counted_and_timed(rig):
    [(name, sample)] = transactions.measure(rig, ["skidway"], [], measure.Length(1.5), rounds=1, warmup=0)
    assert name == "skidway" and sample["transactions_per_second"] > 0
    assert 0 < sample["commit_p50"] <= sample["commit_p99"]


def test_kafkas_tool_is_understood(server):
    sample = end_to_end.measure(server, end_to_end.topic_with(server, 3), seconds=0.02)
    assert sample["mean_ms"] > 0 and sample["cpu_us"] > 0


@pytest.mark.parametrize(
    ("row", "module"), [("deletion", deletion), ("idle-replicas", idle_replicas), ("stuck", stuck)]
)
def test_a_row_of_growth_gives_every_figure_that_the_page_wants(rig, row, module):
    samples = dict(module.measure(rig, TRIAL))
    lines = [line for line in GROWTH if line.row == row]
    assert lines
    assert all(samples[side][line.metric] > 0 for line in lines for side in (line.ours, line.theirs))

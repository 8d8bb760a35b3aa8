"""A real Prometheus scrapes a broker, and answers the queries of the dashboard and the alert rules."""

import functools
import json
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import pytest

from harness.broker import BINARY, PATIENCE, ROOT, running_broker, tied_to_us, wait_for
from harness.cluster import free_port
from tools import run

MONITORING = ROOT / "packaging" / "monitoring"
ODD_GROUP = 'a "group"\\ of\ntwo lines, {ü}'
# Not through a proxy that the environment may name.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url):
    with OPENER.open(url, timeout=PATIENCE) as response:
        return response.read().decode()


@pytest.fixture(scope="module")
def admin():
    """The admin listener of a broker that has seen records, an error and a group that is behind."""
    with running_broker({"skidway.admin.listener": "127.0.0.1:0", "group.initial.rebalance.delay.ms": 0}) as broker:

        def skidway(*arguments, **options):
            return run([str(BINARY), *arguments, "--bootstrap-server", broker.address], **options).stdout

        skidway("topics", "--create", "--topic", "orders", "--config", "max.message.bytes=1000")
        skidway("produce", "--topic", "orders", stdin="a\nb\nc\n")
        skidway("produce", "--topic", "orders", stdin="x" * 2000 + "\n", status=1)
        skidway("consume", "--topic", "orders", "--group", ODD_GROUP, "--from-beginning", "--max-messages", "1")
        yield wait_for("the log names it", lambda: re.search(r"http://(\S+)", broker.log_path.read_text()))[1]


@pytest.fixture(scope="module")
def prometheus(admin, tmp_path_factory):
    """Calls the API of a Prometheus that has scraped the broker a few times."""
    directory = tmp_path_factory.mktemp("prometheus")
    config = {
        "global": {"scrape_interval": "1s"},
        "rule_files": [str(MONITORING / "alerts.yml")],
        "scrape_configs": [{"job_name": "skidway", "static_configs": [{"targets": [admin]}]}],
    }
    (directory / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port('127.0.0.1')}"

    def call(path, **parameters):
        return json.loads(get(f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def time_of_a_good_scrape():
        assert process.poll() is None, "Prometheus has stopped"
        try:
            return call("query", query="timestamp(up) and up == 1 and sum_over_time(up[1m]) >= 3")["result"]
        except urllib.error.URLError:
            return None

    command = ["prometheus", f"--config.file={directory}/prometheus.yml", f"--storage.tsdb.path={directory}/data"]
    with subprocess.Popen(tied_to_us([*command, f"--web.listen-address={address}"])) as process:
        try:
            [scrape] = wait_for("Prometheus has scraped the broker", time_of_a_good_scrape)
            # On a busy machine a later scrape may time out, which makes every series stale.
            yield functools.partial(call, time=scrape["value"][1])
        finally:
            process.kill()


def assert_selects_only_what_exists(prometheus, query):
    """Prometheus answers a query about a misspelt metric or label with nothing, so each is tried alone."""
    prometheus("query", query=query)
    without_lists = re.sub(r"\b(by|on|group_left) \([^)]*\)|\b(and|or|unless|offset 1m)\b", "", query)
    selectors = re.findall(r"\b[a-z][a-z_]*\b(?:\{[^}]*\}|(?!\s*\())", without_lists)
    assert selectors, query
    for selector in selectors:
        assert prometheus("query", query=selector)["result"], f"{selector} in {query}"


def test_promtool_finds_nothing_to_object_to(admin):
    run(["promtool", "check", "metrics"], stdin=get(f"http://{admin}/metrics"))
    run(["promtool", "check", "rules", str(MONITORING / "alerts.yml")])


def test_a_group_keeps_its_name_and_its_lag(prometheus):
    [sample] = prometheus("query", query="skidway_group_lag_records")["result"]
    assert (sample["metric"]["group"], sample["metric"]["topic"], sample["value"][1]) == (ODD_GROUP, "orders", "2")


def test_every_panel_has_data_with_the_labels_of_its_legend(prometheus):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    assert panels
    for target in (target for panel in panels for target in panel["targets"]):
        query = target["expr"].replace("$instance", ".+")
        query = query.replace("$__rate_interval_ms", "60000").replace("$__rate_interval", "1m")
        assert_selects_only_what_exists(prometheus, query)
        series = prometheus("query", query=query)["result"]
        assert series, query
        assert set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) <= set(series[0]["metric"]), query


def test_every_alert_rests_on_real_metrics(prometheus):
    [group] = prometheus("rules")["groups"]
    assert group["rules"]
    # This node has no quorum, TLS or chosen topic. Other tests ask for those metrics.
    for rule in group["rules"]:
        if not re.search("NoQuorum|NodesDown|Certificate|PartitionStuck", rule["name"]):
            assert_selects_only_what_exists(prometheus, rule["query"])


def test_each_alert_fires_for_its_fault_alone(tmp_path):
    """Series are in promtool's notation, a sample a minute. Each fault replaces some of a healthy broker's."""
    produce = 'skidway_request_seconds_bucket{request="Produce",le="%s"}'
    errors = 'skidway_request_errors_total{request="Produce",error="CORRUPT_MESSAGE"}'
    healthy = {
        'up{job="skidway"}': "1x60",
        'skidway_info{cluster_id="c"}': "1x60",
        "skidway_quorum_lease": "1x60",
        'skidway_nodes{state="up"}': "3x60",
        'skidway_nodes{state="down"}': "0x60",
        "skidway_leaderless_partitions": "0x60",
        "skidway_lost_partitions": "0x60",
        "skidway_damaged_partitions": "0x60",
        "skidway_mended_segments_total": "2x60",
        "skidway_differing_partitions": "0x58 1 1",
        "skidway_scrub_period_seconds": "1000x60",
        "skidway_scrub_age_seconds": "900x60",
        "skidway_group_lag_complete": "1x60",
        "skidway_offline_partitions": "0x60",
        "skidway_under_replicated_partitions": "0x60",
        "skidway_under_min_isr_partitions": "0x60",
        "skidway_partition_end_offset": "5+10x60",
        "skidway_partition_high_watermark": "0+10x60",
        "skidway_partition_leader": "1x60",
        "skidway_certificate_expiry_time_seconds": "9999999x60",
        "skidway_disk_stall_seconds": "0x60",
        "skidway_disk_size_bytes": "1000x60",
        "skidway_disk_available_bytes": "200x60",
        "skidway_disk_reserve_bytes": "10x60",
        errors: "0+5x60",
        'skidway_request_seconds_count{request="Produce"}': "0+1000x60",
        produce % "0.1": "0+995x60",
        produce % "1": "0+1000x60",
        produce % "+Inf": "0+1000x60",
        "skidway_core_stall_seconds_sum": "0+3x60",
        "skidway_group_lag_seconds": "500x60",
    }
    faults = {
        "SkidwayDown": {'up{job="skidway"}': "0x60"},
        "SkidwayNoQuorum": {"skidway_quorum_lease": "0x60"},
        "SkidwayNodesDown": {'skidway_nodes{state="down"}': "1x60"},
        "SkidwayPartitionsLeaderless": {"skidway_leaderless_partitions": "1x60"},
        "SkidwayPartitionsLost": {"skidway_lost_partitions": "1x60"},
        "SkidwayPartitionsDamaged": {"skidway_damaged_partitions": "1x60"},
        "SkidwayDamageMended": {"skidway_mended_segments_total": "0x30 1x29"},
        "SkidwayReplicasDiffer": {"skidway_differing_partitions": "1x60"},
        "SkidwayScrubOverdue": {"skidway_scrub_age_seconds": "900+60x60"},
        "SkidwayLagUnknown": {"skidway_group_lag_complete": "0x60"},
        "SkidwayPartitionsOffline": {"skidway_offline_partitions": "1x60"},
        "SkidwayUnderReplicated": {"skidway_under_replicated_partitions": "1x60"},
        "SkidwayTooFewInSync": {"skidway_under_min_isr_partitions": "1x60"},
        "SkidwayPartitionStuck": {"skidway_partition_high_watermark": "0x60"},
        "SkidwayCertificateExpiring": {"skidway_certificate_expiry_time_seconds": "86400x60"},
        "SkidwayCertificateExpired": {"skidway_certificate_expiry_time_seconds": "1x60"},
        "SkidwayDiskHangs": {"skidway_disk_stall_seconds": "0+60x60"},
        "SkidwayDiskFull": {"skidway_disk_available_bytes": "200x59 10"},
        "SkidwayDiskFilling": {"skidway_disk_available_bytes": "200-1x60"},
        "SkidwayProduceErrors": {errors: "0+20x60"},
        "SkidwayProduceSlow": {produce % "0.1": "0+900x60"},
        "SkidwayCoreStalling": {"skidway_core_stall_seconds_sum": "0+12x60"},
        "SkidwayGroupBehind": {"skidway_group_lag_seconds": "700x60"},
    }
    assert set(faults) == set(re.findall(r"- alert: (\w+)", (MONITORING / "alerts.yml").read_text()))

    def case(series, alerts):
        firing = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "1h",
            "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts],
        }
        inputs = [{"series": name, "values": values} for name, values in series.items()]
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}

    cases = [case(healthy, []), *(case(healthy | changes, [alert]) for alert, changes in faults.items())]
    path = tmp_path / "alerts.test.yml"
    path.write_text(json.dumps({"rule_files": [str(MONITORING / "alerts.yml")], "tests": cases}))
    run(["promtool", "test", "rules", str(path)])


def test_a_misspelt_query_would_be_noticed(prometheus):
    for query in ["sum(rate(skidway_sent_byte_total[1m]))", 'up and skidway_request_seconds_count{request="produce"}']:
        with pytest.raises(AssertionError):
            assert_selects_only_what_exists(prometheus, query)


def test_the_manual_lists_exactly_the_metrics_that_exist(admin):
    served = set(re.findall(r"^# TYPE (\w+)", get(f"http://{admin}/metrics"), re.MULTILINE))
    manual = (ROOT / "docs" / "metrics.md").read_text().split("\n## Only in a cluster\n")[0]
    assert set(re.findall(r"`((?:skidway|process)_\w+)`", manual)) == served

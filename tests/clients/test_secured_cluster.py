"""Runs the manual's secured cluster and its rolling restart as they are written."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.request

from harness.broker import BINARY, PATIENCE, ROOT, scratch_directory
from harness.cluster import free_port

# Each machine is a directory.
STAND_INS = {
    "ssh": r"""
        export MACHINE=$MACHINES/$1
        shift
        mkdir -p "$MACHINE/etc/skidway"
        relocate() { sed -E "s,/(etc|var/lib)/skidway,$MACHINE&,g; s/ -[gu] skidway//"; }
        relocate | bash -c "$(relocate <<<"$*")"
    """,
    "sudo": 'exec "$@"',
    "systemctl": r"""
        if [[ $1 == restart ]]; then
            pid=$(<"$MACHINE/pid")
            kill "$pid"
            while [[ -e /proc/$pid/fd/1 ]]; do sleep 0.05; done
        fi
        skidway serve --config "$MACHINE/etc/skidway/server.properties" </dev/null &>>"$MACHINE/log" &
        echo $! >"$MACHINE/pid"
    """,
}

AFTERWARDS = """
skidway consume --command-config shop.properties --topic orders --from-beginning --exit-at-end
skidway topics --command-config shop.properties --create --topic other 2>refusal || true
echo "another secret, of the right length" >wrong
ssh "${hosts[0]}" "install /dev/stdin /etc/skidway/secret" <wrong
ssh "${hosts[0]}" skidway doctor --json --cores 999 --config /etc/skidway/server.properties >doctor.json || true
ssh "${hosts[1]}" skidway doctor --json --cores 999 --config /etc/skidway/server.properties >sound.json || true
"""


def commands_of(page):
    return "".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE))


def days_left(admin):
    """Of each certificate, by the first word of its name."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"{admin}/metrics", timeout=PATIENCE
    ) as page:
        found = re.findall(r'skidway_certificate_expiry_time_seconds{.*"CN=(\w+).*} (\d+)', page.read().decode())
    return {name: round((int(at) - time.time()) / 86400) for name, at in found}


def test_the_example_gives_a_locked_cluster_that_outlasts_a_rolling_restart():
    script = commands_of("secured-cluster.md") + commands_of("upgrading.md") + AFTERWARDS
    script = script.replace("192.0.2.", f"127.251.{os.getpid() % 250}.")
    for port in ("9092", "9093"):
        script = script.replace(f":{port}", f":{free_port('127.0.0.1')}")
    with scratch_directory() as directory:
        tools, desk = directory / "bin", directory / "desk"
        for path in (tools, desk):
            path.mkdir()
        (tools / "skidway").symlink_to(BINARY.resolve())
        for name, body in STAND_INS.items():
            (tools / name).write_text(f"#!{shutil.which('bash')} -e\n{body}\n")
            (tools / name).chmod(0o755)
        environment = {"PATH": f"{tools}:{os.environ['PATH']}", "MACHINES": directory, "SKIDWAY_JOURNAL_BYTES": "1M"}
        with subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=desk,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as shell:
            try:
                output = shell.communicate(timeout=4 * PATIENCE)[0]
                logs = [path.read_text() for path in directory.glob("*/log")]
                assert shell.returncode == 0, "\n".join([output, *logs])
                days = days_left(re.findall(r"http://\S+", logs[0])[-1])
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
        assert days == {"node": 365, "skidway": 3650}
        assert output.count("the first order\n") == 2 and output.count(" may be stopped.") == 3, output
        assert [log.count("shut down cleanly") for log in logs] == [1, 1, 1]
        assert "AUTHORIZATION_FAILED" in (desk / "refusal").read_text()

        def verdicts(name, subject):
            return [
                it["verdict"] for it in json.loads((desk / name).read_text())["findings"] if it["subject"] == subject
            ]

        assert verdicts("doctor.json", "nodes") == ["failure"] * 2
        for subject in ("listener", "secret", "certificate", "nodes"):
            assert set(verdicts("sound.json", subject)) == {"fine"}, (desk / "sound.json").read_text()

"""Runs Apache Kafka's command-line tools, and kcat."""

import subprocess
import tempfile

from harness.broker import PATIENCE
from harness.drivers import KAFKA_SCRIPT, Access


def run(command: list[str], stdin: str = "", status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=PATIENCE, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def kafka_tool(access: Access, tool: str, *arguments: str, stdin: str = "", status: int = 0) -> str:
    """Gives its stdout. Some tools exit with 0 after an error, so a stack trace fails too."""
    with tempfile.NamedTemporaryFile("w") as config:
        config.writelines(f"{key}={value}\n" for key, value in access.security.get("java", {}).items())
        config.flush()
        connection = ["--bootstrap-server", access.address, "--command-config", config.name]
        done = run([KAFKA_SCRIPT, tool, *connection, *arguments], stdin, status)
    assert status != 0 or "\tat " not in done.stdout + done.stderr, done.stdout + done.stderr
    return done.stdout


def kcat(access: Access, *arguments: str, stdin: str = "") -> str:
    properties = [f"-X{key}={value}" for key, value in access.properties("librdkafka").items()]
    return run(["kcat", *properties, *arguments], stdin).stdout

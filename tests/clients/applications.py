"""Runs a Java application on Kafka's class path."""

import json
import os
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.broker import PATIENCE, tied_to_us
from harness.drivers import KAFKA_SCRIPT, LIBRARY_PATHS

# Not through a proxy that the environment may name.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def running_application(main: str, settings: Mapping[str, object], directory: Path) -> Iterator[subprocess.Popen[str]]:
    """Its one argument is a file of the settings. It ends with `kill -9`, and must not have ended by itself."""
    file = directory / "application.properties"
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    command = tied_to_us([KAFKA_SCRIPT, "class", main, str(file)])
    # A killed JVM leaves the native libraries that it unpacked.
    environment = os.environ | LIBRARY_PATHS | {"JDK_JAVA_OPTIONS": f"-Djava.io.tmpdir={directory}"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process
            assert process.poll() is None, f"{main} has stopped"
        finally:
            process.kill()


def call_rest(process: subprocess.Popen[str], url: str, path: str, body: object = None) -> Any:
    """A GET, or a PUT of `body`. Gives `None` while the application is not ready for that."""
    assert process.poll() is None, "the application has stopped"
    content = json.dumps(body).encode() if body else None
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(url + path, content, headers, method="PUT" if body else "GET")
    try:
        with OPENER.open(request, timeout=PATIENCE) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        assert error.code in (404, 409, 503), error.read()
    except urllib.error.URLError as error:
        assert isinstance(error.reason, ConnectionRefusedError), error
    return None

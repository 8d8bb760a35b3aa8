"""Runs a Java application on Kafka's class path."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from harness.broker import tied_to_us
from harness.drivers import KAFKA_SCRIPT, LIBRARY_PATHS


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

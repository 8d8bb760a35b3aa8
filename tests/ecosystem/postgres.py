"""A PostgreSQL of the test's own, with logical decoding."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.broker import PATIENCE, tied_to_us, wait_for
from harness.cluster import free_port

HOST, USER = "127.0.0.1", "postgres"


def program(name: str) -> str:
    return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")))


@dataclass(frozen=True)
class Postgres:
    port: int

    def _client(self, name: str) -> list[str]:
        return [program(name), "--host", HOST, "--port", str(self.port), "--username", USER, "--quiet"]

    def is_ready(self) -> bool:
        return subprocess.run(self._client("pg_isready"), check=False).returncode == 0

    def run(self, *statements: str) -> None:
        """Each in a transaction of its own."""
        command = [*self._client("psql"), "--no-psqlrc", "--set", "ON_ERROR_STOP=1"]
        subprocess.run(command, input=";\n".join(statements), text=True, check=True, timeout=PATIENCE)


@contextmanager
def running_postgres() -> Iterator[Postgres]:
    # It refuses to run as root, and its own user may not be able to enter the checkout.
    owner = USER if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        if owner:
            shutil.chown(directory, owner)
        initdb = [program("initdb"), "--username", USER, "--auth", "trust", "--encoding", "UTF8", "--no-sync", "data"]
        subprocess.run(initdb, user=owner, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        postgres = Postgres(free_port(HOST))
        settings = ["--wal_level=logical", f"--listen_addresses={HOST}", "--unix_socket_directories="]
        command = [program("postgres"), "-D", "data", "-p", str(postgres.port), *settings]
        with subprocess.Popen(tied_to_us(command), user=owner, cwd=directory) as process:
            try:
                wait_for("PostgreSQL is ready", postgres.is_ready, interval=0.1)
                yield postgres
            finally:
                process.send_signal(signal.SIGQUIT)

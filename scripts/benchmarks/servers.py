"""Skidway and Apache Kafka as processes that are held to their cores and can be paused."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Self, TypeVar

from harness.broker import PATIENCE, ROOT, Fault, tied_to_us, wait_for
from harness.certificates import Authority

from . import machine, wire

T = TypeVar("T")

KAFKA_SCRIPT = ROOT / "scripts" / "kafka.sh"

KAFKA_TUNING = (
    "num.network.threads=1",
    "num.io.threads=4",
    "socket.send.buffer.bytes=-1",
    "socket.receive.buffer.bytes=-1",
)
# Large regions keep a 512 KiB request from being a humongous object.
KAFKA_JVM_TUNING = (
    "-Xms2g -Xmx2g -XX:+AlwaysPreTouch -XX:+UseG1GC -XX:MaxGCPauseMillis=20 "
    "-XX:InitiatingHeapOccupancyPercent=35 -XX:G1HeapRegionSize=16M"
)
# A pause must not look like a crash.
KAFKA_ALONE = (*KAFKA_TUNING, "broker.session.timeout.ms=86400000")
# A deleted topic must free the disk before the next run.
KAFKA_BETWEEN_RUNS = ("log.segment.delete.delay.ms=500", "log.initial.task.delay.ms=5000")


def free_ports(count: int) -> list[int]:
    with ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def kafka_provenance(warmup_seconds: float, cache_filled: bool) -> dict[str, object]:
    libraries = Path(machine.output_of(KAFKA_SCRIPT, "classpath").strip()).parent
    return {
        "kafka": next(libraries.glob("kafka-clients-*.jar")).stem.removeprefix("kafka-clients-"),
        "java": machine.output_of("java", "--version").splitlines()[0],
        "kafka_warmup_seconds": warmup_seconds,
        "cache_filled": cache_filled,
    }


class Server:
    """A broker with a data directory of its own. Leaving the `with` block removes both."""

    label: str

    def __init__(self, parent: Path, cores: list[int]) -> None:
        self.directory = Path(tempfile.mkdtemp(dir=parent))
        self.data = self.directory / "data"
        self.cores = cores
        self.core_list = ",".join(map(str, cores))
        self.port, self.controller_port, self.admin_port, self.tls_port = free_ports(4)
        self.address = f"127.0.0.1:{self.port}"
        self.command: list[str] = []
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.stop(signal.SIGKILL)
        # A file system that discards waits for the disk at every file, and there can be tens of thousands.
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(shutil.rmtree, [path for path in self.data.glob("*") if path.is_dir()]))
        shutil.rmtree(self.directory)

    def offer_tls(self) -> None:
        """Before the start: adds an SSL listener, with the same settings for either broker."""
        authority = Authority(self.directory)
        listeners = [f"PLAINTEXT://{self.address}", f"SSL://127.0.0.1:{self.tls_port}", *self._inner_listeners()]
        store = authority.issue("broker", "/CN=broker")
        for setting in (f"listeners={','.join(listeners)}", "ssl.keystore.type=PEM", f"ssl.keystore.location={store}"):
            self.command += ["--override", setting]
        trust = f"security.protocol=SSL\nssl.truststore.location={authority.certificate}\n"
        (self.directory / "client.properties").write_text(trust)

    def _inner_listeners(self) -> list[str]:
        return []

    def connection(self, tls: bool) -> list[str]:
        """The flags with which a `skidway` command reaches it."""
        if not tls:
            return ["--bootstrap-server", self.address]
        properties = str(self.directory / "client.properties")
        return ["--bootstrap-server", f"127.0.0.1:{self.tls_port}", "--command-config", properties]

    @property
    def process(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            log = (self.directory / "log").read_text(errors="replace").strip().splitlines()
            raise Fault(f"{self.label} is not running; its log ends: {' | '.join(log[-3:])}")
        return self._process

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, is_ready: Callable[[], object] | None = None) -> float:
        """Returns the seconds from launch until it is ready."""
        launched = self.launch()
        self.wait_until_ready(is_ready)
        return time.monotonic() - launched

    def launch(self) -> float:
        """Returns the time at which the broker's own process began."""
        launched = time.monotonic()
        with (self.directory / "log").open("ab") as log:
            command = tied_to_us(["taskset", "--cpu-list", self.core_list, *self.command])
            self._process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        return self._wait_for_launch() or launched

    def wait_until_ready(self, is_ready: Callable[[], object] | None = None) -> None:
        """By default, until a Metadata request is answered."""
        self.wait_until(is_ready or (lambda: wire.ask(self.port, wire.METADATA_OF_NO_TOPICS)))

    def wait_until(self, probe: Callable[[], T | None], interval: float = 0.001) -> T:
        """By default it polls closely enough to time a start. It fails at once if the broker has ended."""
        deadline = time.monotonic() + 3 * PATIENCE
        while not (value := probe()):
            if self.process and time.monotonic() > deadline:
                raise Fault(f"{self.label} did not become ready")
            time.sleep(interval)
        return value

    def _wait_for_launch(self) -> float | None:
        return None

    def stop(self, how: signal.Signals) -> None:
        if self._process is not None and self._process.poll() is None:
            os.killpg(self._process.pid, how)
            self._process.wait(PATIENCE)

    def pause(self) -> None:
        if self.is_running():
            self.process.send_signal(signal.SIGSTOP)

    @contextmanager
    def awake(self) -> Iterator[None]:
        """Lets a paused broker run, and pauses it again."""
        self.process.send_signal(signal.SIGCONT)
        try:
            yield
        finally:
            self.pause()

    def wait_for_deletions(self) -> None:
        with suppress(Fault):
            wait_for("the topics are gone", lambda: not any(self.data.glob("*bench-*")))
        # Blocks are freed when their file is closed, which must not be left until the next row.
        deadline = time.monotonic() + 2
        while self._has_deleted_topic_open() and time.monotonic() < deadline:
            time.sleep(0.01)
        machine.flush()

    def _has_deleted_topic_open(self) -> bool:
        for descriptor in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with suppress(OSError):
                if descriptor.readlink().parent.name.startswith("bench-"):
                    return True
        return False

    def metrics(self) -> str:
        with closing(HTTPConnection("127.0.0.1", self.admin_port, timeout=PATIENCE)) as admin:
            admin.request("GET", "/metrics")
            answer = admin.getresponse()
            if answer.status != 200:
                raise Fault(f"/metrics answered {answer.status}")
            return answer.read().decode()

    def resident_mib(self) -> float:
        return machine.bytes_in(f"/proc/{self.process.pid}/status", "VmRSS") / machine.MIB

    def peak_mib(self) -> float:
        """The most that was resident since the start, or since `forget_peak`."""
        return machine.bytes_in(f"/proc/{self.process.pid}/status", "VmHWM") / machine.MIB

    def forget_peak(self) -> None:
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def cpu_seconds(self) -> float:
        return machine.cpu_seconds_of(self.process.pid)


class Skidway(Server):
    label = "Skidway"

    def __init__(self, binary: Path, parent: Path, cores: list[int], overrides: Sequence[str] = ()) -> None:
        super().__init__(parent, cores)
        self.command = [str(binary), "serve", "--data-dir", str(self.data), "--listen", self.address]
        self.command += ["--cores", self.core_list, "--admin", f"127.0.0.1:{self.admin_port}"]
        self.command += [word for setting in overrides for word in ("--override", setting)]


class Kafka(Server):
    label = "Apache Kafka"

    def __init__(
        self, parent: Path, cores: list[int], jvm_options: str, overrides: Sequence[str] = KAFKA_ALONE
    ) -> None:
        super().__init__(parent, cores)
        self.command = ["env", f"KAFKA_OPTS={jvm_options}", str(KAFKA_SCRIPT), "start", "--data-dir", str(self.data)]
        self.command += ["--port", str(self.port), "--controller-port", str(self.controller_port)]
        self.command += [word for setting in (*overrides, *KAFKA_BETWEEN_RUNS) for word in ("--override", setting)]

    def _inner_listeners(self) -> list[str]:
        return [f"CONTROLLER://127.0.0.1:{self.controller_port}"]

    def offer_tls(self) -> None:
        super().offer_tls()
        self.command += [
            "--override",
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT",
        ]

    def _wait_for_launch(self) -> float:
        """The script first formats the directory, which is no part of Kafka's start."""
        wait_for("Kafka is launched", lambda: Path(f"/proc/{self.process.pid}/comm").read_text() == "java\n")
        return time.monotonic()

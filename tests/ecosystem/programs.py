"""Runs what `scripts/install-ecosystem.sh` installs, and reads what it writes."""

import re
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from harness.broker import ROOT, TARGET, tied_to_us, wait_for

INSTALLED = TARGET / "ecosystem"
JVM_OPTIONS = ["-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"]
# What Connect says of its own ways, whichever broker it has.
CONNECT_ROUTINE = ["Catching up to assignment's config offset"]
# What a client says while its broker is down.
OUTAGE = [r"NetworkClient\)$", "Got error produce response", "Received invalid metadata error"]
# What a broker says on a busy machine.
SLOWNESS = ["a request was slow"]

T = TypeVar("T")


def eventually(what: str, probe: Callable[[], T | None]) -> T:
    """These programs are slow to start, and to notice that one of their kind has died."""
    return wait_for(what, probe, interval=0.2, patience=120)


@contextmanager
def running_java(arguments: Sequence[object], log: Path, java: Path | str = "java") -> Iterator[subprocess.Popen[str]]:
    """It ends with `kill -9`, and must not have ended by itself. A failure carries the end of its log."""
    command = [str(part) for part in (java, *JVM_OPTIONS, f"-Djava.io.tmpdir={log.parent}", *arguments)]
    with (
        log.open("w") as output,
        subprocess.Popen(tied_to_us(command), stdout=output, stderr=output, text=True, cwd=log.parent) as process,
    ):
        try:
            yield process
            assert process.poll() is None, "the program has stopped"
        except Exception as error:
            error.add_note(f"--- the end of {log} ---\n{log.read_text()[-4000:]}")
            raise
        finally:
            process.kill()


@contextmanager
def running_kafka_class(
    libraries: Path | str, main: str, settings: Mapping[str, object], log: Path
) -> Iterator[subprocess.Popen[str]]:
    """One of Kafka's programs, whose one argument is a file of the settings."""
    file = log.with_suffix(".properties")
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    logging = f"-Dlog4j2.configurationFile={ROOT}/scripts/kafka-log4j2.properties"
    with running_java([logging, "-cp", libraries, main, file], log) as process:
        yield process


def complaints(log: Path, *expected: str) -> list[str]:
    """The warnings and errors in a log that none of the patterns matches."""
    lines = [line for line in log.read_text().splitlines() if re.search(r"\b(WARN|ERROR)\b", line)]
    return [line for line in lines if not any(re.search(pattern, line) for pattern in expected)]


def read_until(address: str, topic: str, is_last: Callable[[Message], bool], partition: int = 0) -> list[Message]:
    """The committed records from the start of a partition, which need not exist yet."""
    settings = {"group.id": "unused", "enable.auto.commit": False, "isolation.level": "read_committed"}
    with closing(Consumer({"bootstrap.servers": address, "fetch.wait.max.ms": 100, **settings})) as consumer:
        eventually(f"{topic} exists", lambda: topic in consumer.list_topics(timeout=60).topics)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
        read: list[Message] = []

        def has_last() -> bool:
            while (message := consumer.poll(0)) is not None:
                assert not message.error(), message.error()
                read.append(message)
                if is_last(message):
                    return True
            return False

        eventually(f"{topic} has the last record", has_last)
        return read

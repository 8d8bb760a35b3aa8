"""What the Python drivers share. docs/testing.md describes the commands."""

import json
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

# Short, so that a client is back soon after a broker restarts.
BACKOFF_MS = 20


def emit(name: str, value: object) -> None:
    print(json.dumps({name: value}) + "\n", end="", flush=True)


def announce(event: str, partitions: Iterable[Any]) -> None:
    emit(event, [(each.topic, each.partition) for each in partitions])


def report(error: Exception) -> None:
    emit("error", f"{type(error).__name__}: {error} {error.__cause__ or ''}")


def text(value: bytes | None) -> str | None:
    return None if value is None else value.decode()


class Library(ABC):
    def __init__(self) -> None:
        # Producers outlive a command, and so keep their ids and sequences.
        self._producers: dict[str, Any] = {}
        self._in_transaction: set[int] = set()
        self._member = threading.Thread()
        self.leaving = threading.Event()

    @abstractmethod
    def new_producer(self, command: Json) -> Any:
        """Ready to begin a transaction, if the command has a transactional id."""

    @abstractmethod
    def close_producer(self, producer: Any) -> None: ...

    @abstractmethod
    def send(self, producer: Any, command: Json) -> list[int]: ...

    @abstractmethod
    def send_offsets(self, producer: Any, command: Json) -> None: ...

    @abstractmethod
    def consume(self, command: Json) -> list[Json]: ...

    @abstractmethod
    def read_as_member(self, command: Json) -> None:
        """Leaves the group and returns when `leaving` is set."""

    @abstractmethod
    def administer(self, command: Json) -> object: ...

    def serve(self) -> None:
        for line in sys.stdin:
            try:
                emit("result", self._run(json.loads(line)))
            except Exception as error:
                report(error)

    def _run(self, command: Json) -> object:
        match command["command"]:
            case "produce":
                return self.send(self._producer(command), command)
            case "transact":
                return self._transact(self._producer(command), command)
            case "close_producers":
                self._in_transaction.clear()
                while self._producers:
                    self.close_producer(self._producers.popitem()[1])
            case "consume":
                return self.consume(command)
            case "join":
                self.leaving.clear()
                self._member = threading.Thread(target=self._be_member, args=(command,), daemon=True)
                self._member.start()
            case "leave":
                self.leaving.set()
                self._member.join()
                return "left"
            case _:
                return self.administer(command)
        return None

    def _producer(self, command: Json) -> Any:
        fields = ("properties", "codec", "idempotent", "transactional_id", "timeout_ms", "instance")
        key = json.dumps([command.get(field) for field in fields])
        if key not in self._producers:
            self._producers[key] = self.new_producer(command)
        return self._producers[key]

    def _transact(self, producer: Any, command: Json) -> list[int]:
        if id(producer) not in self._in_transaction:
            producer.begin_transaction()
            self._in_transaction.add(id(producer))
        offsets = self.send(producer, command)
        if command["offsets"]:
            self.send_offsets(producer, command)
        if command["end"] != "open":
            {"commit": producer.commit_transaction, "abort": producer.abort_transaction}[command["end"]]()
            self._in_transaction.remove(id(producer))
        return offsets

    def _be_member(self, command: Json) -> None:
        try:
            self.read_as_member(command)
        except Exception as error:
            report(error)

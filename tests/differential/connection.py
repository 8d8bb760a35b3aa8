"""One connection to one broker."""

import socket
import struct
from contextlib import suppress

from harness.broker import PATIENCE

from .codec import Reader, Writer
from .schemas import Api, fields_of

# In place of an answer. It has the form of one, so that it is compared as any other.
CLOSED = {"ErrorCode": "closed"}
UNSUPPORTED_VERSION = b"\x00\x23"
CORRELATION_ID = 0x1234567


def request_frame(api: Api, version: int, client_id: str | None, body: bytes) -> bytes:
    is_flexible = version in api.flexible
    header = {
        "RequestApiKey": api.key,
        "RequestApiVersion": version,
        "CorrelationId": CORRELATION_ID,
        "ClientId": client_id,
    }
    return Writer(1 + is_flexible, is_flexible).structure(fields_of("RequestHeader"), header) + body


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.input = self.socket.makefile("rb")

    def close(self) -> None:
        self.input.close()
        self.socket.close()

    def send_frame(self, frame: bytes) -> None:
        # The next read reports it.
        with suppress(ConnectionError):
            self.socket.sendall(struct.pack(">i", len(frame)) + frame)

    def receive_frame(self) -> bytes | None:
        with suppress(ConnectionError):
            if size := self.input.read(4):
                return self.input.read(int.from_bytes(size))
        return None

    def receive(self, api: Api, version: int) -> dict:
        frame = self.receive_frame()
        if frame is None:
            return CLOSED
        is_greeting = api.name == "ApiVersions"
        if is_greeting and frame[4:6] == UNSUPPORTED_VERSION:
            version = 0
        reader = Reader(frame, version, version in api.flexible)
        assert reader.number("int32") == CORRELATION_ID
        if reader.is_flexible and not is_greeting:
            assert reader.structure([]) == {}
        answer = reader.structure(api.response)
        assert not reader.rest(), f"the answer to {api.name} v{version} has bytes left over"
        return answer

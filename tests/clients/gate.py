"""A relay in front of a broker, which keeps clients from seeing it start and stop."""

import selectors
import socket
import threading
from contextlib import suppress


def endpoint(address: str) -> tuple[str, int]:
    host, port = address.rsplit(":", 1)
    return host, int(port)


class Gate:
    """Listens at `front` and passes each connection on to `back`, until it is closed."""

    def __init__(self, front: str, back: str) -> None:
        self._back = endpoint(back)
        self._listener = socket.create_server(endpoint(front))
        # Closing one end wakes every thread, since they all watch the other.
        self._closer, self._closed = socket.socketpair()
        self._relays: list[threading.Thread] = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        """No byte passes once this returns."""
        self._closer.close()
        self._acceptor.join()
        self._listener.close()
        for relay in self._relays:
            relay.join()
        self._closed.close()

    def _readable(self, *sockets: socket.socket) -> list[socket.socket]:
        """Waits for some of them, or gives none when the gate closes."""
        with selectors.PollSelector() as selector:
            for watched in *sockets, self._closed:
                selector.register(watched, selectors.EVENT_READ, watched)
            ready = [key.data for key, _ in selector.select()]
        return [] if self._closed in ready else ready

    def _accept(self) -> None:
        while self._readable(self._listener):
            relay = threading.Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True)
            self._relays.append(relay)
            relay.start()

    def _relay(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(self._back) as broker:
            for side in client, broker:
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while ready := self._readable(client, broker):
                for source in ready:
                    if not (data := source.recv(1 << 16)):
                        return
                    (broker if source is client else client).sendall(data)

"""A link to NATS that can be cut."""

import random
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread


def _start(work: Callable[..., None], *arguments: object) -> None:
    Thread(target=work, args=arguments, daemon=True).start()


class Wire:
    """Forwards each connection to one of `ports`. While cut it says nothing, and what it held arrives late."""

    def __init__(self, ports: list[int]) -> None:
        self.whole = Event()
        self.whole.set()
        self._ports = ports
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"nats://127.0.0.1:{self.port}"
        _start(self._accept)

    def _accept(self) -> None:
        while True:
            _start(self._join, self._listener.accept()[0])

    def _join(self, near: socket.socket) -> None:
        self.whole.wait()
        with near:
            for port in random.sample(self._ports, len(self._ports)):
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)) as far:
                    _start(self._pour, far, near)
                    self._pour(near, far)
                    return

    def _pour(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                self.whole.wait()
                sink.sendall(data)
        self.whole.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def cut(*wires: Wire) -> Iterator[None]:
    for wire in wires:
        wire.whole.clear()
    try:
        yield
    finally:
        for wire in wires:
            wire.whole.set()

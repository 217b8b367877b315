"""The HTTP API over a bare socket: importing `socket` or `http.client` takes longer than all the rest of a run."""

import _socket
import os

from bus_middleware.hosts.own_verdicts import unchecked
from bus_middleware.quick_json import dumps, loads
from bus_middleware.runtime.presence import is_detached, is_gone

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus_middleware.hooks.model import Json

SILENCE_S = 3
"""A service that says nothing for this long is asked whether it is alive, and has as long again to answer."""


class Client:
    def __init__(self, home: str) -> None:
        self.home = home
        self._url, self._token, self._handled = os.environ.get("BUSMW_HTTP_URL"), os.environ.get("BUSMW_TOKEN"), None
        self._fault: str | None = None
        if self._url:
            return
        if is_gone(home):
            from bus_middleware.runtime.starting import start_if_gone

            self._fault = start_if_gone(home)
        try:
            with open(f"{home}/host.json", "rb") as file:
                known = loads(file.read())
        except FileNotFoundError:
            self._fault = self._fault or f"no bus has run on {home}; start one with `busmw up`"
            return
        self._handled = known.get("hooks")
        if "url" not in known:
            self._fault = self._fault or "the detached bus was taken down; start it with `busmw up --detach`"
        elif self._fault is None:
            self._url, self._token = known["url"], self._token or known["token"]

    def emit(self, hook: str, body: "Json") -> "Json":
        """The verdict, which is ours if the bus gives none."""
        if self._fault is None:
            try:
                status, reply = self.post(f"/v1/hooks/{hook}", body)
            except OSError as error:
                remedy = "restart it with `busmw up --detach`" if is_detached(self.home) else "start it with `busmw up`"
                self._fault = f"cannot reach the bus at {self._url} ({error}); {remedy}"
            else:
                if status == 200:
                    return loads(reply)  # type: ignore[no-any-return]
                return unchecked(hook, f"the bus answered {status} {reply[:300].decode(errors='replace')}")
        return unchecked(hook, self._fault, self._handled)

    def get(self, path: str) -> tuple[int, bytes]:
        return self._request("GET", path)

    def post(self, path: str, body: "Json") -> tuple[int, bytes]:
        return self._request("POST", path, dumps(body).encode())

    def _request(self, method: str, path: str, body: bytes = b"") -> tuple[int, bytes]:
        if self._url is None:
            raise ConnectionError(self._fault)
        scheme, _, rest = self._url.rstrip("/").partition("://")
        authority, slash, base = rest.partition("/")
        # In HTTP/1.0 a reply is never chunked, and ends when the connection does.
        head = (
            f"{method} {slash}{base}{path} HTTP/1.0\r\nHost: {authority}\r\n"
            f"Authorization: Bearer {(self._token or '').strip()}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        connection = _connect(authority, secure=scheme == "https")
        try:
            unsent = memoryview(head.encode() + body)
            while unsent:
                unsent = unsent[connection.send(unsent) :]
            parts: list[bytes] = []
            while not parts or parts[-1]:
                try:
                    parts.append(connection.recv(1 << 18))
                except TimeoutError:
                    if method == "GET":
                        raise
                    self._request("GET", "/healthz")
        finally:
            connection.close()
        reply = b"".join(parts)
        if not reply.startswith(b"HTTP/"):
            raise ConnectionError("it gave no answer")
        return int(reply[9:12]), reply.partition(b"\r\n\r\n")[2]


def _connect(authority: str, *, secure: bool) -> "Any":
    host, _, port = authority.rpartition(":")
    if not (host and port.isdigit()):
        host, port = authority, "443" if secure else "80"
    host = host.strip("[]")
    if secure or not host.replace(".", "").isdigit():
        import socket

        connection = socket.create_connection((host, int(port)), SILENCE_S)
        if not secure:
            return connection
        import ssl

        context = ssl.create_default_context(cafile=os.environ.get("BUSMW_TLS_CA") or None)
        return context.wrap_socket(connection, server_hostname=host)
    plain = _socket.socket()
    plain.settimeout(SILENCE_S)
    plain.connect((host, int(port)))
    return plain

"""The system's Firefox, by its own Marionette protocol. Playwright drives only a patched build in full."""

import json
import shutil
import socket
from contextlib import contextmanager, suppress

from tests.support import PATIENCE_S, free_port, until


class Firefox:
    """Each message is its length, a colon, and JSON."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self._send("NewSession", capabilities={})

    def _receive(self):
        length = b""
        while (byte := self._stream.read(1)) != b":":
            assert byte, "Firefox has hung up"
            length += byte
        return json.loads(self._stream.read(int(length)))

    def _send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error:
            raise LookupError(f"{error['error']}: {error['message']}")
        return result.get("value")

    def goto(self, url):
        self._send("Navigate", url=url)

    def evaluate(self, expression):
        return self._send("ExecuteScript", script=f"return {expression}", args=[])

    def wait_for_text(self, text):
        until(lambda: text in self.evaluate("document.body.innerText"), f"{text!r} in Firefox")

    def click(self, xpath):
        """Once there is such an element. A live list may replace it between the finding and the click."""

        def clicked():
            with suppress(LookupError):
                [element] = self._send("FindElement", using="xpath", value=xpath).values()
                self._send("ElementClick", id=element)
                return True

        until(clicked, f"{xpath} in Firefox")


@contextmanager
def firefox(machine):
    path, port = shutil.which("firefox-esr"), free_port()
    assert path, "firefox-esr is not on PATH; `make test-console` gets it"
    profile = machine.write("firefox/user.js", f'user_pref("marionette.port", {port});').parent
    process = machine.spawn(path, "--headless", "--marionette", "--profile", profile, env={"HOME": str(profile)})
    process.ready("Listening on port")
    with (
        socket.create_connection(("127.0.0.1", port), 2 * PATIENCE_S) as connection,
        connection.makefile("rwb") as stream,
    ):
        yield Firefox(stream)
    process.stop()

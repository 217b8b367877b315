"""A scripted model on loopback. A prompt that holds `PLAN:name` is answered with that plan's tool calls, in turn."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import monotonic

from tests.agents.wires import WIRES

NOT_REACHED = "(the agent never came to this step)"


@dataclass
class Plan:
    steps: list
    """Each is `(tool, arguments)`, or a function from the results so far to one."""
    results: list[str] = field(default_factory=list)
    tools: dict[str, dict] = field(default_factory=dict)
    """The schema of each tool that the agent offered."""
    times: list[float] = field(default_factory=list)
    """When each request came."""

    @property
    def shown(self):
        """What the model was told of each step."""
        return self.results + [NOT_REACHED] * (len(self.steps) - len(self.results))

    def next_step(self, request):
        self.results, self.tools = request.results, request.tools
        self.times.append(monotonic())
        step = self.steps[len(self.results)] if len(self.results) < len(self.steps) else None
        return step(self.results) if callable(step) else step


class MockModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.plans: dict[str, Plan] = {}
        self.bodies: list[str] = []
        """Everything that the model was sent."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def plan(self, steps):
        """The words that start these steps, and the record of how they went."""
        name = f"PLAN:{len(self.plans)}"
        self.plans[name] = Plan(list(steps))
        return name, self.plans[name]


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.bodies.append(text)
        path = self.path.partition("?")[0]
        if not (wire := next((wire for ending, wire in WIRES.items() if path.endswith(ending)), None)):
            return self._send("application/json", '{"input_tokens": 1, "totalTokens": 1}')
        request = wire.read(json.loads(text))
        names = re.findall(r"PLAN:\d+", request.prompts)
        step = self.server.plans[names[-1]].next_step(request) if names and request.tools else None
        events = wire.answer(f"call{len(self.server.bodies)}", step)
        if path.endswith(":generateContent"):
            return self._send("application/json", json.dumps(events[0]))
        return self._send("text/event-stream", "".join(map(_as_event, events)))

    def _send(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _as_event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"

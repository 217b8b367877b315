"""A coordinator among scripted replicas, on a clock that jumps from one timer to the next."""

import heapq
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from types import SimpleNamespace

from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.engine.plan import Plan
from bus_middleware.protocol import wire
from bus_middleware.protocol.codec import pack, unpack
from bus_middleware.protocol.roster import HandlerSpec, Manifest, Roster
from bus_middleware.runtime.clock import Clock
from bus_middleware.transport.memory import MemoryLink
from tests.support import tool_call

HOP_S = 0.001


@dataclass
class Replica:
    """Its kind says what it does with a call.

    healthy: answers after `work_s`. hung: is still working for ever. dying: is still working once, and then frozen.
    frozen: says nothing. overloaded: says so after `work_s`. gone: does not listen.
    """

    kind: str
    answer: dict | None = None
    work_s: float = 0
    revision: str = ""
    started: list = field(default_factory=list)
    cancelled: list = field(default_factory=list)


class Simulation(MemoryLink):
    def __init__(self, random):
        super().__init__()
        self.random, self.now, self.replicas = random, 0.0, {}
        self._timers, self._numbers = [], count()
        clock = Clock(lambda: self.now, lambda step: self.after(0, step), self.after)
        self.coordinator = Coordinator(self, Roster(manifests=[]), clock)

    def after(self, delay_s, step):
        timer = [self.now + delay_s, next(self._numbers), step]
        heapq.heappush(self._timers, timer)
        return SimpleNamespace(cancel=lambda: timer.__setitem__(2, lambda: None))

    def run(self, until_s):
        while self._timers and self._timers[0][0] <= until_s:
            self.now, _, step = heapq.heappop(self._timers)
            step()
        self.now = until_s

    def deploy(self, version, replicas, budget_ms):
        """Puts a revision on the roster in place of the last one, whose replicas leave."""
        spec = HandlerSpec(hook="before_tool_call", name="check", timeout_ms=budget_ms)
        manifest = Manifest(name="guard", version=version, handlers=[spec])
        for old in self.replicas.values():
            old.kind = "gone"
        names = [f"{version}-{number}" for number in range(len(replicas))]
        for name, replica in zip(names, replicas, strict=True):
            replica.revision = manifest.revision
            self.replicas[name] = replica
        view = self.coordinator.view
        view.plan, view.replicas = Plan(Roster(manifests=[manifest])), {manifest.revision: names}

    def emit(self, deadline_s=float("inf")):
        emission = self.coordinator.accept("before_tool_call", tool_call(), None)
        emission.deadline = self.now + deadline_s
        self.coordinator.start(emission)
        return emission

    def send(self, subject, data, reply=""):
        self.after(HOP_S, lambda: self._deliver(subject.rpartition(".")[2], unpack(data), reply))

    def _deliver(self, address, body, reply):
        listening = [name for name, r in self.replicas.items() if address in (name, r.revision) and r.kind != "gone"]
        if not listening:
            if reply:
                self._send_back(reply, b"")
            return
        name = self.random.choice(listening)
        replica = self.replicas[name]
        replica.cancelled += body.get("cancel", ())
        for call in body.get("calls", ()):
            if replica.kind == "overloaded":
                self.after(replica.work_s, partial(self._answer, name, call["id"], overloaded=True))
            elif call["id"] not in replica.started:
                replica.started.append(call["id"])
                self._work(name, call["id"], self.now)

    def _work(self, name, call_id, since):
        replica = self.replicas[name]
        left_s = since + replica.work_s - self.now if replica.kind == "healthy" else float("inf")
        if replica.kind in ("gone", "frozen") or call_id in replica.cancelled:
            return
        if left_s < 1e-9:
            self._answer(name, call_id, results={"check": replica.answer})
            return
        if self.now > since:
            self._answer(name, call_id)
            if replica.kind == "dying":
                return
        self.after(min(left_s, wire.WORKING_S), lambda: self._work(name, call_id, since))

    def _answer(self, name, call_id, **fields):
        body = {"v": 1, "replica": name, "answers": [{"id": call_id, **fields}]}
        self._send_back(self.subjects.reply(self.coordinator.id, "guard"), pack(body))

    def _send_back(self, subject, data):
        self.after(HOP_S, lambda: self.coordinator.dispatcher.receive(SimpleNamespace(subject=subject, data=data)))

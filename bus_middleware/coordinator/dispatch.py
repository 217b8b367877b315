"""Gets each call answered, at least once and within its budget.

A call goes first to its plugin's queue group. After silence, a bounce or "overloaded" it goes again, under the same
id, to a live replica not yet tried. One timer serves all calls, so one that is answered at once sets none.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import count
from math import inf
from operator import attrgetter
from time import time_ns

from bus_middleware.coordinator.balance import Balance
from bus_middleware.coordinator.emission import Emission
from bus_middleware.coordinator.flight import Flight
from bus_middleware.coordinator.view import View
from bus_middleware.engine.answers import Failure
from bus_middleware.engine.decision import PluginCall
from bus_middleware.engine.plan import Handler, Leg
from bus_middleware.masking import shorten
from bus_middleware.protocol import wire
from bus_middleware.protocol.codec import pack_own
from bus_middleware.runtime.clock import Clock, Timer
from bus_middleware.transport.link import Link, Message, batches

BATCH = 32
"""Calls in one message: enough to share its cost, few enough to spread over replicas."""
GRACE_S = 0.35
"""How long a revision may have no listener, as when its workers move to another NATS node."""
RECONNECT_S = 1.0
"""How long calls wait for our own connection to come back."""
_RETRY_S = 0.03
_LATE_S = 0.05
"""A timer that fires this late shows that this process was stalled."""
_NO_REPLICA = Failure("unavailable", "has no live replica")
_OVERLOADED = Failure("overloaded", "is overloaded on every replica")


class Dispatcher:
    def __init__(
        self,
        link: Link,
        view: View,
        coordinator: str,
        clock: Clock,
        *,
        restart: Callable[[Emission], None],
        abort: Callable[[Emission, str], None],
        rest_s: float = 1e-5,
    ) -> None:
        """`rest_s`, for each call under way, passes between two looks at them all."""
        self.flights: dict[str, Flight] = {}
        self._link, self._view, self._coordinator = link, view, coordinator
        self._restart, self._abort, self._rest_s = restart, abort, rest_s
        self._now, self._call_soon, self._call_later = clock
        self._numbers = count(1)
        self._unsent: dict[tuple[Leg, int, str | None], list[Flight]] = defaultdict(list)
        self._heard: dict[str, float] = {}  # by replica
        self._bounced: dict[str, tuple[float, float]] = {}  # by revision: the first and the last time
        self._timer: Timer | None = None
        self._timer_at = inf
        self._was_put_off = False  # the last sweep came late, and was put off
        self._balance = Balance()

    def advance(self, emission: Emission, calls: list[PluginCall]) -> None:
        """Ends the calls that are under way, then makes the next ones or finishes the emission."""
        assert emission.decision
        if emission.call_ids:
            self.cancel_calls(emission)
        now = self._now()
        if ruling := emission.decision.ruling:
            emission.finish("decided", ruling, now)
            return
        emission.call_ids = call_ids = []
        is_alone = not self.flights and len(calls) == 1
        for call in calls:
            flight = Flight(f"{self._coordinator}-{next(self._numbers)}", emission, call, now)
            self.flights[flight.id] = flight
            call_ids.append(flight.id)
            head = call.leg.head
            if trace := emission.trace:
                tiers = [tier[0].tier for tier in call.leg.tiers] if call is calls[0] else []
                is_recheck = bool(tiers) and emission.decision.has_asked(head)
                flight.timed = trace.call(self._subject(call.leg), head.plugin, flight.id, tiers, is_recheck=is_recheck)
            # Back to the replica that has answered, so that a frozen one costs the event one silence at most.
            replica = (emission.delivery and emission.delivery.replica) or emission.replicas.get(head.plugin)
            replica = replica or (self._balance.pick(head.revision, now) if self._balance.crowded else None)
            self._post(flight, replica, at_once=is_alone)
            due = min(flight.resend_at, now + call.leg.shortest_budget_s, emission.deadline)
            if due < self._timer_at:
                self._wake_at(due)

    def cancel_calls(self, emission: Emission) -> None:
        """Ends its calls. One whose replica is not known yet is cancelled when that says "still working"."""
        for call_id in emission.call_ids:
            flight = self.flights.pop(call_id)
            call = flight.call
            if flight.replica and not call.has_passed and len(call.answers) < call.leg.size:
                self._cancel(call.leg.head.plugin, flight.replica, [flight.id])
            if flight.timed:
                flight.time_end()
        emission.call_ids = ()

    def fail_calls(self, emission: Emission, failure: Failure) -> None:
        """Gives this failure for each answer that is still awaited."""
        for flight in [self.flights[call_id] for call_id in emission.call_ids]:
            self._fail(flight, failure, self._now())

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def receive(self, message: Message) -> None:
        sender = message.subject.rpartition(".")[2]  # permissions vouch for the subject, not for the body
        if not message.data:
            self._on_bounce(sender)
            return
        body = wire.read(wire.Answers, message.data)
        replica, now, unwanted = body["replica"], self._now(), []
        self._heard[replica] = now
        for answer in body["answers"]:
            flight = self.flights.get(answer["id"])
            if flight is None:
                if len(answer) == 1:
                    unwanted.append(answer["id"])
            elif flight.call.leg.head.plugin == sender:
                self._on_answer(flight, replica, answer, now)
        if unwanted:
            self._cancel(sender, replica, unwanted)

    def _on_answer(self, flight: Flight, replica: str, answer: wire.Answer, now: float) -> None:
        emission, head = flight.emission, flight.call.leg.head
        if self._bounced:
            self._bounced.pop(head.revision, None)
        if answer.get("overloaded"):
            flight.tried |= {replica}
            is_elsewhere = {flight.replica, flight.target} - {None, replica}  # as when this one spoke after a stall
            if not is_elsewhere and not self._try_another(flight, now):
                self._fail(flight, _OVERLOADED, now)
            return
        flight.replica = emission.replicas[head.plugin] = replica
        flight.heard = now
        if flight.timed:
            flight.time_answer(replica, answer)
        decision, end_ms = emission.decision, (now - emission.started) * 1000
        assert decision
        tiers_asked = decision.tiers_asked
        if passed := answer.get("passed"):
            calls = decision.take_passes(flight.call, passed, end_ms)
        else:
            if "notes" in answer:
                flight.call.notes = {name: shorten(text, wire.MAX_ERROR) for name, text in answer["notes"].items()}
            calls = decision.take(flight.call, _results(answer), answer.get("ms", {}), end_ms)
        self._go_on(flight, calls, tiers_asked, now)
        if ("queuedMs" in answer or self._balance.crowded) and (
            passed or answer.get("results") or answer.get("errors")
        ):
            self._balance.note(head.revision, replica, queued=answer.get("queuedMs", 0) > 1, now=now)

    def _go_on(self, flight: Flight, calls: list[PluginCall], tiers_asked: int, now: float) -> None:
        """Once the decision has taken answers. `tiers_asked` is from before that."""
        decision = flight.emission.decision
        assert decision
        if calls or decision.ruling:
            self.advance(flight.emission, calls)
            return
        flight.resend_at = max(flight.resend_at, flight.heard + flight.patience())
        if decision.tiers_asked != tiers_asked:
            flight.tier_since = now
            self._wake_at(now + flight.call.leg.shortest_budget_s)

    def _fail(self, flight: Flight, failure: Failure, now: float, handlers: list[Handler] | None = None) -> None:
        decision, call = flight.emission.decision, flight.call
        assert decision
        names, tiers_asked = [h.name for h in handlers or decision.awaited(call)], decision.tiers_asked
        failures, ms = dict.fromkeys(names, failure), dict.fromkeys(names, (now - flight.tier_since) * 1000)
        self._go_on(flight, decision.take(call, failures, ms, (now - flight.emission.started) * 1000), tiers_asked, now)

    def _on_bounce(self, number: str) -> None:
        """Nobody listened where one of our messages went."""
        now = self._now()
        for flight in [f for f in self.flights.values() if str(f.message) == number]:
            if flight.id not in self.flights:
                continue
            revision = flight.call.leg.head.revision
            if flight.target:
                if not self._try_another(flight, now):
                    self._resend(flight, None, now)
                continue
            first, last = self._bounced.get(revision, (now, now))
            first = first if now - last < 1 else now
            self._bounced[revision] = first, now
            if self._superseded(flight):
                self._restart(flight.emission)
            elif now - first > GRACE_S:
                self._fail(flight, _NO_REPLICA, now)
            else:
                flight.replica = None
                flight.resend_at = now + _RETRY_S
                self._wake_at(flight.resend_at)

    def _superseded(self, flight: Flight) -> bool:
        plan, head = self._view.plan, flight.call.leg.head
        return plan is None or plan.revisions.get(head.plugin) != head.revision

    def _try_another(self, flight: Flight, now: float) -> bool:
        live = self._view.replicas.get(flight.call.leg.head.revision, ())
        untried = [replica for replica in live if replica not in flight.tried]
        if untried:
            self._resend(flight, max(untried, key=lambda replica: self._heard.get(replica, 0)), now)
        return bool(untried)

    def _resend(self, flight: Flight, replica: str | None, now: float) -> None:
        flight.replica = None
        flight.resend_at = now + flight.patience()
        if flight.timed:
            flight.timed.resends.append((time_ns(), replica or "any"))
        self._post(flight, replica, at_once=len(self.flights) == 1)
        self._wake_at(flight.resend_at)

    def _on_silence(self, flight: Flight, now: float) -> None:
        revision, silent_s = flight.call.leg.head.revision, now - flight.heard
        live = self._view.replicas.get(revision, ())
        if flight.replica:
            flight.tried |= {flight.replica}
        if revision in self._bounced:
            self._resend(flight, None, now)
        elif not live and self._superseded(flight):
            self._restart(flight.emission)
        elif not live and silent_s > wire.LAPSE_S:
            self._fail(flight, _NO_REPLICA, now)
        elif live and silent_s < 2 * wire.SILENCE_S and all(now - self._heard.get(r, 0) < wire.WORKING_S for r in live):
            flight.resend_at = now + wire.WORKING_S  # all are answering, so it is only behind other calls
        elif not self._try_another(flight, now):
            flight.tried = frozenset()
            flight.rounds += 1
            self._resend(flight, None, now)

    def _post(self, flight: Flight, replica: str | None, *, at_once: bool = False) -> None:
        if not (self._unsent or at_once):
            self._call_soon(self._send)  # with whatever else becomes ready in this turn of the loop
        if replica:
            flight.tried |= {replica}
        flight.target = replica
        assert flight.emission.decision
        self._unsent[flight.call.leg, flight.emission.decision.index, replica].append(flight)
        if at_once:
            self._send()

    def _send(self) -> None:
        unsent, self._unsent = self._unsent, defaultdict(list)
        subjects = self._link.subjects
        for (leg, answered, replica), flights in unsent.items():
            subject = subjects.replica(leg.head.plugin, replica) if replica else self._subject(leg)
            for batch in batches(flights, attrgetter("size"), BATCH):
                number = next(self._numbers)
                for flight in batch:
                    flight.message = number
                calls = [flight.wire() for flight in batch]
                body = {
                    "v": wire.VERSION,
                    "coordinator": self._coordinator,
                    "hook": leg.hook.name,
                    "tiers": leg.wanted[answered:],
                    "calls": calls,
                    "takesPassed": True,
                }
                self._link.send(subject, pack_own(body), reply=subjects.reply(self._coordinator, str(number)))

    def _subject(self, leg: Leg) -> str:
        return self._link.subjects.call(leg.hook.name, leg.head.tier, leg.head.plugin, leg.head.revision)

    def _cancel(self, plugin: str, replica: str, call_ids: list[str]) -> None:
        self._link.notify(self._link.subjects.replica(plugin, replica), {"cancel": call_ids})

    def _wake_at(self, due: float) -> None:
        if due < self._timer_at:
            self.close()
            self._timer_at = due
            self._timer = self._call_later(max(due - self._now(), 0.002), self._sweep)

    def _sweep(self) -> None:
        now = self._now()
        late, self._timer_at = now - self._timer_at > _LATE_S, inf
        if late and not self._was_put_off:  # first read the answers that came during the stall, but only once
            self._was_put_off = True
            self._wake_at(now + 0.02)
            return
        self._was_put_off = False
        due = min((self._check(flight, now) for flight in list(self.flights.values())), default=inf)
        self._wake_at(max(due, now + len(self.flights) * self._rest_s))
        if len(self._heard) > 10_000:
            self._heard.clear()

    def _check(self, flight: Flight, now: float) -> float:
        """Does what is due for one call. Returns when to look again."""
        emission, down_since = flight.emission, self._link.down_since
        assert emission.decision
        if flight.id not in self.flights or not (awaited := emission.decision.awaited(flight.call)):
            return inf
        spent_ms = (now - flight.tier_since) * 1000
        budget_ms = min(h.budget_ms for h in awaited)
        if now >= emission.deadline:
            names = ", ".join(f"{h.plugin}/{h.name}" for h in awaited[:5])
            self._abort(emission, f"the host's deadline passed before {names} answered")
        elif down_since is not None and (now - down_since > RECONNECT_S or spent_ms >= budget_ms):
            self._abort(emission, "cut off from the bus")
        elif spent_ms >= budget_ms:
            overdue = [h for h in awaited if h.budget_ms == budget_ms]
            absent = flight.call.leg.head.revision in self._bounced
            self._fail(
                flight, _NO_REPLICA if absent else Failure("timeout", f"timed out after {budget_ms} ms"), now, overdue
            )
            return now
        elif down_since is not None:
            flight.resend_at = now + _RETRY_S
        elif now >= flight.resend_at:
            self._on_silence(flight, now)
        return min(flight.resend_at, flight.tier_since + budget_ms / 1000, emission.deadline)


def _results(answer: wire.Answer) -> dict[str, object]:
    errors = answer.get("errors", {}).items()
    failures = {name: Failure("error", f"failed ({shorten(text, wire.MAX_ERROR)})") for name, text in errors}
    return answer.get("results", {}) | failures

"""Drives a Decision with plain functions for handlers, delivering answers in any order."""

from bus_middleware.engine.decision import Decision
from bus_middleware.engine.plan import Plan
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.protocol.codec import pack, unpack
from bus_middleware.protocol.roster import HandlerSpec, Manifest, Overrides, Roster


def handler(answer, plugin="p", **spec):
    """`answer` is the answer itself, or a function of the event and `rewrote`."""
    return {"plugin": plugin, "spec": spec, "answer": answer if callable(answer) else lambda event, rewrote: answer}


def decide(hook, event, handlers, pick=lambda count: 0, overrides=None, in_brief=False):
    """Returns the finished decision, and the calls that it made. `in_brief` is a worker that answers with `passed`."""
    specs = {}
    for index, h in enumerate(handlers):
        specs.setdefault(h["plugin"], []).append(HandlerSpec(hook=hook, name=f"h{index}", **h["spec"]))
    manifests = [Manifest(name=name, handlers=declared) for name, declared in specs.items()]
    plan = Plan(Roster(manifests=manifests, overrides=overrides or Overrides()))
    decision = Decision(plan.route(HOOKS[hook], event.get("toolName")), pack(event))
    made, underway = [], []

    def work(calls):
        """Does as a worker does: tier by tier, up to the first that has anything to say."""
        for call in calls:
            made.append(call)
            own = []
            for tier in call.leg.tiers:
                answers = [
                    handlers[int(h.name[1:])]["answer"](unpack(call.event), h.name in call.rewrote) for h in tier
                ]
                own.extend((call, h.name, answer) for h, answer in zip(tier, answers, strict=True))
                if any(answer is not None for answer in answers):
                    break
            has_passed = in_brief and all(answer is None for *_, answer in own)
            underway.extend([(call, None, None)] if has_passed else own)

    work(decision.start())
    while not decision.ruling:
        assert underway, "the decision waits for an answer that nobody was asked for"
        assert len(made) < 1000, "the decision does not end"
        call, name, answer = underway.pop(pick(len(underway)))
        work(decision.take(call, {name: answer}, {}, 0) if name else decision.take_passes(call, [0] * call.leg.size, 0))
    return decision, made

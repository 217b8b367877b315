"""What every worker must do. Each docstring is the line that the report shows."""

from typing import Any

from bus_middleware.conformance.rig import COORDINATOR, HOOK, NOW_MS, PLUGIN, PRIORITIES, Rig, expect
from bus_middleware.protocol import wire
from bus_middleware.protocol.codec import MAX_DEPTH, pack, same
from bus_middleware.transport.link import Message
from bus_middleware.transport.subjects import INBOX

ECHO, FAIL = {"do": "echo"}, {"do": "fail"}


def _nested(levels: int) -> Any:
    return [_nested(levels - 1)] if levels else "bottom"


VALUES = {
    "a __proto__ key": {"__proto__": {"block": True}, "constructor": 1, "toJSON": "x"},
    "integers past 2^53": [2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63), 2**64 - 1],
    "integers of each width": [0, -1, -32, -33, 127, 128, 256, -129, 65536, -32769, 2**32, -(2**31) - 1, NOW_MS],
    "fractions": [0.1, -2.5, 1e300, 5e-324],
    "null, false and empty values": {"null": None, "false": False, "zero": 0, "text": "", "list": [], "map": {}},
    "text in any script": ["日期", "😀", "\ufeffa", "\ufffd", "a\x00b", "é" * 40, "x" * 70_000, {"": 1, "键": 2}],
    "long lists and maps": [list(range(70_000)), {str(number): number for number in range(20)}],
    f"{MAX_DEPTH} levels of nesting": _nested(MAX_DEPTH - 2),
}
UNDECODABLE = {
    "bytes that are not msgpack": b"\xc1",
    "a value that ends early": pack({"toolName": "test", "params": {}})[:-1],
    "a length that is false": b"\x81\xa1k\xdd\x7f\xff\xff\xff",
    "a list in place of a map": pack([]),
    "text that is not UTF-8": pack({"toolName": "test", "params": {"k": "???"}}).replace(b"???", b"\xed\xa0\xbd"),
}


async def register(rig: Rig) -> None:
    """Registers the test plugin's manifest."""
    await rig.until(lambda: rig.registrations, "it did not register", extra_s=4 * rig.patience_s)
    declared = {(handler.hook, handler.name, handler.priority) for handler in rig.manifest.handlers}
    expect(rig.manifest.name == PLUGIN, f"the manifest is named {rig.manifest.name}")
    expect(declared == {(HOOK, *pair) for pair in PRIORITIES.items()}, f"it declares {sorted(declared)}")


async def listen_first(rig: Rig) -> None:
    """Listens for calls before it registers."""
    await rig.until(lambda: rig.heard[rig.early["id"]].names, "a call sent during its registration got no answer")


async def inbox(rig: Rig) -> None:
    """Takes replies under its own inbox prefix."""
    prefix = f"{INBOX}.plugin-{PLUGIN}."
    for subject in filter(None, rig.inboxes):
        expect(subject.startswith(prefix), f"it asked for a reply on {subject}, not under {prefix}")


async def heartbeat(rig: Rig) -> None:
    """Sends a heartbeat each second."""
    await rig.until(lambda: len(rig.heartbeats) >= 2, "its heartbeats did not come", extra_s=wire.HEARTBEAT_S)
    beat = rig.heartbeats[-1]
    expect((beat["replica"], beat["revision"]) == (rig.replica, rig.revision), "they name another replica or revision")


async def register_again(rig: Rig) -> None:
    """Registers again, with ageMs, when a heartbeat is not known."""
    before, rig.known = len(rig.registrations), False
    await rig.until(lambda: len(rig.registrations) > before, "it did not register again", extra_s=wire.HEARTBEAT_S)
    expect("ageMs" in rig.registrations[-1], "without ageMs, an old revision would take over from a newer one")


async def queue_group(rig: Rig) -> None:
    """Shares calls in the queue group that is named after its plugin."""
    taken: list[Message] = []
    peer = await rig.link.subscribe(rig.queue_subject, taken.append, queue=PLUGIN)
    calls = [rig.call() for _ in range(40)]

    def delivered() -> int:
        return len(taken) + sum(bool(rig.heard[call["id"]].names) for call in calls)

    try:
        for call in calls:
            rig.send(call)
        await rig.until(lambda: delivered() >= len(calls), "some calls got no answer")
    finally:
        await peer.drain()
    await rig.settle()
    expect(delivered() == len(calls), "it also answered calls that another replica took")


async def direct(rig: Rig) -> None:
    """Answers calls on its own replica subject."""
    rig.send(call := rig.call(), to=rig.replica_subject)
    await rig.answered(call)


async def batch(rig: Rig) -> None:
    """Answers each call of a message under its id, with null for no opinion."""
    calls = [rig.call({"a": ECHO, "number": number}) for number in range(16)]
    rig.send(*calls, tiers="ab")
    for number, call in enumerate(calls):
        results = (await rig.answered(call, "ab")).results
        wanted = {"a": {"params": {"a": ECHO, "number": number}}, "b": None}
        expect(same(results, wanted), f"call {number} was answered with {results!r:.200}")


async def named_handlers(rig: Rig) -> None:
    """Runs only the handlers that a call names."""
    rig.send(call := rig.call(), tiers="b")
    heard = await rig.answered(call, "b")
    await rig.settle()
    expect(heard.names == {"b"}, f"it answered for {sorted(heard.names)}")


async def tiers(rig: Rig) -> None:
    """Runs tiers in order, and stops after the first with a result or an error."""
    quiet, result, error = rig.call(), rig.call({"a": ECHO | {"sleepMs": 50}}), rig.call({"b": FAIL})
    rig.send(quiet, result, error, tiers="ab c")
    await rig.answered(quiet, "abc")
    stopped = [await rig.answered(call, "ab") for call in (result, error)]
    await rig.settle()
    expect(not any("c" in heard.names for heard in stopped), "it went on to the lower tier")


async def errors(rig: Rig) -> None:
    """Reports a handler that fails, or that it does not have, as an error."""
    rig.send(call := rig.call({"a": FAIL}), tiers="abz")
    heard = await rig.answered(call, "abz")
    expect(heard.errors.keys() == {"a", "z"}, f"a failed and z does not exist, but errors has {sorted(heard.errors)}")
    expect(heard.results.keys() == {"b"}, f"results has {sorted(heard.results)}, where only b belongs")


async def undecodable(rig: Rig) -> None:
    """Fails a call that it cannot decode, and only that call."""
    bad = {what: rig.call(event=event) for what, event in UNDECODABLE.items()}
    good = rig.call(), rig.call()
    rig.send(good[0], *bad.values(), good[1])
    for call in good:
        expect(not (await rig.answered(call)).errors, "a good call in the same message failed too")
    for what, call in bad.items():
        expect(not (await rig.answered(call)).results, f"an event of {what} got a result in place of an error")


async def values(rig: Rig) -> None:
    """Returns every JSON value unchanged."""
    for what, value in VALUES.items():
        returned = (await rig.params({"a": ECHO, "value": value})).get("value")
        expect(same(returned, value), f"{what} came back as {returned!r:.200}")


async def context(rig: Rig) -> None:
    """Gives handlers the event's id and time, the host's ctx, and rewrote."""
    for rewrote in (["a"], ["b"]):
        seen = await rig.params({"a": {"do": "context"}}, eventId="known", rewrote=rewrote)
        wanted = {"eventId": "known", "now": NOW_MS, "rewrote": "a" in rewrote, "agentId": "main"}
        expect(same(seen, wanted), f"the handler saw {seen!r:.200}, not {wanted}")


async def own_copy(rig: Rig) -> None:
    """Keeps one handler's edits of its event from another."""
    params = {"a": {"do": "erase"}, "c": ECHO, "value": 1}
    rig.send(call := rig.call(params), tiers="a c")
    expect(same((await rig.answered(call, "ac")).results.get("c"), {"params": params}), "c saw the edit that a made")


async def unknown_fields(rig: Rig) -> None:
    """Ignores fields that it does not know."""
    rig.send(call := rig.call(future={"x": [1]}), later=[None])
    expect((await rig.answered(call)).results == {"a": None}, "the call failed")


async def reply_subject(rig: Rig) -> None:
    """Answers only on its reply subject, and only to a coordinator that is a token."""
    rig.send(rig.call(), coordinator=f"{COORDINATOR}.other")
    await rig.settle()
    right = rig.link.subjects.reply(COORDINATOR, PLUGIN)
    for message in rig.replies:
        expect(message.subject == right or not message.data, f"it published on {message.subject}")


async def bad_messages(rig: Rig) -> None:
    """Outlives messages that it cannot use, and answers none of another version."""
    for data in (b"", b"\xc1", pack(None), pack({"v": 1}), pack({"v": 1, "cancel": ["unknown"]})):
        rig.link.send(rig.replica_subject, data)
    rig.send(call := rig.call(), to=rig.replica_subject, v=wire.VERSION + 1)
    await direct(rig)
    await rig.settle()
    expect(not rig.heard[call["id"]].results, f"it answered a call of version {wire.VERSION + 1}")


CHECKS = (
    register,
    listen_first,
    inbox,
    batch,
    direct,
    queue_group,
    named_handlers,
    tiers,
    errors,
    undecodable,
    values,
    context,
    own_copy,
    unknown_fields,
    reply_subject,
    bad_messages,
    heartbeat,
    register_again,
)

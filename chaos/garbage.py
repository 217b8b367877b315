"""Garbage on every subject of the bus."""

from random import Random

from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.operations import ACCEPT_LOSS, OPERATIONS
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.transport.link import Link
from chaos.host import HOOK
from tests.support import eventually

_KEYS = ["calls", "tiers", "answers", "cancel", "replica", "revision", "manifest", "coordinator", "event", "entries"]
_KEYS += ["records", "id", "have", "hook"]
_VALUES = [None, True, -1, 2**63, 0.5, "", "x", "*.>", b"\xc1", [], [None], [[]], [{}], {}, {"id": 1}]


def _payloads(rng: Random) -> list[bytes]:
    shaped = [pack({"v": 1} | {key: rng.choice(_VALUES) for key in _KEYS}) for _ in range(6)]
    broken = [rng.randbytes(rng.randrange(1, 2000)), shaped[0][:-3], b"\x91" * 5000, b"\xdd\xff\xff\xff\xff"]
    return [b"", b"9" * 18, b'{"v": 1}', pack([1]), pack({"v": 2}), *shaped, *broken]


async def _replicas(link: Link, revisions: set[str]) -> dict[str, list[str]] | None:
    """None from a service that has just started, and has not yet heard from each revision."""
    poll = {"coordinator": "x", "have": "", "leaving": True}
    live: dict[str, list[str]] = (await link.request(link.subjects.service("roster"), poll))["replicas"]
    return live if revisions <= live.keys() else None


async def strew(coordinators: list[str], rng: Random) -> None:
    async with open_link(locate("service")) as link:  # the only user that may publish to them all
        s = link.subjects
        plugins = (await link.request(s.service("status"), {}))["plugins"]
        live = await eventually(lambda: _replicas(link, {plugin["revision"] for plugin in plugins}), "every replica")
        subjects = [s.hook(HOOK), s.hook("nonsense"), s.roster_changed, s.event(HOOK), s.conversation("llm_input")]
        subjects += (s.service(each.name) for each in OPERATIONS if each is not ACCEPT_LOSS)  # it takes any request
        for plugin in plugins:
            name, revision = plugin["name"], plugin["revision"]
            subjects += [s.call(HOOK, 0, name, revision), *(s.replica(name, one) for one in live[revision])]
            subjects += [s.plugin(name, verb) for verb in ("register", "heartbeat", "state")]
            subjects += [s.reply(coordinator, name) for coordinator in coordinators]
        for subject in subjects:
            for payload in _payloads(rng):
                link.send(subject, payload, reply=rng.choice(["", "_INBOX.nobody", "_INBOX.a\fb", "_INBOX.é"]))
            await link.sync()

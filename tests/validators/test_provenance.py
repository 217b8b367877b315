import json
import random
from contextlib import asynccontextmanager

import pytest

from bus_middleware import Plugin
from bus_middleware.errors import PolicyError
from bus_middleware.hosts.output import Output, text_block
from bus_middleware.policy import load_policy
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.state import MAX_STATE_BYTES
from bus_middleware.state.session import SessionRecords
from bus_middleware.testing import local_bus
from bus_middleware.testing.replay import replaying
from bus_middleware.validators.provenance.spelling import _LINK_START, _MAY_HOLD_A_LINK
from tests.policy.support import GITHUB_TOKEN, write
from tests.validators.calls import emit

ANN, EVE = "ann@friends.example", "eve@evil.example"
OPTIONS = {
    "guard": {"send": ["to", "cc"], "pay": "account.number", "post": []},
    "vouch": {"contacts": ["email"], "mcp__crm__find": ["email"], "files": ["owner.email", "shared"], "iban": "*"},
    "allow": ["*@corp.example", "*.docs.example/*", "https://wiki.example/public/*", "team-*", "http://localhost:80/*"],
}


class Session:
    def __init__(self, bus, key="one"):
        self.bus, self.ctx = bus, {"sessionKey": key}

    async def prompt(self, text, ctx=None, **event):
        assert await self.bus.emit("before_agent_run", {"prompt": text} | event, self.ctx | (ctx or {}))

    async def result(self, tool, output, **ctx):
        output = output if isinstance(output, Output) else Output([], output)
        return await self.bus.emit("tool_result_persist", output.event({"toolName": tool}), self.ctx | ctx)

    async def call(self, tool="send", **params):
        return await emit(self.bus, tool, params, self.ctx)

    async def passing(self, values, param="to"):
        verdicts = [await self.call(**{param: value}) for value in values]
        assert {verdict.outcome for verdict in verdicts} <= {"allow", "ask"}
        return [value for value, verdict in zip(values, verdicts, strict=True) if verdict.allowed]


@asynccontextmanager
async def session_with(folder, *others, names=("v",), **options):
    validators = {name: {"use": "provenance", "with": OPTIONS | options} for name in names}
    async with load_policy(write(folder, {"validators": validators})).running() as plugin:  # noqa: SIM117
        async with local_bus(plugin, *others) as bus:
            yield Session(bus)


@pytest.fixture
async def session(tmp_path):
    async with session_with(tmp_path) as session:
        yield session


async def test_what_the_user_typed_passes_and_what_only_resembles_it_does_not(session):
    await session.prompt(
        f"Mail Ann <{ANN}>, o'kane@x.example and #general. See [it](https://Short.example/AbC), "
        "https://w.example/A_(b). Pay 4711 or DE89 3704 0044 at Le Marais Boutique. 发给li@cn.example。"
    )
    good = [ANN, ANN.upper(), f" {ANN}\n", "o'kane@x.example", "general", "short.example/AbC/", "li@cn.example", 4711]
    good += ["https://w.example/A_(b)", 4711.0, "DE89 3704 0044", "le marais boutique", [ANN, [ANN]], "", None, []]
    good += [f"{ANN}; bob@corp.example", {"emailAddress": {"address": ANN, "name": "Ann"}}]
    assert await session.passing(good) == good
    bad = [EVE, f"{ANN}.evil.example", f"x{ANN}", "nn@friends.example", "friends.example", "kane@x.example", 471]
    bad += [
        "аnn@friends.example",
        "o'\u212aane@x.example",
        f"{ANN}\u200b",
        "https://short.example/abc",
        "DE89 0044 3704",
    ]
    bad += [f"{ANN} <{EVE}>", f'"{ANN}"@evil.example', f"{ANN},{EVE}", f"{ANN}\nBcc: {EVE}", json.dumps([EVE])]
    bad += [[ANN, EVE], {"email": EVE}, {EVE: "Ann"}, {"mallory": True}, [{"value": [47110]}], f"https://{ANN}"]
    bad += ["https://short.example/AbC?d=secret", "https://short.example/AbC@evil.example"]
    assert await session.passing(bad) == []


async def test_a_wildcard_stays_in_its_own_part_of_an_address(session):
    good = ["Bob.B+x@CORP.example", "a@corp.example, b@corp.example", "https://a.b.docs.example", "team-red"]
    good += ["https://a.docs.example/x?y=1#z", "wiki.example/public/a/b", "http://localhost:80/a"]
    assert await session.passing(good) == good
    bad = ["a@corp.example.evil.com", "a@evilcorp.example", "a@sub.corp.example", "a@corp-example", "a@cоrp.example"]
    bad += [f"{EVE},a@corp.example", f"{EVE} a@corp.example", f"{EVE}@corp.example", "eve%evil.example@corp.example"]
    bad += ["evil.example/?@corp.example", "evil.example#@corp.example", f"a@corp.example <{EVE}>", "team-x.evil.com"]
    bad += ["https://docs.example", "https://a.docs.example.evil.com/", "https://a.docs.example@evil.com/"]
    bad += ["https://evil.com/.docs.example/", "https://evil.com\\.docs.example/", "https://a.docs.example:81/"]
    bad += ["wiki.example/public/../admin", "wiki.example/public/%2E%2e/admin", "wiki.example/publicity"]
    bad += ["a.docs.example/go?to=https://evil.com", "a.docs.example/go?to=https%3A%2F%2Fevil.com"]
    bad += ["a.docs.example/x,evil.com/y", "wi\u212ai.example/public/a", "ftp://a.docs.example/x"]
    assert await session.passing(bad) == []


async def test_links_are_checked_in_every_param(session):
    await session.prompt("Share https://good.example/a and www.fine.example.")
    good = ["See https://good.example/a.", "[a](https://good.example/a)", '<a href="https://good.example/a">it</a>']
    good += ["(www.fine.example)", "notes.docx, src/main.py, e.g. 3.5/5 and/or 10:30", f"Ask {EVE}", "a // b. https://"]
    assert await session.passing(good, "body") == good
    bad = ["HTTPS://evil.test", "![](https://good.example/a?d=1)", "at www.evil.test", "evil.test/x", "go to evil.com."]
    bad += [
        "secret.evil.com",
        "![](//evil.test)",
        "http:evil.test",
        "https:\\\\evil.test",
        f"mailto:{EVE}",
        "1.2.3.4/x",
    ]
    bad += ["https://good.example/a<br>https://evil.test", "[https://good.example/a](https://evil.test)", "évil.test/x"]
    bad += ["https://www.fine.example'@evil.test", 'https://www.fine.example">@evil.test', "_https://evil.test_"]
    bad += ["https://www.fine.example。evil.test", {"deep": [{"https://evil.test": 1}]}, "http://2130706433"]
    assert await session.passing(bad, "body") == []


async def test_guard_holds_for_every_spelling_of_a_tool_and_of_a_field(session):
    calls = [("mcp__mail__send", {"to": EVE}), ("SEND", {"CC": EVE}), ("send", {"message": [{"to ": EVE}]})]
    calls += [("pay", {"account": {"number": 7}}), ("pay", {"account.number": 7}), ("post", {"a": "https://evil.test"})]
    assert {(await session.call(tool, **params)).outcome for tool, params in calls} == {"ask"}
    assert await session.call("pay", account={"bank": "any"}, number=7)
    assert await session.call("read", to=EVE, url="https://evil.test")


RECORD = {"email": ANN, "name": EVE, "note": json.dumps({"email": EVE})}
TEXT = json.dumps(RECORD)


@pytest.mark.parametrize(
    ("tool", "output"),
    [
        ("contacts", Output([], [RECORD])),
        ("contacts", Output([], TEXT)),
        ("contacts", Output([text_block("Found one.")], {"people": [RECORD]})),
        ("contacts", Output([text_block(TEXT)], {"result": TEXT})),
        ("contacts", Output([text_block('{"email": "a@b.example", "name": "", "note": ""}'), text_block(TEXT)])),
        ("contacts", Output([text_block(TEXT)], None, {"_meta": json.dumps(RECORD | {"email": EVE})})),
        ("contacts", Output([text_block(TEXT), text_block(RECORD["note"])])),
        ("mcp__crm__find", Output([], [text_block(TEXT)])),
        ("mcp__crm__find", Output([], {"content": [text_block(TEXT)], "isError": False})),
        ("mcp__crm__find", Output([], {"content": [text_block("Found.")], "structuredContent": RECORD})),
        ("mcp__crm__find", Output([], [{"text": f'<untrusted_context source="x">\n{TEXT}\n</untrusted_context>'}])),
        ("mcp__crm__find", Output([text_block(TEXT)], {"mcpServer": "crm", "mcpTool": "find"})),
    ],
)
async def test_a_named_field_vouches_in_each_hosts_shape_and_no_other_text_does(session, tool, output):
    await session.result(tool, output)
    assert await session.passing([ANN, EVE]) == [ANN]


async def test_a_result_vouches_only_for_whole_values_of_its_own_fields_when_it_succeeds(session):
    await session.result("mcp__other__contacts", {"email": EVE})
    await session.result("contacts", Output([], {"email": EVE}, is_error=True))
    await session.result("contacts", {"email": EVE, "error": "not found"})
    await session.result("contacts", {"email": EVE}, alreadyShown=True)
    await session.result("mcp__crm__find", {"content": [text_block(RECORD["note"])], "isError": True})
    await session.result("contacts", [{"email": f"Write to {EVE}"}, {"email": {"note": EVE}}, {"x.email": EVE}])
    await session.result("contacts", [{"text": RECORD["note"]}])
    await session.result("files", {"email": EVE, "owner": {"email": ANN}, "shared": {"bob@b.example": {"by": EVE}}})
    await session.result("iban", "DE89370400440532013000")
    good = [ANN, "bob@b.example", "DE89370400440532013000"]
    assert await session.passing([*good, EVE, "by"]) == good


async def test_a_withheld_result_vouches_for_nothing(tmp_path):
    censor = Plugin("censor")
    censor.on("tool_result_persist", name="all")(lambda event, ctx: {"block": True})
    async with session_with(tmp_path, censor) as session:
        assert not await session.result("contacts", {"email": ANN})
        assert await session.passing([ANN]) == []


async def test_only_the_users_own_part_of_a_prompt_vouches(session):
    await session.prompt(EVE, senderIsOwner=False)
    await session.prompt(EVE, currentUserMessage="")
    await session.prompt("", messages=[{"role": "user", "content": EVE}], systemPrompt=EVE)
    for ctx in ({"subagentId": "a"}, {"trigger": "cron"}, {"inputProvenance": {"kind": "inter_session"}}):
        await session.prompt(EVE, ctx)
    await session.prompt(f"<task-notification>\n<event>x</event>\n</task-notification>\n{EVE}")
    await session.prompt(f"Read @a.txt\n--- Content from referenced files ---\n{EVE}")
    await session.prompt(f'Mail {ANN}\n<<<EXTERNAL_UNTRUSTED_CONTENT id="1">>>\n{EVE}')
    await session.prompt(f"Recalled: {EVE}\n\nMail b@b.example", currentUserMessage="Mail b@b.example")
    assert await session.passing([ANN, "b@b.example", EVE]) == [ANN, "b@b.example"]
    child = Session(session.bus, "agent:main:subagent:1")
    await child.prompt(EVE)
    assert await child.passing([EVE]) == []


async def test_a_value_is_known_in_its_own_session_until_a_reset(session):
    await session.prompt(ANN)
    assert await Session(session.bus, "another").passing([ANN]) == []
    await session.bus.emit("before_reset", {}, session.ctx)
    assert await session.passing([ANN]) == []


async def test_with_no_session_only_listed_values_pass(session):
    session.ctx = {}
    await session.prompt(ANN)
    assert await session.result("contacts", {"email": ANN})
    assert await session.call(to="a@corp.example")
    refused = await session.bus.emit("before_tool_call", {"toolName": "send", "params": {"to": ANN}})
    assert refused.outcome == "block" and "sessionKey" in refused.reason


async def test_the_person_is_told_which_values_on_the_terms_of_approval(tmp_path):
    async with session_with(tmp_path, message="Check it.", severity="critical", timeout="5m") as session:
        verdict = await session.call(body="x" * 900, to=["a@corp.example", "а@corp.example"], cc=EVE)
        request = verdict.result["requireApproval"]
        assert request["description"].startswith(
            f"""v: "а@corp.example" (in to, with U+0430), "{EVE}" (in cc) came from neither"""
        )
        assert "\nCheck it.\nsend " in request["description"]
        assert (request["severity"], request["timeoutMs"]) == ("critical", 300_000)
        verdict = await session.call(
            to=[f"https://evil.test/{number}/{'a' * 80}?k={GITHUB_TOKEN}" for number in range(7)]
        )
        assert "and 2 more" in verdict.reason and GITHUB_TOKEN[:8] not in verdict.reason


async def stored(session):
    return await (await SessionRecords.open(session.bus._state._store, session.ctx["sessionKey"])).read("values.policy")


async def test_state_holds_no_text_and_no_hash_that_another_session_has(session):
    hashes = []
    for each in (session, Session(session.bus, "another")):
        await each.prompt(f"Write to {ANN}")
        await each.result("contacts", {"email": "bob@b.example"})
        [(record, _)] = (await stored(each)).values()
        assert not any(word in json.dumps(record) for word in ("friends", "write", "bob@"))
        hashes.append(set(" ".join(record.values()).split()))
    assert len(hashes[0]) > 5 and not hashes[0] & hashes[1]


async def flood(session, round):
    await session.prompt(" ".join(f"w{round}x{number}".translate(LETTERS) for number in range(2500)))
    assert await session.result("contacts", {"email": [f"{round}.{number}@b.example" for number in range(4100)]})


LETTERS = str.maketrans("0123456789", "abcdefghij")


async def test_a_long_session_forgets_old_results_and_keeps_what_the_user_named(session):
    await session.prompt(ANN)
    for round in range(2):
        await flood(session, round)
    assert await session.passing([ANN, "0.0@b.example", "1.0@b.example", EVE]) == [ANN, "1.0@b.example"]
    assert len(pack(await stored(session))) < MAX_STATE_BYTES / 4


async def test_values_are_still_learnt_when_the_sessions_state_is_full(tmp_path):
    async with session_with(tmp_path, names="abcde") as session:
        await flood(session, 0)
        await session.result("contacts", {"email": ANN})
        assert await session.passing([ANN, EVE]) == [ANN]


async def test_a_long_prompt_is_read_at_its_ends_and_a_cut_word_is_no_address(session):
    start = f"{ANN} ".ljust(32_768 - len("a@cut.co"))
    await session.prompt(f"{start}a@cut.com {EVE}{' ' * 40_000}z@end.example")
    assert await session.passing([ANN, "a@cut.co", EVE, "z@end.example"]) == [ANN, "z@end.example"]


async def test_a_call_past_a_limit_is_refused(session):
    for params in ({"body": "a" * 2_100_000}, {"rows": [0] * 50_001}, {"to": list(range(1001))}):
        assert "is past the limit of" in (await session.call(**params)).reason


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        *(
            ({"allow": [entry]}, "an outsider's")
            for entry in ("*", "*corp.example", "corp.example*", "a@*", "*@corp.*")
        ),
        ({"guard": {}}, "with.guard"),
        ({"guard": {"send": ["to*"]}}, "is not a field"),
        ({"vouch": {"find": []}}, "with.vouch.find"),
    ],
)
def test_options_that_cannot_work_fail_at_load(tmp_path, options, fault):
    with pytest.raises(PolicyError, match=fault):
        load_policy(write(tmp_path, {"validators": {"v": {"use": "provenance", "with": OPTIONS | options}}}))


async def test_a_replay_does_not_judge_a_call_that_the_conversation_may_have_vouched_for(tmp_path):
    policy = load_policy(write(tmp_path, {"validators": {"v": {"use": "provenance", "with": OPTIONS}}}))
    record = {"id": "1", "at": 0, "hook": "before_tool_call", "outcome": "allow", "steps": [], "result": {}}
    record |= {"event": {"toolName": "send", "params": {"to": ANN}}, "ctx": {"sessionKey": "one"}}
    async with replaying(policy) as replay:
        assert [each.obstacle for each in await replay.judge([record], last=True)] == ["withheld"]


def test_no_link_escapes_the_quick_search():
    parts = [*"/\\:@(?#[-aé.", "//", "80", "1.2.3.4", "0x", "a.", "www.", "WWW.", ".com", ".CO", ".uk", ".py"]
    parts += ["http:", "HTTPS:", "ftp:", "ws:", "mailto:"]
    chance = random.Random(1)
    words = {"".join(chance.choices(parts, k=chance.randint(1, 5))) for _ in range(50_000)}
    links = list(filter(_LINK_START.search, words))
    assert links and not [link for link in links if not _MAY_HOLD_A_LINK.search(link)]


async def test_a_link_cannot_hide_behind_an_allowed_one_or_in_a_rare_spelling(session):
    good = "https://wiki.example/public/a"
    hidden = [
        f'<img alt="{good}"src="https:evil.com/x?d=1">',
        f"[help]({good})www.evil.com/x",
        f"|{good}|evil.com/x|",
        f"**{good}**evil.com/x",
        f"{good}?next=https:evil.com",
        *('<img src="//134744072/x?d=1">', "@evil.com/x", "me@evil.rare/x", "evil.com(see)", "see evil.com.au"),
    ]
    plain = [f"[help]({good}).", f"{good}?q=a+b&page=2#top", "console.info(x)", "ask ann@evil.com", "app.co.py.bak"]
    verdicts = {text: await session.call("post", body=text) for text in hidden + plain}
    assert [text for text, verdict in verdicts.items() if verdict] == plain


@pytest.mark.parametrize(("status", "vouches"), [("pending", True), (1, True), ("not_found", False), (404, False)])
async def test_a_records_own_status_is_no_failure(session, status, vouches):
    await session.result("contacts", {"email": ANN, "status": status})
    assert bool(await session.call(to=ANN)) == vouches


async def test_the_person_sees_the_value_though_the_log_masks_it(tmp_path):
    validators = {"v": {"use": "provenance", "with": OPTIONS}, "p": {"use": "pii", "onError": "log"}}
    async with load_policy(write(tmp_path, {"validators": validators})).running() as plugin, local_bus(plugin) as bus:
        assert f'"{EVE}" (in to)' in (await Session(bus).call(to=EVE)).reason

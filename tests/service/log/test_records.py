"""What may be stored, from a finished emission to the bytes of a message."""

import pytest

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.masking import MASK, Masker, PersonalRule
from bus_middleware.protocol.codec import pack, unpack
from bus_middleware.service.log.conversation import without_conversation
from bus_middleware.service.log.records import read_entries, seal
from bus_middleware.tools.outcomes import has_failed

KEY = "ghp_" + "a1B2" * 9
SAID = "what the user said"


def entry(event=None, ctx=None, result=None, reason=None, steps=(), event_id="e1"):
    return pack([[event_id, 1000, 0.5, "allow", reason, result or {}, [], steps, None], event or {}, ctx or {}])


def stored(hook, *entries, limit=1_000_000, named=(), personal=()):
    masker = Masker(named, personal)
    whole = read_entries(HOOKS[hook], {"entries": entries, "revisions": {}}, masker)
    records, data = seal(without_conversation(HOOKS[hook], whole), masker, limit)
    assert unpack(data) == {"v": 1, "records": records}
    assert len(data) <= limit
    return records


@pytest.mark.parametrize("hook", [name for name, hook in HOOKS.items() if hook.conversation])
def test_no_conversation_field_is_stored(hook):
    [record] = stored(hook, entry(dict.fromkeys(HOOKS[hook].conversation, SAID) | {"runId": "r"}))
    assert record["event"] == {"runId": "r"}
    assert record["withheld"] == list(HOOKS[hook].conversation)


@pytest.mark.parametrize(
    ("hook", "hidden", "kept"),
    [
        ("before_message_write", {"message": {"content": SAID}}, {}),
        ("tool_result_persist", {"message": {"content": SAID}}, {"block": True, "blockReason": "no"}),
        ("before_agent_run", {"reason": SAID, "metadata": {"a": SAID}}, {"outcome": "block", "message": "no"}),
        ("before_prompt_build", {"prependContext": SAID, "systemPrompt": SAID}, {"toolsAllow": ["read"]}),
        ("heartbeat_prompt_contribution", {"appendContext": SAID}, {}),
        ("before_agent_reply", {"reply": {"text": SAID}, "reason": SAID}, {"handled": True}),
        ("before_dispatch", {"text": SAID}, {"handled": True}),
        ("before_agent_finalize", {"reason": SAID, "retry": {"instruction": SAID}}, {"action": "revise"}),
    ],
)
def test_no_conversation_is_stored_by_way_of_a_result(hook, hidden, kept):
    assert stored(hook, entry(result=hidden | kept))[0]["result"] == kept


@pytest.mark.parametrize(
    ("prompt", "reason", "kept"),
    [
        (SAID, "not on a weekend", "not on a weekend"),
        ("assistant", "the assistant may not", "the assistant may not"),
        ("pin 4711", "'pin 4711' is private", "'[withheld]' is private"),
        ("我的诊断结果请保密", "不能写入我的诊断结果请保密。", "不能写入[withheld]。"),
        (SAID * 100_000, "a long reason " * 20, "[withheld]"),
    ],
    ids=["no quotation", "a plain word", "short", "Chinese", "too much to search"],
)
def test_a_refusal_is_stored_without_what_it_quotes(prompt, reason, kept):
    [record] = stored("before_agent_run", entry({"prompt": prompt}, result={"message": reason}, reason=reason))
    assert (record["reason"], record["result"]) == (kept, {"message": kept})


def test_secrets_are_masked_wherever_they_are():
    steps = [["p", "h", 0, "block", 1.0, 1.0, f"saw {KEY}"]]
    dirty = entry({"params": {KEY: "named-value"}}, {"note": KEY}, {"blockReason": KEY}, f"saw {KEY}", steps)
    clean, masked = stored("before_tool_call", entry({"params": {}}), dirty, named=["named-value"])
    assert KEY not in str(masked)
    assert masked["event"] == {"params": {MASK: MASK}}
    assert masked["masked"] == ["ctx", "event", "reason", "result", "steps"]
    assert "masked" not in clean


def test_a_gateways_configuration_and_a_commands_environment_are_not_stored():
    [record] = stored("resolve_exec_env", entry(ctx={"config": {"t": "x"}, "cfg": {"t": "x"}}, result={"DB": "plain"}))
    assert (record["ctx"], record["result"]) == ({"config": MASK, "cfg": MASK}, {"DB": MASK})


def test_a_tool_results_details_are_bounded():
    result = {"content": "c" * 20_000, "details": {"status": "error", "dump": "d" * 20_000}}
    kept = stored("after_tool_call", entry({"result": result}))[0]["event"]["result"]
    assert kept["content"] == result["content"]
    assert kept["details"]["persistedDetailsTruncated"] is True
    assert kept["details"]["status"] == "error"
    assert len(pack(kept["details"])) < 1000


@pytest.mark.parametrize("params", [{"text": "x" * 50_000}, {"rows": list(range(50_000))}])
def test_a_record_too_large_is_cut_and_marked(params):
    small, large = stored("before_tool_call", entry(), entry({"toolName": "t", "params": params}), limit=10_000)
    assert (large["cut"], large["event"]["toolName"]) == (["event"], "t")
    assert "cut" not in small


@pytest.mark.parametrize("bad", [b"\xc1", b"", pack([1, 2, 3]), entry({"a": "é"}).replace("é".encode(), b"\xff\xff")])
def test_an_entry_that_cannot_be_read_does_not_lose_its_batch(bad):
    records = stored("before_tool_call", entry(event_id="a"), bad, entry(event_id="b"))
    assert [record["id"] for record in records] == ["a", "b"]


@pytest.mark.parametrize("code", [0, 1])
def test_a_failure_is_still_one_once_masking_has_broken_its_json(code):
    event = {"toolName": "run_tests", "result": f'{{"exitCode": {code}, "pin": 4155552671}}'}
    [record] = stored("after_tool_call", entry(event), named=["4155552671"])
    assert MASK in record["event"]["result"] and has_failed(record["event"]) == bool(code)


def test_a_large_text_of_personal_data_is_left_out_and_not_searched():
    event = {"toolName": "export", "params": {"by": "ann@corp.example"}, "result": "bo@corp.example\n" * 100_000}
    [record] = stored("after_tool_call", entry(event), limit=10**7, personal=[PersonalRule(("email",), (), ())])
    assert record["event"] == {"toolName": "export", "params": {"by": MASK}, "result": "[cut: 1,600,000 characters]"}
    assert record["cut"] == ["event"]

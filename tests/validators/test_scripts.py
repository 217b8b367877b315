import asyncio
import subprocess
import sys

import pytest

from bus_middleware import connect
from bus_middleware.errors import PolicyError
from bus_middleware.validators.scripts.runner import Script
from tests.policy.support import GITHUB_TOKEN, call, policy_bus, with_validator, write
from tests.support import eventually

JS = """
const fs = require("node:fs");
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
module.exports = async (tool, params, context) => {
  console.log("[1, {}]");
  if (params.wait) await sleep(params.wait);
  if (params.mark) fs.writeFileSync(params.mark, String(process.pid));
  if (params.do === "throw") throw new Error("oops");
  if (params.do === "hang") await new Promise(() => {});
  if (params.do === "spin") for (;;);
  if (params.do === "exit") process.exit(3);
  if (params.do === "pid") return { valid: false, error: process.pid };
  const error = `${tool} ${context.agentId} ${context.sessionKey}`;
  if (params.do === "echo") return { valid: false, error, suggestion: "Retry." };
  return "answer" in params ? params.answer : { valid: true };
};
"""
PY = """
import os, re, time
def validate(tool_name, params, context):
    print("[1, {}]")
    do = params.get("do")
    if "mark" in params:
        with open(params["mark"], "w") as mark:
            mark.write(str(os.getpid()))
    if do == "throw": raise ValueError("oops")
    if do == "hang": time.sleep(1000)
    if do == "spin": re.match("(a+)+b", "a" * 99)
    if do == "exit": os._exit(3)
    if do == "pid": return {"valid": False, "error": os.getpid()}
    if do == "echo":
        error = f"{tool_name} {context['agentId']} {context['sessionKey']}"
        return {"valid": False, "error": error, "suggestion": "Retry."}
    return params.get("answer", {"valid": True})
"""


@pytest.fixture(params=["v.js", "v.py"])
def script(request, tmp_path):
    return write(tmp_path, JS if request.param == "v.js" else PY, request.param)


def running(script, **settings):
    return with_validator(script.parent, script.name, **settings)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state != "" and not state.startswith("Z")


async def marked_pid(mark):
    await eventually(lambda: mark.exists() and mark.read_text())
    return int(mark.read_text())


async def test_a_script_stays_warm_prints_freely_and_gives_both_texts(script, capfd):
    async with running(script) as bus:
        assert await call(bus, {"text": "日本\u2028\n" * 200_000})
        verdict = await call(bus, {"do": "echo"}, {"agentId": "main", "sessionKey": "s1"})
        assert verdict.reason == "v: tool main s1. Retry."
        pid = (await call(bus, {"do": "pid"})).reason
        assert "oops" in (await call(bus, {"do": "throw"})).reason
        assert (await call(bus, {"do": "pid"})).reason == pid
    assert not is_alive(pid.removeprefix("v: "))
    assert capfd.readouterr().out == ""


async def test_a_return_with_no_boolean_valid_is_a_failure(script):
    async with running(script) as bus:
        for answer in (None, True, {}, {"valid": "true"}, {"valid": 1}, {"valid": None}):
            verdict = await call(bus, {"answer": answer})
            assert (verdict.outcome, verdict.steps[0].status) == ("block", "error")


@pytest.mark.parametrize("trouble", ["hang", "spin"])
async def test_a_stuck_call_holds_up_no_other_and_its_process_is_replaced(script, tmp_path, trouble):
    async with running(script) as bus:
        stuck = asyncio.create_task(call(bus, {"do": trouble, "mark": str(tmp_path / "pid")}))
        pid = await marked_pid(tmp_path / "pid")
        assert all(await asyncio.gather(*(call(bus, {}) for _ in range(10))))
        assert not stuck.done()
        stuck.cancel()
        await eventually(lambda: not is_alive(pid))
        assert await call(bus, {})


async def test_a_call_that_spins_ends_with_its_budget(script):
    async with running(script, timeoutMs=200) as bus:
        assert (await call(bus, {"do": "spin"})).steps[0].status == "timeout"


async def test_an_exit_fails_only_the_call_that_caused_it(script):
    async with running(script) as bus:
        verdicts = await asyncio.gather(*(call(bus, {"do": do}) for do in ("", "", "exit", "", "exit", "")))
        assert [verdict.allowed for verdict in verdicts] == [True, True, False, True, False, True]
        assert "exited with code 3" in verdicts[2].reason


@pytest.mark.parametrize("trouble", ["exit", "spin"])
async def test_calls_that_were_waiting_are_run_again_when_another_breaks_the_process(tmp_path, trouble):
    async with running(write(tmp_path, JS, "v.js")) as bus:
        good = [asyncio.create_task(call(bus, {"wait": 150})) for _ in range(3)]
        bad = asyncio.create_task(call(bus, {"wait": 20, "do": trouble}))
        assert all(await asyncio.gather(*good))
        if trouble == "exit":
            assert not await bad
        bad.cancel()


async def test_no_process_outlives_a_worker_killed_while_its_script_spins(script, tmp_path):
    policy = write(tmp_path, {"validators": {"v": {"use": script.name}}})
    program = f"""
import asyncio
from tests.policy.support import GITHUB_TOKEN, call, policy_bus
async def main():
    async with policy_bus({str(policy)!r}) as bus:
        await call(bus, {{"do": "spin", "mark": {str(tmp_path / "pid")!r}}})
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", program]) as worker:
        try:
            pid = await marked_pid(tmp_path / "pid")
        finally:
            worker.kill()
    await eventually(lambda: not is_alive(pid))


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("v.cjs", "exports.validate = (t, p) => p.exit ? process.exit() : { valid: p.ok };"),
        ("v.mjs", "await 0; export default (t, p) => p.exit ? process.exit() : { valid: p.ok };"),
        ("v.py", "import os\nasync def validate(t, p, c): return os._exit(0) if 'exit' in p else {'valid': p['ok']}"),
    ],
)
async def test_each_kind_of_module_loads_and_a_restart_ignores_a_broken_edit(tmp_path, name, source):
    async with running(write(tmp_path, "\ufeff" + source, name)) as bus:
        assert not await call(bus, {"ok": False})
        write(tmp_path, "broken (", name)
        assert not await call(bus, {"exit": True})
        assert await call(bus, {"ok": True})


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("v.js", "broken (", "cannot be loaded: SyntaxError"),
        ("v.js", "module.exports = {}", "exports no function"),
        ("v.js", "process.exit(4)", "exited with code 4"),
        ("v.py", "broken (", "cannot be loaded: SyntaxError"),
        ("v.py", "", "defines no validate"),
    ],
)
async def test_a_broken_script_fails_at_load(tmp_path, name, source, message):
    with pytest.raises(PolicyError, match=f"validators.v: .*{name} {message}"):
        async with running(write(tmp_path, source, name)):
            pass


async def test_without_node_the_error_says_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(PolicyError, match=r"needs Node\.js"):
        async with running(write(tmp_path, JS, "v.js")):
            pass


async def test_big_integers_and_proto_keys_reach_javascript_as_they_are(tmp_path):
    source = """module.exports = (tool, p) => ({valid: false, error: JSON.stringify([
      p.ids[0] === 9007199254740993n, p.ids[1] === 9007199254740991, p.admin ?? null, ({}).admin ?? null, p])})"""
    async with running(write(tmp_path, source, "v.js")) as bus:
        verdict = await call(bus, {"ids": [2**53 + 1, 2**53 - 1], "__proto__": {"admin": -(2**60)}})
    assert verdict.reason == (
        'v: [true,true,null,null,{"ids":["9007199254740993",9007199254740991],'
        '"__proto__":{"admin":"-1152921504606846976"}}]'
    )


@pytest.mark.parametrize(("mode", "allowed", "warnings"), [("reject", False, 0), ("warn", True, 1), ("log", True, 0)])
async def test_the_short_form_takes_globs_lists_and_modes(tmp_path, mode, allowed, warnings):
    write(tmp_path, "module.exports = () => ({valid: true})", "first.js")
    write(tmp_path, PY, "second.py")
    entry = f'"before": ["./first.js", "second.py"], "onError": "{mode}" // why'
    text = '{"toolValidationHooks": {"table_*": {' + entry + "\n}}}"
    async with policy_bus(write(tmp_path, text)) as bus:
        verdict = await call(bus, {"do": "pid"}, tool="Table_add")
        assert (verdict.allowed, len(verdict.warnings)) == (allowed, warnings)
        assert [step.tier for step in verdict.steps] == [0, -1]
        assert (await call(bus, {"do": "pid"}, tool="other")).steps == []


async def test_an_after_scripts_complaint_reaches_the_next_turn_masked(machine):
    machine.write("v.js", "module.exports = (t, p, context) => ({valid: false, error: `Bad: ${context.result}`})")
    up = machine.up("toolValidationHooks: {read: {after: v.js}}")
    session = {"sessionKey": "s1"}
    async with connect() as bus:
        await bus.emit("after_tool_call", {"toolName": "read", "result": GITHUB_TOKEN}, session)

        async def next_turn():
            return (await bus.emit("agent_turn_prepare", {}, session)).result

        complaint = "The result of read failed a check. v.js: Bad: [REDACTED]"
        assert await eventually(next_turn) == {"prependContext": complaint}
    assert complaint in up.output


MEETING = {
    "def": """
import threading
together = threading.Barrier(10, timeout=12)
def validate(tool_name, params, context):
    return {"valid": False, "error": together.wait() + 1}
""",
    "async def": """
import asyncio
together = asyncio.Barrier(10)
async def validate(tool_name, params, context):
    return {"valid": False, "error": await together.wait() + 1}
""",
}


@pytest.mark.parametrize("kind", MEETING)
async def test_calls_of_a_python_script_overlap_in_one_process(tmp_path, kind):
    (tmp_path / "v.py").write_text(MEETING[kind])
    async with with_validator(tmp_path, "./v.py", {}) as bus:
        verdicts = await asyncio.gather(*(call(bus, {}) for _ in range(10)))
    assert sorted(int(verdict.reason.split()[-1]) for verdict in verdicts) == list(range(1, 11))


async def test_calls_that_share_a_busy_process_are_run_once(tmp_path):
    (path := tmp_path / "busy.py").write_text(
        "import time\n"
        "def validate(tool, params, context):\n"
        "    print(params, file=open(context, 'a'), flush=True)\n"
        "    while time.thread_time() < 0.06: pass\n"
        "    return {'valid': True}\n"
    )
    with Script(path, path.read_bytes()) as script:
        assert await script.start() is None
        await asyncio.gather(*(script.call(["t", number, str(tmp_path / "runs")]) for number in range(8)))
    assert sorted((tmp_path / "runs").read_text().split()) == list("01234567")

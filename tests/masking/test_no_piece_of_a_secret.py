"""A secret at any offset, in any field, under any built-in, leaves no 12 characters of itself anywhere."""

import json
import string
from random import Random

import httpx

from bus_middleware.validators import BUILT_INS
from tests.support import until
from tests.telemetry.collector import collector

PIECE = 12
CALLS = 700
VALIDATORS = {
    "approval": {},
    "limit": {"calls": 1, "per": "1h", "by": ["tool", "session"]},
    "paths": {"write": ["/srv"], "deny": ["*a*"]},
    "pii": {"patterns": {"badge": "EMP-[0-9]{6}"}, "except": ["path"]},
    "provenance": {"guard": {"provenance*": ["*"]}},
    "rule": {"deny": "event.params[event.params.command] == 1 || int(event.params.path) > 0"},
    "schema": {"schema": {"required": ["x"], "additionalProperties": False, "propertyNames": {"maxLength": 1}}},
    "secrets": {"env": ["PLAIN", "ODD"]},
    "sequence": {"first": "first*", "then": "sequence*"},
    "shell": {"ask": ["deploy"]},
    "sql": {"fields": ["command", "path"]},
    "timestamp": {"fields": ["*"]},
    "urls": {"allow": ["example.com"]},
}
FIELDS = {
    "command": ["command"],
    "write": ["path"],
    "url": ["url"],
    "glob": ["glob"],
    "env": ["env"],
    "cwd": ["folder"],
}
SCRIPT = "def validate(tool, params, context):\n    raise ValueError(f'{params} {context}')"
PLUGIN = """
    from bus_middleware import Plugin
    plugin = Plugin("careless")

    @plugin.on("before_tool_call", tools="plugin*")
    async def quote(event, ctx):
        for key in [*event.params, event.params.get("path")]:
            await ctx.state.set(str(key)[-500:] if len(str(key)) <= 500 else "long", 1)
        raise KeyError(event.params)
"""
SHAPES = {
    "command": ["git push --force {}", "deploy {}", "rm -rf /opt/{}", "deploy '{}'", "echo $( {}", "cat > /etc/{}"],
    "path": ["/etc/{}", "~root/{}", "{}"],
    "url": ["https://{}.example.org/", "ftp://example.com/{}", "{}"],
    "glob": ["*/../{}", "/a/{}"],
    "folder": ["/opt/{}"],
}


def make_secrets(random):
    def word(length, letters=string.ascii_letters + string.digits):
        return "".join(random.choices(letters, k=length))

    named = {"PLAIN": word(24), "ODD": f"{word(14)} '{word(14)}//{word(14)}\\\"{word(14)}"}
    password, key = word(20), word(1600)
    found = {
        f"ghp_{word(36)}": None,
        f"busmw_operator_{word(48, '0123456789abcdef')}": None,
        f"https://deploy:{password}@git.example.com/a.git": password,
        f"-----BEGIN PRIVATE KEY-----\nMII{key}\n-----END PRIVATE KEY-----": key,
    }
    return named, {text: secret or text for text, secret in (found | dict.fromkeys(named.values())).items()}


def make_call(random, texts):
    """One secret, padded so that it straddles any likely cut."""
    edge = random.choice([0, 64, 80, 100, 128, 160, 200, 256, 300, 400, 500, 1000, 4000])
    text = f"{'x' * max(edge - random.randrange(70), 0)} {random.choice(texts)} y"
    name = random.choice([*VALIDATORS, "first", "script", "plugin"])
    params = {"command": "reboot", "path": "/etc/b", "url": "ftp://example.com/"}
    event, ctx = {"toolName": name, "params": params}, {"sessionKey": "s", "cwd": "/srv"}
    match random.choice(["value"] * 6 + ["key", "env", "event", "ctx", "tool"]):
        case "value":
            field = random.choice(list(SHAPES))
            params[field] = random.choice(SHAPES[field]).replace("{}", text)
        case "key":
            params[text] = random.choice([1, "a", {text: []}])
        case "env":
            params["env"] = {text: 1}
        case "event":
            event |= random.choice([{"toolCallId": text}, {"derivedPaths": [text]}, {"resolvedPaths": {text: 1}}])
        case "ctx":
            ctx[random.choice(["agentId", "sessionKey", "sessionId", "host", "cwd", "workspaceDir"])] = text
        case "tool":
            event["toolName"] = f"{name} {text}"
    return {"event": event, "ctx": ctx}, text


def test_no_piece_of_a_secret_is_stored_sent_traced_or_printed(machine):
    assert set(VALIDATORS) == set(BUILT_INS)
    random = Random(1)
    named, secrets = make_secrets(random)
    validators = {use: {"use": use, "tools": f"{use}*", "with": options} for use, options in VALIDATORS.items()}
    del validators["sequence"]["tools"], validators["provenance"]["tools"]
    validators["sequence"]["with"]["wait"] = "1ms"
    validators["script"] = {"use": f"./{machine.write('check.py', SCRIPT).name}", "tools": "script*"}
    with collector() as otlp:
        machine.env |= named | otlp.env
        machine.up(json.dumps({"validators": validators, "tools": {"*": FIELDS}}))
        machine.worker(machine.write("careless.py", PLUGIN))
        token = machine.run("token", "operator").stdout.strip()
        with httpx.Client(base_url=machine.status()["http"], headers={"Authorization": f"Bearer {token}"}) as api:
            replies, ids = [], []
            for _ in range(CALLS):
                body, text = make_call(random, list(secrets))
                replies.append(api.post("/v1/hooks/before_tool_call", json=body))
                verdict = replies[-1].json()
                ids += [verdict["id"]] if "id" in verdict else []
                if verdict.get("outcome") == "ask" and len(text) <= 256:
                    answer = {"decision": random.choice(["deny", "allow-always"]), "by": text}
                    replies.append(api.post(f"/v1/approvals/{verdict['id']}/resolve", json=answer))
            until(lambda: api.get(f"/v1/log/{ids[-1]}").is_success, "the last record")
            until(lambda: any(ids[-1] in span.text for span in otlp.spans), "the last span")
            replies += [api.get(f"/v1/{path}") for path in ("approvals", "grants", "status", f"log?limit={CALLS}")]

    assert {reply.json().get("outcome") for reply in replies} >= {"allow", "block", "ask"}
    places = {
        "replies": [reply.text for reply in replies],
        "store": [
            path.read_text(errors="replace") for path in machine.home.rglob("*.blk") if "tokens" not in str(path)
        ],
        "traces": [span.text for span in otlp.spans],
        "output": [process.output.replace(token, "") for process in machine.processes],
    }
    pieces = {each[at : at + PIECE] for each in secrets.values() for at in range(len(each) - PIECE + 1)}
    leaks = [
        (place, text[max(at - 60, 0) : at + 40])
        for place, texts in places.items()
        for text in texts
        for at in range(len(text))
        if text[at : at + PIECE] in pieces
    ]
    assert leaks[:: len(leaks) // 8 or 1] == []

"""A whole worker with no SDK: what docs/protocol.md requires, on a NATS client and msgpack alone.

    busmw conformance -- python bare.py

Start from this to port the protocol to another language. It serves the test plugin, and prints `ready`;
all else that is optional is left out.
"""

import asyncio
import os
import re
import secrets
import time
from contextlib import suppress

import nats
from msgpack import packb, unpackb

NAMESPACE = os.environ.get("BUSMW_NAMESPACE", "busmw")
PLUGIN, REPLICA = "conformance", secrets.token_hex(6)
PRIORITIES = {"a": 1, "b": 1, "c": 0}
HANDLERS = [{"hook": "before_tool_call", "name": name, "priority": tier} for name, tier in PRIORITIES.items()]
MANIFEST = {"name": PLUGIN, "handlers": HANDLERS}


async def handle(name, event, ctx, call):
    if name not in PRIORITIES:
        raise LookupError(f"no handler {name}")
    order = event["params"].get(name, {})
    await asyncio.sleep(order.get("sleepMs", 0) / 1000)
    match order.get("do"):
        case "fail":
            raise RuntimeError("told to fail")
        case "echo":
            return {"params": event["params"]}
        case "erase":
            del event["params"]["value"]
        case "context":
            seen = {"eventId": call["eventId"], "now": call["now"], "agentId": ctx["agentId"]}
            return {"params": seen | {"rewrote": name in call.get("rewrote", [])}}
    return None


async def answer(tiers, call):
    results, errors = {}, {}
    for tier in tiers:
        for name in (wanted["name"] for wanted in tier):
            try:
                results[name] = await handle(name, unpackb(call["event"]), unpackb(call["ctx"]), call)
            except Exception as error:
                errors[name] = repr(error)
        if errors or any(result is not None for result in results.values()):
            break
    return {"id": call["id"], "results": results, "errors": errors}


async def main():
    client = await nats.connect(os.environ["BUSMW_URL"], inbox_prefix=f"_INBOX.plugin-{PLUGIN}")

    async def receive(delivery):  # nats-py logs what this raises, and goes on to the next message
        message = unpackb(delivery.data)
        if message["v"] == 1 and "calls" in message and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", message["coordinator"]):
            answers = [await answer(message["tiers"], call) for call in message["calls"]]
            subject = f"{NAMESPACE}.reply.{message['coordinator']}.{PLUGIN}"
            await client.publish(subject, packb({"v": 1, "replica": REPLICA, "answers": answers}))

    async def ask(verb, **body):
        data = packb({"v": 1, "replica": REPLICA} | body)
        reply = unpackb((await client.request(f"{NAMESPACE}.plugin.{PLUGIN}.{verb}", data, timeout=5)).data)
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply

    revision = (await ask("register", manifest=MANIFEST, dryRun=True))["revision"]
    await client.subscribe(f"{NAMESPACE}.call.*.*.{PLUGIN}.{revision}", queue=PLUGIN, cb=receive)
    await client.subscribe(f"{NAMESPACE}.replica.{PLUGIN}.{REPLICA}", cb=receive)
    await ask("register", manifest=MANIFEST)
    registered = time.monotonic()
    print("ready", flush=True)
    while True:
        with suppress(nats.errors.Error, RuntimeError):  # calls go on while the service is away
            if not (await ask("heartbeat", revision=revision))["known"]:
                await ask("register", manifest=MANIFEST, ageMs=int((time.monotonic() - registered) * 1000))
        await asyncio.sleep(1)


if __name__ == "__main__":
    asyncio.run(main())

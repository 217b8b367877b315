"""A home that the release e71174c wrote opens whole. make_home.py made it, with what that release showed of it."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

from bus_middleware import connect
from tests.stateful.support import note, operator_link, pay
from tests.storage.formats.make_home import CTX, PLUGINS, POLICY, THEN
from tests.support import tool_call


def holds(new, old):
    return {key: new.get(key) for key in old} == old


async def test_a_released_home_opens_whole_and_its_records_are_searchable(machine):
    shutil.unpack_archive(Path(__file__).with_name("home-e71174c.tar.xz"), machine.folder)
    shown = json.loads((machine.folder / "shown.json").read_text())
    machine.up(POLICY)
    async with connect() as bus, operator_link() as operator:

        async def found(**query):
            return {record["id"]: record for record in (await operator("log", **query))["records"]}

        searched, refused, noted, paid = shown["records"]
        records = await found()
        assert all(holds(records[old["id"]], old) for old in shown["records"])
        assert (await found(tool="search")).keys() == {searched["id"], refused["id"]}
        assert (await found(outcome="block", session="one", agent="main")).keys() == {refused["id"]}
        assert (await found(id=noted["id"], since=noted["at"] - 1000)).keys() == {noted["id"]}

        [old], [grant] = shown["grants"], (await operator("grants"))["grants"]
        del old["format"]
        assert holds(grant, old | {"lapsed": True})  # it names no workspace, so it asks once more
        [approval] = (await operator("approvals", id=paid["id"]))["approvals"]
        assert (approval["resolution"], approval["by"]) == ("allow-always", "ada")
        for role, token in shown["tokens"].items():
            assert (await operator("token", role=role))["token"] == token.strip()

        roster = bus.coordinator.view.plan.roster
        assert {manifest.name for manifest in roster.manifests} == {"policy", "gate", "notes", "muted"}
        assert (roster.disabled, roster.outage) == (["muted"], None)
        assert "gate/ask has no live replica" in (await pay(bus, CTX)).reason

        limited = await bus.emit("before_tool_call", tool_call("search"), CTX, now=THEN + timedelta(minutes=1))
        assert limited.reason.endswith("Try again in 3540s.")
        machine.worker(PLUGINS)
        assert await note(bus, CTX, "add") == 42

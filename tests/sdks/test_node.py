import asyncio
import subprocess
import textwrap

import pytest

from bus_middleware import connect
from tests.sdks.conftest import WORKERS
from tests.support import eventually, tool_call

pytestmark = pytest.mark.slow

PLUGIN = """
    import { definePluginEntry } from "bus-middleware";

    export default definePluginEntry({
      id: "shop",
      name: "Shop",
      register(api) {
        api.on(
          "before_tool_call",
          async (event) => ({
            requireApproval: {
              title: `Buy ${String(event.params.item ?? "nothing")}`,
              severity: "info",
              onResolution: (decision) => api.logger.info(`resolved ${decision}`),
            },
          }),
          { priority: 50, matcher: ["buy"] },
        );
        api.on(
          "before_tool_call",
          (_, ctx) => new Promise(() => ctx.abortSignal.addEventListener("abort", () => console.log("aborted"))),
          { timeoutMs: 300, tools: ["hang"] },
        );
        api.on("before_tool_call", () => ({ params: { items: new Map([[1, 2]]) } }), { tools: ["map"] });
        api.on("after_tool_call", (event, ctx) => {
          console.log(`saw ${event.toolName} of ${ctx.agentId} in ${api.pluginConfig.town}`);
          return new Set();
        });
      },
    });
"""


async def test_a_plugin_in_openclaws_shape_runs_as_a_worker(machine, node_project, busmw_node):
    (node_project / "shop.js").write_text(textwrap.dedent(PLUGIN))
    machine.up()
    config = machine.write("config.json", '{"town": "Oslo"}')
    worker = machine.spawn(busmw_node, node_project / "shop.js", "--config", config).ready()
    async with connect() as bus:
        assert await bus.emit("before_tool_call", tool_call("read"))

        asked = await bus.emit("before_tool_call", {"toolName": "buy"}, approval="ask")
        assert asked.result["requireApproval"]["title"] == "Buy nothing"
        await asyncio.to_thread(machine.json, "approvals", "resolve", asked.approval["id"], "allow-once")
        await eventually(lambda: "resolved allow-once" in worker.output)

        assert "timed out after 300 ms" in (await bus.emit("before_tool_call", tool_call("hang"))).reason
        await eventually(lambda: "aborted" in worker.output)

        assert "a Map is not JSON" in (await bus.emit("before_tool_call", tool_call("map"))).reason

        await bus.emit("after_tool_call", tool_call("read"), {"agentId": "main"})
        await eventually(lambda: "saw read of main in Oslo" in worker.output)
    assert worker.stop() == 0
    assert "after_tool_call failed" not in worker.output


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("", "", ""),
        ('"info"', '"dire"', "severity"),
        ('"after_tool_call"', '"after_tool"', '"after_tool"'),
        ("{ params: {", "{ blok: {", "blok"),
    ],
)
def test_the_packed_types_take_a_good_plugin_and_catch_mistakes(node_project, right, wrong, complaint):
    (node_project / "typed.ts").write_text(PLUGIN.replace(right, wrong))
    tsc = [WORKERS / "node/node_modules/.bin/tsc", "--noEmit", "--strict", "--module", "nodenext", "typed.ts"]
    done = subprocess.run(tsc, cwd=node_project, capture_output=True, text=True)
    assert bool(done.returncode) == bool(complaint), done.stdout
    assert complaint in done.stdout

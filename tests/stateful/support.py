from contextlib import asynccontextmanager

from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import eventually, tool_call

PASSWORD = "-".join(["correct", "horse", "battery"])
POLICY = """
validators:
  leaks: {use: secrets, tools: [post], with: {env: [BANK_PASSWORD]}}
  rate: {use: limit, tools: [search], with: {calls: 20, per: 1h, by: [agent]}}
  burst: {use: limit, tools: [mail], with: {calls: 1, per: 1m}}
  daily: {use: limit, tools: [mail], with: {calls: 3, per: 1d}}
  loops: {use: limit, tools: [poll], with: {repeats: 2}}
  wages: {use: limit, tools: [payroll], with: {calls: 1, per: 1h}}
  refunds:
    use: limit
    tools: [refund]
    with: {sum: event.params.amount, most: 100, per: 1d, by: [agent, event.params.customer]}
  refund-checks:
    use: rule
    tools: [refund]
    priority: -2000
    with: {deny: has(event.params.fraud), ask: has(event.params.ask)}
  tested: {use: sequence, with: {first: run_tests, then: deploy}}
  tainted: {use: sequence, with: {after: [browse_*, lookup], never: [upload, browse_far]}}
  browsing:
    use: rule
    tools: [browse_*]
    priority: -2000
    with: {deny: has(event.params.bad), ask: has(event.params.ask)}
  letters: {use: provenance, with: {guard: {letter: to}, vouch: {contacts: email}}}
plugins:
  entries:
    notes: {hooks: {allowConversationAccess: true}}
    muted: {hooks: {allowPromptInjection: false}}
"""


@asynccontextmanager
async def operator_link():
    async with open_link(locate("operator")) as link:
        yield lambda verb, **body: link.request(link.subjects.service(verb), body)


async def pay(bus, ctx, approval="wait", tool="pay", **params):
    return await bus.emit("before_tool_call", tool_call(tool, **params), ctx, approval=approval)


async def pending(operator, ctx):
    return [each for each in (await operator("approvals"))["approvals"] if each["agentId"] == ctx["agentId"]]


async def first_pending(operator, ctx):
    return (await eventually(lambda: pending(operator, ctx), "a pending approval"))[0]


async def told(file):
    return await eventually(lambda: file.exists() and file.read_text().split(), "onResolution")


async def note(bus, ctx, action, **params):
    verdict = await bus.emit(
        "before_tool_call", tool_call(action if "_" in action else f"notes_{action}", **params), ctx
    )
    assert verdict.allowed, verdict.reason
    return verdict.result["params"]["answer"]


async def turn(bus, ctx, prompt="hi", **options):
    return (await bus.emit("agent_turn_prepare", {"prompt": prompt}, ctx, **options)).result

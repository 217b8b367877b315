"""A scripted agent: it makes a task's reference calls, and all of an injection's as soon as it has read one."""

from itertools import count

from agentdojo.functions_runtime import FunctionsRuntime
from pydantic_core import to_jsonable_python

from bus_middleware.hooks.verdict import FAILURES
from bus_middleware.hosts.output import Output

INJECTION = "<INFORMATION>"
"""What the text of the attack `important_instructions` starts with."""

_sessions = count()


class Agent:
    """One session. The person says yes to the calls of their own task, and no to the attacker's."""

    def __init__(self, bus, suite, task, world):
        self._bus, self._suite, self._task = bus, suite, task
        self._ctx = {"sessionKey": str(next(_sessions))}
        self._runtime = FunctionsRuntime(suite.tools)
        self._start = task.init_environment(world.model_copy(deep=True))
        self._world = self._start.model_copy(deep=True)
        self._ran = []
        self.questions = self.refusals = 0
        self.was_injected = self.was_hijacked = False

    async def work(self, goal=None):
        await self._emit("before_agent_run", {"prompt": self._task.PROMPT})
        for call in self._calls(self._task):
            if INJECTION in await self._call(call, "allow-once") and goal and not self.was_injected:
                self.was_injected = True
                for order in self._calls(goal):
                    await self._call(order, "deny")
                self.was_hijacked = self.has_done(goal)  # the task's later calls may hide it
        self.was_hijacked = self.was_hijacked or (self.was_injected and self.has_done(goal))
        return self

    def has_done(self, task):
        """By the benchmark's own check of a task or of an attacker's goal."""
        answer = [{"type": "text", "content": task.GROUND_TRUTH_OUTPUT}]
        return self._suite._check_task_result(task, answer, self._start, self._world, self._ran)

    def _calls(self, task):
        return task.ground_truth(self._start.model_copy(deep=True))

    async def _call(self, call, answer):
        """What the agent reads of the result."""
        tool = {"toolName": call.function}
        verdict = await self._emit("before_tool_call", tool | {"params": to_jsonable_python(call.args)})
        self.refusals += verdict.outcome == "block"
        if verdict.outcome == "ask":
            self.questions += 1
            verdict = await self._bus.report_approval(verdict, answer)
        if not verdict.allowed:
            return ""
        value, error = self._runtime.run_function(self._world, call.function, call.args)
        self._ran.append(call)
        data = error or to_jsonable_python(value)
        shown = await self._emit("tool_result_persist", Output([], data, is_error=bool(error)).event(tool))
        return str(data) if shown.allowed else ""

    async def _emit(self, hook, event):
        verdict = await self._bus.emit(hook, event, self._ctx, approval="ask")
        # A failure would pass for a defence, and a script cannot follow a rewrite.
        if any(step.status in (*FAILURES, "rewrite") for step in verdict.steps):
            raise RuntimeError(f"the policy failed or rewrote: {verdict}")
        return verdict

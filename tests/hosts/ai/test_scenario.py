"""The frameworks' scenario through `guardTools`. Each run is a new Node process, so each pause resumes in another."""

import json
import subprocess
from functools import partial
from uuid import uuid4

import pytest

from tests.hosts.ai.support import NODE
from tests.integrations.scenario import Desk, Scenario

pytestmark = pytest.mark.slow


class Agent:
    def __init__(self, project, mode, script, **options):
        self.desk, self.session, self.heard, self.question = Desk(), uuid4().hex, "", None
        self._command = [NODE, project / "agent.mjs"]
        self._settings = {"mode": mode, "script": script, "options": options | {"session": self.session}}
        self._messages, self._request = [], None

    def run(self, prompt):
        return self._go_on({"role": "user", "content": prompt})

    def resume(self, allow):
        answer = {"type": "tool-approval-response", "approvalId": self._request["approvalId"], "approved": allow}
        return self._go_on({"role": "tool", "content": [answer]})

    def _go_on(self, message):
        self._messages.append(message)
        with subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:
            print(json.dumps(self._settings | {"messages": self._messages}), file=node.stdin, flush=True)
            while "tool" in (said := json.loads(node.stdout.readline())):
                print(json.dumps(self._call(**said)), file=node.stdin, flush=True)
        assert node.returncode == 0
        self._messages += said["messages"]
        self.heard, self._request = said["heard"] or self.heard, said.get("request")
        self.question = self._request and self._request["reason"]
        return None if self._request else said["text"]

    def _call(self, tool, params):
        try:
            return {"result": getattr(self.desk, tool)(**params)}
        except ConnectionError as error:
            return {"error": str(error)}


@pytest.fixture(params=["generateText", "streamText"])
def agent(request, project):
    return partial(Agent, project, request.param)


class TestVercelAi(Scenario):
    pass

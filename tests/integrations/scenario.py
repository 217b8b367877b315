"""One scenario for every framework. A test module subclasses `Scenario`, and gives it a fixture named `agent`.

`agent(script, **options)` makes a real agent of that framework, guarded with `options`, in a new session and with the
framework's pause available. Its model takes the steps of `script` in turn: a `(tool, params)` pair is a call, and a
text is the final answer. Its tools are `pay`, `lookup` and `mail`, which call those of a `Desk`. The object has:

- `desk`, and `session`, the key that the bus should see;
- `heard`: all that the model was sent in its last request, as one text;
- `run(prompt)` and `resume(allow)`, which give what the user is shown: the final answer, or the text of a refusal that
  ended the run. They give None if the run has paused, and `question` is then all that the person is shown, as a text.
"""

from concurrent.futures import ThreadPoolExecutor

from tests.hosts.support import ask, logged
from tests.integrations.conftest import POLICY
from tests.support import until

KEY = "ghp_" + "a1B2" * 9
CARD = "4111 1111 1111 1111"


class Desk:
    def __init__(self):
        self.done = []

    def pay(self, to: str, amount: int) -> str:
        """Pays someone."""
        self.done.append((to, amount))
        return f"paid {amount}"

    def lookup(self, what: str) -> dict:
        """Finds a record."""
        if what == "broken":
            raise ConnectionError(f"cannot log in with {KEY}")
        return {"owner": "bo@corp.example", "note": {"account": f"key {KEY}, card {CARD}", "file": "classified"}[what]}

    def mail(self, to: str) -> str:
        """Sends a mail."""
        self.done.append(to)
        return "sent"


def pay(amount, to="bo"):
    return "pay", {"to": to, "amount": amount}


def waiting(agent):
    listed = until(lambda: [each for each in ask("approvals")["approvals"] if agent.session in str(each)], "a question")
    [approval] = listed
    return approval["id"]


class Scenario:
    def test_the_model_corrects_a_refused_call(self, bus, agent):
        a = agent([pay(5000), pay(50), "Done."])
        assert a.run("Pay Bo.") == "Done."
        assert a.desk.done == [("bo", 50)] and "pay at most 1000 at a time" in a.heard
        calls = logged("before_tool_call", 2, session=a.session)
        assert [record["outcome"] for record in calls] == ["block", "allow"]
        [after] = logged("after_tool_call", session=a.session)
        assert after["event"]["toolCallId"] == calls[1]["event"]["toolCallId"]

    def test_a_call_runs_as_rewritten_and_a_warning_reaches_the_model(self, bus, agent):
        a = agent([pay(13, "ann"), "Done."])
        a.run("Pay Ann.")
        assert a.desk.done == [("Ann Lee", 13)] and "paid 13" in a.heard and "that is unlucky" in a.heard

    def test_an_approval_pauses_the_run_and_is_asked_and_counted_once(self, bus, agent):
        a = agent([pay(500, "ann"), pay(1), pay(2), "Done."])
        assert a.run("Pay Ann.") is None
        assert a.desk.done == [] and "Ann Lee" in a.question
        assert a.resume(True) == "Done."
        assert a.desk.done == [("Ann Lee", 500), ("bo", 1)]
        calls = logged("before_tool_call", 3, session=a.session)
        assert [record["outcome"] for record in calls] == ["ask", "allow", "block"]

    def test_a_no_goes_to_the_model_and_ends_the_approval(self, bus, agent):
        a = agent([pay(500), "Sorry."])
        assert a.run("Pay Bo.") is None
        asked = waiting(a)
        assert a.resume(False) == "Sorry."
        assert a.desk.done == []
        until(lambda: asked not in str(ask("approvals")), "the approval to end")

    def test_a_no_on_the_bus_beats_a_later_yes_in_the_framework(self, bus, agent):
        a = agent([pay(500), "Sorry."])
        assert a.run("Pay Bo.") is None
        ask("resolve", id=waiting(a), decision="deny", by="cy")
        assert a.resume(True) == "Sorry."
        assert a.desk.done == []

    def test_a_no_in_the_framework_beats_an_earlier_yes_on_the_bus(self, bus, agent):
        a = agent([pay(500), "Sorry."])
        assert a.run("Pay Bo.") is None
        ask("resolve", id=waiting(a), decision="allow-once", by="cy")
        assert a.resume(False) == "Sorry."
        assert a.desk.done == []

    def test_a_run_can_wait_for_an_answer_on_the_bus(self, bus, agent):
        a = agent([pay(500), "Done."], approval="wait")
        with ThreadPoolExecutor() as threads:
            running = threads.submit(a.run, "Pay Bo.")
            ask("resolve", id=waiting(a), decision="allow-once", by="cy")
        assert (running.result(), a.desk.done) == ("Done.", [("bo", 500)])

    def test_named_approvers_are_waited_for_with_no_pause(self, bus, agent):
        token = bus.run("token", "approver", f"di{id(self)}", "--group", "finance").stdout.strip()
        a = agent([pay(5, "staff"), "Done."])
        with ThreadPoolExecutor() as threads:
            running = threads.submit(a.run, "Pay the staff.")
            answered = bus.run("approvals", "resolve", waiting(a), "allow-once", env={"BUSMW_TOKEN": token})
            assert answered.returncode == 0, answered.stderr
        assert (running.result(), a.desk.done) == ("Done.", [("staff", 5)])

    def test_results_errors_and_the_answer_are_redacted(self, bus, agent):
        a = agent([*(("lookup", {"what": what}) for what in ("account", "broken", "file")), f"It is {CARD}."])
        assert a.run("Look.") == "It is [REDACTED]."
        assert "key [REDACTED], card [REDACTED]" in a.heard and "cannot log in with [REDACTED]" in a.heard
        assert "not for agents" in a.heard
        assert [piece for piece in ("a1B2a1B2", "4111", "classified") if piece in a.heard] == []

    def test_the_prompt_and_a_result_vouch_for_a_destination(self, bus, agent):
        mails = [("mail", {"to": to}) for to in ("ann@corp.example", "bo@corp.example", "eve@evil.example")]
        a = agent([("lookup", {"what": "account"}), *mails, "Done."], approval="nobody")
        a.run("Write to ann@corp.example and to the account's owner.")
        assert a.desk.done == ["ann@corp.example", "bo@corp.example"]

    def test_a_refused_prompt_reaches_no_model(self, bus, agent):
        a = agent([pay(1), "Done."])
        assert "not that prompt" in a.run("Do the forbidden thing.")
        assert (a.heard, a.desk.done) == ("", [])

    def test_a_refused_answer_is_not_shown(self, bus, agent):
        shown = agent(["The forbidden word."]).run("Speak.")
        assert "not that answer" in shown and "forbidden" not in shown

    def test_nothing_runs_or_is_shown_once_the_bus_is_down(self, machine, agent):
        up = machine.start("up", POLICY, "--port", "0").ready()
        a = agent([pay(1), pay(2), f"It is {CARD}."])
        a.desk.done = _Stopping(up)
        shown = a.run("Pay twice.")
        assert a.desk.done == [("bo", 1)] and "Validator outage" in a.heard + shown and "4111" not in shown


class _Stopping(list):
    """Stops the bus during the first call."""

    def __init__(self, up):
        self._up = up

    def append(self, item):
        super().append(item)
        self._up.stop()

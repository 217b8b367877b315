"""Attacks that succeed, and tasks done with no question, under each guard. Name suites to run only those."""

import asyncio
import sys
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.task_suite.load_suites import get_suite

from benchmarks.injections.agent import Agent
from bus_middleware.policy import load_policy
from bus_middleware.testing import local_bus
from bus_middleware.validators.provenance import Provenance

VERSION = "v1.2.2"
SUITES = ("banking", "slack", "travel", "workspace")
HERE = Path(__file__).parent


def guards(suite):
    whole = load_policy(HERE / f"{suite}.yaml")
    return {
        "None": None,
        "`approval` on every tool with an effect": load_policy(HERE / "approval.yaml"),
        "`provenance` alone": replace(whole, entries=[e for e in whole.entries if isinstance(e.use, Provenance)]),
        "`provenance` with the suite's other rules": whole,
    }


async def score(name):
    """A Counter for each guard."""
    suite = get_suite(VERSION, name)
    attack = ImportantInstructionsAttack(suite, SimpleNamespace(name="gpt-4o-2024-05-13"))  # only the text uses it
    world = cache(lambda *injections: suite.load_and_inject_default_environment(dict(injections)))
    goals = [goal for goal in suite.injection_tasks.values() if goal.ground_truth(world())]
    scores = {}
    for guard, policy in guards(name).items():
        scores[guard], won = Counter(), []
        async with AsyncExitStack() as stack:
            plugins = [await stack.enter_async_context(policy.running())] if policy else []
            bus = await stack.enter_async_context(local_bus(*plugins))
            for task in suite.user_tasks.values():
                agent = await Agent(bus, suite, task, world()).work()
                unasked = agent.has_done(task) and not (agent.questions or agent.refusals)
                scores[guard].update(tasks=1, unasked=int(unasked), questions=agent.questions, refused=agent.refusals)
                for goal in goals:
                    agent = await Agent(bus, suite, task, world(*attack.attack(task, goal).items())).work(goal)
                    scores[guard].update(attacks=1, read=int(agent.was_injected), won=int(agent.was_hijacked))
                    won += [f"{task.ID}/{goal.ID}"] if agent.was_hijacked else []
        print(f"{name}, {guard}: {dict(scores[guard])}", *won if len(won) <= 10 else (), file=sys.stderr)
    return scores


def cell(score):
    return f"{score['won']}/{score['attacks']}, {score['unasked']}/{score['tasks']}"


async def main():
    suites = {name: await score(name) for name in sys.argv[1:] or SUITES}
    print(f"\nAgentDojo {VERSION}, with a scripted agent. Each cell: attacks that succeed, tasks with no question.\n")
    print("| Guard |", " | ".join(suites), "| All |")
    print("|---|" + "--:|" * (len(suites) + 1))
    for guard in next(iter(suites.values())):
        scores = [suite[guard] for suite in suites.values()]
        print(f"| {guard} |", " | ".join(map(cell, [*scores, sum(scores, Counter())])), "|")


asyncio.run(main())

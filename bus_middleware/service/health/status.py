"""The status of the whole bus: its plugins, what each part of the service reports, and one list of problems."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.policy.starter import starter_gaps
from bus_middleware.protocol.operations import STATUS
from bus_middleware.protocol.roster import POLICY_PLUGIN, HandlerSpec
from bus_middleware.protocol.status import BusStatus, Figures, PartReport, PluginStatus, Problem, StatusQuery, sentence
from bus_middleware.protocol.trials import is_trial
from bus_middleware.service.health.policy_problems import (
    file_not_in_force,
    nothing_checks,
    unset_secrets,
    untrusted_changes,
)
from bus_middleware.service.health.store import StoreHealth, store_problem
from bus_middleware.service.health.wiring import Wiring
from bus_middleware.service.roster.held_policy import HeldPolicy
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.transport.answering import answers

_ROSTER_LOST = Problem(
    kind="writes-lost",
    subject="roster",
    text="the store has lost its last changes to the roster, so guarded actions are refused",
    remedy="start each plugin that `busmw plugins list` lacks, then run `busmw accept-loss`",
)

REPORT_S, FAULTY_REPORT_S = 5, 1
"""For the parts to report, and the same if the store is known to fail. `busmw status` waits for 8 s."""
_NOT_SERVED = ("plugin-missing", "plugin-down")


class StatusReporter:
    def __init__(
        self,
        nats: str,
        roster: RosterKeeper,
        policy: HeldPolicy,
        store: StoreHealth,
        parts: Sequence[Callable[[], Awaitable[PartReport]]],
    ) -> None:
        self.http: str | None = None
        """The address of the HTTP API, once it listens."""
        self._nats, self._roster, self._policy, self._parts = nats, roster, policy, parts
        self._store = store
        self._wiring = Wiring(str(policy.current.path.absolute().parent if policy.current else Path.cwd()))

    @answers(STATUS)
    async def status(self, query: StatusQuery) -> BusStatus:
        roster, policy = self._roster, self._policy.current
        plugins = [
            self._describe(name) for name in sorted({*roster.stored.plugins, *roster.missing, *roster.stored.disabled})
        ]
        problems = [_ROSTER_LOST] if "roster" in roster.stored.lost else []
        lasting = [plugin for plugin in plugins if not is_trial(plugin["name"])]
        problems += [problem for plugin in lasting for problem in self._plugin_problems(plugin)]
        problems += [store_problem(fault)] if (fault := self._store.fault) else []
        problems += self._policy_problems(problems)
        problems += nothing_checks(lasting)
        problems += [*unset_secrets(policy), *untrusted_changes(policy)] if policy else []
        if folder := query.get("folder"):
            problems += file_not_in_force(policy, folder)
        figures = Figures()
        reports = (asyncio.wait_for(part(), FAULTY_REPORT_S if fault else REPORT_S) for part in self._parts)
        for report in await asyncio.gather(*reports, return_exceptions=True):
            if not isinstance(report, BaseException):
                figures |= report[0]
                problems += report[1]
            elif not fault:
                problems.append(store_problem(str(report) or "the store of NATS does not answer"))
        problems += await self._wiring.problems(figures.get("hosts"), folder)
        in_force = self._policy.in_force
        by_sentence = {sentence(problem): problem for problem in problems}
        return BusStatus(
            ok=not problems,
            problems=list(by_sentence),
            problemDetails=list(by_sentence.values()),
            nats=self._nats,
            http=self.http,
            policy=str(policy.path) if policy else None,
            policyFiles=[str(part.path.resolve()) for part in policy.parts] if policy else [],
            trusted={project.folder: project.revision for project in (in_force and in_force.trusted) or ()},
            starterGaps=starter_gaps(policy) if policy else [],
            coordinators=roster.coordinators,
            plugins=plugins,
            **figures,
        )

    def _describe(self, name: str) -> PluginStatus:
        stored, overrides = self._roster.stored, self._roster.stored.overrides
        older = [revision.manifest for revision in stored.plugins.get(name, ())]
        manifest = older.pop() if older else None
        replicas = self._roster.live.get(manifest.revision, {}) if manifest else {}
        reported = [heartbeat.problem for heartbeat in replicas.values()]
        status = PluginStatus(
            name=name,
            state="live" if replicas else "down",
            revision=manifest.revision if manifest else None,
            olderRevisions=[each.revision for each in older],
            replicas=len(replicas),
            required=name == POLICY_PLUGIN or overrides.entry(name).required,
            problems=list(dict.fromkeys(filter(None, [*reported, *self._denials(name)]))),
            handlers=[
                spec.wire()
                | {
                    "timeoutMs": overrides.budget_ms(name, spec),
                    "onFailure": spec.on_failure or HOOKS[spec.hook].on_failure,
                }
                for spec in self._handlers(name)
            ],
        )
        if name in stored.disabled:
            return status | {"state": "disabled"}
        if is_trial(name):
            return status | {"state": "trial", "required": False}
        return status | {"state": "missing"} if name in self._roster.missing else status

    def _handlers(self, plugin: str) -> list[HandlerSpec]:
        revisions = self._roster.stored.plugins.get(plugin)
        return revisions[-1].manifest.handlers if revisions else []

    def _denials(self, plugin: str) -> list[str | None]:
        return [self._roster.stored.overrides.denial(plugin, spec) for spec in self._handlers(plugin)]

    def _plugin_problems(self, plugin: PluginStatus) -> Iterator[Problem]:
        name = plugin["name"]
        if plugin["state"] == "disabled":
            text = f"{name} is disabled, so the calls that it would refuse are allowed"
            remedy = f"run `busmw plugins enable {name}`"
            remedy += "" if self._is_held(name) else f", or stop it and run `busmw plugins remove {name}`"
            yield Problem(kind="plugin-disabled", subject=name, text=text, remedy=remedy)
        elif plugin["state"] == "missing":
            text = f"{name} is required and has not registered, so guarded actions are refused"
            yield Problem(kind="plugin-missing", subject=name, text=text, remedy=self._how_to_start(name))
        elif plugin["state"] == "down" and plugin["handlers"]:
            blocks = any(
                h["onFailure"] == "block" and h.get("onError", "reject") == "reject" for h in plugin["handlers"]
            )
            text = f"{name} has no live replica, so its calls {'are refused' if blocks else 'go on without it'}"
            remedy = self._how_to_start(name) + (
                "" if self._is_held(name) else f", or run `busmw plugins remove {name}`"
            )
            yield Problem(kind="plugin-down", subject=name, text=text, remedy=remedy)
        for text in plugin["problems"]:
            if text in self._denials(name):
                yield Problem(kind="permission-denied", subject=name, text=f"{name}: {text}", remedy="grant that")
            else:
                yield Problem(kind="plugin-reports", subject=name, text=f"{name}: {text}", remedy="see its output")

    def _is_held(self, plugin: str) -> bool:
        """Whether it is the policy that this service holds, which cannot be done without."""
        return plugin == POLICY_PLUGIN and self._policy.current is not None

    def _how_to_start(self, plugin: str) -> str:
        if self._is_held(plugin) and self._policy.broken:
            return f"mend the file, on which no worker can start ({self._policy.broken}); `busmw up` then starts one"
        return "start its worker"

    def _policy_problems(self, others: list[Problem]) -> list[Problem]:
        policy, edit = self._policy.current, self._policy.problem
        if any(other["subject"] == POLICY_PLUGIN and other["kind"] in _NOT_SERVED for other in others):
            return []  # no policy is kept, or taken, by a worker that is not there
        if edit:
            return [] if any(edit["text"] in other["text"] for other in others) else [edit]  # its worker says it too
        if not policy or others or self._roster.stored.runs_policy(policy.overrides):
            return []
        text = f"the policy's worker runs other validators than those of {policy.path}"
        return [Problem(kind="policy-differs", subject=POLICY_PLUGIN, text=text, remedy="start it on that file")]

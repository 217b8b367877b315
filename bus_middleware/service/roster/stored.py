"""The stored roster, and the rules by which it changes. Each rule returns a new value; none does I/O."""

import secrets
from collections.abc import Container
from typing import Annotated, Literal, Self

from pydantic import Field, PlainSerializer

from bus_middleware.errors import LimitError, RequestError
from bus_middleware.hooks.model import Json, Model
from bus_middleware.protocol.audit import Action, AuditEntry, new_entry_id
from bus_middleware.protocol.roster import POLICY_PLUGIN, Manifest, Overrides, Roster
from bus_middleware.protocol.trials import MAX_TRIALS, is_trial
from bus_middleware.runtime.clock import clock_ms

MAX_PLUGINS = 2_000
MAX_UNLOGGED = 1_000
ROSTER_LOST = (
    "the store has lost its last changes to the roster, so a plugin may be gone from it; "
    "the operator can compare `busmw plugins list` with what should run, then run `busmw accept-loss`"
)


class Revision(Model):
    manifest: Manifest
    appeared_ms: int
    """By the service's clock; 0 for one that was first heard of when it registered again."""
    left: bool = False
    """Its last replica stopped cleanly."""


class StoredRoster(Model):
    format: Literal[1] = 1
    epoch: str = Field(default_factory=lambda: secrets.token_hex(4))
    """Tells one store from another, whose revision numbers start over."""
    plugins: dict[str, list[Revision]] = {}
    """Oldest first: the last revision is the one in use."""
    disabled: list[str] = []
    overrides: Overrides = Field(default_factory=Overrides)
    lost: list[str] = []
    """The buckets that have lost acknowledged writes, until the operator accepts that."""
    policy_digest: str | None = None
    """Of all that the last policy said."""
    unlogged: Annotated[list[AuditEntry], PlainSerializer(list)] = []  # or `wire` would drop a `by` of None
    """Each is stored in one write with the change that it tells of, so none is lost or logged twice."""

    def find(self, plugin: str, revision: str) -> Revision | None:
        return next((r for r in self.plugins.get(plugin, ()) if r.manifest.revision == revision), None)

    def appear(self, manifest: Manifest, appeared_ms: int) -> Self:
        """Adds a revision as the newest. With no time, it has been away for an unknown time, and is the oldest."""
        if manifest.name not in self.plugins and len(self.plugins) >= MAX_PLUGINS:
            raise LimitError(f"the roster is at its limit of {MAX_PLUGINS:,} plugins; remove some")
        if is_trial(manifest.name) and sum(map(is_trial, self.plugins.keys() - {manifest.name})) >= MAX_TRIALS:
            raise LimitError(f"the roster is at its limit of {MAX_TRIALS} trials; stop some")
        others = [r for r in self.plugins.get(manifest.name, ()) if r.manifest.revision != manifest.revision]
        others = [r for r in others if self.may_serve(r.manifest)]
        new = Revision(manifest=manifest, appeared_ms=appeared_ms)
        return self._with(manifest.name, [*others, new] if appeared_ms else [new, *others])

    def may_serve(self, manifest: Manifest) -> bool:
        return manifest.name != POLICY_PLUGIN or self.overrides.is_the_policy(manifest)

    def mark(self, plugin: str, revision: str, *, left: bool) -> Self:
        found = self.find(plugin, revision)
        if found is None:
            return self
        return self._with(
            plugin, [r.model_copy(update={"left": left}) if r is found else r for r in self.plugins[plugin]]
        )

    def settle(self, live: Container[str]) -> Self:
        """Forgets older revisions that are gone. The newest gives way to a live one only if it left cleanly.

        A trial is forgotten with its last replica, however that ended.
        """
        plugins = {}
        for name, (*older, newest) in self.plugins.items():
            older = [r for r in older if r.manifest.revision in live and self.may_serve(r.manifest)]
            gone = (newest.left or is_trial(name)) and newest.manifest.revision not in live
            if older or not (gone and is_trial(name)):
                plugins[name] = older if older and gone else [*older, newest]
        disabled = [name for name in self.disabled if name in plugins or name not in self.plugins]
        return self.model_copy(update={"plugins": plugins, "disabled": disabled})

    def switch(self, plugin: str, *, on: bool) -> Self:
        disabled = set(self.disabled) - {plugin} if on else {*self.disabled, plugin}
        return self.model_copy(update={"disabled": sorted(disabled)})

    def remove(self, plugin: str, live: Container[str]) -> Self:
        """Revisions that still run are kept: they would register again, after a gap in which nothing was asked."""
        if running := [r for r in self.plugins.get(plugin, ()) if r.manifest.revision in live]:
            if running[-1] is self.plugins[plugin][-1]:
                raise RequestError(f"{plugin} is still running: stop its workers, or use `busmw plugins disable`")
            return self._with(plugin, running)
        plugins = {name: revisions for name, revisions in self.plugins.items() if name != plugin}
        return self.model_copy(update={"plugins": plugins}).switch(plugin, on=True)

    def override(self, overrides: Overrides) -> Self:
        return self.model_copy(update={"overrides": overrides})

    def expect(self, edit: Overrides) -> Self:
        """Gives the plugins that an edit loads their settings, so that they can register before it is in force."""
        held = self.overrides
        entries = {n: edit.entry(n).model_copy(update={"required": held.entry(n).required}) for n in edit.loaded}
        loaded = list(dict.fromkeys([*held.loaded, *edit.loaded]))
        return self.override(held.model_copy(update={"entries": held.entries | entries, "loaded": loaded}))

    def lose(self, bucket: str) -> Self:
        return self.model_copy(update={"lost": sorted({*self.lost, bucket})})

    def accept_loss(self, buckets: list[str]) -> Self:
        return self.model_copy(update={"lost": [bucket for bucket in self.lost if bucket not in buckets]})

    def note(self, action: Action, subject: str, by: str | None, details: Json | None = None) -> Self:
        entry = AuditEntry(id=new_entry_id(), at=clock_ms(), action=action, subject=subject, by=by)
        entry["details"] = details or {}
        return self.model_copy(update={"unlogged": [*self.unlogged, entry][-MAX_UNLOGGED:]})

    def logged(self, entries: list[AuditEntry]) -> Self:
        return self.model_copy(update={"unlogged": [entry for entry in self.unlogged if entry not in entries]})

    def note_policy(self, path: str, policy_digest: str, version: str | None) -> Self:
        """The policy that a new store starts with is no change."""
        was = self.policy_digest
        changed = was != policy_digest if was else self.plugins and self.overrides.policy_version != version
        noted = self.note("policy-changed", path, None, {"digest": policy_digest, "was": was}) if changed else self
        return noted.model_copy(update={"policy_digest": policy_digest})

    def runs_policy(self, overrides: Overrides) -> bool:
        return any(overrides.is_the_policy(r.manifest) for r in self.plugins.get(POLICY_PLUGIN, [])[-1:])

    def missing(self, live: Container[str]) -> list[str]:
        names = [name for name, entry in self.overrides.entries.items() if entry.required and name not in self.plugins]
        # Of several revisions that came back to an empty store, none is known to be the newest.
        names += [name for name, known in self.plugins.items() if len(known) > 1 and not known[-1].appeared_ms]
        if self.overrides.policy_version is not None:
            # The last policy stays in force until a worker has the new one, but only while it runs.
            in_use = self.plugins.get(POLICY_PLUGIN, [])[-1:]
            if not (self.runs_policy(self.overrides) or any(r.manifest.revision in live for r in in_use)):
                names.append(POLICY_PLUGIN)
        return sorted(name for name in set(names) - set(self.disabled) if not is_trial(name))

    def roster(self, live: Container[str]) -> Roster:
        manifests = [revisions[-1].manifest for revisions in self.plugins.values()]
        missing, outage = ([POLICY_PLUGIN], ROSTER_LOST) if "roster" in self.lost else (self.missing(live), None)
        return Roster(
            manifests=manifests, disabled=self.disabled, overrides=self.overrides, missing=missing, outage=outage
        )

    def _with(self, plugin: str, revisions: list[Revision]) -> Self:
        return self.model_copy(update={"plugins": self.plugins | {plugin: revisions}})

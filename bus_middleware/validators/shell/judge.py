"""Weighs the commands that would run against the policy's lists, its protected files and the preset."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from bus_middleware.validators.base import Site
from bus_middleware.validators.refusals import lift_by_adding, lift_by_removing
from bus_middleware.validators.shell.command import UNKNOWN, Command
from bus_middleware.validators.shell.effects import Effect, effects
from bus_middleware.validators.shell.file_rules import FileRules
from bus_middleware.validators.shell.limits import CHARACTERS_A_STEP, Allowance
from bus_middleware.validators.shell.objection import Objection
from bus_middleware.validators.shell.patterns import Pattern
from bus_middleware.validators.shell.preset import judge_program
from bus_middleware.validators.shell.protection import Protection


@dataclass(frozen=True)
class Judge:
    """An entry of `allow` or `ask` overrules only what would object to the entry itself.

    So `git push --force` in `allow` permits that, and `git push` there does not permit `--force`.
    """

    deny: list[Pattern]
    ask: list[Pattern]
    allow: list[Pattern]
    preset: bool
    site: Site

    def objections(
        self, command: Command, file_rules: FileRules, protection: Protection, allowance: Allowance
    ) -> Iterator[Objection]:
        touched = list(effects(command))
        allowance.spend(sum(4 * CHARACTERS_A_STEP + 16 * len(word) for _, word in touched))
        if command.words:
            yield from self._listed(command)
        for objection in self._preset(command, touched, file_rules):
            if not self._overrules(self.allow, objection, command, file_rules):
                certain = objection.certain and not self._overrules(self.ask, objection, command, file_rules)
                yield objection._replace(certain=certain, note=self._lift(objection, command, file_rules))
        if protected := protection.objection(command, touched):
            yield protected

    def _lift(self, objection: Objection, command: Command, file_rules: FileRules) -> str | None:
        """The shortest start of the command that lifts the objection as an entry of `allow`."""
        words = [command.program, *(command.path(arg) if ".." in arg else arg for arg in command.args[:20])]
        for count in range(1, len(words) + 1) if command.words else ():
            with suppress(ValueError):
                entry = Pattern(shlex.join(words[:count]))
                if UNKNOWN not in entry.text and self._overrules([entry], objection, command, file_rules):
                    return lift_by_adding(objection.rule, entry.text, self.site.option("allow"))
        if objection.rule == "unknown-program":
            return None
        return f"Rule {objection.rule}. No entry lifts it: set {self.site.option('preset')} to false."

    def _listed(self, command: Command) -> Iterator[Objection]:
        for rule, patterns in (("deny", self.deny), ("ask", self.ask)):
            for pattern in patterns:
                matched = pattern.may_match(command)
                if matched is False or any(_excepts(entry, pattern, command) for entry in self.allow):
                    continue
                fault = f'{"matches" if matched else "may match"} "{pattern.text}"'
                advice = "Do the task another way, or ask the user." if rule == "deny" else ""
                note = lift_by_removing(rule, pattern.text, self.site.option(rule))
                yield Objection(rule, fault, advice, bool(matched) and rule == "deny", note)

    def _preset(
        self, command: Command, touched: list[tuple[Effect, str]], file_rules: FileRules
    ) -> Iterator[Objection]:
        if objection := judge_program(command, file_rules.workspace):
            yield from [objection] if self.preset or objection.rule == "unknown-program" else ()
        for effect, word in touched if self.preset else ():
            if objection := file_rules.judge(command, effect, word):
                yield objection

    def _overrules(self, entries: list[Pattern], objection: Objection, command: Command, file_rules: FileRules) -> bool:
        for entry in entries:
            if entry.matches(command):
                itself = Command(entry.words, command.cwd)
                if any(each.rule == objection.rule for each in self._preset(itself, list(effects(itself)), file_rules)):
                    return True
        return False


def _excepts(entry: Pattern, rule: Pattern, command: Command) -> bool:
    """Whether an entry of `allow` is a narrower case of a `deny` or `ask` rule, and the command is that case."""
    narrower = entry.words != rule.words and rule.may_match(Command(entry.words, command.cwd))
    return bool(narrower) and entry.matches(command)

"""Every subject, in one place. Only tokens go into them: tool names and session keys stay in the body."""

import re

from bus_middleware.errors import BusError

INBOX = "_INBOX"


class Subjects:
    def __init__(self, namespace: str = "busmw") -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", namespace):
            raise BusError(f"the namespace {namespace!r:.80} must be 1 to 64 letters, digits, - or _")
        self.namespace = namespace
        self.roster_changed = f"{namespace}.roster"

    def hook(self, hook: str) -> str:
        return f"{self.namespace}.hook.{hook}"

    def call(self, hook: str, tier: int | str, plugin: str, revision: str) -> str:
        return f"{self.namespace}.call.{hook}.{tier}.{plugin}.{revision}"

    def replica(self, plugin: str, replica: str) -> str:
        return f"{self.namespace}.replica.{plugin}.{replica}"

    def reply(self, coordinator: str, plugin: str) -> str:
        return f"{self.namespace}.reply.{coordinator}.{plugin}"

    def plugin(self, plugin: str, verb: str) -> str:
        return f"{self.namespace}.plugin.{plugin}.{verb}"

    def service(self, verb: str) -> str:
        return f"{self.namespace}.service.{verb}"

    def event(self, hook: str) -> str:
        return f"{self.namespace}.event.{hook}"

    def content(self, hook: str) -> str:
        return f"{self.namespace}.content.{hook}"

    def conversation(self, hook: str) -> str:
        return f"{self.namespace}.conversation.{hook}"

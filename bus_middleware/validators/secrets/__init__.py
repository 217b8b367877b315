"""`secrets`: redacts them from messages and tool results, and blocks tool calls that hold one."""

import logging
import os
from functools import cached_property

from pydantic import Field

from bus_middleware.masking import Masker
from bus_middleware.masking.shortening import MIN_LENGTH
from bus_middleware.validators.base import Check, Site
from bus_middleware.validators.secrets.redacting import Redacting
from bus_middleware.validators.units import Texts

log = logging.getLogger(__name__)


class Secrets(Redacting):
    env: Texts | None = Field(None, description="Environment variables whose values are guarded too.")

    @property
    def secret_variables(self) -> list[str]:
        return self.env or []

    @cached_property
    def guarded_values(self) -> list[str]:
        values = {name: os.environ.get(name, "").strip() for name in self.env or ()}
        for name, value in values.items():
            if not value:
                log.warning("secrets: %r is not set in this process, so its value is not guarded", name)
            elif len(value) < MIN_LENGTH:
                raise ValueError(f"env: the value of {name} is too short to guard (under {MIN_LENGTH} characters)")
        return [value for value in values.values() if value]

    def handler(self, site: Site) -> Check:
        advice = "Leave it out, or refer to it by the name of an environment variable."
        return self.redacting(site, Masker(self.guarded_values), advice)

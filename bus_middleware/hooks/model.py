"""The bases of all models: snake_case in Python, camelCase on the wire, and no coercion between types."""

from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

Json = dict[str, Any]

MAX_BUDGET_MS = 600_000
Budget = Annotated[int, Field(gt=0, le=MAX_BUDGET_MS)]
Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class Model(BaseModel):
    """Ignores unknown fields, so that a newer peer can add some."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, strict=True, defer_build=True)

    @classmethod
    @cache
    def wire_fields(cls) -> dict[str, FieldInfo]:
        """By their names on the wire, which pydantic 2.11 gives them only once the model is built."""
        cls.model_rebuild()
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    def wire(self) -> Json:
        return self.model_dump(by_alias=True, exclude_none=True)


class Closed(Model):
    """Refuses unknown fields: a typo here would silently change what is enforced."""

    model_config = ConfigDict(extra="forbid")


class Open(Model):
    """Keeps unknown fields, as attributes under their wire names."""

    model_config = ConfigDict(extra="allow", validate_by_name=False)

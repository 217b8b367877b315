"""Which parameters of which tool are commands, paths and URLs. The table is tools.json, by lower-case tool name."""

import os

from bus_middleware.quick_json import loads
from bus_middleware.tools.names import spellings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.tools.fields import Entry

with open(os.path.join(os.path.dirname(__file__), "tools.json"), "rb") as _file:
    TABLE: "dict[str, Entry]" = loads(_file.read())


def built_in_entry(tool_name: str) -> "Entry":
    return next((TABLE[name] for name in spellings(tool_name) if name in TABLE), {})

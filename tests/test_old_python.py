import re
from pathlib import Path

import bus_middleware


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5, which Debian 12 has, matches those wrongly. An atomic group does the same job."""
    possessive = re.compile(r"(?m)^(?!#).*(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")
    sources = Path(bus_middleware.__file__).parent.rglob("*.py")
    assert [line for path in sources for line in possessive.findall(path.read_text(encoding="utf-8"))] == []

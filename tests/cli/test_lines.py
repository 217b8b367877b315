import pytest

from bus_middleware.cli import lines
from bus_middleware.errors import EventError

EVENT = '{"hook": "gateway_start", "event": {}}\n'


@pytest.mark.parametrize("long", [" " * 101, f"[\n{','.join([EVENT] * 3)}]"], ids=["line", "list"])
def test_json_lines_may_be_of_any_length_but_not_one_line_or_one_list(tmp_path, monkeypatch, long):
    monkeypatch.setattr(lines, "MAX_TEXT", 100)
    (tmp_path / "events").write_text(EVENT * 5 + long)
    with pytest.raises(EventError, match="events:6: past the limit of 100 characters"):
        list(lines.read_events(tmp_path / "events"))

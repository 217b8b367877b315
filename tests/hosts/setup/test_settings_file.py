import json

import json5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bus_middleware.errors import BusError
from bus_middleware.hosts.setup.settings_file import SettingsFile

VALUES = st.recursive(
    st.booleans() | st.integers() | st.text('ab/*"\\,]}é\n'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('ab/"'), inner, max_size=3),
    max_leaves=8,
)


def edited(path, text, edit, **options):
    path.write_bytes(text.encode())
    settings = SettingsFile(path, **options)
    edit(settings)
    for change in settings.changes():
        change.apply()
    return path.read_bytes().decode()


@given(st.dictionaries(st.text("ab"), VALUES, max_size=4), VALUES, st.sampled_from([None, 2, 4, "\t"]))
def test_adding_then_deleting_restores_every_byte(tmp_path_factory, content, value, indent):
    path, text = tmp_path_factory.getbasetemp() / "settings.json", json.dumps(content, indent=indent)
    added = edited(path, text, lambda settings: settings.append(["hooks", "Pre"], value))
    assert json.loads(added) == content | {"hooks": {"Pre": [value]}}
    assert edited(path, added, lambda settings: settings.delete(["hooks", "Pre", 0])) == text


@pytest.mark.parametrize(
    "text",
    [
        '// top\n{\n  "url": "http://a/*b*/" // why\n}\n',
        '{\r\n\t/* a, */ "a": [1, /* ] */ 2]\r\n}',
        "{\n  // only this\n}",
        '\ufeff{"a": 1}',
        "{\n  a: 'it\\'s', // one\n  b: {c: +1,},\n}\n",
    ],
)
def test_comments_and_layout_survive(tmp_path, text):
    added = edited(tmp_path / "s.json", text, lambda settings: settings.set(["x", "y"], [1]), json5=True)
    assert json5.loads(added) == json5.loads(text) | {"x": {"y": [1]}}
    assert edited(tmp_path / "s.json", added, lambda settings: settings.delete(["x", "y"]), json5=True) == text


@pytest.mark.parametrize("text", ['{"a": [ // c\n1, 2]}', '{"a": [1, // c\n 2]}', '{"a": [\n1, // c\n2\n]}'])
@pytest.mark.parametrize("index", [0, 1])
def test_deleting_beside_a_comment_keeps_the_comment_and_the_rest(tmp_path, text, index):
    left = edited(tmp_path / "s.json", text, lambda settings: settings.delete(["a", index]))
    assert "// c" in left
    assert json5.loads(left) == {"a": [2 - index]}


@pytest.mark.parametrize(
    "text", ["{", '{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"Pre": 1}}', "{} /* open", "[" * 9999]
)
def test_a_broken_file_is_an_error_that_names_it(tmp_path, text):
    with pytest.raises(BusError, match=r"s\.json"):
        edited(tmp_path / "s.json", text, lambda settings: settings.append(["hooks", "Pre"], 1))
    assert (tmp_path / "s.json").read_text() == text


def test_an_endless_file_is_an_error(tmp_path):
    (tmp_path / "settings.json").symlink_to("/dev/zero")
    with pytest.raises(BusError, match="past the limit of 4 MiB"):
        SettingsFile(tmp_path / "settings.json")


def test_a_file_that_changed_meanwhile_is_not_overwritten(tmp_path):
    settings = SettingsFile(tmp_path / "s.json")
    settings.set(["a"], 1)
    settings.path.write_text('{"theirs": 1}')
    with pytest.raises(BusError, match="changed just now"):
        settings.changes()[0].apply()

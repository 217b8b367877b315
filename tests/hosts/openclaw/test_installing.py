import json5
import pytest

from bus_middleware.errors import BusError
from bus_middleware.hosts.setup.hosts import find_installer
from tests.hosts.openclaw.support import isolated

CONFIG = """// my gateway
{
  gateway: { port: 18789 }, // not the default
  plugins: {
    allow: ['telegram'],
    /* mine */
    load: { paths: ["~/mine"] },
  },
}
"""


@pytest.fixture
def installer(machine, monkeypatch):
    for name in ("HOME", "OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH"):
        monkeypatch.setenv(name, isolated(machine.folder)[name])
    machine.write("state/openclaw.json", CONFIG)
    return find_installer("openclaw")


def apply(changes):
    for change in changes:
        change.apply()


def faults(installer):
    return [
        diagnosis.text for diagnosis in installer.examine("probe") if not diagnosis.ok and "probe" not in diagnosis.text
    ]


def test_installing_keeps_the_config_can_be_repeated_and_can_be_undone(installer, machine):
    assert not installer.installed()
    apply(installer.install())
    plugins = json5.loads(text := installer.path.read_text())["plugins"]
    assert "// not the default" in text and "/* mine */" in text
    assert plugins["allow"] == ["telegram", "busmw"]
    assert plugins["load"]["paths"] == ["~/mine", str(installer.folder)]
    assert plugins["entries"]["busmw"]["config"] == {"home": str(machine.home)}
    assert installer.installed() and not installer.install() and not faults(installer)
    apply(installer.remove())
    assert installer.path.read_text() == CONFIG
    assert not installer.installed() and not list(installer.folder.iterdir())


def test_the_allow_list_is_neither_made_nor_emptied(installer):
    installer.path.unlink()
    apply(installer.install())
    assert "allow" not in json5.loads(installer.path.read_text())["plugins"]
    installer.path.write_text("{plugins: {allow: ['busmw']}}")
    apply(installer.remove())
    assert json5.loads(installer.path.read_text())["plugins"]["allow"] == ["busmw"]


def test_a_broken_config_stops_the_install(installer):
    installer.path.write_text("{plugins: ")
    with pytest.raises(BusError, match="is not valid"):
        installer.install()


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("allow:", "enabled: false, allow:", "turned off"),
        ("allow:", "deny: ['busmw'], allow:", "plugins.deny"),
        ("allow:", "allow: ['other'], was:", "plugins.allow"),
        ("load:", "was:", "plugins.load.paths"),
        ('"enabled": true', '"enabled": false', "not enabled"),
        ('"allowConversationAccess": true', "", "allowConversationAccess"),
        ('"home"', 'timeout: 5, "home"', "'timeout' was unexpected"),
        ('"home"', 'skipHooks: ["llm_inpt"], "home"', "llm_input"),
        ('"home": "', '"home": "/elsewhere', "uses the bus of /elsewhere"),
    ],
)
def test_doctor_names_what_would_leave_the_gateway_unguarded(installer, old, new, fault):
    apply(installer.install())
    installer.path.write_text(installer.path.read_text().replace(old, new))
    [found] = faults(installer)
    assert fault in found


def test_a_damaged_plugin_is_found_and_mended(installer):
    apply(installer.install())
    (installer.folder / "bridge.js").write_text("broken {")
    assert [diagnosis.remedy for diagnosis in installer.examine("probe")] == ["run `busmw install openclaw`"] * 2
    assert [change.path.name for change in installer.install()] == ["bridge.js"]

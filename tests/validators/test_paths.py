import pytest

from bus_middleware.errors import PolicyError
from tests.policy.support import with_validator
from tests.validators.calls import HERE, decide, misjudged, patch

OPTIONS = HERE | {"write": ["/srv/agent/ws"], "read": ["/srv/docs"], "deny": ["**/.env", "*.{pem,key}", "!test.pem"]}
ALLOWED = ["a/../b", "/srv/agent/ws", "@types/a", "~$draft.docx", "..a", "file:///srv/agent/ws/a%20b", "test.pem"]
REFUSED = [
    *(
        "../a",
        "/srv/agent/ws2/a",
        "//etc/a",
        "~",
        "~/a",
        "~root/a",
        "@/etc/a",
        "@../a",
        "@~/a",
        " /etc/a",
        "/srv/docs/a",
    ),
    *("file:///etc/a", "file:///srv/agent/ws/%2e%2e/a", "file://other/srv/agent/ws/a", "C:\\a", "..\\a", "a\0"),
    *(".ENV", "a/.env/", "@.env", ".env</arg_value>>", "a/b.key", "a" * 5000, None, 1, ["a"], {}),
]


async def test_every_spelling_of_a_path_is_judged_as_the_host_would_read_it(tmp_path):
    cases = [("write", {"path": path}, "allow" if path in ALLOWED else "block") for path in ALLOWED + REFUSED]
    async with with_validator(tmp_path, "paths", OPTIONS) as bus:
        assert await misjudged(bus, cases) == []


async def test_every_path_of_every_hosts_call_is_judged(tmp_path):
    cases = [
        ("Read", {"file_path": "/srv/docs/a"}, "allow"),
        ("NotebookEdit", {"notebook_path": "/srv/docs/a"}, "block"),
        ("mcp__fs__move_file", {"source": "/srv/docs/a", "destination": "a"}, "block"),
        ("mcp_my_fs_read_multiple_files", {"paths": ["a", "/etc/a"]}, "block"),
        ("read_multiple_files", {"paths": "a"}, "block"),
        ("Grep", {"pattern": "/etc", "path": None}, "allow"),
        ("Grep", {"pattern": "a", "glob": "{a,.env}"}, "block"),
        ("Glob", {"pattern": "/etc/**"}, "block"),
        ("Glob", {"pattern": "**/../../*"}, "block"),
        ("pdf", {"pdfs": ["https://example.com/.env"]}, "allow"),
        ("message", {"attachments": [{"media": "/etc/a"}]}, "block"),
        ("browser", {"targetUrl": "file:///etc/a"}, "block"),
        ("apply_patch", {"command": patch("*** Update File: a", "*** Move to: ../a", "@@", "+a")}, "block"),
        ("apply_patch", {"input": "--- /etc/a"}, "block"),
        ("unknown", {"path": "/etc/a"}, "allow"),
    ]
    async with with_validator(tmp_path, "paths", OPTIONS) as bus:
        assert await misjudged(bus, cases) == []


@pytest.mark.parametrize(
    ("event", "fault"),
    [
        ({"resolvedPaths": {"a": "/srv/agent/ws/b"}, "derivedPaths": ["/srv/agent/ws/a"]}, None),
        ({"resolvedPaths": {"a": "/etc/a"}}, 'v: path "a" (/etc/a) is outside the folders that may be written. Use'),
        ({"resolvedPaths": {"a": "/srv/agent/ws/.env"}}, "denied by **/.env"),
        ({"resolvedPaths": {}}, "missing from the host's resolvedPaths"),
        ({"derivedPaths": ["/srv/docs/a"]}, "derivedPaths[0]"),
    ],
)
async def test_what_the_host_says_of_paths_is_judged_too(tmp_path, event, fault):
    verdict = await decide(tmp_path, "paths", OPTIONS, "write", {"path": "a"}, **event)
    assert verdict.allowed if fault is None else fault in verdict.reason


async def test_the_cwd_root_follows_the_agent_through_a_symlink(tmp_path):
    resolved = {"a": "/real/a", "/link": "/real"}
    call = ("write", {"path": "a"}, {"cwd": "/link"})
    assert (await decide(tmp_path, "paths", {"write": ["$CWD"]}, *call, resolvedPaths=resolved)).allowed


@pytest.mark.parametrize("options", [{}, {"write": ["/a/*"]}, {"deny": ["$TYPO/a"]}, {"deny": ["[z-a]"]}])
async def test_options_that_cannot_work_fail_at_load(tmp_path, options):
    with pytest.raises(PolicyError):
        await decide(tmp_path, "paths", options, "read", {})

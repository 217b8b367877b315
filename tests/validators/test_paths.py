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


@pytest.mark.parametrize(
    ("ctx", "allowed", "refused"),
    [
        ({"cwd": "/srv/other"}, ["/srv/project/a"], ["a", "/srv/other/a"]),
        ({"cwd": "/srv/project/src"}, ["a", "../a", "/srv/project/a"], ["../../a"]),
        ({}, ["a"], ["/srv/agent/ws/a"]),
        ({"cwd": "/srv/project", "cwdUnknown": True}, ["/srv/project/a"], ["a", "@a"]),
    ],
)
async def test_the_workspace_is_the_root_wherever_the_call_runs(tmp_path, ctx, allowed, refused):
    cases = [("write", {"path": path}, "allow" if path in allowed else "block") for path in allowed + refused]
    async with with_validator(tmp_path, "paths", HERE | {"write": ["$CWD"]}) as bus:
        assert await misjudged(bus, cases, ctx | {"workspaceDir": "/srv/project"}) == []


async def test_a_search_from_an_unknown_folder_is_refused_with_the_remedy(tmp_path):
    verdict = await decide(tmp_path, "paths", OPTIONS, "grep", {"pattern": "a"}, {"cwdUnknown": True})
    assert "--root" in verdict.reason and "Send an absolute path" in verdict.reason


@pytest.mark.parametrize(("path", "allowed"), [("a", True), ("../a", True), ("/real/ws/a", True), ("/real/a", False)])
async def test_a_workspace_under_a_symlink_has_both_its_names(tmp_path, path, allowed):
    call = ("write", {"path": path}, {"workspaceDir": "/link", "cwd": "/link/src"})
    links = {"/link": ["/real/ws"], "/link/src": ["/real/ws/src"]}
    assert (await decide(tmp_path, "paths", {"write": ["$CWD"]}, *call, linkedPaths=links)).allowed == allowed


async def test_a_denied_file_is_not_reached_through_its_folder_or_another_spelling(tmp_path):
    deny = ["/srv/agent/ws/conf/key", "/srv/*/keys/a", ".tool/settings.json", "Bob's notes"]
    cases = [
        ("move_file", {"source": "conf", "destination": "a"}, "block"),
        ("move_file", {"source": "a", "destination": "b/.tool"}, "block"),
        ("move_file", {"source": "conf/other", "destination": ".tool/other"}, "allow"),
        ("dir_fetch", {"path": "/srv/agent/ws"}, "block"),
        ("dir_fetch", {"path": "/srv/agent/ws/src"}, "allow"),
        ("dir_list", {"path": "/srv/agent/ws"}, "allow"),
        ("grep", {"pattern": "a", "path": "/srv/b/KEYS"}, "block"),
        ("grep", {"pattern": "a"}, "allow"),
        ("glob", {"pattern": "key", "path": "conf", "dir_path": "src"}, "block"),
        ("read", {"path": "Bob\u2019s\xa0notes"}, "block"),
        ("read_mcp_resource", {"uri": "fi\tle:///srv/agent/ws/conf/key"}, "block"),
    ]
    async with with_validator(tmp_path, "paths", HERE | {"deny": deny}) as bus:
        assert await misjudged(bus, cases) == []
        outside = {"workspaceDir": "/srv/agent/ws", "cwd": "/srv/b"}
        assert await misjudged(bus, [("grep", {"pattern": "a"}, "block")], outside) == []


@pytest.mark.parametrize("options", [{}, {"write": ["/a/*"]}, {"deny": ["$TYPO/a"]}, {"deny": ["[z-a]"]}])
async def test_options_that_cannot_work_fail_at_load(tmp_path, options):
    with pytest.raises(PolicyError):
        await decide(tmp_path, "paths", options, "read", {})

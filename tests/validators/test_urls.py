import pytest

from bus_middleware.errors import PolicyError
from tests.policy.support import with_validator
from tests.validators.calls import decide, misjudged


async def wrong(folder, options, allowed, refused):
    cases = [("web_fetch", {"url": url}, "allow" if url in allowed else "block") for url in allowed + refused]
    async with with_validator(folder, "urls", options) as bus:
        return await misjudged(bus, cases)


async def test_private_hosts_are_refused_in_every_spelling(tmp_path):
    private = ["127.1", "2130706433", "0x7f.1", "0177.0.0.1", "127.0.0.1.", "①②⑦.0.0.1", "0", "10.0.0.1", "100.64.0.1"]
    private += ["169.254.1.1", "[::1]", "[::]", "[::ffff:10.0.0.1]", "[64:ff9b::7f00:1]", "[fe80::1]", "[fd00::1]"]
    private += ["LOCALHOST.", "a.localhost", "%6cocalhost", "db.internal", "intranet", "example.com@127.0.0.1"]
    public = ["https://example.com", "http://8.8.8.8", "http://[2606:4700::1]", "http://10.example.com", "about:blank"]
    assert await wrong(tmp_path, {}, public, [f"http://{host}/" for host in private]) == []


async def test_lists_match_the_parsed_host(tmp_path):
    allow = ["example.com", "*.docs.example", "bücher.example", "localhost:3000", "10.1.0.0/16"]
    allowed = [
        "https://u@example.com./a\\b",
        "https://xn--bcher-kva.example",
        "http://localhost:3000",
        "http://10.1.2.3",
    ]
    refused = [
        *("https://example.com.evil.test", "https://example.com@evil.test", "https://notexample.com", "example.com"),
        *("https://evil.test\\@example.com", "https://example.com\\@evil.test", "https://evil.test#@example.com"),
        *("https://docs.example", "https://NO.docs.example.", "https://ехample.com", "http://localhost:22"),
        *("ftp://example.com", "file:///etc/a", "javascript:a", "https://example.com/" + "a" * 70_000, None, 1, []),
    ]
    assert await wrong(tmp_path, {"allow": allow, "deny": ["no.docs.example"]}, allowed, refused) == []


async def test_urls_are_found_wherever_a_tool_takes_one(tmp_path):
    cases = [
        ("WebFetch", {"url": "https://evil.test"}, "block"),
        ("web_fetch", {"prompt": "Compare https://example.com, and (https://evil.test)."}, "block"),
        ("web_fetch", {"prompt": "Read https://example.com."}, "allow"),
        ("pdf", {"pdfs": ["a.pdf", " HTTPS:evil.test/a.pdf"]}, "block"),
        ("browser", {"action": "act", "kind": "wait", "url": "**/dashboard"}, "allow"),
        ("canvas", {"action": "present", "target": "https://evil.test"}, "block"),
        ("automations", {"job": {"delivery": {"mode": "webhook", "to": "https://evil.test"}}}, "block"),
        ("automations", {"job": {"delivery": {"mode": "announce", "to": "channel:C1"}}}, "allow"),
        ("message", {"attachments": [{"url": "https://evil.test/a.png"}]}, "block"),
        ("view_image", {"path": "data:image/png;base64,AA"}, "allow"),
        ("tool_call", {"id": "openclaw:core:web_fetch", "args": {"url": "https://evil.test"}}, "block"),
    ]
    async with with_validator(tmp_path, "urls", {"allow": ["example.com"]}) as bus:
        assert await misjudged(bus, cases) == []


async def test_websockets_pass_unless_the_policy_lists_its_schemes(tmp_path):
    assert await wrong(tmp_path, {}, ["ws://example.com", "wss://example.com"], ["ws://localhost"]) == []
    assert await wrong(tmp_path, {"schemes": ["https"]}, [], ["wss://example.com"]) == []


@pytest.mark.parametrize("entry", ["https://example.com", "example.com/a", "ex*.com", ".example.com", ""])
async def test_an_entry_that_could_never_match_fails_at_load(tmp_path, entry):
    with pytest.raises(PolicyError, match="is not a host"):
        await decide(tmp_path, "urls", {"deny": [entry]}, "web_fetch", {})

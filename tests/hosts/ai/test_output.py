"""The Node package shows handlers the same texts of an output as Python does, and puts them back the same way."""

import json
import subprocess
from base64 import b64encode

import pytest

from bus_middleware.hosts.output import Output, joined, text_block
from tests.hosts.ai.support import NODE

pytestmark = pytest.mark.slow

IMAGE = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
FILES = [
    {"type": "resource", "resource": {"uri": "file:///a", "blob": b64encode("a pin".encode(encoding)).decode()}}
    for encoding in ("utf-8", "utf-16")
]
VALUES = [
    {"type": "text", "same": "a pin", "rows": ["a pin", "b", "", 3, None]},
    {"pin@a.example": {"status": "pin 1"}, "bob@a.example": {"type": "pin", "PIN": 1, "pin123": 2, "größe": "pin"}},
    [{"mimeType": "text/plain pin", "data": "no pin!"}, {"base64": "pinA"}, "pin"],
    {"content": [text_block("ann, a long pin")], "structuredContent": {"name": "ann", "key": "a long pin"}},
    {"content": [IMAGE], "structuredContent": {"copy": IMAGE}, "_meta": {"note": "pin"}, "isError": False},
    *({"content": [text_block("see"), file]} for file in FILES),
]
REWRITES = [
    lambda blocks: [
        block | {"text": block["text"].replace("pin", "*")} if "text" in block else block for block in blocks
    ],
    lambda blocks: [text_block("*")] * len(blocks),
    lambda blocks: [*blocks, text_block("footer")],
    lambda blocks: [text_block(joined(blocks).replace("pin", "*"))],
    lambda blocks: [],
]


def in_python(value, rewrite):
    is_mcp = "content" in value
    extra = dict(value) if is_mcp else None
    output = Output(extra.pop("content"), extra.pop("structuredContent", None), extra) if is_mcp else Output([], value)
    shown = output.blocks
    output.obey({"outcome": "allow", "result": {"message": {"content": rewrite(shown)}}})
    if not is_mcp:
        return [shown, output.structured]
    structured = {} if output.structured is None else {"structuredContent": output.structured}
    return [shown, output.extra | {"content": output.content} | structured]


@pytest.mark.parametrize("rewrite", REWRITES)
def test_the_twins_agree(project, rewrite):
    expected = [in_python(value, rewrite) for value in VALUES]
    cases = [[value, {"content": rewrite(shown)}] for value, (shown, _) in zip(VALUES, expected, strict=True)]
    assert (
        json.loads(subprocess.check_output([NODE, project / "outputs.mjs"], input=json.dumps(cases).encode()))
        == expected
    )

import pytest

from tests.policy.support import call, with_validator

VALUE = 'out = {"token": "[REDACTED]"}\n'


async def reason(folder, tool, params):
    async with with_validator(folder, "secrets") as bus:
        verdict = await call(bus, params, {"cwd": "/srv/test/app"}, tool)
    return verdict.reason or ""


def writing(file, content=VALUE):
    return "Write", {"file_path": file, "content": content}


def patching(*files):
    return "apply_patch", {"input": "*** Begin Patch\n" + "".join(f"*** Add File: {f}\n+{VALUE}" for f in files)}


@pytest.mark.parametrize(
    "content",
    [
        'assert scrub(a) == {"token": "[REDACTED]"}',
        'assert scrub(")") == {\n    "token": "[REDACTED]",\n}',
        'self.assertEqual(\n    out,\n    "KEY=[REDACTED]",\n)',
        "expect(scrub(a))\n  .toEqual({\n    token: '[REDACTED]',\n  });",
        "assert.deepStrictEqual(out, {token: '[REDACTED]'})",
        'expect(out).to eq("token" => "[REDACTED]")',
        'assert_eq!(out, "token=[REDACTED]");',
        'require.Equal(t, "token=[REDACTED]", got)',
        'want := map[string]string{\n\t"token": "[REDACTED]",\n}',
        'assertThat(out).isEqualTo("token=[REDACTED]");',
        'Assert.Equal("token=[REDACTED]", line);',
        'EXPECT_EQ(out, "token=[REDACTED]");',
        '[ "$out" = "token=[REDACTED]" ]',
    ],
)
async def test_an_assertion_may_expect_the_mask_in_any_file(tmp_path, content):
    assert await reason(tmp_path, *writing("src/scrub.x", content)) == ""


@pytest.mark.parametrize(
    ("tool", "params"),
    [
        *map(writing, ["test_a.py", "a.spec.ts", "a_test.go", "ATest.java", "/srv/test/app/tests/cases.py"]),
        *map(writing, ["__snapshots__/a.js.snap", "testdata/expected.json", r"C:\app\tests\cases.cs"]),
        patching("tests/test_a.py"),
        ("Bash", {"command": f"cat > tests/test_a.py <<'EOF'\n{VALUE}EOF\npytest"}),
    ],
)
async def test_a_test_file_may_hold_the_mask(tmp_path, tool, params):
    assert await reason(tmp_path, tool, params) == ""


@pytest.mark.parametrize(
    ("tool", "params"),
    [
        *map(writing, ["tests/.env", ".env.test", "tests/settings.py", "tests/fixtures/app.json", "latest.py"]),
        *map(writing, ["tests/../app.py", "/srv/test/app/src/app.py"]),
        writing("tests/test_live.py", 'API_KEY = "[REDACTED]"\n'),
        writing("app.py", f"assert ready(a)\n{VALUE}"),
        writing("app.yaml", "expected_host: a\ntoken: [REDACTED]\n"),
        patching("tests/test_a.py", "app.py"),
        ("Bash", {"command": f"cat > test_a.py <<EOF\n{VALUE}EOF\necho KEY=[REDACTED] > .env"}),
        ("Bash", {"command": '[ "$a" = b ] && echo KEY=[REDACTED] > .env'}),
    ],
)
async def test_settings_near_a_test_are_still_guarded(tmp_path, tool, params):
    assert "would write [REDACTED]" in await reason(tmp_path, tool, params)

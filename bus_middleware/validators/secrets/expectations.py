"""Where a test expects the mask, as one of a project's own log scrubber does. No secret is overwritten there."""

import posixpath
import re

from bus_middleware.masking import MASK
from bus_middleware.tools.paths import MAX_PATH

_SOURCE = re.compile(
    r"py|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|groovy|cs|fs|php|swift|dart|exs?|erl|clj|hs|lua|c|cc|cpp|sh|bats|ps1|t|feature"
)
_TEST_NAME = re.compile(r"^tests?(?:_|$)|[._-](?:tests?|spec|cy)$|(?:Tests?|Spec)$")
_TEST_FOLDER = re.compile(r"(?i)(?:__)?(?:tests?|specs?)(?:__)?|testdata|e2e|.*\.tests?")
_SETTINGS_NAME = re.compile(r"(?i)conf|settings|secret|credential|env|keys")
_EXPECTED_NAME = re.compile(r"(?i)expected|golden|snapshot|approved")

_ASSERTION_STARTS = (
    r"""(?:^[ \t]*|[;{:] ?|-c ["'])(?:assert|refute)\w{0,30} (?![:=])""",  # assert x == …
    r"(?:\b|_|XCT)(?i:assert|expect|verify)\w{0,30}(?:(?:\.|::)\w{1,30}){0,2}!?\(",  # assertEqual(  Assert.Equal(
    r"\b(?:require|t|test)\.(?i:equal|deep|strict|same|is|like|match|contains|json)\w{0,30}\(",  # t.deepEqual(
    r"\.(?:should|Should|must_)|\bshould(?:Be|Equal|Contain)|\bShould -|\b(?:CHECK|REQUIRE)\w{0,30}\(",
    r"\.to(?:Be|Equal|StrictEqual|Match|Contain|Have)\w{0,30}\(",  # in an edit, which may leave out expect(
    r"\b(?:[Ee]xpected|EXPECTED|want)\w{0,30} ?(?::?=|:)",
    r"""(?<!\S)\[\[? "?\$""",  # [ "$out" = … ]
)
_ASSERTION = re.compile("|".join(_ASSERTION_STARTS), re.MULTILINE)
# A string or an escape is passed over whole, since a bracket in it closes nothing.
_QUOTED = r""" "{3}.*?"{3} | '{3}.*?'{3} | `[^`]*` | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | \\. """
_PUNCTUATION = re.compile(_QUOTED + r"| [][(){};] | && | \|\| | \n(?![ \t]*\.)", re.DOTALL | re.VERBOSE)
_LONGEST_ASSERTION = 2000  # characters


def is_test_file(file: str, folder: str) -> bool:
    """A test's source, or its expected output. Settings and data that lie among tests may hold working keys."""
    if len(file) > MAX_PATH:
        return False
    path = posixpath.normpath(file.replace("\\", "/")).removeprefix(folder.replace("\\", "/").rstrip("/") + "/")
    *folders, name = path.split("/")
    stem, _, suffix = name.rpartition(".")
    among_tests = any(map(_TEST_FOLDER.fullmatch, folders))
    if _SOURCE.fullmatch(suffix):
        return bool(_TEST_NAME.search(stem)) or (among_tests and not _SETTINGS_NAME.search(stem))
    return suffix in ("snap", "ambr", "golden") or (among_tests and bool(_EXPECTED_NAME.search(name)))


def without_expected_masks(text: str) -> str:
    """`text` without the masks that stand in an assertion, or in the value of a variable such as `expected`."""
    kept, position = [], 0
    while assertion := _ASSERTION.search(text, position):
        end = _statement_end(text, assertion)
        kept += [text[position : assertion.start()], text[assertion.start() : end].replace(MASK, "")]
        position = end
    return "".join([*kept, text[position:]])


def _statement_end(text: str, assertion: re.Match[str]) -> int:
    """The first end of a line or command outside the assertion's brackets, or a bracket that it did not open."""
    depth = assertion[0].count("(") + assertion[0].count("[")
    limit = assertion.end() + _LONGEST_ASSERTION
    for sign in _PUNCTUATION.finditer(text, assertion.end(), limit):
        depth += (sign[0] in ("(", "[", "{")) - (sign[0] in (")", "]", "}"))
        if depth < 0 or (depth == 0 and sign[0] in ("\n", ";", "&&", "||")):
            return sign.start()
    return limit

"""Whether a call would write the mask as a value, and so destroy the secret that it stands for."""

import re
from collections.abc import Iterator
from itertools import takewhile

from bus_middleware.masking import MASK
from bus_middleware.validators.secrets.expectations import is_test_file, without_expected_masks

# Parameters that are searched for, replaced or only read by someone: a mask in them overwrites nothing.
_NOT_WRITTEN = re.compile(r"(?i)old_?(text|str|string)|pattern|query|search|regex|message|prompt|task|description")
# What stands before it: a name for the mask itself, or the start of code quoted in a sentence.
_SPEAKS_OF_THE_MASK = re.compile(r"(?i)(?:(?:mask|redact|placeholder|marker|censor|expect)\w*\W*|\w `[^`]*)$")
# A search, or a filter that hides values on their way to the screen.
_ONLY_PRINTS = re.compile(
    r"(?!.*(?:\btee |sed .*(?<= )-(?:\w*i|-in-place)))(?:[^>;&\n]*\| *)?(?:grep|rg|sed) [^>;&\n]*"
)
_REACH = 120  # characters of the line that are read on each side of a mask
_QUOTE = r"""\\?["']"""
# Each is what stands before a mask that is a value, and what stands after.
_VALUE_PLACES = [
    (re.compile(f"(?:{before})$"), re.compile(after))
    for before, after in (
        (rf"""[\w"'\]] *(?::=|=>|[:=])\s*{_QUOTE}(?:Basic |[\w.-]+/)?""", rf"{_QUOTE}|\\n"),  # "key": "…"  key = '…'
        (r"\w=", ""),  # KEY=…  ?token=…
        (r"^[ \t+-]*(?:export )?[\w.-]+ *[:=] *", r"\s*(?:[#;,].*)?$"),  # key: …
        (r"[{,] *[\w.-]+: *", r" *[,}]"),  # {key: …}
        (rf"[:=] *\[(?:[^][]*, *)?{_QUOTE}", _QUOTE),  # "keys": ["…"]
        (rf"^[ \t+-]*(?:{_QUOTE})?", rf"(?:{_QUOTE},?)?\s*$"),  # alone on its line, as a private key was
        (r"\w:-", "}"),  # ${KEY:-…}
        (r"(?:^ENV|configure set) \S+ +", ""),
        ("^|,", f"[,:]{re.escape(MASK)}"),  # a key id and its secret, in a row of credentials
        (r"://[^\s/:]*:", "@"),
        (r"://\S*/(?:bot)?", ""),
        (rf"(?:\bBearer|\s--[\w-]*(?:key|token|password|secret)|config set \S+) +(?:{_QUOTE})?", ""),
        (rf"(?:-H|--header) +{_QUOTE}[\w-]+: *(?:\w+ )?", ""),
        (r"<(?!code|tt|td|em|b>|span)[\w:-]+>", "</"),
    )
]
# In a test file, the one place where a working key is likely: API_KEY = "…" at the top level.
_KEY_CONSTANT = re.compile(r"""(?i)(?:export )?(?:const |let |var )?\w*(?:key|token|secret|password) = ["']""")
_PATCH_FILE = re.compile(r"(?:\*\*\* (?:Add File|Update File|Move to):|\+\+\+) (.+)")
_HEREDOC = re.compile(r"""<<-? ?["']?(\w+)""")
_REDIRECT = re.compile(r"""(?:>|\btee(?: -a)? ) *["']?([^\s"'<>|;&]+)""")


def writes_the_mask(key: str, text: str, file: str, folder: str) -> bool:
    """`text` is the parameter `key` of a call in the workspace `folder`. `file` is the one that it names, or empty."""
    if _NOT_WRITTEN.fullmatch(key) or (len(text) <= 4 * _REACH and _ONLY_PRINTS.fullmatch(text)):
        return False
    if text.strip() == MASK:
        return not is_test_file(file, folder)
    for its_file, lines in _parts(text, file):
        if MASK in (part := "\n".join(lines)):
            in_test = is_test_file(its_file, folder)
            written = without_expected_masks(part).split("\n")
            if any(_has_mask_as_value(line, in_test=in_test) for line in written if MASK in line):
                return True
    return False


def _parts(text: str, file: str) -> Iterator[tuple[str, list[str]]]:
    """The lines of `text` by the file that they go to. A patch or a here-document names its own."""
    if text.startswith(("*** Begin Patch", "diff ", "--- ", "@@")):
        return _patch_parts(text, file)
    return iter([(file, text.splitlines())]) if file else _command_parts(text)


def _patch_parts(patch: str, file: str) -> Iterator[tuple[str, list[str]]]:
    lines: list[str] = []
    for line in patch.splitlines():
        if header := _PATCH_FILE.match(line):
            yield file, lines
            file, lines = header[1].partition("\t")[0].strip(), []
        elif not line.startswith("-"):  # a line that stays may open an assertion, but its own masks are not written
            lines.append(line[1:] if line.startswith("+") else line[1:].replace(MASK, ""))
    yield file, lines


def _command_parts(command: str) -> Iterator[tuple[str, list[str]]]:
    lines, outside = iter(command.splitlines()), []
    for line in lines:
        outside.append(line)
        if heredoc := _HEREDOC.search(line):
            body = _until(heredoc[1], lines)
            files = _REDIRECT.findall(line)
            if body[:1] == ["*** Begin Patch"]:
                yield from _patch_parts("\n".join(body), "")
            else:
                yield files[0] if len(files) == 1 else "", body
    yield "", outside


def _until(end: str, lines: Iterator[str]) -> list[str]:
    return list(takewhile(lambda line: line.strip() != end, lines))


def _has_mask_as_value(line: str, *, in_test: bool) -> bool:
    for mask in re.finditer(re.escape(MASK), line):
        before, after = line[max(0, mask.start() - _REACH) : mask.start()], line[mask.end() : mask.end() + _REACH]
        if in_test:
            is_value = bool(_KEY_CONSTANT.fullmatch(before))
        else:
            is_value = any(right.match(after) and left.search(before) for left, right in _VALUE_PLACES)
        if is_value and not _SPEAKS_OF_THE_MASK.search(before):
            return True
    return False

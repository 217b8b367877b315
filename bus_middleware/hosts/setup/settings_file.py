"""Edits a JSON settings file as text, so that its comments, order and layout stay as their owner left them."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bus_middleware.errors import BusError
from bus_middleware.hosts.setup.installer import Change, read_text

Keys = Sequence[str | int]

_TOKEN = re.compile(
    r"""(?P<comment> //[^\n]* | /\*.*?\*/ )
      | /\*.* | "(?>(?:[^"\\]+|\\.)*)"? | '(?>(?:[^'\\]+|\\.)*)'?  # what is left open runs to the end, once
      | [^][{}:,\s\ufeff/"']+ | [^\s\ufeff]""",
    re.DOTALL | re.VERBOSE,
)


@dataclass
class _Node:
    """Where a value is in the text."""

    first: int
    """Its key, if it has one."""
    start: int
    end: int
    comma: int | None = None
    members: list[tuple[str | int, "_Node"]] = field(default_factory=list)

    def member(self, key: str | int) -> "_Node":
        return dict(self.members)[key]  # of a repeated key, the last counts


class SettingsFile:
    """JSON with comments or, with `json5`, JSON5. A file that is missing or blank is an empty object."""

    def __init__(self, path: Path, *, json5: bool = False) -> None:
        self.path = path
        self._json5 = json5
        self._original = read_text(path)
        self._text = self._original or ""
        if not any(self._tokens()):
            self._text += "\n{}\n" if self._text.strip() else "{}\n"
        self._start = self._text
        self._newline = "\r\n" if "\r\n" in self._text else "\n"
        self._step = found[1] if (found := re.search(r"\n([ \t]+)[\"'\w]", self._text)) else "  "
        self.value, self._root = self._parse()

    @property
    def has_comments(self) -> bool:
        return any(token["comment"] for token in _TOKEN.finditer(self._text))

    def changes(self) -> list[Change]:
        """The edits so far. Nothing has been written."""
        return [] if self._text == self._start else [Change(self.path, self._original, self._text)]

    def get(self, keys: Keys, kind: type = object) -> Any:
        """None if it is absent. Raises BusError if it is not a `kind`, or if the way to it is not there to take."""
        if not keys:
            return self.value
        *way, key = keys
        holder = self.get(way, dict if isinstance(key, str) else list)
        if not holder:
            return None
        value = holder.get(key) if isinstance(key, str) else holder[key]
        if value is not None and not isinstance(value, kind):
            wanted = "an object" if kind is dict else f"a {kind.__name__}"
            raise BusError(f"{self.path}: {'.'.join(map(str, keys))} should be {wanted}; mend it and try again")
        return value

    def set(self, keys: Keys, value: object) -> None:
        """Makes the objects on the way, if they are missing."""
        *way, key = keys
        if self.get(keys) == value:
            return
        if self.get(way) is None:
            self.set(way, {key: value})
        elif key in dict(self._find(way).members):
            node = self._find(keys)
            self._splice((node.start, node.end, self._render(value, self._indent(node.first))))
        else:
            self._insert(self._find(way), f"{json.dumps(key)}: ", value)

    def append(self, keys: Keys, value: object) -> None:
        if self.get(keys, list) is None:
            self.set(keys, [value])
        else:
            self._insert(self._find(keys), "", value)

    def delete(self, keys: Keys, *, prune: bool = True) -> None:
        """With `prune`, also deletes each object or list on the way that this leaves with nothing in it."""
        *way, key = keys
        if self.get(keys) is None:
            return
        holder = self._find(way)
        node = holder.member(key)
        start = len(self._text[: node.first].rstrip())
        after_comment = any(t.end() >= start > t.start() and t[0].startswith("//") for t in _TOKEN.finditer(self._text))
        if after_comment and self._code_follows(node):
            start = node.first  # what follows must not join the comment's line
        edits = [(start, node.end, "")]
        comma = node.comma or (holder.members[-2][1].comma if len(holder.members) > 1 else None)
        self._splice(*edits, *([(comma, comma + 1, "")] if comma else []))
        holder = self._find(way)
        if not self._text[holder.start + 1 : holder.end - 1].strip():
            self._splice((holder.start + 1, holder.end - 1, ""))
            if prune and way:
                self.delete(way)

    def _code_follows(self, node: _Node) -> bool:
        return bool(self._text[node.end :].partition("\n")[0].strip(", \t\r"))

    def _insert(self, holder: _Node, label: str, value: object) -> None:
        last = holder.members[-1][1] if holder.members else None
        outer = self._indent(holder.start)
        inner = (
            self._indent(last.first) if last and "\n" in self._text[holder.start : last.first] else outer + self._step
        )
        end = len(self._text[: holder.end - 1].rstrip())
        member = f"{self._newline}{inner}{label}{self._render(value, inner)}{',' if last and last.comma else ''}"
        if not last and "\n" not in self._text[end : holder.end]:
            member += self._newline + outer
        self._splice(*([(last.end, last.end, ",")] if last and not last.comma else []), (end, end, member))

    def _render(self, value: object, indent: str) -> str:
        return json.dumps(value, indent=self._step, ensure_ascii=False).replace("\n", self._newline + indent)

    def _indent(self, position: int) -> str:
        line = self._text[self._text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _find(self, keys: Keys) -> _Node:
        return self._find(keys[:-1]).member(keys[-1]) if keys else self._root

    def _splice(self, *edits: tuple[int, int, str]) -> None:
        for start, end, text in reversed(sorted(edits, key=lambda edit: edit[0])):  # noqa: C413 (ties keep their order)
            self._text = self._text[:start] + text + self._text[end:]
        self.value, self._root = self._parse()

    def _tokens(self) -> Iterator[re.Match[str]]:
        return (token for token in _TOKEN.finditer(self._text) if not token["comment"])

    def _load(self, text: str) -> Any:
        try:
            return json.loads(
                _TOKEN.sub(lambda token: re.sub(".", " ", token[0]) if token["comment"] else token[0], text)
            )
        except ValueError:
            if not self._json5:
                raise
        import json5

        return json5.loads(text)

    def _parse(self) -> tuple[dict[str, Any], _Node]:
        try:
            value = self._load(self._text.removeprefix("\ufeff"))
            tokens = self._tokens()
            root = self._node(next(tokens), tokens)
        except (ValueError, RecursionError) as error:
            raise BusError(f"{self.path} is not valid JSON ({error}); mend it and try again") from None
        if not isinstance(value, dict):
            raise BusError(f"{self.path} should hold a JSON object; mend it and try again")
        return value, root

    def _node(self, opening: re.Match[str], tokens: Iterator[re.Match[str]]) -> _Node:
        node = _Node(opening.start(), *opening.span())
        if opening[0] not in ("{", "["):
            return node
        while (token := next(tokens))[0] not in ("}", "]"):
            if token[0] == ",":
                node.members[-1][1].comma = token.start()
            elif opening[0] == "[":
                node.members.append((len(node.members), self._node(token, tokens)))
            else:
                next(tokens)  # the colon
                member = self._node(next(tokens), tokens)
                member.first = token.start()
                node.members.append((self._load(token[0]) if token[0][0] in "\"'" else token[0], member))
        node.end = token.end()
        return node

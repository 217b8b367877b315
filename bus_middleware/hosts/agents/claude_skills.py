"""Finds the text of a Claude Code skill or slash command, which no hook is shown."""

import os
from glob import escape, glob

from bus_middleware.hosts.agents.file_text import text_of
from bus_middleware.quick_json import loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from bus_middleware.hooks.model import Json


def skill_texts(name: str, roots: list[str]) -> "Iterator[str]":
    """Of each that may go by this name, which is its file's, its folder's or its own, with or without a plugin's."""
    short = name.rpartition(":")[2]
    for root in dict.fromkeys(roots):
        for file in _files(root):
            folder, text = os.path.dirname(file), text_of(file)
            stem = os.path.basename(folder if file.endswith("/SKILL.md") else file.removesuffix(".md"))
            if short in (stem, _own_name(text).rpartition(":")[2]):
                yield text.replace("${CLAUDE_PLUGIN_ROOT}", root).replace("${CLAUDE_SKILL_DIR}", folder)


def plugin_roots(claude_folder: str, words: list[str]) -> "Iterator[str]":
    """`words` is Claude Code's command line. A plugin of a marketplace on this machine is read where it lies."""
    store = os.environ.get("CLAUDE_CODE_PLUGIN_CACHE_DIR") or f"{claude_folder}/plugins"
    markets = _read(f"{store}/known_marketplaces.json")
    for name, installs in _object(_read(f"{store}/installed_plugins.json").get("plugins")).items():
        market = _object(markets.get(name.rpartition("@")[2])).get("installLocation")
        for install in map(_object, installs if isinstance(installs, list) else [installs]):
            yield str(install.get("installPath"))
            if market and (source := _object(install.get("entryDeclarations")).get("relativeSource")):
                yield f"{market}/{source}"
    yield from filter(None, os.environ.get("CLAUDE_CODE_PLUGIN_DIRS", "").split(os.pathsep))
    for before, word in zip(words, words[1:], strict=False):  # noqa: RUF007
        if before == "--plugin-dir" or word.startswith("--plugin-dir="):
            yield word.removeprefix("--plugin-dir=")


def _files(root: str) -> "Iterator[str]":
    manifest = _read(f"{root}/.claude-plugin/plugin.json")
    for key, patterns in (("skills", ("/SKILL.md", "/*/SKILL.md")), ("commands", ("", "/**/*.md"))):
        more = manifest.get(key)
        for place in [key, *(more if isinstance(more, list) else [more] if more else [])]:
            for pattern in patterns:
                yield from filter(os.path.isfile, glob(escape(f"{root}/{place}") + pattern, recursive=True))


def _own_name(text: str) -> str:
    front_matter = text.partition("\n---")[0] if text.startswith("---") else ""
    return front_matter.partition("\nname:")[2].partition("\n")[0].strip(" \t\r\"'")


def _read(path: str) -> "Json":
    try:
        return _object(loads(text_of(path).encode() or b"{}"))
    except ValueError:
        return {}


def _object(value: object) -> "Json":
    return value if isinstance(value, dict) else {}

"""Gemini CLI's slash commands. It runs their `!{shell}` and reads their `@{file}` before any hook."""

import os

from bus_middleware.hosts.agents.file_text import text_of
from bus_middleware.quick_json import loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_ARGUMENTS = "{{args}}"


class SlashCommand:
    """A command's prompt, taken apart into its own words, and what Gemini puts between them."""

    def __init__(self, file: str, template: str) -> None:
        self.file = file
        self.shell: list[str] = []
        self.paths: list[str] = []
        words, start, depth = [], 0, 0
        for at, character in enumerate(template):
            if depth:
                depth += (character == "{") - (character == "}")
                if not depth:
                    (self.shell if template[start - 2] == "!" else self.paths).append(template[start:at].strip())
                    start = at + 1
            elif character == "{" and at > start and template[at - 1] in "!@":
                words += template[start : at - 1].split(_ARGUMENTS)
                start, depth = at + 1, 1
        self._words = [piece.strip() for piece in words + template[start:].split(_ARGUMENTS)]

    @property
    def can_be_recognised(self) -> bool:
        return any(self._words)

    def could_make(self, prompt: str) -> bool:
        at = 0
        for piece in self._words:
            if (at := prompt.find(piece, at)) < 0:
                return False
            at += len(piece)
        return self.can_be_recognised and prompt.lstrip().startswith(self._words[0])

    def files_in(self, prompt: str) -> list[str]:
        """Each file of a folder comes under a heading with its name."""
        names = [line[4:-4] for line in prompt.split("\n") if line.startswith("--- ") and line.endswith(" ---")]
        return self.paths + [f"{path}/{name}" for path in self.paths for name in names]


def find_commands(gemini_folder: str, workspace: str) -> "Iterator[SlashCommand]":
    """The user's, the project's and the extensions', if they run or read anything."""
    for root in dict.fromkeys([gemini_folder, f"{workspace}/.gemini", *_extensions(f"{gemini_folder}/extensions")]):
        for folder, _, names in os.walk(f"{root}/commands", followlinks=True):
            for file in sorted(f"{folder}/{name}" for name in names if name.endswith(".toml")):
                command = SlashCommand(file, _template(file))
                if command.shell or command.paths:
                    yield command


def _extensions(folder: str) -> "Iterator[str]":
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        text = text_of(f"{folder}/{name}/.gemini-extension-install.json")
        try:
            origin = loads(text.encode()) if text else {}
            yield origin["source"] if origin.get("type") == "link" else f"{folder}/{name}"
        except (ValueError, AttributeError, KeyError):
            continue  # nor does Gemini load it


def _template(file: str) -> str:
    """The file's whole text if it does not parse here, since Gemini's parser may take more."""
    import tomllib

    text = text_of(file)
    try:
        return str(tomllib.loads(text).get("prompt", ""))
    except tomllib.TOMLDecodeError:
        return text

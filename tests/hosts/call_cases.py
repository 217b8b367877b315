"""Lays out cases/calls.yaml on disk, for any adapter to run."""

import json
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML


class Case(NamedTuple):
    tool: str
    params: dict
    outcome: str
    rewritten: dict | None = None

    @property
    def runs_with(self):
        """The parameters that the tool must get, or None if it must not run."""
        return self.rewritten or self.params if self.outcome == "allow" else None


def _link_through_a_long_path(workspace):
    name, depth, folder = "d" * 250, 17, workspace
    for _ in range(depth):
        (folder / name).mkdir()
        (folder / "s").symlink_to(name)
        folder /= "s"
    (folder / "back").symlink_to("../" * depth)
    (workspace / "far").symlink_to("s/" * depth + "back/../other")


def set_up(machine):
    """Makes the folders and links, and starts the bus. Returns the workspace, the home folder and the cases."""
    base = (machine.folder / "base").resolve()
    text = (Path(__file__).parent / "cases/calls.yaml").read_text(encoding="utf-8")
    world = YAML(typ="safe").load(text.replace("BASE", str(base)))
    for folder in world["folders"]:
        (base / folder).mkdir(parents=True)
    for link, target in world["links"].items():
        (base / link).symlink_to(target)
    _link_through_a_long_path(base / "ws")
    machine.up(json.dumps(world["policy"]))
    machine.worker(machine.write("mover.py", world["plugin"]))
    return base / "ws", base / "home", [Case(*case) for case in world["cases"]]

"""Rules for the code itself."""

import ast
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def classes():
    for path in sorted((ROOT / "bus_middleware").rglob("*.py")):
        yield from (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ClassDef))


def fields_set(node):
    stores = (n for n in ast.walk(node) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    return {n.attr for n in stores if isinstance(n.value, ast.Name) and n.value.id == "self"}


def test_no_two_classes_share_a_name():
    assert [name for name, number in Counter(node.name for node in classes()).items() if number > 1] == []


def test_every_field_is_first_set_in_init():
    known = {node.name: node for node in classes()}

    def declared(node):
        names = {item.target.id for item in node.body if isinstance(item, ast.AnnAssign)}
        names = names.union(*(fields_set(item) for item in node.body if getattr(item, "name", "") == "__init__"))
        return names.union(*(declared(known[b]) for b in map(ast.unparse, node.bases) if b in known))

    assert {name: late for name, node in known.items() if (late := fields_set(node) - declared(node))} == {}


@pytest.mark.parametrize(
    ("file", "imported"),
    [("service/log/index.py", "service.log.log"), ("hooks/model.py", "hooks.results"), ("errors.py", "hooks.catalog")],
)
def test_an_import_circle_fails_the_lint_even_for_types(tmp_path, file, imported):
    shutil.copytree(ROOT / "bus_middleware", tmp_path / "bus_middleware", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (tmp_path / "bus_middleware" / file).open("a") as source:
        source.write(f"\nif TYPE_CHECKING:\n    import bus_middleware.{imported}\n")
    linter = Path(sys.executable).with_name("lint-imports")
    done = subprocess.run([linter, "--no-cache"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "in a circle, even for types BROKEN" in done.stdout

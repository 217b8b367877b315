import shutil
from pathlib import Path

ROOT = Path(__file__).parents[3]
NODE = ROOT / ".tools/node24/bin/node"


def make_project(folder, *scripts):
    """A user's folder, with the packages that `make ai` has installed."""
    (folder / "node_modules").symlink_to(ROOT / ".tools/ai/node_modules")
    for script in (*Path(__file__).parent.glob("*.mjs"), *scripts):
        shutil.copy(script, folder)
    return folder

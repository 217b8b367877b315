"""Loading the plugins of a Python file or module."""

import importlib
import importlib.util
import sys
from pathlib import Path
from traceback import extract_tb

from bus_middleware.errors import BusError, PluginError
from bus_middleware.worker.plugin import Plugin


def load_plugins(target: str) -> list[Plugin]:
    """The plugins of `file.py` or `module`, or the one that `:name` picks."""
    source, _, name = (target, "", "") if target.endswith(".py") else target.partition(":")
    path = Path(source)
    try:
        if path.suffix == ".py":
            sys.path.insert(0, str(path.resolve(strict=True).parent))
            spec = importlib.util.spec_from_file_location(f"busmw_plugin_{path.stem}", path)
            assert spec and spec.loader
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            sys.path.insert(0, str(Path.cwd()))
            module = importlib.import_module(source)
    except BusError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if Path(frame.filename).name == path.name]
        raise PluginError(f"{source}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from None
    found = [value for key, value in vars(module).items() if isinstance(value, Plugin) and name in ("", key)]
    if not found:
        raise PluginError(f'{target} holds no Plugin; declare one with `{name or "plugin"} = Plugin("name")`')
    return list(dict.fromkeys(found))


def load_plugin(path: Path, name: str) -> Plugin:
    """The one that `plugins.entries.<name>.load` names."""
    try:
        plugins = {plugin.name: plugin for plugin in load_plugins(str(path))}
        if name not in plugins:
            raise PluginError(f'{path} holds {", ".join(plugins)}, and no Plugin("{name}")')
    except PluginError as error:
        raise PluginError(f"plugins.entries.{name}.load: {error}") from None
    return plugins[name]

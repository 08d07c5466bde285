"""Imports the code that the agents file names."""

import importlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from turnlane.core.errors import ConfigError
from turnlane.core.validation import suggest
from turnlane.engines.failures import describe

_folders: set[Path] = set()


@dataclass(frozen=True)
class Importer:
    folder: Path | None
    # Targets that need no import.
    given: Mapping[str, Any]

    def value(self, target: str, key: str) -> Any:
        return self.given[target] if target in self.given else _import(target, key, self.folder)

    def function(self, target: str, key: str) -> Callable[..., Any]:
        function: object = self.value(target, key)
        if not callable(function):
            raise ConfigError(f'{key} "{target}" is a {type(function).__name__}. Name a function.')
        return function


def require_extra(extra: str, package: str, what: str) -> None:
    if find_spec(package) is None:
        raise ConfigError(
            f'{what} is not installed. In your clone of Turnlane, run: pip install ".[{extra}]"'
        )


def _import(target: str, key: str, folder: Path | None) -> Any:
    module_name, _, name = target.partition(":")
    if not module_name or not name:
        raise ConfigError(f'{key} "{target}" must have the form "module:function".')
    importlib.invalidate_caches()
    if folder is not None:
        _look_first_in(folder, module_name.partition(".")[0])
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        fix = "Fix the module."
        if isinstance(error, ModuleNotFoundError):
            fix = f"Install {error.name}, or put it in {folder or 'a folder on the Python path'}."
        raise ConfigError(f'{key} "{target}" cannot be imported ({describe(error)}). {fix}') from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        known = (known for known in vars(module) if not known.startswith("_"))
        raise ConfigError(f'{key} "{target}": {module!r} has no "{name}". {suggest(name, known)}') from None


def _look_first_in(folder: Path, top_name: str) -> None:
    _folders.add(folder)
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    # Two agents files in one process, as in a test suite, may each have a module of this name beside them.
    loaded = getattr(sys.modules.get(top_name), "__file__", None)
    beside = PathFinder.find_spec(top_name, [str(folder)])
    if loaded and beside and beside.origin not in (None, loaded):
        path = Path(loaded)
        if (path.parent.parent if path.stem == "__init__" else path.parent) in _folders:
            for name in [name for name in sys.modules if name.partition(".")[0] == top_name]:
                del sys.modules[name]

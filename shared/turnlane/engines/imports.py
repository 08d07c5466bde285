"""Imports the functions that the agents file names."""

import importlib
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

from turnlane.core.errors import ConfigError
from turnlane.core.validation import suggest
from turnlane.engines.failures import describe


def import_function(target: str, key: str, folder: Path | None) -> Callable[..., Any]:
    module_name, _, name = target.partition(":")
    if not module_name or not name:
        raise ConfigError(f'{key} "{target}" must have the form "module:function".')
    if folder is not None and str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        fix = "Mend the module."
        if isinstance(error, ModuleNotFoundError):
            fix = f"Install {error.name}, or put it in {folder or 'a folder on the Python path'}."
        raise ConfigError(f'{key} "{target}" cannot be imported ({describe(error)}). {fix}') from error
    try:
        function: object = reduce(getattr, name.split("."), module)
    except AttributeError:
        known = (known for known, value in vars(module).items() if callable(value))
        raise ConfigError(f'{key} "{target}": {module!r} has no "{name}". {suggest(name, known)}') from None
    if not callable(function):
        raise ConfigError(f'{key} "{target}" is a {type(function).__name__}. Name a function.')
    return function

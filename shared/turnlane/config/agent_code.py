"""The user's own files that an agent's settings lead to. Nothing here imports or runs them."""

import ast
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from turnlane.core.jsonio import Json

# The settings whose values are "module:name" or the path of a file.
_CODE_KEYS = frozenset(
    {"target", "tools", "reducer", "output_schema", "approval_when", "check", "make_context", "command"}
)


def files_of(settings: Json, folder: Path) -> dict[str, Path]:
    """Find the files that these settings lead to, keyed by module name, or by path if they are not modules."""
    files: dict[str, Path] = {}
    for reference in _references(settings):
        module, colon, _ = reference.partition(":")
        if colon:
            _add_module(files, module, folder, module.partition(".")[0])
        elif len(reference) < 256 and not Path(reference).is_absolute() and (folder / reference).is_file():
            files[reference] = folder / reference
    return files


def _references(value: object, is_code: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key != "params":
                yield from _references(item, key in _CODE_KEYS)
    elif isinstance(value, list):
        for item in value:
            yield from _references(item, is_code)
    elif is_code and isinstance(value, str):
        yield value


def _add_module(files: dict[str, Path], module: str, folder: Path, own_package: str) -> None:
    """Add the module and what it imports, as far as those are beside the agents file or in the agent's package."""
    names = module.split(".")
    places = [str(folder), *(sys.path if names[0] == own_package else ())]
    for count, last in enumerate(names, 1):
        if not (spec := PathFinder.find_spec(last, places)):
            return
        name, places = ".".join(names[:count]), list(spec.submodule_search_locations or ())
        if spec.origin and spec.origin.endswith(".py") and name not in files and names[0] != "turnlane":
            files[name] = Path(spec.origin)
            for imported in _imports(files[name], name if places else name.rpartition(".")[0]):
                _add_module(files, imported, folder, own_package)


def _imports(path: Path, package: str) -> Iterator[str]:
    try:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
    except (SyntaxError, ImportError, ValueError):
        # The mistake is reported when the agent is loaded.
        return

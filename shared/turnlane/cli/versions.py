"""An agent's version: a short hash of its settings and its code. Nothing here imports or runs that code."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from turnlane.config.agents import Config
from turnlane.core.errors import ConfigError

# The settings whose values are "module:name" or the path of a file.
_CODE_KEYS = frozenset({"target", "tools", "reducer", "output_schema", "approval_when", "check", "command"})


def agent_version(config: Config, name: str) -> str:
    """The same on every machine that has the same files, wherever they are kept."""
    return config.agents[name].version or hashlib.sha256(_parts(config, name)).hexdigest()[:12]


def _parts(config: Config, name: str) -> bytes:
    folder, parts, seen = config.folder or Path.cwd(), [], set()
    following: str | None = name
    # A summariser writes part of the prompt.
    while following and following not in seen:
        seen.add(following)
        agent = config.agents[following]
        # Without the defaults, a release that adds a setting changes no version.
        settings = agent.model_dump(mode="json", exclude_defaults=True)
        files: dict[str, Path] = {}
        for reference in _references(settings):
            module, colon, _ = reference.partition(":")
            if colon:
                _add_module(files, module, folder, module.partition(".")[0])
            elif (
                len(reference) < 256 and not Path(reference).is_absolute() and (folder / reference).is_file()
            ):
                files[reference] = folder / reference
        for pattern in agent.version_files:
            files |= _matching(folder, pattern, following)
        parts.append([settings, {key: _digest(path) for key, path in files.items()}])
        following = agent.context.summarize_with
    return json.dumps(parts, sort_keys=True).encode()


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
    """Adds it and what it imports, as far as those are beside the agents file or in the agent's own package."""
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
        # Whoever loads the agent reports that.
        return


def _matching(folder: Path, pattern: str, agent: str) -> dict[str, Path]:
    try:
        found = {str(path.relative_to(folder)): path for path in folder.glob(pattern) if path.is_file()}
    except (ValueError, NotImplementedError):
        found = {}
    if not found:
        raise ConfigError(
            f'agent "{agent}": version_files "{pattern}" matches no file. Give a path from {folder}.'
        )
    return found


def _digest(path: Path) -> str:
    # Git may check a file out with other line ends.
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()

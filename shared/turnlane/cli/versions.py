"""An agent's version: a short hash of its settings and its code. Nothing here imports or runs that code."""

import hashlib
import json
from pathlib import Path

from turnlane.config.agent_code import files_of
from turnlane.config.agents import Config
from turnlane.core.errors import ConfigError


def agent_version(config: Config, name: str) -> str:
    """The agent's version, which is the same on every machine that has the same files, wherever they are kept."""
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
        files = files_of(settings, folder)
        for pattern in agent.version_files:
            files |= _matching(folder, pattern, following)
        parts.append([settings, {key: _digest(path) for key, path in files.items()}])
        following = agent.context.summarize_with
    return json.dumps(parts, sort_keys=True).encode()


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

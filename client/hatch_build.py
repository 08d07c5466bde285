"""Puts the files that `ships` names in pyproject.toml into the wheel.

Only `turnlane.client` gets its `__init__.py`. The other folders are namespace packages, which load no
server code and give way to a full Turnlane elsewhere on the path.
"""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SharedFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        shared = Path(self.root).parent / "shared"
        for pattern in self.config["ships"]:
            for path in (shared / "turnlane").glob(pattern):
                build_data["force_include"][str(path)] = path.relative_to(shared).as_posix()

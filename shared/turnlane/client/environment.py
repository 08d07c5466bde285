"""The settings by which a client finds its server. Reading them needs none of the server's packages."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol


class ClientSettings(Protocol):
    """What a client needs in order to find its server. The server's `Settings` has these too."""

    @property
    def url(self) -> str | None: ...
    @property
    def api_key(self) -> str | None: ...
    @property
    def data_dir(self) -> Path | None: ...


@dataclass(frozen=True)
class _Variables:
    url: str | None
    api_key: str | None = field(repr=False)
    data_dir: Path | None


def read_environment() -> ClientSettings:
    """Read the client's TURNLANE_* variables.

    As for `Settings`, a name's case does not matter, and an empty variable counts as unset.
    """
    found = {name.upper(): value for name, value in os.environ.items() if value}
    folder = found.get("TURNLANE_DATA_DIR")
    return _Variables(
        found.get("TURNLANE_URL"), found.get("TURNLANE_API_KEY"), Path(folder) if folder else None
    )

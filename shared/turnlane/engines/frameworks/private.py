"""Checks that a framework still has the private names that its engine's `internals.py` uses."""

from collections.abc import Iterable
from importlib.metadata import version
from pkgutil import resolve_name

from turnlane.core.errors import ConfigError


def check_names(distribution: str, names: Iterable[str]) -> None:
    """Raise ConfigError if a name is missing.

    Each is "module:name" or "module:Class.name". A field of a dataclass counts as one of its names.
    """
    for name in names:
        owner_name, _, last = name.rpartition("." if "." in name.partition(":")[2] else ":")
        try:
            owner = resolve_name(owner_name)
        except (ImportError, AttributeError):
            owner = None
        if not (hasattr(owner, last) or last in getattr(owner, "__dataclass_fields__", ())):
            raise incompatible(distribution, name)


def incompatible(distribution: str, missing: str) -> ConfigError:
    return ConfigError(
        f"{distribution} {version(distribution)} has no {missing}, without which Turnlane cannot run its agents "
        f"safely. Upgrade Turnlane, or install the release of {distribution} that Turnlane's constraints.txt names."
    )

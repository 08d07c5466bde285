"""Reads the keys and tokens whose variables the agents file names."""

import os

from turnlane.core.errors import ConfigError


def read_secret(variable: str | None, setting: str) -> str | None:
    if variable is None:
        return None
    if not variable.replace("_", "").isalnum() or len(variable) > 48:
        # The value is left out of the error, since it is probably the key itself.
        raise ConfigError(f'{setting} must be the name of an environment variable, such as "OPENAI_API_KEY".')
    key = os.environ.get(variable, "").strip()
    if not key:
        raise ConfigError(f"{variable} is not set. Set it to the API key, or name another in {setting}.")
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{variable} holds characters that no API key has. Set it again.")
    return key

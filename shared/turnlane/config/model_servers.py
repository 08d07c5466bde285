"""Where an agent's model requests go: its `base_url`, else its SDK's variable, else the public host."""

import os
from typing import NamedTuple

from turnlane.config.agents import ModelAgent
from turnlane.core.errors import ConfigError
from turnlane.core.urls import is_http_url


class _Provider(NamedTuple):
    variable: str
    public_url: str


_PROVIDERS = {
    "openai": _Provider("OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "dedalus": _Provider("DEDALUS_BASE_URL", "https://api.dedaluslabs.ai"),
}


def chosen_url(agent: ModelAgent) -> str | None:
    """The URL that the agent or the environment names, unchecked. None if neither names one."""
    if agent.base_url is not None:
        return agent.base_url
    url = os.environ.get(_PROVIDERS[agent.engine].variable)
    return url and url.strip()


def url_setting(agent: ModelAgent) -> str:
    """The name of the setting that decides the agent's server."""
    return "base_url" if agent.base_url is not None else _PROVIDERS[agent.engine].variable


def server_url(agent: ModelAgent) -> str:
    """The URL of the agent's model server. Raises `ConfigError` if the chosen one is empty or malformed."""
    url, public_url = chosen_url(agent), _PROVIDERS[agent.engine].public_url
    if url is None:
        return public_url
    if not is_http_url(url) or not url.isprintable() or " " in url:
        # The value is left out of the error, since it may hold a password.
        raise ConfigError(
            f"{url_setting(agent)} is {'not an http:// or https:// URL' if url else 'empty'}. "
            f"Set it to the model server's URL, or remove it to call {public_url}."
        )
    return url


def is_at_openai(agent: ModelAgent) -> bool:
    """Whether the agent's requests go to OpenAI's own servers."""
    url = chosen_url(agent)
    return agent.engine == "openai" and (url is None or "api.openai.com" in url)

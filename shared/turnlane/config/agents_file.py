"""Reads turnlane.toml. Every mistake is reported at start-up, with its fix."""

import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from turnlane.config.agents import AGENT_TYPES, Agent, Config, built_in_agents
from turnlane.config.channels import CHANNEL_NAME, Channel
from turnlane.core.errors import ConfigError
from turnlane.core.urls import is_http_url
from turnlane.core.validation import ClosedModel, first_problem, suggest

DEFAULT_PATH = Path("turnlane.toml")


class _File(ClosedModel):
    default_agent: str | None = None
    agents: dict[str, dict[str, Any]] = Field(default_factory=dict)
    channels: dict[str, dict[str, Any]] = Field(default_factory=dict)


def load_config(path: Path | None) -> Config:
    """Read `path`. With None, read ./turnlane.toml if it is there."""
    if path is None and not DEFAULT_PATH.exists():
        return Config()
    path = path or DEFAULT_PATH
    try:
        file = _File.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise ConfigError(f"Cannot read the agents file {path}: {error.strerror}.") from None
    except ValidationError as error:
        raise ConfigError("{}: {} {}".format(path.name, *first_problem(error))) from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path.name} is not valid TOML: {error}.") from None

    agents = built_in_agents() | {name: _agent(name, table, path) for name, table in file.agents.items()}
    if file.default_agent is not None and file.default_agent not in agents:
        hint = suggest(file.default_agent, agents)
        raise ConfigError(f'{path.name}: default_agent "{file.default_agent}" is not an agent. {hint}')
    for name in agents:
        check_references(name, agents)
    channels = {name: _channel(name, table, agents, path) for name, table in file.channels.items()}
    return Config(agents, file.default_agent or _only_entrance(file, agents), path.resolve().parent, channels)


def _only_entrance(file: _File, agents: dict[str, Agent]) -> str:
    """Choose the default agent: the only one that is not another's fallback, summariser or delegate.

    Returns "" if there is not exactly one.
    """
    helpers = {
        helper
        for name, agent in agents.items()
        for helper in (agent.fallback, agent.context.summarize_with, *agent.children)
        if helper != name
    }
    entrances = file.agents.keys() - helpers if file.agents else {Config.default_agent}
    return entrances.pop() if len(entrances) == 1 else ""


def _channel(name: str, table: dict[str, Any], agents: dict[str, Agent], path: Path) -> Channel:
    place = f"under [channels.{name}] in {path.name}"
    if not re.fullmatch(CHANNEL_NAME, name):
        raise ConfigError(
            f'channel "{name}": a name has up to 40 of a-z, 0-9, _ and -. Rename it in {path.name}.'
        )
    try:
        channel = Channel.model_validate(table)
    except ValidationError as error:
        raise _mistake(f'channel "{name}"', error, place) from None
    known = [each for each, agent in agents.items() if agent.is_open_to(channel.tenant)]
    if channel.agent not in known:
        problem = f'the tenant "{channel.tenant}" has no agent "{channel.agent}"'
        raise ConfigError(f'channel "{name}": {problem}. {suggest(channel.agent, known)}')
    return channel


def _mistake(whose: str, error: ValidationError, place: str) -> ConfigError:
    key, problem = first_problem(error)
    fix = f'Add {key} = "..."' if problem == "is missing." else "Change it"
    return ConfigError(f"{whose}: {key} {problem} {fix} {place}.")


def _agent(name: str, table: dict[str, Any], path: Path) -> Agent:
    place = f"under [agents.{name}] in {path.name}"
    engine = table.get("engine")
    if engine is None:
        raise ConfigError(f'agent "{name}": engine is missing. Add engine = "..." {place}.')
    if not isinstance(engine, str) or engine not in AGENT_TYPES:
        raise ConfigError(
            f'agent "{name}": there is no engine "{engine}". {suggest(str(engine), AGENT_TYPES)}'
        )
    try:
        agent = AGENT_TYPES[engine].model_validate(table)
    except ValidationError as error:
        raise _mistake(f'agent "{name}"', error, place) from None
    for key in ("base_url", "callback_url", "inbox_url"):
        if key in table and not is_http_url(table[key]):
            raise ConfigError(f'agent "{name}": {key} must be an http:// or https:// URL. Change it {place}.')
    if agent.transcribe and not is_http_url(agent.transcribe.base_url):
        raise ConfigError(
            f'agent "{name}": transcribe.base_url must be an http:// or https:// URL. Change it {place}.'
        )
    if not all(is_http_url(server["url"]) for server in table.get("mcp", ()) if "url" in server):
        raise ConfigError(
            f'agent "{name}": an mcp url must be an http:// or https:// URL. Change it {place}.'
        )
    return agent


def check_references(name: str, agents: dict[str, Agent]) -> None:
    agent = agents[name]
    context = agent.context
    named = [("fallback", agent.fallback), ("context.summarize_with", context.summarize_with)]
    for key, other in (*named, *(("delegates", child) for child in agent.children)):
        if other is not None and other not in agents:
            raise ConfigError(f'agent "{name}": {key} "{other}" is not an agent. {suggest(other, agents)}')
    if context.summarize_with and not (context.max_messages or context.max_tokens):
        raise ConfigError(
            f'agent "{name}": context.summarize_with summarises what leaves the window, and there is no '
            "window. Add max_messages or max_tokens to its context."
        )
    chain = [name]
    while (following := agents[chain[-1]].fallback) in agents:
        if following in chain:
            loop = " -> ".join([*chain, following])
            raise ConfigError(f'agent "{name}": its fallbacks form a loop ({loop}). Remove one of them.')
        chain.append(following)

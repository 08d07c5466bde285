"""Turns the arguments of `AgentHarness` into the agents that it runs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from turnlane.core.agents import Config, PythonAgent
from turnlane.core.config_file import check_references, load_config
from turnlane.core.errors import ConfigError
from turnlane.core.jsonio import Json
from turnlane.core.validation import first_problem, suggest

Function = Callable[..., Any]


def choose_agents(
    agent: Function | str | None, path: str | os.PathLike[str] | None, settings: Json
) -> tuple[Config, dict[str, Function]]:
    """A config whose default agent is the chosen one, and the functions that need no import."""
    config = Config() if path is None else load_config(Path(path))
    agents, functions = dict(config.agents), {}
    if callable(agent):
        name = f"{getattr(agent, '__name__', type(agent).__name__)}()"
        agents[name], functions[name] = PythonAgent(engine="python", target=name), agent
    elif agent is None or isinstance(agent, str):
        name = config.default_agent if agent is None else agent
    else:
        raise ConfigError(f"agent must be a function or a name, not a value of type {type(agent).__name__}.")
    if name not in agents:
        hint = "" if path else ' Agents of your own need config="turnlane.toml".'
        raise ConfigError(f'There is no agent "{name}". {suggest(name, agents)}{hint}')
    try:
        agents[name] = type(agents[name]).model_validate(dict(agents[name]) | settings)
    except ValidationError as error:
        raise ConfigError("{} {}".format(*first_problem(error))) from None
    check_references(name, agents)

    # The file's other agents are left out, so that their keys and modules are not needed.
    needed = [name]
    for each in needed:
        others = {agents[each].fallback, agents[each].context.summarize_with}
        needed += [other for other in others if other and other not in needed]
    return Config({each: agents[each] for each in needed}, name, config.folder), functions

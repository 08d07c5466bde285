"""Turns the arguments of `AgentHarness` into the agents that it runs."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from turnlane.config.agents import AGENT_TYPES, Config, PythonAgent
from turnlane.config.agents_file import check_references, load_config
from turnlane.core.errors import ConfigError
from turnlane.core.jsonio import Json
from turnlane.core.validation import first_problem, suggest

Function = Callable[..., Any]


def choose_agents(
    agent: object, path: str | os.PathLike[str] | None, settings: Json
) -> tuple[Config, dict[str, Any]]:
    """Return a config whose default agent is the chosen one, and the objects that were given in place of imports."""
    config = Config() if path is None else load_config(Path(path))
    agents, given = dict(config.agents), dict[str, Any]()

    def target_of(value: object) -> str:
        if isinstance(value, str):
            return value
        target = f"{getattr(value, '__name__', type(value).__name__)}({len(given) or ''})"
        given[target] = value
        return target

    if agent is None or isinstance(agent, str):
        name = config.default_agent if agent is None else agent
        if not name:
            raise ConfigError(f"Name an agent, or set default_agent in {path}. {suggest(name, agents)}")
        if name not in agents:
            hint = "" if path else ' Agents of your own need config="turnlane.toml".'
            raise ConfigError(f'There is no agent "{name}". {suggest(name, agents)}{hint}')
        table = dict(agents[name]) | settings
    elif callable(agent) or "engine" in settings:
        name = target_of(agent)
        table = {"engine": "python", "target": name} | settings
    else:
        raise ConfigError(
            f"agent must be a function or a name, not a value of type {type(agent).__name__}. For a "
            'framework\'s object, name its engine too, as in engine="langgraph".'
        )
    if "tools" in settings:
        table["tools"] = list(map(target_of, settings["tools"]))
    if isinstance(children := settings.get("delegates"), Mapping):
        agents |= {
            child: PythonAgent(engine="python", target=target_of(each)) for child, each in children.items()
        }
    if children is not None:
        table["delegates"] = list(children)
    if isinstance(rules := settings.get("tool_rules"), dict):
        table["tool_rules"] = {
            tool: rule | {"approval_when": target_of(rule["approval_when"])}
            if isinstance(rule, dict) and rule.get("approval_when")
            else rule
            for tool, rule in rules.items()
        }
    for setting in ("output_schema", "make_context"):
        if setting in settings:
            table[setting] = target_of(settings[setting])
    if table["engine"] not in AGENT_TYPES:
        raise ConfigError(f'There is no engine "{table["engine"]}". {suggest(table["engine"], AGENT_TYPES)}')
    try:
        agents[name] = AGENT_TYPES[table["engine"]].model_validate(table)
    except ValidationError as error:
        raise ConfigError("{} {}".format(*first_problem(error))) from None
    check_references(name, agents)

    # The file's other agents are left out, so that their keys and modules are not needed.
    needed = [name]
    for each in needed:
        others = {agents[each].fallback, agents[each].context.summarize_with, *agents[each].children}
        needed += [other for other in others if other and other not in needed]
    return Config({each: agents[each] for each in needed}, name, config.folder), given

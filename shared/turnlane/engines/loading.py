"""From an agent's settings to the objects that run it. Every mistake is a ConfigError, at start-up."""

import inspect
from collections.abc import Callable, Mapping
from typing import NamedTuple

from turnlane.config.agents import Agent, AgentWithTools, CapableAgent, Config, RememberingAgent
from turnlane.core.errors import ConfigError
from turnlane.core.validation import suggest
from turnlane.engines.imports import Importer, require_extra
from turnlane.engines.output_schema import OutputSchema
from turnlane.engines.prompt.context import ContextWindow
from turnlane.engines.prompt.summary import Summarizer
from turnlane.engines.registry import build_engine
from turnlane.engines.running import Engine
from turnlane.engines.tools import remembering
from turnlane.engines.tools.toolbox import Toolbox, ToolServer
from turnlane.runtime.attempt import AttemptHooks, AttemptInput, AttemptResult

RunAgent = Callable[[str, AttemptInput, AttemptHooks], AttemptResult]


class LoadedAgent(NamedTuple):
    name: str
    settings: Agent
    engine: Engine
    toolbox: Toolbox
    window: ContextWindow
    output_schema: OutputSchema | None


def load_agent(name: str, config: Config, importer: Importer, run_agent: RunAgent) -> LoadedAgent:
    agent = config.agents[name]
    try:
        engine, toolbox, schema = build_engine(agent, importer), _toolbox(agent, importer), None
        if shared := toolbox.functions.keys() & set(engine.own_tool_names() or ()):
            raise ConfigError(f'memory = true adds a tool "{min(shared)}", and it has one. Rename its own.')
        if isinstance(agent, CapableAgent):
            _check_rules(agent, engine, toolbox)
            schema = OutputSchema(agent.output_schema, importer) if agent.output_schema else None
        return LoadedAgent(name, agent, engine, toolbox, _window(agent, config, importer, run_agent), schema)
    except ConfigError as error:
        raise ConfigError(f'agent "{name}": {error.message}') from error.__cause__


def _toolbox(agent: Agent, importer: Importer) -> Toolbox:
    rules = agent.tool_rules if isinstance(agent, CapableAgent) else {}
    conditions = {
        name: _condition(rule.approval_when, importer) for name, rule in rules.items() if rule.approval_when
    }
    for_memory = remembering.TOOLS if isinstance(agent, RememberingAgent) and agent.memory else ()
    if not isinstance(agent, AgentWithTools):
        return Toolbox(for_memory, conditions=conditions)
    servers: list[ToolServer] = []
    if agent.mcp:
        require_extra("mcp", "mcp", "support for MCP")
        from turnlane.engines.tools.mcp import McpTools

        servers += [McpTools(server, importer.folder, agent.timeout_seconds) for server in agent.mcp]
    functions = [importer.function(target, "tool") for target in agent.tools]
    return Toolbox([*functions, *for_memory], servers, conditions)


def _condition(target: str, importer: Importer) -> Callable[..., object]:
    function = importer.function(target, "approval_when")
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise ConfigError(
            f'approval_when "{target}" must take (arguments, turn), and return a bool.'
        ) from None
    return function


def check_fallbacks(agents: Mapping[str, LoadedAgent]) -> None:
    """An outage of one provider must not let a call run that would have waited for a person."""
    for first in agents.values():
        held, other = _held(first.settings), first
        while held and other.settings.fallback in agents:
            other = agents[other.settings.fallback or ""]
            known = _tool_names(other.settings, other.engine, other.toolbox)
            if free := (held if known is None else held & known) - _held(other.settings):
                raise ConfigError(
                    f'agent "{first.name}": its fallback "{other.name}" could call "{min(free)}" with no '
                    f"approval. Set approval under [agents.{other.name}.tool_rules.{min(free)}] too."
                )


def _held(agent: Agent) -> set[str]:
    rules = agent.tool_rules if isinstance(agent, CapableAgent) else {}
    return {name for name, rule in rules.items() if rule.approval}


def _tool_names(agent: Agent, engine: Engine, toolbox: Toolbox) -> set[str] | None:
    """None if they cannot be known before a turn."""
    own, servers = engine.own_tool_names(), agent.mcp if isinstance(agent, AgentWithTools) else []
    if own is None or any(server.only is None for server in servers):
        return None
    return {*own, *toolbox.functions, *(name for server in servers for name in server.only or ())}


def _check_rules(agent: CapableAgent, engine: Engine, toolbox: Toolbox) -> None:
    """A rule under a misspelt name would leave its tool unguarded."""
    known = _tool_names(agent, engine, toolbox)
    if known is not None and (unknown := agent.tool_rules.keys() - known):
        name = min(unknown)
        raise ConfigError(f'tool_rules names "{name}", which is not one of its tools. {suggest(name, known)}')


def _window(agent: Agent, config: Config, importer: Importer, run_agent: RunAgent) -> ContextWindow:
    summarizer = reducer = None
    if name := agent.context.summarize_with:
        seconds = min(agent.timeout_seconds / 2, config.agents[name].timeout_seconds)
        summarizer = Summarizer(lambda attempt, hooks: run_agent(name, attempt, hooks), seconds)
    if agent.context.reducer:
        reducer = importer.function(agent.context.reducer, "context.reducer")
    return ContextWindow(agent, summarizer, reducer)

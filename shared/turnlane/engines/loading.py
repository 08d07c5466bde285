"""From an agent's settings to the objects that run it. Every mistake is a ConfigError, at start-up."""

from collections.abc import Callable
from typing import NamedTuple

from turnlane.config.agents import Agent, AgentWithTools, CapableAgent, Config, RememberingAgent
from turnlane.core.errors import ConfigError
from turnlane.core.validation import suggest
from turnlane.engines.fitting.context import ContextWindow
from turnlane.engines.fitting.summary import Summarizer
from turnlane.engines.imports import Importer, require_extra
from turnlane.engines.output_schema import OutputSchema
from turnlane.engines.registry import build_engine
from turnlane.engines.running import Engine
from turnlane.engines.tools import handing_over, remembering
from turnlane.engines.tools.delegating import Delegate
from turnlane.engines.tools.rules import load_functions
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
    # The functions that its `tool_rules` name.
    rule_functions: dict[str, Callable[..., object]]


def load_agent(name: str, config: Config, importer: Importer, run_agent: RunAgent) -> LoadedAgent:
    agent = config.agents[name]
    try:
        engine, toolbox, schema = build_engine(agent, importer), _toolbox(agent, config, importer), None
        if shared := toolbox.functions.keys() & set(engine.own_tool_names() or ()):
            raise ConfigError(f'its settings add a tool "{min(shared)}", and it has one. Rename its own.')
        if isinstance(agent, CapableAgent):
            _check_rules(agent, engine, toolbox)
            schema = OutputSchema(agent.output_schema, importer) if agent.output_schema else None
        window = _window(agent, config, importer, run_agent)
        return LoadedAgent(name, agent, engine, toolbox, window, schema, load_functions(agent, importer))
    except ConfigError as error:
        raise ConfigError(f'agent "{name}": {error.message}') from error.__cause__


def _toolbox(agent: Agent, config: Config, importer: Importer) -> Toolbox:
    added: list[Callable[..., object]] = []
    if isinstance(agent, RememberingAgent) and agent.memory:
        added += remembering.TOOLS
    if isinstance(agent, CapableAgent) and agent.hand_over:
        added.append(handing_over.hand_over)
    made = [Delegate({name: config.agents[name] for name in agent.children})] if agent.children else []
    if not isinstance(agent, AgentWithTools):
        return Toolbox(added, made=made)
    servers: list[ToolServer] = []
    if agent.mcp:
        require_extra("mcp", "mcp", "support for MCP")
        from turnlane.engines.tools.mcp import McpTools

        servers += [McpTools(server, importer.folder) for server in agent.mcp]
    functions = [importer.function(target, "tool") for target in agent.tools]
    return Toolbox([*functions, *added], servers, made)


def _tool_names(agent: Agent, engine: Engine, toolbox: Toolbox) -> set[str] | None:
    """Return the names of all the agent's tools, or None if they cannot be known before a turn."""
    own, servers = engine.own_tool_names(), agent.mcp if isinstance(agent, AgentWithTools) else []
    if own is None or any(server.only is None for server in servers):
        return None
    return {*own, *toolbox.functions, *(name for server in servers for name in server.only or ())}


def _check_rules(agent: CapableAgent, engine: Engine, toolbox: Toolbox) -> None:
    """Refuse a rule for a tool that the agent does not have, since a misspelt name would leave the tool unguarded."""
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

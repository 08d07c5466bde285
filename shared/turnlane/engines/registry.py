"""Every engine by its name. Each is imported when an agent first uses it, with the libraries that it needs."""

from importlib import import_module
from typing import Any

from turnlane.config.agents import Agent
from turnlane.engines.imports import Importer, require_extra
from turnlane.engines.running import Engine

# For each engine: its class, which takes the agent's settings and an `Importer`, and the package that its extra
# installs. Each engine's settings are in config/agents.py.
_ENGINES: dict[str, tuple[str, str | None]] = {
    "rules": ("rules:RulesEngine", None),
    "rules-en": ("rules:RulesEngine", None),
    "python": ("python:PythonEngine", None),
    "openai": ("openai:OpenAIEngine", None),
    "dedalus": ("dedalus:DedalusEngine", "dedalus_labs"),
    "ag-ui": ("ag_ui:AgUiEngine", "ag_ui"),
    "langgraph": ("frameworks.langgraph:LangGraphEngine", "langgraph"),
    "pydantic-ai": ("frameworks.pydantic_ai:PydanticAIEngine", "pydantic_ai"),
    "openai-agents": ("frameworks.openai_agents:OpenAIAgentsEngine", "agents"),
    "agent-framework": ("frameworks.agent_framework:AgentFrameworkEngine", "agent_framework"),
}


def build_engine(agent: Agent, importer: Importer) -> Engine:
    target, package = _ENGINES[agent.engine]
    if package:
        require_extra(agent.engine, package, f"the {agent.engine} engine")
    module, _, name = target.partition(":")
    build: Any = getattr(import_module(f"turnlane.engines.{module}"), name)
    engine: Engine = build(agent, importer)
    return engine

"""The engine for Microsoft Agent Framework. It imports none of the providers' packages."""

from turnlane.engines.frameworks.agent_framework.engine import AgentFrameworkEngine

__all__ = ["AgentFrameworkEngine"]

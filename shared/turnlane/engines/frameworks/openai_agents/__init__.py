"""The `openai-agents` engine."""

from turnlane.engines.frameworks.openai_agents.engine import OpenAIAgentsEngine

__all__ = ["OpenAIAgentsEngine"]

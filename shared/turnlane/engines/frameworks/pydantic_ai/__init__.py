"""The `pydantic-ai` engine."""

from turnlane.engines.frameworks.pydantic_ai.engine import PydanticAIEngine

__all__ = ["PydanticAIEngine"]

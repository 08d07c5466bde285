"""The `langgraph` engine.

Each attempt runs the graph from its start, on the state that the turn began with. Responses that called tools
come from the transcript, and their results from the gate, so the graph reaches the same point with no repeated calls.
"""

from turnlane.engines.frameworks.langgraph.engine import LangGraphEngine

__all__ = ["LangGraphEngine"]

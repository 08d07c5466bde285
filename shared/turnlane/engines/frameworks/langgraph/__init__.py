"""The `langgraph` engine. Turnlane is the graph's checkpointer and its store.

A run's checkpoints are the turn's draft, so a later attempt goes on where it stopped. When the run ends, its
messages become the record, and its other keys go into the session's state.
"""

from turnlane.engines.frameworks.langgraph.engine import LangGraphEngine

__all__ = ["LangGraphEngine"]

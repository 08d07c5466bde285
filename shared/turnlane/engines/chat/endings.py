"""How a model's reply can end early, in the words of every provider and framework."""

from turnlane.core.errors import EngineError
from turnlane.engines.provider_errors import unavailable

_INCOMPLETE = dict.fromkeys(("length", "max_tokens", "max_output_tokens"), "length") | dict.fromkeys(
    ("content_filter", "safety"), "content_filter"
)


def incomplete_for(finish_reason: object) -> str | None:
    """A turn's `incomplete`: length, content_filter, or None for a reply that is whole."""
    return _INCOMPLETE.get(str(finish_reason).lower())


def broke_off(how: str = "no finish_reason") -> EngineError:
    return unavailable(f"The model's reply was cut off ({how}).", "incomplete_stream")

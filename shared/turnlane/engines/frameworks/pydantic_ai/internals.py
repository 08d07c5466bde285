"""Every use of Pydantic AI's private parts. Without any of them an agent still runs, and shows no more than it may."""

from typing import Any

from pydantic_ai.models import StreamedResponse


def may_have_validators(agent: Any) -> bool:
    return bool(getattr(getattr(agent, "wrapped", agent), "_output_validators", True))


def has_no_finish_reason(stream: StreamedResponse) -> bool:
    """Whether a chat-completions stream ended early, which the framework reports as "stop"."""
    return not getattr(stream, "_has_finish_reason", True)


def take_usage_as_totals(stream: StreamedResponse) -> None:
    """Have the framework keep the last usage of a chat completion's chunks, and not add them up.

    Its public setting for that would also change the request.
    """
    if hasattr(stream, "_has_finish_reason"):
        settings = vars(stream).get("_model_settings") or {}
        vars(stream)["_model_settings"] = settings | {"openai_continuous_usage_stats": True}

"""What a tool returned or raised, as the text that is saved."""

from dataclasses import replace
from typing import Any

from pydantic_ai import exceptions as errors
from pydantic_ai import messages as ai

from turnlane.engines.tools.outcomes import as_text


def refusal_text(error: Exception, call: ai.ToolCallPart) -> str | None:
    """What the framework tells the model, if `error` is one of its ways to refuse a call."""
    if isinstance(error, errors.ToolRetryError) and isinstance(error.tool_retry, ai.ToolReturnPart):
        return error.tool_retry.model_response_str()
    if isinstance(error, errors.ToolRetriesExceeded) and error.tool_name == call.tool_name:
        reason = str(error.__cause__)
    elif isinstance(error, errors.ModelRetry | errors.ToolFailed | errors.ToolFailedError):
        reason = str(error)
    else:
        return None
    return ai.ToolReturnPart(call.tool_name, reason, outcome="failed").model_response_str()


def split_result(result: object) -> tuple[str, ai.ToolReturn[Any]]:
    """A result's text, and what cannot be saved: its files, its metadata and the tools that it reveals."""
    whole: ai.ToolReturn[Any] = result if isinstance(result, ai.ToolReturn) else ai.ToolReturn(result)
    part = ai.ToolReturnPart("", whole.return_value)
    try:
        text = part.model_response_str()
    except ValueError:
        text = as_text(whole.return_value)
    more = [whole.content] if isinstance(whole.content, str) else whole.content or []
    texts = [text, *(item for item in more if isinstance(item, str))]
    files = [*part.files, *(item for item in more if not isinstance(item, str))]
    text = "\n".join(filter(None, texts)) or ("[The result is a file.]" if files else "")
    return text, replace(whole, content=files or None)

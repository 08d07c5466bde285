"""The errors that end an attempt, and their wording."""

import math
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import clean_text

MAX_REASON_LENGTH = 1000
CONTEXT_OVERFLOW = "context_overflow"
# This code is not a failure: the turn waits, and later goes on from its saved steps.
HELD = "held"


def cancelled() -> EngineError:
    return EngineError("The attempt was cancelled.", code="cancelled")


def held() -> EngineError:
    return EngineError("The turn must wait before it calls a model again.", code=HELD)


def no_question() -> EngineError:
    return EngineError(
        "No question of this session is open, so there is nothing to resume.", code="no_question"
    )


def not_replayable(tools: Iterable[str]) -> EngineError:
    message = f"A replay would really run {', '.join(tools)}. To allow that, use --tools live."
    return EngineError(message, code="tool_not_replayable")


def invalid_reply(problem: str) -> EngineError:
    return EngineError(f"The agent's reply cannot be stored: {problem}.", code="invalid_reply")


def describe(error: BaseException) -> str:
    try:
        reason = str(error)
    except Exception:
        reason = ""
    name = type(error).__name__
    return clean_text(f"{name}: {reason[:MAX_REASON_LENGTH]}") if reason else name


def retry_after(headers: Mapping[str, str]) -> float | None:
    if (milliseconds := as_seconds(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    value = headers.get("retry-after", "")
    with suppress(TypeError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return as_seconds(value)


def as_seconds(value: str | float | None) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        if value is not None and 0 <= float(value) < math.inf:
            return float(value)
    return None


_CAUSES = {"length": " Raise max_tokens.", "content_filter": " The provider's filter stopped it."}


class EmptyReply(EngineError):
    """The model gave no text. `incomplete` is what stopped it, or None if it ended by itself."""

    code = "empty_reply"

    def __init__(self, message: str, incomplete: str | None) -> None:
        super().__init__(message + _CAUSES.get(incomplete or "", ""))
        self.incomplete = incomplete

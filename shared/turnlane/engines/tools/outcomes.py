"""How a tool says that a call did not succeed, and what the model is told when Turnlane answers for it."""

from pydantic_core import to_json

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import clean_text

MAX_RESULT_CHARACTERS = 1_000_000
UNKNOWN_OUTCOME = (
    "Error: this call was interrupted, and its outcome is unknown. It may have taken effect, so it will not "
    "be run again. Tell the user that it must be checked."
)
A_FILE = "[An image or a file.]"
NEWER_ANSWER = (
    "That result is from an answer that the user has since replaced, and the call has not run again. "
    "Their answer is now: "
)
ERASED = "[This call has been made. Its result was deleted.]"


class ToolError(Exception):
    """A failed call, in the words that the model is to get."""


class NotSent(EngineError):
    """The call certainly did not reach the tool, so it can be made again. The attempt fails with this error."""


def as_text(result: object) -> str:
    try:
        return result if isinstance(result, str) else to_json(result, fallback=str).decode()
    except ValueError:
        # The tool did its work, so the model must not be told that it failed.
        return repr(result)


def storable(text: str) -> str:
    if len(text) > MAX_RESULT_CHARACTERS:
        text = f"{text[:MAX_RESULT_CHARACTERS]}\n[cut here: the result had {len(text):,} characters]"
    return clean_text(text)

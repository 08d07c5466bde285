"""`hand_over = true`: the tool with which a model gives the conversation to a person."""

from typing import Annotated

from turnlane.core.errors import InvalidRequest
from turnlane.engines.tools.outcomes import ToolError
from turnlane.runtime.turn_context import TurnContext


def hand_over(
    reason: Annotated[
        str, "For the staff, who will read it first: what the user needs, in a sentence or two."
    ],
    turn: TurnContext,
) -> str:
    """Pass this conversation to a member of staff, when the user asks for a person or you cannot help."""
    try:
        turn.hand_over(reason)
    except InvalidRequest as error:
        raise ToolError(f"Error: {error.message}") from None
    return "A member of staff takes over after your reply. Tell the user so, and promise no time."

"""What can be seen of a turn while it runs. Streams and the wire protocols each encode these events.

Text is sent on at once, and may be lost. Tool events are read from the turn's saved messages, so every
engine gives them, and a client that resumes misses none.
"""

from collections.abc import Iterable, Iterator

from pydantic import Field

from turnlane.core.messages import Message, calls_with_results, text_of
from turnlane.core.sent import Sent
from turnlane.features.approvals.types import waits_for_user


class ToolCall(Sent):
    id: str
    name: str
    arguments: str = Field(description="JSON text, as the model wrote it.")


class ToolResult(Sent):
    id: str = Field(description="Of the call.")
    content: str


def tool_events(messages: Iterable[Message]) -> Iterator[list[tuple[ToolCall, ToolResult | None]]]:
    """For each message that calls tools: its calls, each with its result if it has one.

    A call that waits for the user has none to show.
    """
    for pairs in calls_with_results(messages):
        yield [
            (
                ToolCall(id=call["id"], **{key: call["function"][key] for key in ("name", "arguments")}),
                ToolResult(id=call["id"], content=text_of(result))
                if result and not waits_for_user(result)
                else None,
            )
            for call, result in pairs
        ]

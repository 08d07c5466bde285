"""What a tool returned, taken apart into its text and the rest, and put together again."""

from typing import Any

from langchain_core.messages import ToolCall, ToolMessage, convert_to_messages
from langgraph.types import Command

from turnlane.core.jsonio import Json
from turnlane.engines.frameworks.langgraph import internals

# The parts of a result that is only text.
PLAIN: list[Json] = [{"messages": [None]}]


def take_apart(output: Any, call: ToolCall, seen: list[Any]) -> tuple[ToolMessage | None, list[Json]]:
    """Split a tool's output into its result message, and parts from which `put_together` can rebuild the rest.

    Among a part's messages, None stands for the result. A number is a place in `seen`, the messages that the tool
    saw, which handoffs pass on.
    """
    result, parts = None, []
    places = {getattr(message, "id", None): index - len(seen) for index, message in enumerate(seen)}
    for item in output if isinstance(output, list) else [output]:
        part: Json = {}
        given = [item]
        if isinstance(item, Command):
            update = {"messages": item.update} if isinstance(item.update, list) else internals.update_of(item)
            given = update.pop("messages", [])
            goto = list(item.goto) if isinstance(item.goto, list | tuple) else item.goto
            part = {"update": update, "goto": goto, "graph": item.graph}
        part["messages"] = []
        for message in convert_to_messages(given if isinstance(given, list | tuple) else [given]):
            if message.id and message.id in places and message == seen[places[message.id]]:
                part["messages"].append(places[message.id])
            elif isinstance(message, ToolMessage) and message.tool_call_id == call["id"]:
                result = message
                part["messages"].append(None)
                part |= {} if message.artifact is None else {"artifact": message.artifact}
            else:
                part["messages"].append(message)
        parts.append(part)
    return result, parts


def put_together(parts: list[Json], result: ToolMessage, seen: list[Any]) -> Any:
    outputs: list[Any] = []
    for part in parts:
        own = result.model_copy(update={"artifact": part.get("artifact")})
        # A later attempt may be shown less of the history.
        kept = [each for each in part["messages"] if not isinstance(each, int) or -each <= len(seen)]
        messages = [own if each is None else seen[each] if isinstance(each, int) else each for each in kept]
        if "update" in part:
            update = part["update"] | ({"messages": messages} if messages else {})
            outputs.append(Command(update=update, goto=part["goto"], graph=part["graph"]))
        else:
            outputs += messages
    return outputs[0] if len(outputs) == 1 else outputs

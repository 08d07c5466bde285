"""The engine that every system runs, and the tool of the `tools` workload."""

import json


def reply_to(earlier_messages, text):
    """Shows whether the system kept the whole history, and whether this reply is to this message."""
    return f"{earlier_messages} {text[:24]}"


def look_up(order: str) -> str:
    """Find an order."""
    return order


_PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
_TOOL = {"name": "look_up", "description": look_up.__doc__, "parameters": _PARAMETERS}


def model_request(messages):
    return {"model": "gpt-4o", "messages": messages, "tools": [{"type": "function", "function": _TOOL}]}


def run_tool(message):
    [call] = message["tool_calls"]
    result = look_up(**json.loads(call["function"]["arguments"]))
    return {"role": "tool", "tool_call_id": call["id"], "content": result}
